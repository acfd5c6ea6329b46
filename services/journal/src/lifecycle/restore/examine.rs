//! What `custody doctor` says of the ledger, its mirror and the backups.

use std::time::Duration;

use chrono::Utc;
use custody_objects::{Objects, ledger::Keys};
use custody_proto::{date_time, fleet::v1 as fleet};
use custody_runtime::observe::diagnostics::{Check, CheckStatus, attempt, failed, ok, warning};
use futures::future::OptionFuture;

use super::{
    Ledger,
    ledger::{Standing, read},
    mirror::Conflict,
    recover,
};

pub(super) const REMEDY: &str = "check `[service.ledger]`, or run `custody restore --in-place` with --ledger-from a mirror or a \
                                 newer backup, or with --accept-ledger-loss";
const MIRROR: &str = "ledger's mirror";
/// The age at which a daily backup has clearly been missed.
const OLD_BACKUP: Duration = Duration::from_secs(48 * 3600);
/// The age of the mirror's head object at which the mirror is reported as out of date. The head is normally written at
/// least once a minute.
const OLD_MIRROR: Duration = Duration::from_secs(180);

fn age(time: Option<custody_proto::Timestamp>) -> Duration {
    let seconds = (Utc::now() - time.and_then(date_time).unwrap_or_default()).num_seconds();
    Duration::from_secs(seconds.max(0) as u64)
}

impl Ledger {
    pub async fn examine(&self) -> Vec<Check> {
        let remedy = "check `[service.ledger_mirror]`, and that its identity may list, put, get and delete";
        let mirror = self.mirror.as_ref().map(|mirror| attempt(MIRROR, remedy, self.examine_mirror(mirror)));
        let (own, mirror, backups) = tokio::join!(
            attempt("ledger", "mend the database and the ledger's bucket", self.examine_own()),
            OptionFuture::from(mirror),
            attempt("backups", "mend the ledger first", self.examine_backups()),
        );
        [own].into_iter().chain(mirror).chain([backups]).collect()
    }

    async fn keys(&self) -> anyhow::Result<Keys> {
        Ok(Keys(self.own().await?.ledger_id.unwrap_or_default()))
    }

    async fn examine_own(&self) -> anyhow::Result<Check> {
        let trial = Check { name: "ledger".into(), ..self.objects.examine().await };
        if trial.status() == CheckStatus::Failed {
            return Ok(trial);
        }
        Ok(match self.compare().await? {
            (_, Standing::Unusable(cause)) => failed("ledger", cause, REMEDY),
            (own, Standing::Restored(keys, head))
                if own.position < head.position
                    && self.objects.get(&keys.segment(own.position + 1)).await?.is_none() =>
            {
                failed("ledger", recover::GAP, REMEDY)
            }
            _ if self.is_behind_its_mirror().await.unwrap_or_default() => {
                failed("ledger", Conflict::Ahead.cause(), Conflict::Ahead.remedy())
            }
            _ if self.is_with_the_data => warning(
                "ledger",
                "it shares a bucket with the data, so whatever loses or rolls back one takes the other",
                "give `[service.ledger_mirror]` another bucket",
            ),
            (own, _) => ok("ledger", format!("the database is at its segment {}", own.position)),
        })
    }

    async fn examine_mirror(&self, mirror: &Objects) -> anyhow::Result<Check> {
        let keys = self.keys().await?;
        let head = read::<fleet::LedgerHead>(mirror, &keys.head()).await?;
        // A mirror that is ahead of the ledger is not reported here, since the ledger's own check reports that.
        if let Some(parted @ Conflict::Parted) =
            self.conflict_with(mirror, keys, head.unwrap_or_default().position).await?
        {
            return Ok(failed(MIRROR, parted.cause(), parted.remedy()));
        }
        let remedy = "if that lasts, the journal's log names the cause";
        Ok(match head {
            None => warning(MIRROR, "it has no copy yet", remedy),
            Some(head) if age(head.time) > OLD_MIRROR => warning(
                MIRROR,
                format!("it was last written {} ago", humantime::format_duration(age(head.time))),
                remedy,
            ),
            Some(head) => ok(MIRROR, format!("it is at segment {}", head.position)),
        })
    }

    async fn examine_backups(&self) -> anyhow::Result<Check> {
        let all = self.registered(self.keys().await?).await?;
        let overdue = all.iter().filter(|one| one.expire_time.is_some() && age(one.expire_time) > OLD_BACKUP).count();
        if overdue > 0 {
            let finding = format!("{overdue} of the backups expired over two days ago, and may still hold erased data");
            return Ok(warning("backups", finding, "run `custody backup prune` on their places"));
        }
        let newest = all.iter().filter(|one| one.complete && one.tenant_id.is_empty()).map(|one| age(one.time)).min();
        let Some(newest) = newest else { return Ok(ok("backups", "none is registered; `custody backup` makes one")) };
        let finding = format!("the newest is {} old", humantime::format_duration(newest));
        Ok(match newest > OLD_BACKUP {
            true => warning("backups", finding, "run `custody backup`, and check whatever should run it each day"),
            false => ok("backups", finding),
        })
    }
}
