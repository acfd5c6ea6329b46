//! Fences close the gap between the journal's last answer and a save's commit. Once a later claim
//! has been here, even to read, an earlier claim of its lane publishes nothing.

use custody_proto::journal::v1 as pb;
use custody_runtime::{Error, Reason, Result, ids, store::Tx};
use uuid::Uuid;

#[derive(Clone, Copy)]
pub struct Fence {
    lane: Uuid,
    number: i64,
}

impl Fence {
    pub fn parse(fence: pb::Fence) -> Result<Self> {
        Ok(Self { lane: ids::parse("fence.lane_id", &fence.lane_id)?, number: fence.number })
    }

    /// Waits for an earlier claim's save that has passed `check`, so that the caller sees what it published.
    pub async fn note(self, mut tx: Tx) -> Result<()> {
        sqlx::query!(
            "INSERT INTO sandbox_snapshot.fences AS f (lane_id, number) SELECT $1, $2
             WHERE NOT EXISTS (SELECT FROM sandbox_snapshot.fences WHERE lane_id = $1 AND number >= $2)
             ON CONFLICT (tenant_id, lane_id) DO UPDATE SET number = greatest(f.number, $2)",
            self.lane,
            self.number,
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await
    }

    /// Holds until `tx` ends.
    pub async fn check(self, tx: &mut Tx) -> Result<()> {
        let highest =
            sqlx::query_scalar!("SELECT number FROM sandbox_snapshot.fences WHERE lane_id = $1 FOR SHARE", self.lane);
        if highest.fetch_one(&mut **tx).await? > self.number {
            return Err(Error::new(
                Reason::ClaimLost,
                "a later claim has taken over, so nothing was saved; stop working",
            ));
        }
        Ok(())
    }
}
