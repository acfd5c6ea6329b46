//! Runs a search's two scans, by keyword and by meaning.

use std::{pin::pin, sync::Arc, time::Duration};

use custody_index::{keyword::Weighted, meaning::Nearest, segment::Kind, terms::query_terms};
use custody_proto::retrieval::v1::SearchMode;
use custody_runtime::{Result, input::redaction::Redactor};

use super::{
    Filter, Query,
    candidates::{self, Admitted},
    meaning,
    query::served_mode,
    rank::Ranking,
    survey::Survey,
};
use crate::{
    Retrieval,
    embedding::Meaning,
    hot::{Reader, Source, View},
    readable::Readable,
};

/// How many passages the keyword search and the vector search each return for ranking. A message's score is raised by
/// matches in the messages around it. A memory's score is not, so a search of memories alone needs fewer.
const CANDIDATES: usize = 1000;
const MEMORY_CANDIDATES: usize = 200;
/// How long a search keeps its connection while it waits for its query's vector.
const CONNECTION_PATIENCE: Duration = Duration::from_millis(10);

pub struct Found {
    pub ranking: Ranking,
    pub matches_a_memory: bool,
    /// Whether an upgrade has left some of the passages out of the search.
    pub is_incomplete: bool,
    pub searched: Searched,
}

/// What a closer look at the best passages needs.
pub struct Searched {
    pub words: View,
    /// The query's words.
    pub asked: Vec<Weighted>,
    /// `None` in a search by keyword.
    pub by_meaning: Option<ByMeaning>,
}

pub struct ByMeaning {
    pub vectors: View,
    pub model: String,
    pub query: Arc<Meaning>,
}

/// `text` is the query's, redacted.
pub async fn gather(
    retrieval: &Retrieval,
    reader: &mut Reader,
    readable: &Readable,
    (query, text): (&Query, &str),
    redactor: &Redactor,
    filter: Option<Filter<'_>>,
) -> Result<Found> {
    let scopes = if text.trim().is_empty() { Vec::new() } else { readable.all_scopes() };
    let mut survey = Survey::take(reader.tx().await?, retrieval, &scopes).await?;
    let embedding = survey.embedding.take().filter(|_| query.mode != SearchMode::Keyword);
    let words = survey.view(reader, Kind::Words).await?;
    let vectors = match embedding {
        Some(_) if survey.passages > 0 => Some(survey.view(reader, Kind::Vectors).await?),
        _ => None,
    };
    let admitted = match (filter, readable.memories) {
        (Some(Filter::Messages(filter)), _) => filter.admitted(&words, reader).await?,
        (Some(Filter::Memories(filter)), Some(scope)) => {
            // It needs a PostgreSQL plan that is made for the filter's actual values.
            reader.release();
            let sequences = filter.sequences(&mut retrieval.db.begin(readable.tenant).await?, scope).await?;
            Admitted::only([(scope, sequences)].into_iter().collect())
        }
        _ => Admitted::default(),
    };

    let most = if readable.is_only_memories() { MEMORY_CANDIDATES.max(query.limit) } else { CANDIDATES };
    let by_keyword =
        async |reader: &mut Reader| candidates::by_keyword(&words, reader, query_terms(text), &admitted, most).await;
    let by_meaning = async |reader: &mut Reader| {
        let Some((embedding, vectors)) = embedding.as_ref().zip(vectors) else { return Ok(None) };
        let head_start = query.head_start.as_ref();
        let mut embedded = pin!(meaning::of(retrieval, readable.tenant, redactor, embedding, text, head_start));
        let embedded = match tokio::time::timeout(CONNECTION_PATIENCE, &mut embedded).await {
            Ok(embedded) => embedded?,
            Err(_) => {
                reader.release();
                embedded.await?
            }
        };
        let Some(query) = embedded else { return Ok(None) };
        let model = embedding.model().to_owned();
        let nearest = Nearest::new(&model, query.vector.clone(), most, survey.passages);
        let near = candidates::by_meaning(&vectors, reader, nearest, &admitted).await?;
        Ok(Some((near, ByMeaning { vectors, model, query })))
    };
    let ((matches, asked), near) = if words.is_quick() {
        (by_keyword(reader).await?, by_meaning(reader).await?)
    } else if words.is_in_memory() {
        // The two scans run at once, and the one by keyword needs no connection.
        let mut unused = reader.another();
        tokio::try_join!(by_keyword(&mut unused), by_meaning(reader))?
    } else {
        // Each scan ends its own transaction, so that no connection waits for the other.
        reader.release();
        let [mut first, mut second] = [reader.another(), reader.another()];
        tokio::try_join!(async move { by_keyword(&mut first).await }, async move { by_meaning(&mut second).await })?
    };

    let (near, by_meaning) = near.unzip();
    let mode = served_mode(query.mode, by_meaning.is_some() || embedding.is_some() && survey.passages == 0);
    let matches_a_memory = matches.iter().any(|one| Some(one.key.scope) == readable.memories);
    let ranking = Ranking {
        mode,
        by_keyword: if mode == SearchMode::Vector { Vec::new() } else { matches },
        by_meaning: near.unwrap_or_default(),
        familiarity: match (mode, &by_meaning) {
            (SearchMode::Hybrid, Some(by_meaning)) => by_meaning.query.familiarity,
            (mode, _) => f64::from(mode == SearchMode::Vector),
        },
        conversations: survey.conversations,
        memories: readable.memories,
        is_absolute: query.absolute_scores,
        min_relevance: query.min_relevance,
        measured: Default::default(),
        struck: Default::default(),
    };
    let is_incomplete = survey.lacks_words || survey.lacks_vectors && mode != SearchMode::Keyword;
    Ok(Found { ranking, matches_a_memory, is_incomplete, searched: Searched { words, asked, by_meaning } })
}
