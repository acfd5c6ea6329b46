//! Streams of responses. Each asks the journal again as it goes on, and ends if its caller has lost access.

pub use custody_runtime::call::stream::{Outgoing, Responses};
use custody_runtime::{Result, call::load::Slot};
use tonic::Response;

use crate::{Permit, Snapshots};

/// Starts `work`, and streams what it sends and then how it ended.
pub fn respond<M: Clone + Send + Sync + 'static, T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    service: &Snapshots,
    permit: Permit<M>,
    slot: Slot,
    work: impl FnOnce(Outgoing<T>) -> F,
) -> Response<Responses<T>> {
    let confirm = move || {
        let permit = permit.clone();
        async move { permit.confirm().await }
    };
    service.patience.respond(slot, confirm, work)
}
