//! Where a tenant's vectors come from: its provider if it has one, or else the fleet's own model.

mod local;
mod outgoing;
pub mod provider;
mod refusal;

use custody_redact::{Policy, without_markers};
use custody_runtime::{
    Result,
    input::{ids::TenantId, redaction::Redactor},
    store::{Tx, sql},
};
use pgvector::HalfVector;

use self::{
    outgoing::Outgoing,
    provider::{Fault, Provider},
};
use crate::Retrieval;

pub use local::{Encoder, Models, Reranker, Settings};

/// The widths at which vectors are stored. Each has its own HNSW index in the schema.
const WIDTHS: [usize; 5] = [384, 768, 1024, 1536, 3072];

/// A vector of unit length, padded with zeros to one of `WIDTHS`.
#[derive(Clone)]
pub struct Vector(pub HalfVector);

impl Vector {
    /// Returns `None` if `values` is empty, too wide, or not all finite.
    fn new(mut values: Vec<f32>) -> Option<Self> {
        let width = WIDTHS.into_iter().find(|width| (1..=*width).contains(&values.len()))?;
        let length =
            Some(values.iter().map(|value| value * value).sum::<f32>().sqrt()).filter(|length| length.is_finite())?;
        values.iter_mut().for_each(|value| *value /= length.max(f32::MIN_POSITIVE));
        values.resize(width, 0.0);
        Some(Self(HalfVector::from_f32_slice(&values)))
    }

    pub fn width(&self) -> i32 {
        self.0.as_slice().len() as i32
    }
}

#[derive(Clone)]
pub enum Embedding {
    Local(Encoder),
    Outside(Provider),
}

impl Embedding {
    /// Chooses the tenant's provider if its stored settings are given, and otherwise the local model.
    pub fn choose(provider: Option<&[u8]>, local: Option<&Encoder>) -> Result<Option<Self>> {
        Ok(provider.map(Provider::decode).transpose()?.map(Self::Outside).or_else(|| local.cloned().map(Self::Local)))
    }

    pub async fn of(tx: &mut Tx, local: Option<&Encoder>) -> Result<Option<Self>> {
        let stored = sql::query_scalar!("SELECT provider FROM retrieval.providers WHERE tenant_id = $1", tx.tenant());
        Self::choose(stored.fetch_optional(&mut **tx).await?.as_deref(), local)
    }

    /// Identifies the model. Two vectors can be compared only if the same model made them.
    pub fn model(&self) -> &str {
        match self {
            Self::Local(encoder) => encoder.model(),
            Self::Outside(provider) => &provider.model,
        }
    }

    pub async fn of_query(
        &self,
        retrieval: &Retrieval,
        tenant: TenantId,
        redactor: &Redactor,
        text: &str,
    ) -> Result<Vector> {
        let text = cleaned(redactor.authored.policy(), text);
        match self {
            Self::Local(encoder) => encoder.embed(text).await,
            Self::Outside(provider) => {
                let text = Outgoing::new(&redactor.provider.redact(&text));
                Ok(provider.embed(retrieval, tenant, &[text]).await.map_err(|failure| failure.error)?.remove(0))
            }
        }
    }

    /// Returns one vector for each text. `stored_under` is the current policy of the boundary at which the texts were
    /// stored.
    pub async fn of_passages(
        &self,
        retrieval: &Retrieval,
        tenant: TenantId,
        redactor: &Redactor,
        stored_under: &Policy,
        texts: Vec<String>,
    ) -> Result<Vec<Vector>, Fault> {
        let texts = Vec::from_iter(texts.iter().map(|text| cleaned(stored_under, text)));
        match self {
            Self::Local(encoder) => {
                let mut vectors = Vec::new();
                for text in texts {
                    vectors.push(encoder.embed(text).await?);
                }
                Ok(vectors)
            }
            Self::Outside(provider) => {
                let texts = Vec::from_iter(texts.iter().map(|text| Outgoing::new(&redactor.provider.redact(text))));
                refusal::embed_despite_refusals(provider, retrieval, tenant, &texts).await
            }
        }
    }
}

/// Redacts a text again, since it may have been stored under an earlier policy, and drops the markers.
fn cleaned(policy: &Policy, text: &str) -> String {
    without_markers(policy.redact(text).as_str()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_is_scaled_and_widened_or_refused() {
        let vector = Vector::new(vec![0.0, 5.0]).unwrap();
        assert_eq!((vector.width(), vector.0.as_slice()[1].to_f32()), (384, 1.0));
        assert_eq!([385, 3072].map(|size| Vector::new(vec![0.0; size]).unwrap().width()), [768, 3072]);
        assert!([vec![], vec![1.0; 3073], vec![f32::MAX; 2]].into_iter().all(|values| Vector::new(values).is_none()));
    }
}
