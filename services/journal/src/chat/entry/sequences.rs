//! Sets of a conversation's entries: a range, a branch, or those that have one external id.

use std::ops::RangeInclusive;

use custody_runtime::{
    Error, Result,
    input::{ids, limits::not_negative},
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::access::conversation::Seat;

/// Ranges of sequences, in ascending order. None is empty.
#[derive(Clone)]
pub struct Sequences(Vec<RangeInclusive<i64>>);

impl FromIterator<RangeInclusive<i64>> for Sequences {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<i64>>>(ranges: I) -> Self {
        Self(ranges.into_iter().filter(|range| !range.is_empty()).collect())
    }
}

impl From<RangeInclusive<i64>> for Sequences {
    fn from(range: RangeInclusive<i64>) -> Self {
        Self::from_iter([range])
    }
}

impl Sequences {
    /// Returns the branch that ends at the entry `leaf`, or at the latest entry if that is 0.
    pub async fn branch<A>(tx: &mut Tx, seat: &Seat<A>, leaf: i64) -> Result<Self> {
        if not_negative("branch_sequence", leaf)? > seat.head {
            return Err(Error::invalid("branch_sequence", format!("is past the head, which is {}", seat.head)));
        }
        let runs = sql::query!(
            r#"SELECT first AS "first!", last AS "last!" FROM journal.branch($1, $2) ORDER BY first"#,
            seat.conversation,
            if leaf == 0 { seat.head } else { leaf },
        );
        Ok(runs.fetch_all(&mut **tx).await?.into_iter().map(|run| run.first..=run.last).collect())
    }

    /// Returns the entries that have this external id, or had it before they were retracted or erased.
    pub async fn named<A>(tx: &mut Tx, seat: &Seat<A>, external_id: &str) -> Result<Self> {
        let found = sql::query_scalar!(
            "SELECT sequence FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND external_key = $3 ORDER BY sequence",
            tx.tenant(),
            seat.conversation,
            external_key(external_id),
        );
        Ok(found.fetch_all(&mut **tx).await?.into_iter().map(|sequence| sequence..=sequence).collect())
    }

    pub fn within(&self, first: i64, last: i64) -> Self {
        self.0.iter().map(|range| first.max(*range.start())..=last.min(*range.end())).collect()
    }

    /// Returns at most `most` sequences from the start, or if `backwards` from the end.
    pub fn take(&self, most: usize, backwards: bool) -> Self {
        let mut all = self.0.iter().cloned().flatten();
        match backwards {
            true => self.within(all.nth_back(most - 1).unwrap_or(0), i64::MAX),
            false => self.within(0, all.nth(most - 1).unwrap_or(i64::MAX)),
        }
    }

    pub fn contains(&self, sequence: i64) -> bool {
        let at = self.0.partition_point(|range| *range.end() < sequence);
        self.0.get(at).is_some_and(|range| range.contains(&sequence))
    }

    pub fn first(&self) -> Option<i64> {
        self.0.first().map(|range| *range.start())
    }

    pub fn last(&self) -> Option<i64> {
        self.0.last().map(|range| *range.end())
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|range| (range.end() - range.start() + 1) as usize).sum()
    }

    /// Returns the ranges' starts and their ends, for SQL.
    pub fn bounds(&self) -> (Vec<i64>, Vec<i64>) {
        self.0.iter().cloned().map(RangeInclusive::into_inner).unzip()
    }
}

/// Returns the hash under which an entry is found by its external id.
pub fn external_key(external_id: &str) -> Uuid {
    ids::hashed(&[external_id.as_bytes()])
}
