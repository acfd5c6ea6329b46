//! Waits for the index to reach a caller's own write.

use std::time::Duration;

use custody_runtime::{Error, Result, caller::Principal, ids::ConversationId};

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
