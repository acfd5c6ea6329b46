//! A search of memories as one scope grows. Each memory is two sentences, and is saved through the API.
//!
//! The model would take hours over so many, so a memory's vector is the sum of the model's vectors of its two sentences.

use anyhow::{Result, ensure};
use custody_index::{
    meaning::{Nearest, Vector},
    segment::{Embedded, Segment},
};
use custody_tests::{
    Fleet,
    memory::{Memories, Notes, Project, SearchMode, ask, note},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use uuid::Uuid;

use super::{Locomo, ROUNDS, indexed, is_behind};
use crate::report::{Targets, heading, mean, median, milliseconds, row};

const SIZES: [usize; 3] = [1000, 100_000, 1_000_000];
const AT_ONCE: usize = 512;
/// The sequence of the first memory that `import` saves.
const FIRST_SEQUENCE: usize = 2;

/// The places of a memory's two sentences.
type Pair = [usize; 2];

struct Sentences {
    texts: Vec<String>,
    model: String,
    vectors: Vec<Vector>,
}

pub async fn run() -> Result<()> {
    let Some(locomo) = Locomo::read("scale")? else { return Ok(()) };
    let fleet = Fleet::with(|options| options.model = true).await?;
    let texts = Vec::from_iter(locomo.sentences().into_iter().map(String::from));
    let mut random = StdRng::seed_from_u64(1);
    let pairs = Vec::from_iter((0..SIZES[2]).map(|_| [0; 2].map(|_| random.random_range(0..texts.len()))));

    let (bystander, _, asked) = embedded(&fleet, saved(&fleet, locomo.queries.iter().cloned()).await?).await?;
    let mut beside = [Vec::new(), Vec::new()];
    for query in &locomo.queries {
        beside[0].push(time(&bystander, query).await?);
    }
    let backlog = saved(&fleet, texts.iter().cloned()).await?;
    for query in &locomo.queries {
        beside[1].push(time(&bystander, query).await?);
    }
    ensure!(is_behind(&backlog.tenant).await?, "the backlog ended too soon to measure");
    let (_, model, vectors) = embedded(&fleet, backlog).await?;
    let sentences = Sentences { texts, model, vectors };

    let mut scopes = Vec::new();
    for size in SIZES {
        scopes.push(sentences.import(&fleet, &pairs[..size]).await?);
    }
    let mut cold = Vec::new();
    for memories in &scopes {
        cold.push(time(memories, &locomo.queries[0]).await?);
    }
    let mut times = SIZES.map(|_| Vec::new());
    for query in locomo.queries.iter().cycle().take(ROUNDS * locomo.queries.len()) {
        for (memories, times) in scopes.iter().zip(&mut times) {
            times.push(time(memories, query).await?);
        }
    }

    let [small, large, huge] = times.map(|times| median(times.into_iter()));
    let mut targets = Targets::default();
    heading("A search, by the memories in its scope, median ms", &["1,000", "more", "ratio", "at most"]);
    targets.print("100,000", &[small, large], large / small, 1.5);
    targets.print("1,000,000", &[small, huge], huge / small, 5.0);
    heading("The first search, cold", &["1,000", "100,000", "1,000,000"]);
    row("ms", &cold);
    let [quiet, busy] = beside.map(|times| median(times.into_iter()));
    heading("A small search, beside another tenant's backlog", &["none", "a backlog", "ratio", "at most"]);
    targets.print("median, ms", &[quiet, busy], busy / quiet, 3.0);
    heading("An exact scan's top ten that the search by meaning misses", &["percent", "at most"]);
    for (at, name) in [(1, "100,000"), (2, "1,000,000")] {
        let missed = sentences.missed(&scopes[at], &pairs[..SIZES[at]], &locomo.queries, &asked).await?;
        targets.print(name, &[], missed, 2.0);
    }
    let held = "SELECT sum(memory_bytes) / sum(passage_count) FILTER (WHERE kind = 'words') FROM retrieval.segments";
    heading("The hot index", &["bytes"]);
    row("for each memory", &[fleet.select(held).await?[0].parse()?]);
    targets.check()
}

impl Sentences {
    fn text(&self, pair: &Pair) -> String {
        pair.map(|at| self.texts[at].as_str()).join(" ")
    }

    fn segments(&self, pairs: &[Pair]) -> impl Iterator<Item = Segment> {
        let unit = |at: usize| {
            let values = Vec::from_iter(self.vectors[at].bytes().iter().map(|byte| f32::from(byte.cast_signed())));
            let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
            Vec::from_iter(values.into_iter().map(|value| value / length))
        };
        let units = Vec::from_iter((0..self.vectors.len()).map(unit));
        pairs.chunks(AT_ONCE).zip((FIRST_SEQUENCE as i64..).step_by(AT_ONCE)).flat_map(move |(pairs, first)| {
            let embed = |(&[one, other], sequence): (&Pair, i64)| {
                let sum = Vec::from_iter(units[one].iter().zip(&units[other]).map(|(a, b)| a + b));
                Some(Embedded { sequence, part: 0, vector: Vector::new(&sum)?, words: Default::default() })
            };
            Segment::of_vectors(&self.model, pairs.iter().zip(first..).filter_map(embed).collect())
        })
    }

    /// Saves the memories, and stores their vectors in the embedder's place.
    async fn import(&self, fleet: &Fleet, pairs: &[Pair]) -> Result<Memories> {
        let project = Project::new(fleet).await?;
        let Project { id, tenant, .. } = &project;
        // The embedder is given no work for a scope that seems to be in its queue already.
        let seems_queued = format!(
            "INSERT INTO retrieval.scopes (tenant_id, id, kind, indexed_sequence) VALUES ('{}', '{id}', 'memories', 1)",
            tenant.id
        );
        fleet.sql(&seems_queued).await?;
        save(&project, pairs.iter().map(|pair| self.text(pair))).await?;
        let mut database = fleet.sql_as("postgres").await?;
        for segment in self.segments(pairs) {
            let insert = sqlx::query(
                "INSERT INTO retrieval.segments (tenant_id, scope_id, kind, sequence, part, passage_count, memory_bytes, sequences, body)
                 VALUES ($1::uuid, $2::uuid, 'vectors', ($3::bigint[])[1], 0, cardinality($3), $4, retrieval.as_ranges($3), $5)",
            );
            let insert = insert.bind(&tenant.id).bind(id).bind(segment.keys().sequences());
            insert.bind(segment.memory_bytes() as i32).bind(segment.encode()).execute(&mut database).await?;
        }
        let done = format!(
            "UPDATE retrieval.scopes SET embedded_sequence = indexed_sequence, model = '{}', generation = retrieval.new_generation()
             WHERE id = '{id}'",
            self.model
        );
        fleet.sql(&done).await.map(|()| project.memories)
    }

    /// Returns the percentage of an exact scan's ten best that the fleet's search leaves out.
    async fn missed(&self, memories: &Memories, pairs: &[Pair], queries: &[String], vectors: &[Vector]) -> Result<f64> {
        let mut scans = Vec::from_iter(vectors.iter().map(|vector| Nearest::new(&self.model, vector.clone(), 10, 0)));
        for segment in self.segments(pairs) {
            let Segment::Vectors(vectors) = segment else { continue };
            scans.iter_mut().for_each(|scan| scan.add(Uuid::nil(), &vectors, &|_| true));
        }
        let mut missed = Vec::new();
        for (query, scan) in queries.iter().zip(scans) {
            let found = memories.found(ask(query, SearchMode::Vector)).await?;
            let exact =
                scan.finish().into_iter().map(|(key, _)| self.text(&pairs[key.sequence as usize - FIRST_SEQUENCE]));
            missed.push(10.0 * exact.filter(|text| !found.contains(text)).count() as f64);
        }
        Ok(mean(&missed))
    }
}

async fn save(project: &Project, texts: impl Iterator<Item = String>) -> Result<()> {
    let memories = project.memories.clone().allowing_duplicates(true);
    let mut notes = texts.map(|text| note(&text)).peekable();
    while notes.peek().is_some() {
        memories.save_all(notes.by_ref().take(AT_ONCE).collect()).await?;
    }
    Ok(())
}

/// Saves `texts` as the memories of a project in a new tenant.
async fn saved(fleet: &Fleet, texts: impl Iterator<Item = String>) -> Result<Project> {
    let project = Project::new(fleet).await?;
    save(&project, texts).await.map(|()| project)
}

/// Waits for the model's vectors of a project's memories, and returns them with the model's id.
async fn embedded(fleet: &Fleet, project: Project) -> Result<(Memories, String, Vec<Vector>)> {
    indexed(&project.tenant).await?;
    let stored = fleet.vectors(&format!("scope_id = '{}'", project.id)).await?;
    Ok((project.memories, stored[0].0.clone(), stored.into_iter().map(|(_, one)| one.vector).collect()))
}

async fn time(memories: &Memories, query: &str) -> Result<f64> {
    milliseconds(async {
        let found = memories.search(ask(query, SearchMode::Hybrid)).await?;
        ensure!(found.hits.len() == 10 && found.mode() == SearchMode::Hybrid, "a search fell short");
        Ok(())
    })
    .await
}
