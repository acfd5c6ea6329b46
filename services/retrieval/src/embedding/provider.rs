//! An embedding provider that implements OpenAI's embeddings API. The credential broker makes each call, and holds the
//! provider's API key.

use std::time::Duration;

use custody_proto::{
    credential_broker::v1::{CallBindingRequest, Header, Reply, binding_service_client::BindingServiceClient},
    retrieval::v1::EmbeddingProvider,
};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::{self, TenantId},
    peers::peer,
};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Outgoing, Vector};
use crate::Retrieval;

const BROKER: &str = "credential-broker";
const NAME_BYTES: usize = 256;

#[derive(Clone)]
pub struct Provider {
    pub settings: EmbeddingProvider,
    pub(super) model: String,
}

/// An operator's settings for a provider, once they are known to hold no secret and a trial call with them has
/// succeeded. Settings are stored only in this form.
pub struct Tried(EmbeddingProvider);

impl Tried {
    pub fn settings(&self) -> &EmbeddingProvider {
        &self.0
    }
}

/// Why a call gave no vectors.
pub(super) struct Failure {
    /// The provider's HTTP status, or 0 if the failure had another cause.
    pub status: i32,
    pub error: Error,
}

/// Why a batch of passages has no vectors.
pub enum Fault {
    /// The provider itself is failing, so all of the tenant's work waits for it.
    OfProvider(Error),
    /// Something is wrong with this batch, so only its scope is held up.
    OfWork(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: 0, error }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::OfWork(error)
    }
}

/// The body of a request. It names no `encoding_format`, since the default is numbers and Voyage refuses "float".
#[derive(Serialize)]
struct Question<'a> {
    model: &'a str,
    input: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dimensions: Option<i32>,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedded>,
}

#[derive(Deserialize)]
struct Embedded {
    /// Some providers leave this out when it is 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Provider {
    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        let settings =
            EmbeddingProvider::decode(stored).map_err(|_| Error::internal("a stored provider is unreadable"))?;
        Ok(Self { settings, model: format!("provider:{}", ids::hashed(&[stored]).simple()) })
    }

    /// Checks an operator's settings, and learns the size of the vectors by asking for one.
    pub async fn try_out(retrieval: &Retrieval, tenant: TenantId, given: EmbeddingProvider) -> Result<Tried> {
        let binding_id = ids::parse("provider.binding_id", &given.binding_id)?.to_string();
        let path = if given.path.is_empty() { "/v1/embeddings".to_owned() } else { given.path };
        let is_name =
            |text: &str| (1..=NAME_BYTES).contains(&text.len()) && custody_redact::redact(text).findings().is_empty();
        for (field, fits, problem) in [
            ("model", is_name(&given.model), "must be 1 to 256 bytes, and hold no secret"),
            ("path", is_name(&path), "must be at most 256 bytes, and hold no secret"),
            ("dimensions", (0..=3072).contains(&given.dimensions), "must be from 0 to 3,072"),
        ] {
            fits.then_some(()).ok_or_else(|| Error::invalid(format!("provider.{field}"), problem))?;
        }
        let settings = EmbeddingProvider { binding_id, path, ..given };
        let values =
            ask(retrieval, tenant, &settings, &[Outgoing::trial()]).await.map_err(|failure| failure.error)?.remove(0);
        let vector_size = values.len() as i32;
        if Vector::new(&values).is_none() || ![0, vector_size].contains(&settings.dimensions) {
            return Err(failed(&format!(
                "gave {vector_size} dimensions; it must give those asked for, and at most 3,072"
            )));
        }
        Ok(Tried(EmbeddingProvider { vector_size, ..settings }))
    }

    pub(super) async fn embed(
        &self,
        retrieval: &Retrieval,
        tenant: TenantId,
        texts: &[Outgoing],
    ) -> Result<Vec<Vector>, Failure> {
        let fits = |values: &Vec<f32>| values.len() as i32 == self.settings.vector_size;
        let answer = ask(retrieval, tenant, &self.settings, texts).await?;
        let vectors: Option<_> = answer
            .into_iter()
            .map(|values| Some(values).filter(fits).and_then(|values| Vector::new(&values)))
            .collect();
        vectors.ok_or_else(|| failed("gave vectors of another size; set the provider again").into())
    }
}

/// Calls the provider, and returns one vector for each text.
async fn ask(
    retrieval: &Retrieval,
    tenant: TenantId,
    settings: &EmbeddingProvider,
    texts: &[Outgoing],
) -> Result<Vec<Vec<f32>>, Failure> {
    let question = Question {
        model: &settings.model,
        // Providers refuse an empty text, and a text that held only markers is now empty.
        input: texts.iter().map(Outgoing::as_str).map(|text| if text.trim().is_empty() { "-" } else { text }).collect(),
        dimensions: Some(settings.dimensions).filter(|dimensions| *dimensions > 0),
    };
    let request = CallBindingRequest {
        binding_id: settings.binding_id.clone(),
        path: settings.path.clone(),
        headers: vec![Header { name: "content-type".into(), value: "application/json".into() }],
        body: serde_json::to_vec(&question).map_err(|_| Error::internal("a question cannot be written"))?,
        tenant_id: tenant.to_string(),
        ..Default::default()
    };
    let Reply { status, headers, data } = call(retrieval, request).await?;
    if status != 200 {
        let error = failed(&format!("answered with the status {status}; check the binding, the path and the model"));
        let wait = headers.iter().find(|header| header.name.eq_ignore_ascii_case("retry-after"));
        let error = match wait.and_then(|header| header.value.trim().parse().ok()) {
            Some(seconds) => error.retry_after(Duration::from_secs(seconds)),
            None => error,
        };
        return Err(Failure { status, error });
    }
    let mut all = serde_json::from_slice(&data).map_or(Vec::new(), |answer: Answer| answer.data);
    all.sort_by_key(|one| one.index);
    if !all.iter().map(|one| one.index).eq(0..texts.len()) {
        return Err(failed("did not answer with one vector for each text; check the path").into());
    }
    Ok(all.into_iter().map(|one| one.embedding).collect())
}

/// Has the broker make the call, and reads the whole reply. The broker bounds its size.
async fn call(retrieval: &Retrieval, request: CallBindingRequest) -> Result<Reply> {
    let broker =
        retrieval.broker.clone().ok_or_else(|| failed("cannot be called; set retrieval's peers.credential_broker"))?;
    let mut pieces = peer::relayed(BROKER, BindingServiceClient::new(broker).call_binding(request).await)?;
    let mut reply = peer::next(BROKER, &mut pieces).await?.and_then(|first| first.reply).unwrap_or_default();
    while let Some(piece) = peer::next(BROKER, &mut pieces).await? {
        reply.data.extend(piece.reply.unwrap_or_default().data);
    }
    Ok(reply)
}

fn failed(what: &str) -> Error {
    Error::new(Reason::ProviderFailed, format!("the embedding provider {what}"))
}
