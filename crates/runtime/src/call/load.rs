//! Limits on a replica's concurrent work. No tenant can use the whole of any limit.

use std::{
    collections::HashMap,
    hash::Hash,
    num::NonZeroU16,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    Error, Result,
    call::holder::Holder,
    input::ids::{MemberId, TenantId},
};

pub type Slot = Share<(TenantId, MemberId)>;

/// A limit on many small things: calls, their bytes, or watches. Its last quarter is reserved for tenants that hold
/// little.
#[derive(Clone)]
pub struct Budget {
    setting: &'static str,
    most: usize,
    book: Book<Holder>,
}

/// A limit on a few streams that each take much memory. A tenant may use three quarters of the slots, and a member one
/// quarter.
#[derive(Clone)]
pub struct Slots {
    setting: &'static str,
    count: usize,
    book: Book<(TenantId, MemberId)>,
}

/// One semaphore for each `Holder` (usually a tenant), in front of a resource that calls wait for, such as the
/// database's connections. Once a holder has `places` calls in progress, its further calls wait in its own queue, so
/// they do not delay other holders' calls.
#[derive(Clone)]
pub struct Lines {
    places: usize,
    by: Arc<Mutex<HashMap<Holder, Weak<Semaphore>>>>,
}

/// A permit from `Lines`, which is released when it is dropped.
pub type Place = Option<OwnedSemaphorePermit>;

/// An amount taken from a `Budget` or from `Slots`, which is released when it is dropped.
pub struct Share<K: Eq + Hash = Holder> {
    book: Book<K>,
    holder: K,
    amount: usize,
}

#[derive(Clone)]
struct Book<K>(Arc<Mutex<Held<K>>>);

struct Held<K> {
    total: usize,
    by: HashMap<K, usize>,
}

impl Budget {
    pub fn new(setting: &'static str, most: usize) -> Self {
        Self { setting, most, book: Book::new() }
    }

    /// Takes `amount` from the budget for `holder`, or fails as overloaded. An amount over half the limit needs only
    /// half the limit to be free, so even an amount over the whole limit is admitted when little else is held.
    pub fn take(&self, holder: &Holder, amount: usize) -> Result<Share> {
        self.book.take(holder.clone(), amount, |held, own| {
            let room = if own <= self.most / 16 { self.most } else { self.most - self.most / 4 };
            let fits = held.total + amount.min(self.most.div_ceil(2)) <= room;
            if fits { Ok(()) } else { Err(Error::overloaded(self.setting)) }
        })
    }
}

impl Slots {
    pub fn new(setting: &'static str, count: NonZeroU16) -> Self {
        Self { setting, count: count.get().into(), book: Book::new() }
    }

    pub fn take(&self, tenant: TenantId, member: MemberId) -> Result<Slot> {
        self.book.take((tenant, member), 1, |held, own| {
            let of_tenant: usize =
                held.by.iter().filter(|(holder, _)| holder.0 == tenant).map(|(_, count)| count).sum();
            let share = if held.total >= self.count {
                ""
            } else if of_tenant >= (self.count * 3).div_ceil(4) {
                "one tenant's share of "
            } else if own >= self.count.div_ceil(4) {
                "one member's share of "
            } else {
                return Ok(());
            };
            Err(Error::overloaded(&format!("{share}{}", self.setting)).retry_after(Duration::from_secs(1)))
        })
    }
}

impl Lines {
    pub fn new(places: usize) -> Self {
        Self { places, by: Arc::default() }
    }

    /// Waits for a permit for the current holder. The fleet's own work is bounded already, so it gets `None` at once.
    pub async fn wait(&self) -> Place {
        let holder = Some(Holder::current()).filter(|holder| *holder != Holder::Fleet)?;
        self.line(holder).acquire_owned().await.ok()
    }

    fn line(&self, holder: Holder) -> Arc<Semaphore> {
        let mut lines = self.by.lock().unwrap_or_else(PoisonError::into_inner);
        lines.get(&holder).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Semaphore::new(self.places));
            lines.retain(|_, line| line.strong_count() > 0);
            lines.insert(holder, Arc::downgrade(&line));
            line
        })
    }
}

impl<K: Clone + Eq + Hash> Book<K> {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(Held { total: 0, by: HashMap::new() })))
    }

    /// Takes `amount` if `admit` allows it. `admit` is given everything that is held, and this holder's amount.
    fn take(&self, holder: K, amount: usize, admit: impl FnOnce(&Held<K>, usize) -> Result<()>) -> Result<Share<K>> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let own = held.by.get(&holder).copied().unwrap_or_default();
        admit(&held, own)?;
        held.total += amount;
        held.by.insert(holder.clone(), own + amount);
        Ok(Share { book: self.clone(), holder, amount })
    }
}

impl<K: Eq + Hash> Drop for Share<K> {
    fn drop(&mut self) {
        let mut held = self.book.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.total -= self.amount;
        match held.by.get_mut(&self.holder) {
            Some(own) if *own > self.amount => *own -= self.amount,
            _ => _ = held.by.remove(&self.holder),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_holder_past_its_places_waits_and_nobody_else_does() {
        let lines = Lines::new(2);
        let [busy, quiet] = [1, 2].map(|id| Holder::Workload(Uuid::from_u128(id)));
        let enter = |holder: &Holder| holder.clone().doing(lines.wait()).now_or_never();
        let mut places = vec![enter(&busy).unwrap(), enter(&busy).unwrap()];

        assert_eq!([&busy, &quiet, &Holder::Fleet].map(|holder| enter(holder).is_some()), [false, true, true]);
        places.pop();
        assert!(enter(&busy).is_some());
    }
}
