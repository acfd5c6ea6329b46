//! Fences stop a claim that has been replaced from writing to another service, in the gap between the journal's last
//! access check and that service's commit.
//!
//! The journal numbers the claims of a lane, and each service keeps the highest number that it has seen. So once a
//! later claim has called a service, even to read, no earlier claim of the same lane can commit there.

use custody_proto::fleet::v1 as fleet;
use uuid::Uuid;

use crate::{
    Error, Reason, Result,
    input::ids,
    store::{Tx, sql},
};

#[derive(Clone, Copy)]
pub struct Fence {
    lane: Uuid,
    number: i64,
}

impl Fence {
    pub fn parse(fence: fleet::Fence) -> Result<Self> {
        Ok(Self { lane: ids::parse("fence.lane_id", &fence.lane_id)?, number: fence.number })
    }

    /// Records that this claim has called this service. It waits for any write of an earlier claim that has already
    /// passed `check`, so that this claim sees that write.
    pub async fn note(self, tx: &mut Tx) -> Result<()> {
        sql::query!(
            "INSERT INTO fences AS f (lane_id, number) SELECT $1, $2
             WHERE NOT EXISTS (SELECT FROM fences WHERE lane_id = $1 AND number >= $2)
             ON CONFLICT (tenant_id, lane_id) DO UPDATE SET number = greatest(f.number, $2)",
            self.lane,
            self.number,
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }

    /// Fails if a later claim of the same lane has called this service. Otherwise it makes any later claim wait in
    /// `note` until `tx` ends.
    pub async fn check(self, tx: &mut Tx) -> Result<()> {
        let highest = sql::query_scalar!("SELECT number FROM fences WHERE lane_id = $1 FOR SHARE", self.lane);
        if highest.fetch_one(&mut **tx).await? > self.number {
            return Err(Error::new(
                Reason::ClaimLost,
                "a later claim has taken over, so nothing was done; stop working",
            ));
        }
        Ok(())
    }
}
