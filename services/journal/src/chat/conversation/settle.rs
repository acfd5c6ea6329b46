//! Copies the time of a conversation's latest entry to its participants' rows, where their lists are sorted by it. An
//! append only marks those rows as busy, and a list is right whether or not this job has run.

use std::time::Duration;

use custody_runtime::{
    Result,
    store::{Db, Tx, column, sql},
};
use uuid::Uuid;

use crate::model::due::Due;

/// How long a row stays busy. A longer time saves writes, and gives a list more rows to sort.
const BUSY: Duration = Duration::from_secs(10);
const BATCH: i64 = 200;

pub struct Settling;

impl Due for Settling {
    const NAME: &'static str = "chat order";
    const PAUSE: Duration = Duration::from_secs(5);

    async fn tenants(db: &Db, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let tenants = sql::query_scalar!(
            r#"SELECT journal.tenants_with_busy_grants(make_interval(secs => $1), $2) AS "id!""#,
            BUSY.as_secs_f64(),
            paused,
        );
        Ok(tenants.fetch_all(db.without_tenant()).await?)
    }

    async fn find(tx: &mut Tx, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let conversations = sql::query_scalar!(
            "SELECT id FROM journal.conversations WHERE tenant_id = $1 AND id = ANY (ARRAY(
                 SELECT conversation_id FROM journal.grants
                 WHERE tenant_id = $1 AND busy_time < now() - make_interval(secs => $2) AND conversation_id <> ALL ($3) LIMIT $4))
             FOR NO KEY UPDATE SKIP LOCKED",
            tx.tenant(),
            BUSY.as_secs_f64(),
            paused,
            BATCH,
        );
        Ok(conversations.fetch_all(&mut **tx).await?)
    }

    async fn serve(tx: &mut Tx, conversations: &[Uuid]) -> Result<()> {
        // The lock keeps off an append, which would find the rows busy and leave them.
        let locked = sql::query!(
            "SELECT id, head FROM journal.conversations WHERE tenant_id = $1 AND id = ANY ($2) FOR NO KEY UPDATE SKIP LOCKED",
            tx.tenant(),
            conversations,
        );
        let locked = locked.fetch_all(&mut **tx).await?;
        sql::query!(
            "UPDATE journal.grants SET busy_time = NULL,
                    activity_time = journal.last_entry_time(conversation_id, ($3::bigint[])[array_position($2, conversation_id)])
             WHERE tenant_id = $1 AND conversation_id = ANY ($2::uuid[]) AND busy_time IS NOT NULL",
            tx.tenant(),
            &column(&locked, |chat| chat.id),
            &column(&locked, |chat| chat.head),
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }
}
