//! What a search of memories costs, end to end: beside mem0, and as one scope grows.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use custody_tests::{
    Fleet,
    memory::{Memories, MemoryFilter, Notes, Project, SearchMode, ask, note, rpb},
};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use crate::{
    data,
    python::Python,
    report::{Targets, heading, mean, median, milliseconds},
};

const PACKAGES: [&str; 4] =
    ["mem0ai==2.2.1", "psycopg[binary,pool]==3.3.11", "onnxruntime==1.32.0", "tokenizers==0.23.3"];
const FEW: usize = 1000;
const MANY: usize = 100_000;
const QUERIES: usize = 200;
const ROUNDS: usize = 3;

/// LoCoMo's messages, and an even sample of its questions.
fn locomo(figure: &str) -> Result<Option<(Vec<String>, Vec<String>)>> {
    let Some(folder) = data::folder("locomo", figure) else { return Ok(None) };
    let questions = data::texts(&folder, "questions", "query")?;
    let step = (questions.len() / QUERIES).max(1);
    Ok(Some((
        data::texts(&folder, "messages", "content")?,
        questions.into_iter().step_by(step).take(QUERIES).collect(),
    )))
}

pub async fn beside_mem0() -> Result<()> {
    let Some((mut texts, queries)) = locomo("search")? else { return Ok(()) };
    texts.truncate(FEW);
    let python = Python::with(&PACKAGES)?;
    let fleet = Fleet::with(|options| options.model = true).await?;
    let database = fleet.database_url("postgres");
    let model = custody_local_fleet::install_model(None).await?;
    let mem0 = |task, texts: &[String]| {
        python.run::<Vec<f64>>(
            include_str!("peer.py"),
            task,
            json!({ "database": database, "model": model, "texts": texts }),
        )
    };
    mem0("add", &texts)?;
    let memories = embedded(saved(&fleet, &texts).await?).await?;
    fleet.sql("VACUUM ANALYZE").await?;

    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..ROUNDS {
        for query in &queries {
            ours.push(time(&memories, query).await?);
        }
        theirs.extend(mem0("search", &queries)?);
    }
    let [ours, theirs] = [ours, theirs].map(|times| median(times.into_iter()));
    let mut targets = Targets::default();
    heading(&format!("A search of {} memories", texts.len()), &["Custody", "mem0", "ratio", "at most"]);
    targets.print("median, ms", &[ours, theirs], ours / theirs, 0.7);
    targets.check()
}

/// Measures search over many memories. Each is two of LoCoMo's sentences, drawn at random.
pub async fn at_scale() -> Result<()> {
    let Some((messages, queries)) = locomo("scale")? else { return Ok(()) };
    let sentences = messages.iter().flat_map(|message| message.split_inclusive(['.', '!', '?'])).map(str::trim);
    let sentences = Vec::from_iter(sentences.filter(|one| one.len() > 20));
    let mut random = StdRng::seed_from_u64(1);
    let texts = Vec::from_iter((0..MANY).map(|_| Vec::from_iter(sentences.sample(&mut random, 2).copied()).join(" ")));
    let fleets =
        [Fleet::with(|options| options.model = true).await?, Fleet::with(|options| options.model = true).await?];
    let few = embedded(saved(&fleets[0], &texts[..FEW]).await?).await?;
    let bystander = embedded(saved(&fleets[1], &texts[..FEW]).await?).await?;
    let backlog = saved(&fleets[1], &texts).await?;
    let mut busy = Vec::new();
    for query in &queries {
        busy.push(time(&bystander, query).await?);
    }
    ensure!(is_behind(&backlog).await?, "the backlog ended too soon to measure");
    let many = embedded(backlog).await?;
    for fleet in &fleets {
        fleet.sql("VACUUM ANALYZE").await?;
        fleet.sql("CHECKPOINT").await?;
    }

    let mut times = Vec::new();
    for query in queries.iter().cycle().take(ROUNDS * queries.len()) {
        times.push([time(&few, query).await?, time(&many, query).await?]);
    }
    let mut missed = Vec::new();
    for query in &queries {
        // A search with a filter is exact.
        let graph = ask(query, SearchMode::Vector);
        let all = MemoryFilter { min_importance: Some(0.0), ..Default::default() };
        let exact = many.found(rpb::SearchMemoriesRequest { filter: Some(all), ..graph.clone() }).await?;
        let near = HashSet::<String>::from_iter(many.found(graph).await?);
        missed.push(100.0 * exact.iter().filter(|text| !near.contains(*text)).count() as f64 / exact.len() as f64);
    }
    let [small, large] = [0, 1].map(|side| median(times.iter().map(|pair| pair[side])));
    let mut targets = Targets::default();
    heading("A search, by the memories in its scope", &["1,000", "100,000", "ratio", "at most"]);
    targets.print("median, ms", &[small, large], large / small, 5.0);
    let busy = median(busy.into_iter());
    heading("A search of 1,000, beside another tenant's backlog", &["none", "a backlog", "ratio", "at most"]);
    targets.print("median, ms", &[small, busy], busy / small, 3.0);
    heading("An exact scan's top ten, at 100,000", &["percent", "at most"]);
    targets.print("missed by the graph", &[], mean(&missed), 2.0);
    targets.check()
}

/// Saves `texts` as the memories of a project in a new tenant.
async fn saved(fleet: &Fleet, texts: &[String]) -> Result<Project> {
    let project = Project::new(fleet).await?;
    for batch in texts.chunks(500) {
        project.memories.save_all(batch.iter().map(|text| note(text)).collect()).await?;
    }
    Ok(project)
}

async fn is_behind(Project { tenant, .. }: &Project) -> Result<bool> {
    Ok(tenant.operator.get_index_status(&tenant.name).await?.pending_vector_count > 0)
}

async fn embedded(project: Project) -> Result<Memories> {
    let started = Instant::now();
    while is_behind(&project).await? {
        ensure!(started.elapsed() < Duration::from_secs(3600), "the vectors took over an hour");
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
    Ok(project.memories)
}

async fn time(memories: &Memories, query: &str) -> Result<f64> {
    milliseconds(async {
        let found = memories.search(ask(query, SearchMode::Hybrid)).await?;
        ensure!(found.hits.len() == 10 && found.mode() == SearchMode::Hybrid, "a search fell short");
        Ok(())
    })
    .await
}
