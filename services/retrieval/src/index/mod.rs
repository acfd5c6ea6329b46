//! The index. Each scope has two marks: the sequence up to which it can be found by keyword, and
//! the one up to which it can be found by meaning. A mark moves with its rows, in one transaction
//! under the scope's lock, so work can be repeated, reordered or raced without harm.

mod catch_up;
mod cut;
mod documents;
mod embedder;
mod grpc;
mod indexer;
mod parse;
mod passages;
mod write;

use custody_runtime::{Result, store::Tx};
pub use documents::Documents;
pub use embedder::{BEHIND, Embedder};
pub use indexer::Indexer;
pub use parse::{PARSE_COMMAND, Parsing};
use uuid::Uuid;

#[derive(Default)]
pub struct Marks {
    pub indexed: i64,
    pub embedded: i64,
    /// Its source is deleted, and nothing of it will be indexed again.
    pub gone: bool,
}

impl Marks {
    pub async fn read(tx: &mut Tx, scope: Uuid) -> Result<Self> {
        let marks = sqlx::query_as!(
            Self,
            "SELECT indexed_sequence AS indexed, embedded_sequence AS embedded, gone
             FROM retrieval.scopes WHERE tenant_id = $1 AND id = $2",
            tx.tenant().0,
            scope
        );
        Ok(marks.fetch_optional(&mut **tx).await?.unwrap_or_default())
    }

    /// Locks the scope, which is made if it is new.
    async fn lock(tx: &mut Tx, scope: Uuid) -> Result<Self> {
        let marks = sqlx::query_as!(
            Self,
            "INSERT INTO retrieval.scopes AS s (id) VALUES ($1) ON CONFLICT (tenant_id, id) DO UPDATE SET gone = s.gone
             RETURNING indexed_sequence AS indexed, embedded_sequence AS embedded, gone",
            scope
        );
        Ok(marks.fetch_one(&mut **tx).await?)
    }
}
