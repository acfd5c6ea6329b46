//! What is in memory, and what gives way when memory is full. Each tenant has a shelf.
//!
//! Any tenant may use the room that is free. When none is, a tenant takes room only from those that have more than it
//! would, and otherwise from its own scopes that were searched longest ago. Nothing is dropped while a search uses it.

use std::{sync::Arc, time::Duration};

use custody_index::segment::{Kind, Segment};
use custody_runtime::input::ids::TenantId;
use foldhash::HashMap;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

/// What an entry takes besides its segments.
const ENTRY_BYTES: usize = 256;

#[derive(Clone)]
pub struct Stamped {
    pub stamp: i64,
    pub segment: Arc<Segment>,
}

/// A scope's segments of one kind, in the order of their passages.
pub type Segments = Arc<[Stamped]>;

pub struct Entry {
    pub segments: Segments,
    /// The scope's generation, and a time before it was read. `None` if the segments are not all of the scope's.
    pub read: Option<(i64, Instant)>,
    /// Set while a search loads the scope, and cancelled when it has finished.
    pub loading: Option<CancellationToken>,
    pub used: Instant,
    /// Its share of memory, which includes the room for what is being loaded.
    bytes: usize,
}

impl Entry {
    fn is_in_use(&self) -> bool {
        self.loading.is_some() || Arc::strong_count(&self.segments) > 1
    }
}

type Name = (Uuid, Kind);

#[derive(Default)]
pub struct Shelf {
    entries: HashMap<Name, Entry>,
    bytes: usize,
}

pub struct Shelves {
    shelves: HashMap<TenantId, Shelf>,
    most_bytes: usize,
}

pub fn bytes_for(segments: impl Iterator<Item = usize>) -> usize {
    ENTRY_BYTES + segments.sum::<usize>()
}

impl Shelf {
    /// Returns the entry, which is made if it is new.
    pub fn entry(&mut self, name: Name, now: Instant) -> &mut Entry {
        let new = || Entry { segments: Arc::new([]), read: None, loading: None, used: now, bytes: 0 };
        self.entries.entry(name).or_insert_with(new)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        self.entries.iter()
    }

    /// Replaces an entry's segments, which must fit the room that it has. An entry that is left with nothing is dropped.
    pub fn put(&mut self, name: Name, segments: Segments, read: Option<(i64, Instant)>) {
        let Some(entry) = self.entries.get_mut(&name) else { return };
        if segments.is_empty() && read.is_none() && entry.loading.is_none() {
            return self.remove(name);
        }
        if entry.loading.is_none() {
            let bytes = bytes_for(segments.iter().map(|one| one.segment.memory_bytes()));
            self.bytes = self.bytes - entry.bytes + bytes;
            entry.bytes = bytes;
        }
        entry.segments = segments;
        entry.read = read;
    }

    fn remove(&mut self, name: Name) {
        self.bytes -= self.entries.remove(&name).map_or(0, |entry| entry.bytes);
    }

    /// Returns the entries that may be dropped, with the one that was used longest ago last.
    fn droppable(&self) -> Vec<Name> {
        let mut idle = Vec::from_iter(self.entries.iter().filter(|(_, entry)| !entry.is_in_use()));
        idle.sort_unstable_by_key(|(_, entry)| std::cmp::Reverse(entry.used));
        idle.into_iter().map(|(name, _)| *name).collect()
    }
}

