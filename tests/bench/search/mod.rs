//! What a search costs, end to end. Every fleet runs as it starts, and nothing is analyzed by hand.

pub mod chats;
pub mod peers;
pub mod scale;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use custody_tests::Tenant;
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::data;

const QUERIES: usize = 200;
const ROUNDS: usize = 3;

/// LoCoMo's messages, and an even sample of its questions.
struct Locomo {
    messages: Vec<String>,
    queries: Vec<String>,
}

impl Locomo {
    fn read(figure: &str) -> Result<Option<Self>> {
        let Some(folder) = data::folder("locomo", figure) else { return Ok(None) };
        let questions = data::texts(&folder, "questions", "query")?;
        let step = (questions.len() / QUERIES).max(1);
        let queries = questions.into_iter().step_by(step).take(QUERIES).collect();
        Ok(Some(Self { messages: data::texts(&folder, "messages", "content")?, queries }))
    }

    /// The messages' sentences, other than the shortest.
    fn sentences(&self) -> Vec<&str> {
        let sentences =
            self.messages.iter().flat_map(|message| message.split_inclusive(['.', '!', '?'])).map(str::trim);
        sentences.filter(|one| one.len() > 20).collect()
    }

    /// Returns texts that are each some sentences, drawn at random.
    fn texts(&self, count: usize, sentences_in_each: usize) -> Vec<String> {
        let sentences = self.sentences();
        let mut random = StdRng::seed_from_u64(1);
        (0..count)
            .map(|_| Vec::from_iter(sentences.sample(&mut random, sentences_in_each).copied()).join(" "))
            .collect()
    }
}

async fn is_behind(tenant: &Tenant) -> Result<bool> {
    let status = tenant.operator.get_index_status(&tenant.name).await?;
    Ok(status.pending_change_count + status.pending_vector_count > 0)
}

/// Waits for the index, however much it has to do.
async fn indexed(tenant: &Tenant) -> Result<()> {
    let started = Instant::now();
    while is_behind(tenant).await? {
        ensure!(started.elapsed() < Duration::from_secs(3600), "indexing took over an hour");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}
