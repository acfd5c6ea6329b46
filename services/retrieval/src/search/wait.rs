//! Waits for the index to reach a caller's own write. Each returns whether it waited for vectors.

use std::time::Duration;

use custody_proto::{
    fleet::v1::{FilterReadableRequest, Narrowing},
    journal::v1::IndexState,
};
use custody_runtime::{
    Error, Reason, Result,
    caller::Principal,
    ids::{ConversationId, TenantId},
};
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    Retrieval,
    embedding::Embedding,
    index::{BEHIND, Marks},
    memory::REBUILDS,
};

/// Another replica's progress is seen only by looking.
const POLL: Duration = Duration::from_millis(200);
/// How often a wait asks whether its work has been given up. Most waits end before the first time.
const BETWEEN_DOUBTS: Duration = Duration::from_secs(1);

/// `sequence` 0 means the head.
pub async fn for_conversation(
    retrieval: &Retrieval,
    caller: &Principal,
    id: ConversationId,
    sequence: i64,
    by_meaning: bool,
) -> Result<bool> {
    let (tenant, head) = retrieval.journal.head(caller, id).await?;
    if sequence > head {
        return Err(Error::invalid("sequence", format!("is past the head, which is {head}")));
    }
    match for_scope(retrieval, tenant, id.0, Some(if sequence == 0 { head } else { sequence }), by_meaning).await? {
        Some(by_meaning) => Ok(by_meaning),
        // The journal has the words for it.
        None => retrieval.journal.head(caller, id).await.map(|_| false),
    }
}

/// With no goal, for all that can be found by keyword now. `None` if the scope is gone.
pub async fn for_scope(
    retrieval: &Retrieval,
    tenant: TenantId,
    scope: Uuid,
    goal: Option<i64>,
    by_meaning: bool,
) -> Result<Option<bool>> {
    let (mut first, mut asked) = (i64::MAX, Instant::now());
    while !retrieval.shutdown.is_cancelled() {
        let progress = retrieval.progress.notified();
        let (marks, model) = look(retrieval, tenant, scope, by_meaning).await?;
        // A rebuild numbers memories afresh.
        first = first.min(marks.indexed);
        if marks.gone || goal.unwrap_or(first) <= marks.searchable(model.as_deref()) {
            return Ok((!marks.gone).then_some(model.is_some()));
        }
        if asked.elapsed() > BETWEEN_DOUBTS {
            refuse_if_given_up(retrieval, tenant, scope, goal.unwrap_or(first) <= marks.indexed).await?;
            asked = Instant::now();
        }
        _ = tokio::time::timeout(POLL, progress).await;
    }
    Err(Error::shutting_down())
}

/// Until it can be found, or never will be.
pub async fn for_document(
    retrieval: &Retrieval,
    caller: &Principal,
    document_id: String,
    by_meaning: bool,
) -> Result<bool> {
    let missing = || Error::new(Reason::ItemNotFound, "the caller's searches cover no such document; check the id");
    let readable = retrieval.journal.readable(caller, &Narrowing { document_id, ..Default::default() }).await?;
    let version = *readable.all_scopes().first().ok_or_else(missing)?;
    let mut asked = Instant::now();
    while !retrieval.shutdown.is_cancelled() {
        let progress = retrieval.progress.notified();
        let request = FilterReadableRequest { version_ids: vec![version.to_string()], ..Default::default() };
        let found = retrieval.journal.filter(caller, "", request).await?;
        let state =
            found.documents.into_values().next().and_then(|item| item.version).ok_or_else(missing)?.index_state();
        let (marks, model) = look(retrieval, readable.tenant, version, by_meaning).await?;
        let is_searchable = marks.indexed > 0 && marks.searchable(model.as_deref()) == marks.indexed;
        if matches!(state, IndexState::Failed | IndexState::Superseded) || state == IndexState::Indexed && is_searchable
        {
            return Ok(model.is_some());
        }
        if state == IndexState::Indexed && asked.elapsed() > BETWEEN_DOUBTS {
            refuse_if_given_up(retrieval, readable.tenant, version, true).await?;
            asked = Instant::now();
        }
        // A long document makes progress far more often than the journal should be asked.
        tokio::join!(tokio::time::sleep(POLL / 4), async { _ = tokio::time::timeout(POLL, progress).await });
    }
    Err(Error::shutting_down())
}

/// `lacks_only_vectors` if all that is waited for can be found by keyword.
async fn refuse_if_given_up(
    retrieval: &Retrieval,
    tenant: TenantId,
    scope: Uuid,
    lacks_only_vectors: bool,
) -> Result<()> {
    let Retrieval { db, journal, .. } = retrieval;
    let is_given_up = if lacks_only_vectors {
        BEHIND.has_given_up_on(db, tenant, scope).await?
    } else {
        REBUILDS.has_given_up_on(db, tenant, scope).await? || journal.has_given_up_on(tenant, scope).await?
    };
    let cause = "indexing it kept failing, and was given up; ask an operator to run `custody doctor`";
    if is_given_up { Err(Error::new(Reason::IndexFailed, cause)) } else { Ok(()) }
}

/// With the model whose vectors are waited for, if any are.
async fn look(
    retrieval: &Retrieval,
    tenant: TenantId,
    scope: Uuid,
    by_meaning: bool,
) -> Result<(Marks, Option<String>)> {
    let mut tx = retrieval.db.begin(tenant).await?;
    let embedding = Embedding::of(&mut tx, retrieval.models.queries.as_ref()).await?.filter(|_| by_meaning);
    Ok((Marks::read(&mut tx, scope).await?, embedding.map(|embedding| embedding.model().to_owned())))
}
