//! Waits for the index to reach a caller's own write.

use std::time::Duration;

use custody_proto::journal::v1::{IndexState, Narrowing};
use custody_runtime::{Error, Reason, Result, caller::Principal, ids::ConversationId};

use crate::{Retrieval, index::Marks};

/// Another replica's progress is seen only by looking.
const POLL: Duration = Duration::from_millis(200);

/// `sequence` 0 means the head.
pub async fn until_searchable(
    retrieval: &Retrieval,
    caller: &Principal,
    id: ConversationId,
    sequence: i64,
    by_meaning: bool,
) -> Result<()> {
    let (readable, head) = retrieval.journal.one_readable(caller, id).await?;
    if sequence > head {
        return Err(Error::invalid("sequence", format!("is past the head, which is {head}")));
    }
    let goal = if sequence == 0 { head } else { sequence };
    while !retrieval.shutdown.is_cancelled() {
        let progress = retrieval.progress.notified();
        let marks = Marks::read(&mut retrieval.db.begin(readable.tenant()).await?, id.0).await?;
        if marks.gone {
            // The journal has the words for it.
            return retrieval.journal.one_readable(caller, id).await.map(drop);
        }
        if goal <= if by_meaning { marks.embedded } else { marks.indexed } {
            return Ok(());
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
) -> Result<()> {
    let missing = || Error::new(Reason::ItemNotFound, "the caller's searches cover no such document; check the id");
    let readable = retrieval.journal.readable(caller, &Narrowing { document_id, ..Default::default() }).await?;
    let version = *readable.scopes().first().ok_or_else(missing)?;
    while !retrieval.shutdown.is_cancelled() {
        let progress = retrieval.progress.notified();
        let found = retrieval.journal.filter(caller, "", Vec::new(), vec![version.to_string()]).await?;
        let state =
            found.documents.into_values().next().and_then(|item| item.version).ok_or_else(missing)?.index_state();
        let marks = Marks::read(&mut retrieval.db.begin(readable.tenant()).await?, version).await?;
        let is_searchable = marks.indexed > 0 && (!by_meaning || marks.embedded == marks.indexed);
        if matches!(state, IndexState::Failed | IndexState::Superseded) || state == IndexState::Indexed && is_searchable
        {
            return Ok(());
        }
        // A long document makes progress far more often than the journal should be asked.
        tokio::join!(tokio::time::sleep(POLL / 4), async { _ = tokio::time::timeout(POLL, progress).await });
    }
    Err(Error::shutting_down())
}
