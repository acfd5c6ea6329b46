//! The embedding model: a sentence transformer in ONNX, run in this process.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow};
use custody_runtime::{Error, Result, background::compute};
use ort::{environment::Environment, session::Session, value::Tensor};
use pgvector::HalfVector;
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};
use tokio::sync::Mutex;

/// The longest input that the MiniLM models are meant for.
const MOST_TOKENS: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Holds `model.onnx` and `tokenizer.json`.
    folder: PathBuf,
    /// ONNX Runtime's shared library.
    onnx_runtime: PathBuf,
}

pub struct Model {
    id: Arc<str>,
    environment: Environment,
    weights: Vec<u8>,
    tokenizer: Arc<Tokenizer>,
}

/// Embeds one text at a time, on one thread.
///
/// A quantized model scales its numbers by the whole batch, so a vector would depend on the other
/// texts in it. A batch of one keeps every vector a function of its own text alone.
#[derive(Clone)]
pub struct Encoder {
    id: Arc<str>,
    session: Arc<Mutex<Session>>,
    tokenizer: Arc<Tokenizer>,
}

impl Model {
    pub fn load(settings: &Settings) -> anyhow::Result<Self> {
        let read = |name| {
            let path = settings.folder.join(name);
            std::fs::read(&path).with_context(|| format!("service.model.folder: cannot read {}", path.display()))
        };
        let (weights, vocabulary) = (read("model.onnx")?, read("tokenizer.json")?);
        let unusable = |error| anyhow!("service.model.folder: tokenizer.json: {error}");
        let mut tokenizer = Tokenizer::from_bytes(&vocabulary).map_err(unusable)?;
        let truncation = TruncationParams { max_length: MOST_TOKENS, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(unusable)?;

        let runtime = ort::init_from(&settings.onnx_runtime).context("service.model.onnx_runtime")?;
        let environment = runtime.with_telemetry(false).build().context("service.model.onnx_runtime")?;
        let digest = blake3::Hasher::new().update(&weights).update(&vocabulary).finalize().to_hex();
        Ok(Self { id: digest[..16].into(), environment, weights, tokenizer: Arc::new(tokenizer) })
    }

    pub fn encoder(&self) -> anyhow::Result<Encoder> {
        let open = || -> ort::Result<Session> {
            Session::builder(&self.environment)?.with_intra_threads(1)?.commit_from_memory(&self.weights)
        };
        let mut session = open().context("service.model.folder: model.onnx")?;
        embed(&mut session, &self.tokenizer, "a trial")
            .context("service.model.folder: model.onnx is not a sentence transformer")?;
        Ok(Encoder { id: self.id.clone(), session: Arc::new(Mutex::new(session)), tokenizer: self.tokenizer.clone() })
    }
}

impl Encoder {
    /// A digest of the model's files. Vectors compare only within one model.
    pub fn model(&self) -> &str {
        &self.id
    }

    /// Whether the text fits the model's window. It takes the processor for a while.
    pub fn reads_whole(&self, text: &str) -> bool {
        self.tokenizer.encode_fast(text, true).is_ok_and(|tokens| tokens.len() < MOST_TOKENS)
    }

    pub async fn embed(&self, text: String) -> Result<HalfVector> {
        let (mut session, tokenizer) = (self.session.clone().lock_owned().await, self.tokenizer.clone());
        // The model's own message could quote the text.
        compute(move || embed(&mut session, &tokenizer, &text).map_err(|_| Error::internal("the model failed"))).await
    }
}

/// The mean of the tokens' vectors, scaled to unit length.
fn embed(session: &mut Session, tokenizer: &Tokenizer, text: &str) -> anyhow::Result<HalfVector> {
    let tokens = tokenizer.encode_fast(text, true).map_err(|error| anyhow!(error))?;
    let row =
        |values: &[u32]| Tensor::from_array(([1, values.len()], Vec::from_iter(values.iter().map(|&n| i64::from(n)))));
    let outputs = session.run(ort::inputs! {
        "input_ids" => row(tokens.get_ids())?,
        "attention_mask" => row(tokens.get_attention_mask())?,
        "token_type_ids" => row(tokens.get_type_ids())?,
    })?;
    let (_, states) = outputs.get("last_hidden_state").context("no last_hidden_state")?.try_extract_tensor::<f32>()?;
    let mut sum = vec![0.0; states.len() / tokens.len()];
    for token in states.chunks_exact(sum.len()) {
        sum.iter_mut().zip(token).for_each(|(total, value)| *total += value);
    }
    let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    sum.iter_mut().for_each(|value| *value /= length);
    Ok(HalfVector::from_f32_slice(&sum))
}
