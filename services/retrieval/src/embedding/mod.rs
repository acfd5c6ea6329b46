//! Where a tenant's vectors come from: its provider if it has one, or else the fleet's own model.

mod local;
mod outgoing;
pub mod provider;
mod reading;
mod recipe;
mod refusal;

use custody_index::{
    meaning::Vector,
    terms::Term,
    word_vectors::{AskedVector, WordVectors},
};
use custody_redact::{Policy, without_markers};
use custody_runtime::{
    Result,
    input::{ids::TenantId, redaction::Redactor},
    store::{Tx, sql},
};

use self::{
    outgoing::Outgoing,
    provider::{Fault, Provider},
};
use crate::Retrieval;

pub use local::{Encoder, Models, Reranker, Settings};

/// What a model makes of a query.
pub struct Meaning {
    pub vector: Vector,
    /// The vectors of its topic's words, each with the word's term. A provider gives none.
    pub words: Vec<(Term, AskedVector)>,
    /// How well the model knows the query's words, from 0 to 1. A provider's is taken to know them all.
    pub familiarity: f64,
}

/// The text of a passage.
pub struct ToEmbed {
    pub text: String,
    /// Set if its words are to have vectors too: where they start, after the speaker's name.
    pub words_from: Option<usize>,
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
    ) -> Result<Meaning> {
        let text = cleaned(redactor.authored.policy(), text);
        match self {
            Self::Local(encoder) => encoder.of_query(text).await,
            Self::Outside(provider) => {
                let text = Outgoing::new(&redactor.provider.redact(&text));
                let vector =
                    provider.embed(retrieval, tenant, &[text]).await.map_err(|failure| failure.error)?.remove(0);
                Ok(Meaning { vector, words: Vec::new(), familiarity: 1.0 })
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
        mut texts: Vec<ToEmbed>,
    ) -> Result<Vec<(Vector, WordVectors)>, Fault> {
        texts.iter_mut().for_each(|one| one.text = cleaned(stored_under, &one.text));
        match self {
            Self::Local(encoder) => {
                let mut vectors = Vec::new();
                for text in texts {
                    vectors.push(encoder.of_passage(text).await?);
                }
                Ok(vectors)
            }
            Self::Outside(provider) => {
                let texts = Vec::from_iter(texts.iter().map(|one| Outgoing::new(&redactor.provider.redact(&one.text))));
                let vectors = refusal::embed_despite_refusals(provider, retrieval, tenant, &texts).await?;
                Ok(vectors.into_iter().map(|vector| (vector, WordVectors::default())).collect())
            }
        }
    }
}

/// Redacts a text again, since it may have been stored under an earlier policy, and drops the markers.
fn cleaned(policy: &Policy, text: &str) -> String {
    without_markers(policy.redact(text).as_str()).into_owned()
}
