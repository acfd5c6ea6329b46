//! What a write of state did, in the form that a request's record keeps for answering a repeat.

use custody_proto::journal::v1::DropCause;
use custody_runtime::{Error, Result, store::requests::Made};
use uuid::Uuid;

use super::space::Basis;

pub struct Outcome {
    pub version: i64,
    pub basis: Basis,
    /// The position of each dropped put in the request, and why it was dropped.
    pub dropped: Vec<(usize, DropCause)>,
}

/// A record has only a number and a list of ids. The number is the version, and the first id is the space. Each further id
/// is a pair of numbers: first the basis's epoch and withdrawals, and then each dropped put's position and cause.
impl From<Outcome> for Made {
    fn from(Outcome { version, basis, dropped }: Outcome) -> Self {
        let dropped = dropped.into_iter().map(|(index, cause)| Uuid::from_u64_pair(index as u64, cause as u64));
        let ids = [basis.space, Uuid::from_u64_pair(basis.epoch as u64, basis.withdrawals as u64)];
        Self { ids: ids.into_iter().chain(dropped).collect(), number: version }
    }
}

impl Outcome {
    pub fn of(made: &Made) -> Result<Self> {
        let [space, counts, dropped @ ..] = &made.ids[..] else {
            return Err(Error::internal("a request's record has no basis"));
        };
        let (epoch, withdrawals) = counts.as_u64_pair();
        let dropped = dropped.iter().map(Uuid::as_u64_pair);
        Ok(Self {
            version: made.number,
            basis: Basis { epoch: epoch as i64, withdrawals: withdrawals as i64, space: *space },
            dropped: dropped
                .map(|(index, cause)| (index as usize, DropCause::try_from(cause as i32).unwrap_or_default()))
                .collect(),
        })
    }
}
