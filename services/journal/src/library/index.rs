//! Streams documents to retrieval for indexing, and records each version's index state.

use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{IndexFailure, IndexState, Unread},
};
use custody_runtime::{
    Error, Result,
    call::stream::Responses,
    input::ids::MemberId,
    store::{Tx, sql},
};
use futures::{StreamExt, stream};
use tonic::Response;
use uuid::Uuid;

use crate::{
    Journal,
    model::{index_work, item::Seen},
};

type Piece = fleet::ReadDocumentSourceResponse;

/// Streams a document version to retrieval. The first message has no item if the version must not be indexed.
pub async fn source(
    journal: &Journal,
    mut tx: Tx,
    version: Uuid,
    without_data: bool,
) -> Result<Response<Responses<Piece>>> {
    let tenant = tx.tenant();
    let files = journal.files.clone();
    let found = sql::query!(
        "SELECT item_id, number FROM journal.versions WHERE tenant_id = $1 AND id = $2 AND journal.is_indexable(index_state)",
        tenant,
        version,
    );
    let document = match found.fetch_optional(&mut *tx).await? {
        Some(found) => Seen::for_no_member(&mut tx, found.item_id, found.number).await?,
        None => None,
    };
    let first = Piece { item: document.clone().map(Seen::into_proto), data: Vec::new() };
    let Some(document) = document.filter(|_| !without_data) else {
        return Ok(Response::new(stream::iter([Ok(first)]).boxed()));
    };
    let slot = files.feeds.take(tenant, MemberId(document.owner_id))?;
    Ok(journal.patience.respond(
        slot,
        || async { Ok(()) },
        async move |mut out| {
            out.send(first).await?;
            files.send(tenant, &document, &mut out, |data| Piece { item: None, data }).await
        },
    ))
}

/// Records that retrieval has indexed a version, or why it could not.
pub async fn report(mut tx: Tx, version: Uuid, failure: i32, unread: Option<Unread>) -> Result<()> {
    let known = IndexFailure::try_from(failure).map_err(|_| Error::invalid("failure", "must be one that is known"))?;
    let state = if known == IndexFailure::Unspecified { IndexState::Indexed } else { IndexState::Failed };
    let counts = unread.map(|unread| vec![unread.picture_pages, unread.characters, unread.parts, unread.formulas]);
    sql::query!(
        "UPDATE journal.versions SET index_state = $3, index_failure = $4, unread = $5
         WHERE tenant_id = $1 AND id = $2 AND journal.is_indexable(index_state)",
        tx.tenant(),
        version,
        state as i32,
        failure,
        &counts.unwrap_or_default(),
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}

/// Marks versions as failed, since their indexing work has been given up.
pub async fn note_given_up(tx: &mut Tx, versions: &[Uuid]) -> Result<()> {
    sql::query!(
        "UPDATE journal.versions SET index_state = $3, index_failure = $4
         WHERE tenant_id = $1 AND id = ANY ($2) AND journal.is_indexable(index_state) AND index_state <> $3",
        tx.tenant(),
        versions,
        IndexState::Failed as i32,
        IndexFailure::GivenUp as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Marks versions whose indexing work had been given up as pending again.
pub async fn note_retry(tx: &mut Tx, versions: &[Uuid]) -> Result<()> {
    sql::query!(
        "UPDATE journal.versions SET index_state = $3, index_failure = INDEX_FAILURE_UNSPECIFIED()
         WHERE tenant_id = $1 AND id = ANY ($2) AND index_failure = $4",
        tx.tenant(),
        versions,
        IndexState::Pending as i32,
        IndexFailure::GivenUp as i32,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Queues a new version for indexing. The previous version is queued for removal from the index, unless it is attached
/// in a conversation, where it can still be searched.
pub(super) async fn note_version(tx: &mut Tx, item: Uuid, number: i64, version: Uuid) -> Result<()> {
    let superseded = sql::query_scalar!(
        "UPDATE journal.versions SET index_state = $4, index_failure = INDEX_FAILURE_UNSPECIFIED() WHERE tenant_id = $1 AND item_id = $2 AND number = $3
           AND NOT EXISTS (SELECT FROM journal.attachments WHERE tenant_id = $1 AND item_id = $2 AND version = $3)
         RETURNING id",
        tx.tenant(),
        item,
        number - 1,
        IndexState::Superseded as i32,
    );
    let superseded = superseded.fetch_all(&mut **tx).await?;
    index_work::note_versions(tx, [vec![version], superseded].concat()).await
}

/// Queues the removal of a deleted item's versions from the index.
pub(super) async fn note_deletion(tx: &mut Tx, item: Uuid) -> Result<()> {
    let versions = sql::query_scalar!(
        "SELECT id FROM journal.versions WHERE tenant_id = $1 AND item_id = $2 AND journal.is_indexable(index_state)",
        tx.tenant(),
        item,
    );
    let versions = versions.fetch_all(&mut **tx).await?;
    index_work::note_versions(tx, versions).await
}
