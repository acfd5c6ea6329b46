//! What carries a project's work from one agent to the next: the brief, distillation, experience and the context cache.
//!
//! All of it needs the same permit as the project's memories, and is changed under the lock of their scope.

mod belief;
mod brief;
mod budget;
mod cache;
mod cached_text;
mod digest;
pub mod distill;
mod experience;
mod grpc;
pub mod rescan;

use custody_proto::retrieval::v1::{MemoryScope, memory_scope::Scope};
use custody_runtime::{
    Result,
    call::caller::Principal,
    input::ids,
    peers::journal::Read,
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{Retrieval, memory::ScopePermit};

fn scope(project_id: &str) -> Result<Option<MemoryScope>> {
    let project = ids::parse("project_id", project_id)?;
    Ok(Some(MemoryScope { scope: Some(Scope::ProjectId(project.to_string())) }))
}

/// Asks to read a project's memories for an answer that may be shown in a conversation. Fails if any participant of
/// that conversation may not read the memories.
async fn permit_to_read(
    retrieval: &Retrieval,
    caller: Principal,
    project_id: &str,
    room_id: &str,
) -> Result<ScopePermit<Read>> {
    ScopePermit::to_search(retrieval, caller, scope(project_id)?, room_id.to_owned()).await?.open_to_room()
}

/// Removes what belonged to a deleted conversation or project, whose scope must be locked. The experiences from a
/// deleted conversation stay.
pub async fn of_deleted(tx: &mut Tx, deleted: Uuid, held: &[Uuid]) -> Result<()> {
    sql::query!(
        "WITH unsalted AS (DELETE FROM retrieval.cache_salts WHERE tenant_id = $1 AND conversation_id = $2),
              undistilled AS (DELETE FROM retrieval.distillations WHERE tenant_id = $1 AND project_id = $2),
              untried AS (DELETE FROM retrieval.experiences t
                          WHERE tenant_id = $1 AND project_id = $2 AND NOT retrieval.is_held(t, $3))
         DELETE FROM retrieval.cache_items t
         WHERE tenant_id = $1 AND (conversation_id = $2 OR project_id = $2) AND NOT retrieval.is_held(t, $3)",
        tx.tenant(),
        deleted,
        held,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
