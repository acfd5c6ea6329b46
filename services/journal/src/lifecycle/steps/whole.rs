//! An order's last step: the parcels that cover a whole target or retention window, and so need no batches of ids.

use custody_proto::{journal::v1::RetentionPolicy, timestamp};
use custody_runtime::{Result, ids};

use super::{Fate, OrderKind, Parcel, Progress, Stepper, Subject, Target};
use crate::lifecycle::{counts, retention};

impl Stepper {
    pub(super) async fn whole(&mut self) -> Progress {
        let id = [self.order.target.id(&self.tx)];
        let bare = |subject: Subject| Parcel { subject: subject.into(), ..Default::default() };
        match self.order.kind {
            OrderKind::CleanUp => self.windows().await?,
            OrderKind::Release => self.send_parcel(bare(Subject::Released)).await?,
            // The tenant is already being served, so the broker gets no parcel: it would treat new calls as caught by
            // the backup.
            OrderKind::Restore if self.order.replayed_held.is_none() => {}
            OrderKind::Restore => self.send_parcel(bare(Subject::Restored)).await?,
            _ => {
                match self.order.target {
                    Target::Tenant => {
                        let (ids, moved) = (ids::texts(&id), self.order.parameter.has_moved());
                        self.send_parcel(Parcel { ids, moved, ..bare(Subject::Tenant) }).await?
                    }
                    Target::Member(_) => self.send(Subject::Member, &id).await?,
                    _ => {}
                }
                self.send(Subject::Evidence, &id).await?;
            }
        }
        Ok(None)
    }

    async fn windows(&mut self) -> Result<()> {
        let RetentionPolicy {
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
        for (subject, window) in [
            (Subject::DeletedTasks, deleted),
            (Subject::Snapshots, snapshots),
            (Subject::Occurrences, occurrences),
            (Subject::Traces, traces),
            (Subject::Notifications, notifications),
            (Subject::Runs, runs),
            (Subject::Receipts, receipts),
            (Subject::Exports, exports),
            (Subject::ProjectLogs, project_logs),
            (Subject::Events, audit),
            (Subject::Memories, None),
        ] {
            let [own, longest] = [window, maximum].map(|window| retention::cutoff(window, self.order.create_time));
            let floor = retention::cutoff(Some(retention::audit_floor(&self.policy)), self.order.create_time);
            let latest = own.max(longest);
            if let Some(cutoff) = if subject == Subject::Events { latest.min(floor) } else { latest } {
                self.send_parcel(Parcel {
                    subject: subject.into(),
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
