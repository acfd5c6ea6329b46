//! The queues of indexing work that the journal leaves for retrieval, which reads them through the index feed.

use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Result,
    input::ids::{self, ConversationId},
    store::{Tx, outbox::Queue},
};
use uuid::Uuid;

/// Indexing work for conversations and projects.
pub const WORK: Queue<fleet::IndexWork> = Queue::of_index("retrieval");
/// Indexing work for documents' versions.
pub const DOCUMENTS: Queue<fleet::IndexWork> = Queue::of_index("documents");

/// Makes the indexing work for a conversation that has changed.
pub fn change(conversation: ConversationId) -> fleet::IndexWork {
    fleet::IndexWork { scope_id: conversation.to_string(), ..Default::default() }
}

pub async fn note_deleted_project(tx: &mut Tx, project: Uuid) -> Result<()> {
    WORK.push(tx, of_scopes([project], None)).await
}

/// Queues indexing work for these versions.
pub async fn note_versions(tx: &mut Tx, versions: Vec<Uuid>) -> Result<()> {
    DOCUMENTS.push(tx, of_scopes(versions, None)).await
}

/// Makes the indexing work for each of these conversations, projects or versions.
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
