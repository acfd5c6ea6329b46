//! Computes a query's vector.

use std::{sync::Arc, time::Duration};

use custody_runtime::{
    Result,
    background::detach,
    call::deadline,
    input::{ids::TenantId, redaction::Redactor},
};
use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, Shared},
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Retrieval, counters,
    embedding::{Embedding, Encoder, Meaning},
};

/// A search waits this long for its provider, and then goes on by keyword only.
const PROVIDER_PATIENCE: Duration = Duration::from_secs(5);

/// A query's vector, which the local model starts computing while the journal is still checking the caller's access.
/// The tenant's redaction policy is not known yet, so the vector is used only if that policy leaves the query
/// unchanged.
pub struct HeadStart {
    text: String,
    vector: Shared<BoxFuture<'static, Option<Arc<Meaning>>>>,
}

impl HeadStart {
    pub fn new(encoder: Encoder, text: &str) -> Self {
        let read = text.to_owned();
        let task = AbortOnDropHandle::new(detach(async move { encoder.of_query(read).await.ok().map(Arc::new) }));
        Self { text: text.to_owned(), vector: task.map(|ended| ended.ok().flatten()).boxed().shared() }
    }
}

/// Returns the vector of a query, which must be redacted already. Returns `None` if the tenant's provider fails.
pub async fn of(
    retrieval: &Retrieval,
    tenant: TenantId,
    redactor: &Redactor,
    embedding: &Embedding,
    text: &str,
    head_start: Option<&HeadStart>,
) -> Result<Option<Arc<Meaning>>> {
    let work = embedding.of_query(retrieval, tenant, redactor, text).map_ok(Arc::new);
    if matches!(embedding, Embedding::Local(_)) {
        if let Some(early) = head_start.filter(|early| early.text == text)
            && let Some(vector) = early.vector.clone().await
        {
            return Ok(Some(vector));
        }
        return work.await.map(Some);
    }
    let half = deadline::current().saturating_duration_since(Instant::now()) / 2;
    let patience = PROVIDER_PATIENCE.min(retrieval.tuning.provider_timeout).min(half);
    let embedded = deadline::until(Instant::now() + patience, work).await;
    Ok(embedded.inspect_err(|_| counters::PROVIDER_FAILURES.add(1)).ok())
}
