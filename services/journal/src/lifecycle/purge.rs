//! Removes a deleted project's log and rules, by the rules of an erasure. What a hold covers waits for its release.

use std::time::Duration;

use custody_runtime::{
    Result,
    background::Job,
    epoch, ids,
    store::{
        Db, Tx,
        outbox::{Claimed, Next, Queue},
    },
};
use uuid::Uuid;

use super::hold;

pub const PROJECTS: Queue<Deleted> = Queue::new("deleted_projects");
const ROWS_AT_ONCE: i32 = 5000;

#[derive(prost::Message)]
pub struct Deleted {
    #[prost(string, tag = "1")]
    project_id: String,
}

pub async fn queue(tx: &mut Tx, project: Uuid) -> Result<()> {
    sqlx::query!("INSERT INTO journal.erased (id, subject) VALUES ($1, 'projects') ON CONFLICT DO NOTHING", project)
        .execute(&mut **tx)
        .await?;
    PROJECTS.push(tx, [Deleted { project_id: project.to_string() }]).await
}

pub struct Purge(pub Db);

impl Job for Purge {
    const NAME: &'static str = "deleted projects";

    async fn round(&mut self) -> Result<()> {
        epoch::known().await;
        let Some(claimed) = PROJECTS.next(&self.0).await? else { return Ok(()) };
        PROJECTS.attempt(&self.0, &claimed, self.remove_a_batch(&claimed)).await
    }
}

impl Purge {
    async fn remove_a_batch(&self, claimed: &Claimed<Deleted>) -> Result<Next> {
        let (project, mut tx) =
            (ids::parse("project_id", &claimed.item.project_id)?, self.0.begin(claimed.tenant).await?);
        let held = hold::held(&mut tx).await?;
        let found = sqlx::query_scalar!(
            r#"SELECT journal.erase_rows($1, 'projects', ARRAY[$1::uuid], $2, NULL, NULL, '{}', NULL, $3) AS "found!""#,
            project,
            &held,
            ROWS_AT_ONCE,
        );
        let found = found.fetch_one(&mut *tx).await?;
        sqlx::query!("DELETE FROM journal.tallies WHERE parcel_id = $1", project).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(if found == 0 { Next::Done } else { Next::After(Duration::ZERO) })
    }
}
