//! Searches from Python, beside peers that run in the caller's process with Custody's model file.

use anyhow::Result;
use custody_tests::{Fleet, library::*, run::Kind};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Locomo, ROUNDS, indexed};
use crate::{
    python::Python,
    report::{Targets, heading, median, row},
};

const EMBEDDER: [&str; 2] = ["onnxruntime==1.32.0", "tokenizers==0.23.3"];
const MEM0: [&str; 2] = ["mem0ai==2.2.1", "psycopg[binary,pool]==3.3.11"];
const HINDSIGHT: [&str; 1] = ["hindsight-api-slim==1.2.0"];
const QDRANT: [&str; 1] = ["qdrant-edge-py==0.9.0"];
const MEMORIES: usize = 1000;
const DOCUMENTS: usize = 20_000;

async fn given(fleet: &Fleet, texts: &[String], queries: &[String]) -> Result<Value> {
    Ok(json!({
        "database": fleet.database_url("postgres"),
        "environment": fleet.environment(),
        "model": custody_local_fleet::install_model(None).await?,
        "texts": texts,
        "queries": queries,
        "rounds": ROUNDS,
    }))
}

pub async fn of_memories() -> Result<()> {
    let Some(Locomo { messages, queries }) = Locomo::read("search")? else { return Ok(()) };
    let python = Python::with_client(&[EMBEDDER, MEM0].concat())?;
    let fleet = Fleet::with(|options| options.model = true).await?;
    let tenant = fleet.new_tenant().await?;
    let given = given(&fleet, &messages[..MEMORIES.min(messages.len())], &queries).await?;
    let times: [Vec<f64>; 2] = python.run(include_str!("mem0_peer.py"), &tenant.name, &given)?;
    let [ours, theirs] = times.map(|times| median(times.into_iter()));
    let mut targets = Targets::default();
    heading("A search of 1,000 memories from Python, median ms", &["Custody", "the peer", "ratio", "at most"]);
    targets.print("mem0", &[ours, theirs], ours / theirs, 0.7);

    let python = Python::with(&[&EMBEDDER[..], &HINDSIGHT].concat())?;
    let theirs = median(python.run::<Vec<f64>>(include_str!("hindsight.py"), "", &given)?.into_iter());
    row("Hindsight", &[ours, theirs, ours / theirs]);
    targets.check()
}

/// Each document is four sentences, and every second one is in the corpus.
pub async fn of_documents() -> Result<()> {
    let Some(locomo) = Locomo::read("corpus")? else { return Ok(()) };
    let python = Python::with_client(&[&EMBEDDER[..], &QDRANT].concat())?;
    let fleet = Fleet::with(|options| options.model = true).await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.admin();
    let texts = locomo.texts(DOCUMENTS, 4);
    let add = async |(at, text): (usize, &String)| {
        let item = owner.upload_item(header(Kind::Document, "note.txt"), text.as_bytes()).await?;
        if at.is_multiple_of(2) {
            owner.share_item(&item.id, Who::Corpus(true)).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(texts.iter().enumerate()).map(add).buffered(4).try_collect::<()>().await?;
    indexed(&tenant).await?;

    let given = given(&fleet, &texts, &locomo.queries).await?;
    let times: [Vec<f64>; 3] = python.run(include_str!("qdrant_peer.py"), &tenant.name, given)?;
    let cold = times[0][0];
    let [ours, theirs, by_numbers] = times.map(|times| median(times.into_iter()));
    let mut targets = Targets::default();
    heading(
        "A hybrid search of 10,000 documents among 20,000, from Python",
        &["Custody", "Qdrant", "ratio", "at most"],
    );
    targets.print("median, ms", &[ours, theirs], ours / theirs, 1.0);
    row("with numbers as Qdrant's ids", &[ours, by_numbers, ours / by_numbers]);
    row("the first, cold, ms", &[cold]);
    targets.check()
}
