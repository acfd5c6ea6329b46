//! The index. Each scope has two progress marks: the sequence up to which keyword search covers it, and the sequence up
//! to which vector search does. A mark and the rows that it describes change in one transaction under the scope's lock,
//! so work can be repeated, reordered or raced without harm.
//!
//! A scope is a conversation, a version of a document, or one project's or member's memories. A transaction locks
//! conversations before it locks scopes of memories, and each kind in the order of their ids.

mod catch_up;
mod cut;
mod documents;
pub mod embedder;
mod grpc;
mod indexer;
mod parse;
pub mod passages;
mod repack;
pub mod rescan;
mod seams;
pub mod segments;
pub mod switch;
pub mod write;

use custody_runtime::{
    Result,
    store::{Tx, sql},
};
use uuid::Uuid;

pub use documents::Documents;
pub use embedder::{BEHIND, Embedder};
pub use indexer::Indexer;
pub use parse::{PARSE_COMMAND, Parsing};
pub use repack::{REPACKS, Repacker};
pub use switch::Sweep;

#[derive(Default)]
pub struct Marks {
    pub indexed: i64,
    embedded: i64,
    /// How many parts of the sequence after `embedded` have their vectors.
    embedded_parts: i32,
    /// The passages up to this sequence are waiting to be packed after an upgrade.
    unpacked: i64,
    /// The embedding model whose progress the `embedded` mark records.
    model: String,
    passages: i64,
    of_memories: bool,
    of_messages: bool,
    erasures: i64,
    /// Whether the scope's source is deleted or erased, so that nothing of it will be indexed again.
    pub gone: bool,
}

impl Marks {
    pub async fn read(tx: &mut Tx, scope: Uuid) -> Result<Self> {
        let marks = sql::query_as!(
            Self,
            r#"SELECT indexed_sequence AS indexed, embedded_sequence AS embedded, embedded_parts, unpacked_sequence AS unpacked,
                      model, passage_count AS passages, kind = 'memories' AS "of_memories!",
                      kind = 'conversation' AS "of_messages!", erasures, gone
               FROM retrieval.scopes WHERE tenant_id = $1 AND id = $2"#,
            tx.tenant(),
            scope
        );
        Ok(marks.fetch_optional(&mut **tx).await?.unwrap_or_default())
    }

    /// Locks the scope, which is made if it is new.
    pub async fn lock(tx: &mut Tx, scope: Uuid) -> Result<Self> {
        Self::lock_as(tx, scope, "conversation").await
    }

    pub async fn lock_memories(tx: &mut Tx, scope: Uuid) -> Result<Self> {
        Self::lock_as(tx, scope, "memories").await
    }

    async fn lock_as(tx: &mut Tx, scope: Uuid, kind: &str) -> Result<Self> {
        // The upsert below would do for every scope, but it writes the row again each time.
        let existing = sql::query_as!(
            Self,
            r#"SELECT indexed_sequence AS indexed, embedded_sequence AS embedded, embedded_parts, unpacked_sequence AS unpacked,
                      model, passage_count AS passages, kind = 'memories' AS "of_memories!",
                      kind = 'conversation' AS "of_messages!", erasures, gone OR is_erased(ARRAY[$2::uuid]) AS "gone!"
               FROM (SELECT * FROM retrieval.scopes WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE) locked
               WHERE $3 <> 'memories' OR kind = $3"#,
            tx.tenant(),
            scope,
            kind,
        );
        if let Some(marks) = existing.fetch_optional(&mut **tx).await? {
            return Ok(marks);
        }
        let marks = sql::query_as!(
            Self,
            r#"INSERT INTO retrieval.scopes AS s (id, kind) VALUES ($1, $2)
               ON CONFLICT (tenant_id, id) DO UPDATE SET kind = CASE WHEN $2 = 'memories' THEN $2 ELSE s.kind END
               RETURNING indexed_sequence AS indexed, embedded_sequence AS embedded, embedded_parts, unpacked_sequence AS unpacked,
                         model, passage_count AS passages, kind = 'memories' AS "of_memories!",
                         kind = 'conversation' AS "of_messages!", erasures, gone OR is_erased(ARRAY[$1::uuid]) AS "gone!""#,
            scope,
            kind,
        );
        Ok(marks.fetch_one(&mut **tx).await?)
    }

    /// Returns the sequence up to which the scope can be searched with this model's vectors or, given `None`, by
    /// keyword.
    pub fn searchable(&self, model: Option<&str>) -> i64 {
        match model {
            _ if self.unpacked > 0 => 0,
            None => self.indexed,
            Some(model) => self.next_to_embed(model).0 - 1,
        }
    }

    /// Returns the first sequence and part that may lack a vector from this model.
    fn next_to_embed(&self, model: &str) -> (i64, i32) {
        if model == self.model { (self.embedded + 1, self.embedded_parts) } else { (1, 0) }
    }
}
