//! Isolates and retries the items of a batch that fail, so that they do not block the others.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use uuid::Uuid;

use super::{guarded, pulse};
use crate::Result;

/// After this many failures in a row, an item counts as failed. They take about two minutes.
pub const TRIES: i32 = 8;
/// The pause after an item's failure starts at a second, and doubles up to this.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs `work` on the whole batch, and bisects the batch if that fails. Returns the items that fail on their own. An
/// outage is not caused by any item, so it stops the search and is returned as the error.
pub async fn sift<'a, T, F>(items: &'a [T], work: impl Fn(&'a [T]) -> F) -> Result<Vec<&'a T>>
where
    F: Future<Output = Result<()>>,
{
    let mut groups = Vec::from_iter(Some(items).filter(|items| !items.is_empty()));
    let mut failed = Vec::new();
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

/// The retry backoff of each failed item, for a job that finds its work in a table of its own. Outbox queues do not
/// need it, since they keep the backoff in their rows.
#[derive(Default)]
pub struct Setbacks(HashMap<Uuid, Setback>);

struct Setback {
    failures: i32,
    next_try: Instant,
}

impl Setbacks {
    /// Forgets the items that have not failed again although their retry time passed `LONGEST_PAUSE` ago. Either
    /// another replica has done them, or they are gone. Call it in each round.
    pub fn forget_old(&mut self) {
        self.0.retain(|_, setback| setback.next_try.elapsed() < LONGEST_PAUSE);
        self.report();
    }

    /// Returns the items that are still in backoff, which the job should skip.
    pub fn paused(&self) -> Vec<Uuid> {
        self.0.iter().filter(|(_, setback)| setback.next_try > Instant::now()).map(|(id, _)| *id).collect()
    }

    /// Runs `work` on the items through `sift`, and starts or lengthens the backoff of each item that fails.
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
        // These items are retried for ever, so report them after a few failures rather than wait for `TRIES`.
        pulse::note_failing_items(self.0.values().filter(|setback| setback.failures >= 3).count());
    }
}
