//! Checks for what an earlier restore can leave behind: two diverged ledgers with one id, and members or shares that
//! were created again under new ids.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use custody_objects::ledger::Keys;
use custody_proto::{
    date_time,
    fleet::v1::{Act, ActKind, LedgerHead, act::Detail},
    journal::v1::target::Target,
};
use futures::{Stream, TryStreamExt};
use uuid::Uuid;

use super::{Remedies, Source, Survey};
use crate::backup::Backup;

impl Survey {
    /// Detects whether the backup's copy of the ledger has diverged from the fleet's. That happens when a fleet has
    /// lost some segments and reused their positions. If so, this rewinds `applied` to the last segment that the two
    /// share, so that all of the fleet's own are replayed, and returns a description of the loss.
    pub(super) async fn part_from(&mut self, keys: Keys, backup: Option<&Backup>) -> Result<Option<String>> {
        let Some((backup, copy)) = backup.and_then(|backup| Some((backup, backup.manifest.ledger.as_ref()?))) else {
            return Ok(None);
        };
        let own = &self.sources[0];
        let carried = Source::Backup(backup.clone().into());
        let Some(head) = own.head(keys).await? else { return Ok(None) };
        let end = head.position.min(copy.position);
        let mut shared = end;
        while shared > 0 && differ([own, &carried], keys, shared).await? {
            shared -= 1;
        }
        if shared == end {
            return Ok(None);
        }
        self.applied = self.applied.min(shared);
        self.sources.pop();
        Ok(Some("the fleet once went on without a part of the ledger that this backup has, so what followed the backup there is unknown".into()))
    }

    /// Fails, unless the operator accepts the loss, if replayed acts could miss rows of the backup. A member or a share
    /// that is created again after a restore gets a new id, so an act about it does not match a later backup's row.
    /// `waiting` are the acts that have not reached the ledger yet.
    pub async fn check_ids(
        &mut self,
        backup: &Backup,
        waiting: Vec<Vec<u8>>,
        only: Option<Uuid>,
        remedies: &Remedies,
    ) -> Result<()> {
        if may_be_made_twice(backup, self.acts(waiting), only).await? {
            let loss = "the data once went back to before this backup, and members or shares that were changed after that may have \
                        other ids in it";
            ensure!(
                remedies.accepts_loss,
                "nothing was restored, since {loss}. Restore a backup from before that time or after that restore. Or give \
                 --accept-ledger-loss, and then repeat those erasures, suspensions and revocations"
            );
            self.loss = Some(loss.to_owned());
        }
        Ok(())
    }

    /// Fails if any two sources have diverged. `heads` has the head of each source, in the same order.
    pub(super) async fn require_one_history(&self, keys: Keys, heads: &[Option<LedgerHead>]) -> Result<()> {
        let copies = Vec::from_iter(
            self.sources.iter().zip(heads).filter_map(|(source, head)| Some((source, (*head)?.position))),
        );
        for (at, (one, end)) in copies.iter().enumerate() {
            for (other, others_end) in &copies[..at] {
                ensure!(
                    !differ([one, other], keys, *end.min(others_end)).await?,
                    "a copy at --ledger-from has other acts under the same numbers, since a fleet once went on without them; leave it out"
                );
            }
        }
        Ok(())
    }
}

async fn differ([one, other]: [&Source; 2], keys: Keys, position: i64) -> Result<bool> {
    let (one, other) = tokio::try_join!(one.digest(keys, position), other.digest(keys, position))?;
    Ok(one.zip(other).is_some_and(|(one, other)| one != other))
}

/// Whether any of the acts since a backup could be about a member or a share that the backup knows by another id.
async fn may_be_made_twice(backup: &Backup, acts: impl Stream<Item = Result<Act>>, only: Option<Uuid>) -> Result<bool> {
    let time = backup.manifest.time.timestamp_micros();
    let fleet = Uuid::nil().to_string();
    // For the fleet and for each tenant: the time of the first restore that took it back to before the backup.
    let mut gone_back = HashMap::<String, i64>::new();
    let mut acts = std::pin::pin!(acts);
    while let Some(act) = acts.try_next().await? {
        let is_about_a_way_in = match (act.kind(), &act.detail) {
            (ActKind::Restore, _) => {
                let data_time = act.numbers.first().copied().unwrap_or_default();
                let done = act.time.and_then(date_time);
                let done = done.unwrap_or_default().timestamp_micros();
                if data_time >= time {
                    // If this restore's data predates an earlier restore, it undoes that one, and brings back the
                    // backup's ids.
                    gone_back.retain(|whose, since| data_time >= *since || ![whose, &fleet].contains(&&act.tenant_id));
                } else if done > time {
                    gone_back.entry(act.tenant_id.clone()).or_insert(done);
                }
                false
            }
            (ActKind::Erasure, Some(Detail::Erasure(erasure))) => {
                matches!(erasure.target.as_ref().and_then(|one| one.target.as_ref()), Some(Target::MemberId(_)))
            }
            (kind, _) => {
                matches!(
                    kind,
                    ActKind::MemberStanding | ActKind::Participation | ActKind::Unshare | ActKind::ProjectLeaving
                )
            }
        };
        let is_wanted = only.is_none_or(|id| id.to_string() == act.tenant_id);
        if is_about_a_way_in && is_wanted && (gone_back.contains_key(&fleet) || gone_back.contains_key(&act.tenant_id))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
