//! An order's last step: the parcels that cover a whole target or retention window, and so need no batches of ids.

use custody_proto::{journal::v1::RetentionPolicy, timestamp};
use custody_runtime::{Result, input::ids};

use super::{Fate, OrderKind, Parcel, ParcelKind, Progress, Stepper, Target};
use crate::lifecycle::{counts, retention};

impl Stepper {
    pub(super) async fn whole(&mut self) -> Progress {
        let id = [self.order.target.id(&self.tx)];
        let bare = |kind: ParcelKind| Parcel { kind: kind.into(), ..Default::default() };
        match self.order.kind {
            OrderKind::CleanUp => self.windows().await?,
            OrderKind::Release => self.send_parcel(bare(ParcelKind::Released)).await?,
            // The tenant is already being served, so send no `Restored` parcel. The broker would mistake new calls for
            // ones that were in flight when the backup was made.
            OrderKind::Restore if self.order.replayed_held.is_none() => {}
            OrderKind::Restore => self.send_parcel(bare(ParcelKind::Restored)).await?,
            _ => {
                match self.order.target {
                    Target::Tenant => {
                        let ids = ids::texts(&id);
                        let moved = self.order.parameter.has_moved();
                        self.send_parcel(Parcel { ids, moved, ..bare(ParcelKind::Tenant) }).await?
                    }
                    Target::Member(_) => self.send(ParcelKind::Member, &id).await?,
                    _ => {}
                }
                self.send(ParcelKind::Evidence, &id).await?;
            }
        }
        Ok(None)
    }

    async fn windows(&mut self) -> Result<()> {
        let RetentionPolicy {
            conversations,
            deleted,
            snapshots,
            occurrences,
            runs,
            traces,
            notifications,
            receipts,
            exports,
            project_logs,
            audit,
            maximum,
            ..
        } = self.policy;
        for (kind, window) in [
            (ParcelKind::DeletedTasks, deleted),
            (ParcelKind::IdleState, conversations),
            (ParcelKind::Snapshots, snapshots),
            (ParcelKind::Occurrences, occurrences),
            (ParcelKind::Traces, traces),
            (ParcelKind::Notifications, notifications),
            (ParcelKind::Runs, runs),
            (ParcelKind::Receipts, receipts),
            (ParcelKind::Exports, exports),
            (ParcelKind::ProjectLogs, project_logs),
            (ParcelKind::Events, audit),
            (ParcelKind::Memories, None),
        ] {
            let [own, longest] = [window, maximum].map(|window| retention::cutoff(window, self.order.create_time));
            let floor = retention::cutoff(Some(retention::audit_floor(&self.policy)), self.order.create_time);
            let latest = own.max(longest);
            if let Some(cutoff) = if kind == ParcelKind::Events { latest.min(floor) } else { latest } {
                self.send_parcel(Parcel {
                    kind: kind.into(),
                    cutoff_time: Some(timestamp(cutoff)),
                    ..Default::default()
                })
                .await?;
            }
        }
        let [planned, _] = counts::load(&mut self.tx, self.order.id).await?;
        for postponed in planned.iter().filter(|one| one.fate() == Fate::Postponed) {
            if !self.order.is_counting() {
                counts::add(&mut self.tx, self.order.id, false, postponed).await?;
            }
        }
        Ok(())
    }
}
