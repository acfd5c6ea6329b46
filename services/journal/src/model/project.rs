//! A project's row, and its roots: the folders under which redaction makes a path relative.

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Result,
    input::ids::ConversationId,
    store::{Tx, outbox::Queue, sql},
};
use uuid::Uuid;

pub struct Row {
    pub id: Uuid,
    pub name: String,
    pub owner_id: Uuid,
    pub create_time: DateTime<Utc>,
    pub roots: Vec<String>,
    /// The personal kinds that its owner has chosen to keep.
    pub kept_kinds: Vec<String>,
}

impl From<Row> for pb::Project {
    fn from(Row { id, name, owner_id, create_time, roots, .. }: Row) -> Self {
        Self {
            id: id.to_string(),
            name,
            owner_id: owner_id.to_string(),
            create_time: Some(timestamp(create_time)),
            roots,
        }
    }
}

/// Returns the roots of the project that a conversation belongs to, if it has one.
pub async fn roots_of_conversation(tx: &mut Tx, id: ConversationId) -> Result<Vec<String>> {
    let roots = sql::query_scalar!(
        "SELECT roots FROM journal.pointers c JOIN journal.projects p ON p.tenant_id = $1 AND p.id = c.project_id
         WHERE c.tenant_id = $1 AND c.resource_id = $2 AND c.kind = RESOURCE_KIND_CONVERSATION()",
        tx.tenant(),
        id,
    );
    Ok(roots.fetch_optional(&mut **tx).await?.unwrap_or_default())
}

pub async fn roots(tx: &mut Tx, id: Uuid) -> Result<Vec<String>> {
    let roots =
        sql::query_scalar!("SELECT roots FROM journal.projects WHERE tenant_id = $1 AND id = $2", tx.tenant(), id);
    Ok(roots.fetch_optional(&mut **tx).await?.unwrap_or_default())
}

/// Deleted projects whose logs and agent rules have yet to be removed.
pub const DELETED: Queue<Deleted> = Queue::new("deleted_projects");

#[derive(prost::Message)]
pub struct Deleted {
    #[prost(string, tag = "1")]
    pub project_id: String,
}

/// Leaves a tombstone for a deleted project, and queues the removal of the rest of it.
pub async fn queue_purge(tx: &mut Tx, project: Uuid) -> Result<()> {
    sql::query!("INSERT INTO journal.erased (id, subject) VALUES ($1, 'projects') ON CONFLICT DO NOTHING", project)
        .execute(&mut **tx)
        .await?;
    DELETED.push(tx, [Deleted { project_id: project.to_string() }]).await
}
