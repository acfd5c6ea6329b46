//! Streams of responses, which end with their permit.

pub use custody_runtime::stream::{Outgoing, Responses};
use custody_runtime::{Result, load::Slot};
use tonic::Response;

use crate::{Snapshots, access::Permit};

/// Starts `work`, and streams what it sends and then how it ended.
pub fn respond<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    service: &Snapshots,
    permit: Permit,
    slot: Slot,
    work: impl FnOnce(Outgoing<T>) -> F,
) -> Response<Responses<T>> {
    let journal = service.journal.clone();
    let confirm = move || {
        let (journal, permit) = (journal.clone(), permit.clone());
        async move { journal.confirm(&permit).await }
    };
    service.patience.respond(slot, confirm, work)
}
