//! Waits for the index to reach a caller's own write. Each function here returns whether it waited for vectors too.

use std::time::Duration;

use custody_proto::{
    fleet::v1::{FilterReadableRequest, Narrowing},
    journal::v1::IndexState,
};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::ids::{ConversationId, TenantId},
};
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    Retrieval,
    embedding::Embedding,
    index::{BEHIND, Marks},
    memory::REBUILDS,
    readable::{self, Readable},
};

/// How often a wait reads the index's progress again, since progress on another replica sends no signal to this one.
const POLL: Duration = Duration::from_millis(200);
/// How often a wait checks whether the indexing that it waits for has been given up. Most waits end before the first
/// check.
const BETWEEN_DOUBTS: Duration = Duration::from_secs(1);

/// Waits until a conversation can be searched up to `sequence`, or up to its head if that is 0.
pub async fn for_conversation(
    retrieval: &Retrieval,
    caller: &Principal,
    id: ConversationId,
    sequence: i64,
    by_meaning: bool,
) -> Result<bool> {
    let permit = retrieval.journal.to_read_conversation(caller, id).await?;
    let head = permit.resource().head;
    if sequence > head {
        return Err(Error::invalid("sequence", format!("is past the head, which is {head}")));
    }
    match for_scope(retrieval, permit.tenant, id.0, Some(if sequence == 0 { head } else { sequence }), by_meaning)
        .await?
    {
        Some(by_meaning) => Ok(by_meaning),
        // The conversation is gone, so the journal is asked again, for the right error.
        None => permit.confirm().await.map(|()| false),
    }
}

/// Waits until a scope can be searched up to `goal`. With no goal, it waits for everything that is already in the
/// keyword index. Returns `None` if the scope is gone.
pub async fn for_scope(
    retrieval: &Retrieval,
    tenant: TenantId,
    scope: Uuid,
    goal: Option<i64>,
    by_meaning: bool,
) -> Result<Option<bool>> {
    let mut first = i64::MAX;
    let mut asked = Instant::now();
    while !retrieval.shutdown.is_cancelled() {
        let progress = retrieval.progress.notified();
        let (marks, model) = look(retrieval, tenant, scope, by_meaning).await?;
        // A rebuild gives memories new sequences, so the scope's `indexed` mark can go down.
        first = first.min(marks.indexed);
        if marks.gone || goal.unwrap_or(first) <= marks.searchable(model.as_deref()) {
            return Ok((!marks.gone).then_some(model.is_some()));
        }
        retrieval.hurry.notify_waiters();
        if asked.elapsed() > BETWEEN_DOUBTS {
            refuse_if_given_up(retrieval, tenant, scope, goal.unwrap_or(first) <= marks.indexed).await?;
            asked = Instant::now();
        }
        _ = tokio::time::timeout(POLL, progress).await;
    }
    Err(Error::shutting_down())
}

/// Waits until a document can be found, or until it is clear that it never will be.
pub async fn for_document(
    retrieval: &Retrieval,
    caller: &Principal,
    document_id: String,
    by_meaning: bool,
) -> Result<bool> {
    let missing = || Error::new(Reason::ItemNotFound, "the caller's searches cover no such document; check the id");
    let readable = Readable::ask(&retrieval.journal, caller, &Narrowing { document_id, ..Default::default() }).await?;
    let version = *readable.all_scopes().first().ok_or_else(missing)?;
    let mut asked = Instant::now();
    while !retrieval.shutdown.is_cancelled() {
        let progress = retrieval.progress.notified();
        let request = FilterReadableRequest { version_ids: vec![version.to_string()], ..Default::default() };
        let found = readable::filter(&retrieval.journal, caller, "", request).await?;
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
        // Indexing a long document signals progress very often, so a minimum pause limits how often the journal is
        // asked.
        tokio::join!(tokio::time::sleep(POLL / 4), async { _ = tokio::time::timeout(POLL, progress).await });
    }
    Err(Error::shutting_down())
}

/// Fails if the work that is waited for has been given up. `lacks_only_vectors` says that all of it can already be
/// found by keyword.
async fn refuse_if_given_up(
    retrieval: &Retrieval,
    tenant: TenantId,
    scope: Uuid,
    lacks_only_vectors: bool,
) -> Result<()> {
    let Retrieval { db, feed, .. } = retrieval;
    let is_given_up = if lacks_only_vectors {
        BEHIND.has_given_up_on(db, tenant, scope).await?
    } else {
        REBUILDS.has_given_up_on(db, tenant, scope).await? || feed.has_given_up_on(tenant, scope).await?
    };
    let cause = "indexing it kept failing, and was given up; ask an operator to run `custody doctor`";
    if is_given_up { Err(Error::new(Reason::IndexFailed, cause)) } else { Ok(()) }
}

/// Returns a scope's marks, and the model whose vectors are waited for, if any are.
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
