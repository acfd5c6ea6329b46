//! Reads the state of the scopes that one search covers, in one statement.

use custody_index::segment::Kind;
use custody_runtime::{
    Result,
    store::{Tx, sql},
};
use foldhash::HashSet;
use uuid::Uuid;

use crate::{
    Retrieval,
    embedding::Embedding,
    hot::{Source, View, Visit},
};

pub struct Survey {
    pub embedding: Option<Embedding>,
    pub conversations: HashSet<Uuid>,
    pub passages: u64,
    /// Whether an upgrade has left passages that cannot yet be found by keyword, and by meaning.
    pub lacks_words: bool,
    pub lacks_vectors: bool,
    /// The scopes that have passages, each with its generation.
    scopes: Vec<(Uuid, i64)>,
    visit: Visit,
}

impl Survey {
    pub async fn take(tx: &mut Tx, retrieval: &Retrieval, scopes: &[Uuid]) -> Result<Self> {
        let visit = retrieval.hot.visit(tx.tenant());
        let found = sql::query!(
            r#"SELECT (SELECT provider FROM retrieval.providers WHERE tenant_id = $1),
                      array_agg(id) AS ids, array_agg(generation) AS generations,
                      array_agg(id) FILTER (WHERE kind = 'conversation') AS conversations,
                      sum(passage_count)::bigint AS passages, bool_or(unpacked_sequence > 0) AS lacks_words,
                      bool_or(lost_vectors) AS lacks_vectors
               FROM retrieval.scopes WHERE tenant_id = $1 AND id = ANY ($2) AND passage_count > 0"#,
            tx.tenant(),
            scopes,
        );
        let found = found.fetch_one(&mut **tx).await?;
        let ids = found.ids.unwrap_or_default();
        Ok(Self {
            embedding: Embedding::choose(found.provider.as_deref(), retrieval.models.queries.as_ref())?,
            conversations: HashSet::from_iter(found.conversations.unwrap_or_default()),
            passages: found.passages.unwrap_or_default().unsigned_abs(),
            lacks_words: found.lacks_words == Some(true),
            lacks_vectors: found.lacks_vectors == Some(true),
            scopes: ids.into_iter().zip(found.generations.unwrap_or_default()).collect(),
            visit,
        })
    }

    pub async fn view(&self, source: &mut impl Source, kind: Kind) -> Result<View> {
        self.visit.view(source, kind, &self.scopes, self.passages).await
    }
}
