//! Removes a deleted project's log and agent rules, using the erasure rules. What a hold covers stays until its
//! release.

use std::time::Duration;

use custody_runtime::{
    Result,
    input::ids,
    store::{
        Db, epoch,
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};

use crate::model::{
    holds,
    project::{DELETED, Deleted},
};

const ROWS_AT_ONCE: i32 = 5000;

/// The job that removes what is left of deleted projects.
pub struct Purge(pub Db);

impl QueueJob for Purge {
    type Item = Deleted;

    const NAME: &'static str = "deleted projects";
    const QUEUE: Queue<Deleted> = DELETED;

    async fn ready(&self) {
        epoch::known().await;
    }

    async fn work(&self, claimed: &Claimed<Deleted>) -> Result<Next> {
        let project = ids::parse("project_id", &claimed.item.project_id)?;
        let mut tx = self.0.begin(claimed.tenant).await?;
        let held = holds::held(&mut tx).await?;
        let found = sql::query_scalar!(
            r#"SELECT journal.erase_rows($1, 'projects', ARRAY[$1::uuid], $2, NULL, NULL, '{}', NULL, $3) AS "found!""#,
            project,
            &held,
            ROWS_AT_ONCE,
        );
        let found = found.fetch_one(&mut *tx).await?;
        sql::query!("DELETE FROM journal.tallies WHERE parcel_id = $1", project).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(if found == 0 { Next::Done } else { Next::After(Duration::ZERO) })
    }
}
