//! Work that fails for one item, while the others' goes through.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use uuid::Uuid;

use super::{guarded, pulse};
use crate::Result;

/// After this many failures in a row, an item counts as failed. They take about two minutes.
pub const TRIES: i32 = 8;
/// The pause after an item's failure starts at a second, and doubles up to this.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Does `work` for all the items together. If that fails it does each half, and so on, and returns the items that fail
/// alone. An outage is no item's fault, and ends it.
pub async fn sift<'a, T, F>(items: &'a [T], work: impl Fn(&'a [T]) -> F) -> Result<Vec<&'a T>>
where
    F: Future<Output = Result<()>>,
{
    let (mut groups, mut failed) = (Vec::from_iter(Some(items).filter(|items| !items.is_empty())), Vec::new());
    while let Some(group) = groups.pop() {
        match (guarded(work(group)).await, group) {
            (Ok(()), _) => {}
            (Err(error), _) if error.is_outage() => return Err(error),
            (Err(_), [alone]) => failed.push(alone),
            (Err(_), _) => {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
            }
        }
    }
    Ok(failed)
}

/// The items that have failed, for a job that finds its work in a table of its own. The outbox keeps this in its rows.
#[derive(Default)]
pub struct Setbacks(HashMap<Uuid, Setback>);

struct Setback {
    failures: i32,
    next_try: Instant,
}

impl Setbacks {
    /// For each round. An item that has not come up again was done by another replica, or is gone.
    pub fn forget_old(&mut self) {
        self.0.retain(|_, setback| setback.next_try.elapsed() < LONGEST_PAUSE);
        self.report();
    }

    /// The items whose pause is not over. The job leaves them out.
    pub fn paused(&self) -> Vec<Uuid> {
        self.0.iter().filter(|(_, setback)| setback.next_try > Instant::now()).map(|(id, _)| *id).collect()
    }

    /// As `sift`, and pauses each item that fails.
    pub async fn attempt<'a, F>(&mut self, ids: &'a [Uuid], work: impl Fn(&'a [Uuid]) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let failed = sift(ids, work).await?;
        for id in ids {
            let earlier = self.0.remove(id).map_or(0, |setback| setback.failures);
            if failed.contains(&id) {
                tracing::warn!(%id, failures = earlier + 1, "an item failed, and will be tried again");
                let pause = Duration::from_secs(1 << earlier.min(TRIES)).min(LONGEST_PAUSE);
                self.0.insert(*id, Setback { failures: earlier + 1, next_try: Instant::now() + pause });
            }
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        // These are never given up, so there is no reason to wait long before saying so.
        pulse::note_failing_items(self.0.values().filter(|setback| setback.failures >= 3).count());
    }
}
