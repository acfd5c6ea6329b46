//! Commits a group of plain appends in at most two exchanges with PostgreSQL.
//!
//! The first reads the facts with no lock, unless the last append has left them. The second takes the locks, and writes
//! only if the facts still hold. Whatever is not a plain success, such as a refusal, a repeat or a lock that is held, writes
//! nothing here and is left to a transaction.

use custody_runtime::{
    Result,
    call::deadline,
    input::ids::TenantId,
    store::{is_rolled_back, requests::Records},
};
use tokio::time::Instant;

use super::{Append, Outcome, group, place::Known, store};
use crate::{Journal, access::attach::Attachable, chat::entry::check::Shape};

/// Whether the append can be decided from the standing of its author alone.
pub fn is_plain(Append { delegate, batch, .. }: &Append) -> bool {
    let stands_alone = |shape: &Shape| matches!(shape, Shape::Message | Shape::ToolCall { .. });
    delegate.is_none()
        && batch.attachments.is_empty()
        && batch.entries.iter().all(|entry| entry.import_key.is_none() && stands_alone(&entry.shape))
}

/// Returns `None` if nothing was written. After an error, the appends may or may not have been committed.
pub async fn commit(
    journal: &Journal,
    tenant: TenantId,
    appends: &[&Append],
    [patience, latest]: [Instant; 2],
) -> Option<Result<Vec<Outcome>>> {
    if !appends.iter().all(|append| is_plain(append)) {
        return None;
    }
    let db = &journal.db;
    let asked = Vec::from_iter(appends.iter().map(|append| (&append.subject, append.conversation)));
    let forecasts = &journal.appends.forecasts;
    let unlocked = tokio::time::timeout_at(patience, forecasts.contributors(db, tenant, &asked)).await.ok()??;

    let no_attachments = Ok(Attachable::new());
    let mut records = Records::default();
    let mut known = Known::default();
    let mut rows = Vec::new();
    let mut outcomes = Vec::new();
    for (seat, append) in unlocked.seats.iter().zip(appends) {
        (append.batch.revision == unlocked.revision).then_some(())?;
        outcomes.push(Ok(group::add(&mut records, &mut known, &mut rows, seat, append, &no_attachments).ok()?));
    }
    let write = async {
        match store::write(db.without_tenant(), Some(&unlocked), &rows, records.unsaved(db)).await {
            Err(error) if is_rolled_back(&error) => Ok(false),
            written => Ok(written?),
        }
    };
    match deadline::until(latest, write).await {
        Ok(false) => return None,
        Ok(true) => {}
        Err(error) => return Some(Err(error)),
    }
    let heads = store::heads(&rows);
    forecasts.remember(&unlocked, |id| heads.get(&id).copied());
    group::announce(&journal.wake, Vec::from_iter(heads.into_keys()));
    Some(Ok(outcomes))
}
