//! The queues of work that the journal leaves for retrieval. The index feed hands it over.

use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Result,
    ids::{self, ConversationId},
    store::{Tx, outbox::Queue},
};
use uuid::Uuid;

pub const WORK: Queue<fleet::IndexWork> = Queue::of_index("retrieval");
pub const DOCUMENTS: Queue<fleet::IndexWork> = Queue::of_index("documents");

/// The work that a change to a conversation leaves.
pub fn change(conversation: ConversationId) -> fleet::IndexWork {
    fleet::IndexWork { scope_id: conversation.to_string(), ..Default::default() }
}

pub async fn note_deleted_project(tx: &mut Tx, project: Uuid) -> Result<()> {
    WORK.push(tx, of_scopes([project], None)).await
}

pub async fn note_versions(tx: &mut Tx, versions: Vec<Uuid>) -> Result<()> {
    DOCUMENTS.push(tx, of_scopes(versions, None)).await
}

/// Makes the work for each of these conversations, projects or versions.
pub fn of_scopes(scopes: impl IntoIterator<Item = Uuid>, rebuild: Option<Uuid>) -> Vec<fleet::IndexWork> {
    scopes
        .into_iter()
        .map(|id| fleet::IndexWork {
            scope_id: id.to_string(),
            rebuild_id: ids::text_or_empty(rebuild),
            ..Default::default()
        })
        .collect()
}