impl Shelves {
    pub fn new(most_bytes: usize) -> Self {
        Self { shelves: HashMap::default(), most_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.shelves.values().map(|shelf| shelf.bytes).sum()
    }

    pub fn tenants(&self) -> Vec<TenantId> {
        self.shelves.keys().copied().collect()
    }

    pub fn of(&mut self, tenant: TenantId) -> &mut Shelf {
        self.shelves.entry(tenant).or_default()
    }

    pub fn empty(&mut self) {
        self.shelves.clear();
    }

    /// Drops the entries that no search has used for `longest`, so that their room is free for other tenants.
    pub fn drop_idle(&mut self, longest: Duration) {
        for shelf in self.shelves.values_mut() {
            shelf.entries.retain(|_, entry| entry.is_in_use() || entry.used.elapsed() < longest);
            shelf.entries.shrink_to_fit();
            shelf.bytes = shelf.entries.values().map(|entry| entry.bytes).sum();
        }
        self.shelves.retain(|_, shelf| !shelf.entries.is_empty());
    }

    /// Makes room for entries that are being loaded, given the bytes that each will take. Returns which got it.
    pub fn make_room(&mut self, tenant: TenantId, wanted: &[(Name, usize)]) -> Vec<bool> {
        let shelf = self.of(tenant);
        let growth =
            |(name, bytes): &(Name, usize)| bytes.saturating_sub(shelf.entries.get(name).map_or(0, |one| one.bytes));
        let growths = Vec::from_iter(wanted.iter().map(growth));
        let mut room = self.most_bytes.saturating_sub(self.bytes());
        if growths.iter().sum::<usize>() > room {
            let share = self.fair_share(tenant);
            let in_use = self.of(tenant).entries.values().filter(|entry| entry.is_in_use()).map(|entry| entry.bytes);
            let within_share = share.saturating_sub(in_use.sum());
            let needed = granted(&growths, within_share).into_iter().zip(&growths).filter(|(fits, _)| *fits);
            room = self.free(tenant, needed.map(|(_, growth)| growth).sum(), share);
        }
        let granted = granted(&growths, room);
        let shelf = self.of(tenant);
        for (((name, _), growth), _) in wanted.iter().zip(growths).zip(&granted).filter(|(_, fits)| **fits) {
            shelf.entry(*name, Instant::now()).bytes += growth;
            shelf.bytes += growth;
        }
        granted
    }

    /// Returns the most that a tenant can have, if every other keeps what it has up to that same amount.
    fn fair_share(&self, tenant: TenantId) -> usize {
        let mut others = Vec::from_iter(self.shelves.iter().filter(|(id, _)| **id != tenant).map(|(_, one)| one.bytes));
        others.sort_unstable();
        let mut left = self.most_bytes;
        for (at, bytes) in others.iter().enumerate() {
            let even = left / (others.len() - at + 1);
            if *bytes > even {
                return even;
            }
            left -= bytes;
        }
        left
    }

    /// Drops entries, always of the fullest shelf, until `needed` bytes are free. Returns how many are free.
    fn free(&mut self, tenant: TenantId, needed: usize, share: usize) -> usize {
        let mut droppable = HashMap::<TenantId, Vec<Name>>::default();
        let mut used = self.bytes();
        while used + needed > self.most_bytes {
            let own = self.of(tenant).bytes + needed;
            let sizes = self.shelves.iter().map(|(id, shelf)| (if *id == tenant { own } else { shelf.bytes }, *id));
            let may_give = |(bytes, id): &(usize, TenantId)| {
                (*id == tenant || *bytes > own.min(share)) && droppable.get(id).is_none_or(|names| !names.is_empty())
            };
            let Some((_, fullest)) = sizes.filter(may_give).max_by_key(|(bytes, _)| *bytes) else { break };
            let shelf = self.of(fullest);
            if let Some(name) = droppable.entry(fullest).or_insert_with(|| shelf.droppable()).pop() {
                used -= shelf.entries[&name].bytes;
                shelf.remove(name);
            }
        }
        self.most_bytes.saturating_sub(used)
    }
}

/// Grants each growth in turn that still fits in `room`.
fn granted(growths: &[usize], mut room: usize) -> Vec<bool> {
    growths.iter().map(|growth| room.checked_sub(*growth).map(|left| room = left).is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TENANTS: [TenantId; 3] =
        [TenantId(Uuid::from_u128(1)), TenantId(Uuid::from_u128(2)), TenantId(Uuid::from_u128(3))];

    fn name(scope: u128) -> Name {
        (Uuid::from_u128(scope), Kind::Words)
    }

    /// Has a tenant search one scope of this size, and returns whether it is held.
    fn search(shelves: &mut Shelves, tenant: usize, scope: u128, bytes: usize) -> bool {
        let when = Instant::now() + Duration::from_secs(scope as u64);
        shelves.of(TENANTS[tenant]).entry(name(scope), when).loading = Some(CancellationToken::new());
        let is_held = shelves.make_room(TENANTS[tenant], &[(name(scope), bytes)])[0];
        shelves.of(TENANTS[tenant]).entry(name(scope), when).loading = None;
        assert!(shelves.bytes() <= shelves.most_bytes);
        is_held
    }

    fn sizes(shelves: &mut Shelves) -> [usize; 3] {
        TENANTS.map(|tenant| shelves.of(tenant).bytes)
    }

    #[test]
    fn a_tenant_may_use_all_that_is_free_and_gives_way_down_to_an_even_share() {
        let mut shelves = Shelves::new(1200);
        assert!((0..30).all(|scope| search(&mut shelves, 0, scope, 100)));
        assert_eq!(sizes(&mut shelves), [1200, 0, 0]);
        assert!(search(&mut shelves, 1, 0, 200));
        assert!((0..30).all(|scope| search(&mut shelves, 2, scope, 100) && search(&mut shelves, 0, 30 + scope, 100)));
        assert_eq!(sizes(&mut shelves), [500, 200, 500]);
        assert!((55..60).all(|scope| shelves.of(TENANTS[0]).entries.contains_key(&name(scope))));
    }

    #[test]
    fn a_scope_that_cannot_fit_drops_nothing_and_what_is_in_use_stays() {
        let mut shelves = Shelves::new(1000);
        assert!(search(&mut shelves, 0, 0, 400) && search(&mut shelves, 1, 0, 400));
        assert!(!search(&mut shelves, 1, 1, 700));
        assert_eq!(sizes(&mut shelves), [400, 400, 0]);
        let in_use = shelves.of(TENANTS[1]).entries[&name(0)].segments.clone();
        assert!(!search(&mut shelves, 1, 2, 300));
        drop(in_use);
        assert!(search(&mut shelves, 1, 2, 300));
        assert_eq!(sizes(&mut shelves), [400, 300, 0]);
    }
}
