//! The fleet's own models, in ONNX, run in this process: a sentence transformer, and a cross-encoder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, ensure};
use custody_index::{meaning::Vector, word_vectors::WordVectors};
use custody_runtime::{Error, Result, background::compute, call::load::Lines};
use ort::{environment::Environment, session::Session, value::Tensor};
use serde::Deserialize;
use tokenizers::{EncodeInput, Encoding, Tokenizer, TruncationParams};
use tokio::sync::Mutex;

use super::{Meaning, ToEmbed, reading::Reading, recipe::Recipe};

/// The longest input that the MiniLM models are meant for.
const MOST_TOKENS: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// This folder and the reranker's each hold `model.onnx` and `tokenizer.json`.
    folder: PathBuf,
    reranker: Option<PathBuf>,
    /// ONNX Runtime's shared library.
    onnx_runtime: PathBuf,
}

/// Queries and passages each have an encoder, so that a backlog does not delay a search.
#[derive(Clone, Default)]
pub struct Models {
    pub queries: Option<Encoder>,
    pub passages: Option<Encoder>,
    pub reranker: Option<Reranker>,
}

#[derive(Clone)]
pub struct Encoder {
    network: Network,
    recipe: Arc<Recipe>,
    id: Arc<str>,
}

#[derive(Clone)]
pub struct Reranker(Network);

/// A loaded model, which processes one text at a time on one thread.
///
/// A quantized model derives its scaling from the whole batch, so a text's vector would depend on the other texts in
/// the batch. A batch of one keeps every vector a function of its own text alone.
#[derive(Clone)]
struct Network {
    /// A digest of `model.onnx` and `tokenizer.json`.
    digest: blake3::Hash,
    session: Arc<Mutex<Session>>,
    /// Shares the model fairly between tenants. Each tenant has at most one text being processed, and one next in line.
    lines: Lines,
    tokenizer: Arc<Tokenizer>,
}

impl Models {
    pub fn load(settings: &Settings) -> anyhow::Result<Self> {
        let runtime = ort::init_from(&settings.onnx_runtime).context("service.model.onnx_runtime")?;
        let environment = runtime.with_telemetry(false).build().context("service.model.onnx_runtime")?;
        let encoder = || {
            let network = Network::open(&environment, &settings.folder)?;
            let recipe = Recipe::read(&settings.folder, &network.digest)?;
            let trial = read(&mut *network.session.try_lock()?, &network.tokenizer, "", "a trial");
            let trial = trial.and_then(|reading| reading.vector(recipe.pooling));
            trial.context("model.onnx is not a sentence transformer of at most 3,072 dimensions")?;
            let id = recipe.mixed_into(&network.digest).to_hex()[..16].into();
            anyhow::Ok(Encoder { network, recipe: Arc::new(recipe), id })
        };
        let reranker = |folder: &Path| {
            let network = Network::open(&environment, folder)?;
            let trial = relevance(&mut *network.session.try_lock()?, &network.tokenizer, "a trial", "a passage");
            trial.context("model.onnx is not a cross-encoder").map(|_| Reranker(network))
        };
        Ok(Self {
            queries: Some(encoder().context("service.model.folder")?),
            passages: Some(encoder().context("service.model.folder")?),
            reranker: settings.reranker.as_deref().map(reranker).transpose().context("service.model.reranker")?,
        })
    }
}

impl Network {
    fn open(environment: &Environment, folder: &Path) -> anyhow::Result<Self> {
        let read = |name| {
            let path = folder.join(name);
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let weights = read("model.onnx")?;
        let vocabulary = read("tokenizer.json")?;
        let unusable = |error| anyhow!("tokenizer.json: {error}");
        let mut tokenizer = Tokenizer::from_bytes(&vocabulary).map_err(unusable)?;
        let truncation = TruncationParams { max_length: MOST_TOKENS, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(unusable)?;
        let open = || -> ort::Result<Session> {
            Session::builder(environment)?.with_intra_threads(1)?.commit_from_memory(&weights)
        };
        let session = Arc::new(Mutex::new(open().context("model.onnx")?));
        let digest = blake3::Hasher::new().update(&weights).update(&vocabulary).finalize();
        Ok(Self { digest, session, lines: Lines::new(2), tokenizer: Arc::new(tokenizer) })
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session, &Tokenizer) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _place = self.lines.wait().await;
        let mut session = self.session.clone().lock_owned().await;
        let tokenizer = self.tokenizer.clone();
        // The model's own error message could quote the text, so it is dropped.
        compute(move || work(&mut session, &tokenizer).map_err(|_| Error::internal("the model failed"))).await
    }
}

impl Encoder {
    /// A digest of the model's files, and of how it is run.
    pub fn model(&self) -> &str {
        &self.id
    }

