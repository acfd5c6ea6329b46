//! Each tenant's Merkle tree. An event and its leaf commit together, under the tree's lock, so all replicas grow one
//! tree.

pub mod expire;
pub mod publish;
pub mod read;

use custody_runtime::{
    Error, Result,
    store::{Tx, epoch, sql},
};
use custody_trail::{Frontier, Hash, Proof, hashes, stored_hash_count};

#[derive(Default)]
pub struct Tree {
    epoch: i64,
    size: i64,
    frontier: Vec<u8>,
    pub checkpoint: String,
    checkpoint_size: i64,
    queued: bool,
    expiry: i64,
    expiry_position: i64,
}

fn damaged() -> Error {
    Error::internal("the tree lacks some of its hashes")
}

fn joined(all: &[Hash]) -> Vec<u8> {
    all.iter().flat_map(|hash| hash.0).collect()
}

impl Tree {
    pub async fn read(tx: &mut Tx) -> Result<Self> {
        let tree = sql::query_as!(
            Self,
            "SELECT epoch, size, frontier, checkpoint, checkpoint_size, queued, expiry, expiry_position
             FROM audit.trees WHERE tenant_id = $1",
            tx.tenant()
        );
        Ok(tree.fetch_optional(&mut **tx).await?.unwrap_or_default())
    }

    /// Locks and returns the tenant's tree, which it creates if there is none.
    pub async fn lock(tx: &mut Tx) -> Result<Self> {
        let tree = sql::query_as!(
            Self,
            "INSERT INTO audit.trees AS t (epoch) VALUES ($1) ON CONFLICT (tenant_id) DO UPDATE SET size = t.size
             RETURNING epoch, size, frontier, checkpoint, checkpoint_size, queued, expiry, expiry_position",
            epoch::number(),
        );
        Ok(tree.fetch_one(&mut **tx).await?)
    }

    pub fn size(&self) -> i64 {
        self.size
    }

    fn frontier(&self) -> Result<Frontier> {
        hashes(self.frontier.chunks(32)).and_then(|roots| Frontier::new(self.size as u64, roots)).ok_or_else(damaged)
    }

    /// Appends leaves to the tree, and queues a checkpoint. The tree must come from `lock`.
    pub async fn grow(self, tx: &mut Tx, leaves: impl Iterator<Item = Hash>) -> Result<()> {
        let mut frontier = self.frontier()?;
        let stored = Vec::from_iter(leaves.flat_map(|leaf| frontier.push(leaf)));
        sql::query!(
            "WITH stored AS (INSERT INTO audit.hashes (first, hashes) VALUES ($2, $3))
             UPDATE audit.trees SET size = $4, frontier = $5, queued = true WHERE tenant_id = $1",
            tx.tenant(),
            stored_hash_count(self.size as u64) as i64,
            joined(&stored),
            frontier.size() as i64,
            joined(frontier.roots()),
        )
        .execute(&mut **tx)
        .await?;
        if self.queued { Ok(()) } else { publish::queue(tx).await }
    }
}

/// Builds a proof from the stored hashes. The sizes in `proof` must not exceed the tree's size.
async fn prove(tx: &mut Tx, proof: Proof) -> Result<Vec<Hash>> {
    let indexes = Vec::from_iter(proof.needs().ok_or_else(damaged)?.into_iter().map(|index| index as i64));
    let rows = sql::query!(
        r#"SELECT wanted AS "index!", hash AS "hash!" FROM unnest($2::bigint[]) AS wanted,
           LATERAL (SELECT substring(hashes FROM (wanted - first)::integer * 32 + 1 FOR 32) AS hash FROM audit.hashes
                    WHERE tenant_id = $1 AND first <= wanted ORDER BY first DESC LIMIT 1) found"#,
        tx.tenant(),
        &indexes,
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    proof
        .make(rows.filter_map(|row| Some((row.index as u64, Hash(row.hash.try_into().ok()?)))).collect())
        .ok_or_else(damaged)
}
