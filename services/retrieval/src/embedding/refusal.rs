//! Embeds a batch of passages even when the provider refuses some of them.

use custody_runtime::{background::waiting, call::deadline, input::ids::TenantId};
use futures::FutureExt;
use tokio::time::Instant;

use super::{
    Outgoing, Vector,
    provider::{Failure, Fault, Provider},
};
use crate::{Retrieval, counters};

/// If a text this short is still refused, its length is not the cause, so it is not shortened further.
const SHORTEST_BYTES: usize = 64;

/// Embeds texts, and works around refusals. A refused batch is split in two, and a refused single text is cut to half
/// its length. A text that is still refused when it is short gets a vector of zeros, which matches no query. It can
/// still be found by keyword.
pub async fn embed_despite_refusals(
    provider: &Provider,
    retrieval: &Retrieval,
    tenant: TenantId,
    texts: &[Outgoing],
) -> Result<Vec<Vector>, Fault> {
    let ask = |texts: Vec<Outgoing>| async move {
        let patience = retrieval.tuning.provider_timeout;
        let _wait = waiting(patience);
        deadline::until(Instant::now() + patience, provider.embed(retrieval, tenant, &texts).map(Ok)).await?
    };
    let mut vectors = Vec::new();
    let mut batches = vec![texts.to_vec()];
    while let Some(mut batch) = batches.pop() {
        let Failure { status, error } = match ask(batch.clone()).await {
            Ok(embedded) => {
                vectors.extend(embedded);
                continue;
            }
            Err(failure) => failure,
        };
        let is_refused = matches!(status, 400 | 413 | 422);
        let is_shortest = matches!(&batch[..], [text] if text.as_str().len() <= SHORTEST_BYTES);
        let is_busy = matches!(status, 429 | 503);
        // Sending a fixed trial text shows whether the fault lies with the provider or with these texts. A provider
        // also refuses requests with a wrong model name, and that must not leave every passage without a real vector.
        let is_in_doubt = !is_refused || is_shortest || batch.len() == texts.len() && vectors.is_empty();
        if is_busy || is_in_doubt && ask(vec![Outgoing::trial()]).await.is_err() {
            return Err(Fault::OfProvider(error));
        }
        if !is_refused {
            return Err(Fault::OfWork(error));
        }
        if is_shortest {
            counters::SKIPPED_PASSAGES.add(1);
            vectors.extend(Vector::new(&vec![0.0; provider.settings.vector_size as usize]));
        } else if let [text] = &mut batch[..] {
            text.halve();
            batches.push(batch);
        } else {
            batches.extend([batch.split_off(batch.len() / 2), batch]);
        }
    }
    Ok(vectors)
}