    /// Whether a passage fits the model's window. It tokenizes the text, so call it where blocking is allowed.
    pub fn reads_whole(&self, text: &str) -> bool {
        let tokens = self.network.tokenizer.encode_fast([&self.recipe.passage_prefix, text].concat(), true);
        tokens.is_ok_and(|tokens| tokens.len() < MOST_TOKENS)
    }

    pub async fn of_query(&self, text: String) -> Result<Meaning> {
        let recipe = self.recipe.clone();
        let work = move |session: &mut Session, tokenizer: &Tokenizer| {
            let reading = read(session, tokenizer, &recipe.query_prefix, &text)?;
            let vector = reading.vector(recipe.pooling)?;
            Ok(Meaning { vector, words: reading.asked_words(), familiarity: reading.familiarity() })
        };
        self.network.work(work).await
    }

    pub async fn of_passage(&self, ToEmbed { text, words_from }: ToEmbed) -> Result<(Vector, WordVectors)> {
        let recipe = self.recipe.clone();
        let work = move |session: &mut Session, tokenizer: &Tokenizer| {
            let reading = read(session, tokenizer, &recipe.passage_prefix, &text)?;
            Ok((reading.vector(recipe.pooling)?, words_from.map(|from| reading.word_vectors(from)).unwrap_or_default()))
        };
        self.network.work(work).await
    }
}

impl Reranker {
    /// Scores how well a passage answers a query. Higher is better.
    pub async fn score(&self, query: String, passage: String) -> Result<f64> {
        self.0.work(move |session, tokenizer| relevance(session, tokenizer, &query, &passage)).await
    }
}

/// Runs the model on a text. Returns the output that is named `output`, and the tokens that went in.
fn run(
    session: &mut Session,
    tokenizer: &Tokenizer,
    text: EncodeInput<'_>,
    output: &str,
) -> anyhow::Result<(Vec<f32>, Encoding)> {
    let tokens = tokenizer.encode(text, true).map_err(|error| anyhow!(error))?;
    let row =
        |values: &[u32]| Tensor::from_array(([1, values.len()], Vec::from_iter(values.iter().map(|&n| i64::from(n)))));
    let mut inputs = ort::inputs! {
        "input_ids" => row(tokens.get_ids())?,
        "attention_mask" => row(tokens.get_attention_mask())?,
        "token_type_ids" => row(tokens.get_type_ids())?,
    };
    inputs.retain(|(name, _)| session.inputs().iter().any(|input| input.name() == name));
    let outputs = session.run(inputs)?;
    let (_, values) = outputs.get(output).with_context(|| format!("no {output}"))?.try_extract_tensor::<f32>()?;
    Ok((values.to_vec(), tokens))
}

fn read(session: &mut Session, tokenizer: &Tokenizer, prefix: &str, text: &str) -> anyhow::Result<Reading> {
    let text = [prefix, text].concat();
    let (states, tokens) = run(session, tokenizer, text.as_str().into(), "last_hidden_state")?;
    let unknown = ["[UNK]", "<unk>"].into_iter().find_map(|token| tokenizer.token_to_id(token));
    Ok(Reading { text, start: prefix.len(), tokens, states, unknown })
}

fn relevance(session: &mut Session, tokenizer: &Tokenizer, query: &str, passage: &str) -> anyhow::Result<f64> {
    let (logits, _) = run(session, tokenizer, (query, passage).into(), "logits")?;
    ensure!(logits.len() == 1, "it gives {} scores", logits.len());
    Ok(logits[0].into())
}
