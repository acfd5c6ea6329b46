//! Stores a scope's segments. The scope must be locked, and the caller gives it a new generation.
//!
//! A write adds a small segment at the end, and small segments are merged into larger ones. So a passage is written
//! again only a few times, and a scope has few segments that are not full.

use custody_index::segment::{Kind, Segment};
use custody_runtime::{
    Error, Result,
    background::compute,
    store::{Tx, column, list, sql},
};
use uuid::Uuid;

/// This many segments of one tier are merged. A segment's tier is the logarithm of its passages to this base.
const FAN_IN: usize = 8;
/// A segment that reaches either size is merged no further.
const FULL_PASSAGES: i32 = 512;
const FULL_BYTES: i32 = 256 << 10;
/// A segment this small fits in its row, where writing it again costs no more than adding another row.
const TINY_BYTES: i32 = 1800;
/// More than the most segments that are not full at the end of a scope.
const TAIL: i64 = 3 * FAN_IN as i64;
/// How many segments are in memory at once while passages are removed.
const REWRITTEN_AT_ONCE: usize = 16;

/// A segment's first passage, by which its row is found.
type Start = (i64, i32);

#[derive(Clone, Copy)]
struct Size {
    passages: i32,
    bytes: i32,
}

impl Size {
    fn tier(self) -> Option<u32> {
        (self.passages < FULL_PASSAGES && self.bytes < FULL_BYTES).then(|| self.passages.max(1).ilog(FAN_IN as i32))
    }

    fn with(self, others: &[Self]) -> Self {
        others
            .iter()
            .fold(self, |sum, one| Self { passages: sum.passages + one.passages, bytes: sum.bytes + one.bytes })
    }
}

/// Returns how many of a scope's last segments are merged with a new one. `tail` has the last first.
fn merged_with(new: Size, tail: &[Size]) -> usize {
    let mut count = usize::from(tail.first().is_some_and(|last| last.bytes <= TINY_BYTES));
    loop {
        let tier = new.with(&tail[..count]).tier().unwrap_or(u32::MAX);
        let run = |fits: fn(&u32, &u32) -> bool| {
            tail[count..].iter().take_while(|one| one.tier().is_some_and(|theirs| fits(&theirs, &tier))).count()
        };
        count += match (run(u32::lt), run(u32::eq)) {
            (0, equal) if equal + 1 < FAN_IN => return count,
            (0, equal) => equal,
            (smaller, _) => smaller,
        };
    }
}

pub fn decode(kind: Kind, body: &[u8]) -> Result<Segment> {
    Segment::decode(kind, body).ok_or_else(|| Error::internal("a segment of the index is unreadable"))
}

/// Stores segments of one kind whose passages come after all that the scope has of that kind.
pub async fn append(tx: &mut Tx, scope: Uuid, mut new: Vec<Segment>) -> Result<()> {
    let Some(first) = new.first() else { return Ok(()) };
    let kind = first.kind();
    let tail = sql::query!(
        r#"SELECT sequence, part, passage_count, octet_length(body) AS "bytes!" FROM retrieval.segments
           WHERE tenant_id = $1 AND scope_id = $2 AND kind = $3 ORDER BY sequence DESC, part DESC LIMIT $4"#,
        tx.tenant(),
        scope,
        kind.name(),
        TAIL,
    );
    let tail = tail.fetch_all(&mut **tx).await?;
    let size = Size { passages: first.keys().count() as i32, bytes: first.stored_bytes() as i32 };
    let count = merged_with(size, &column(&tail, |row| Size { passages: row.passage_count, bytes: row.bytes }));
    let old = column(&tail[..count], |row| (row.sequence, row.part));
    if count > 0 {
        let bodies = bodies(tx, scope, kind, &old).await?;
        let merge = move || {
            bodies.iter().try_for_each(|body| decode(kind, body).map(|segment| new.push(segment)))?;
            Ok(Segment::merge(&new, |_| true))
        };
        new = compute(merge).await?;
    }
    replace(tx, scope, kind, &old, &new).await
}

/// Stores segments of one kind as they are. No stored segment may overlap them.
pub async fn insert(tx: &mut Tx, scope: Uuid, new: &[Segment]) -> Result<()> {
    match new.first() {
        Some(first) => replace(tx, scope, first.kind(), &[], new).await,
        None => Ok(()),
    }
}

/// Writes every segment that has one of these sequences again, without them.
pub async fn remove(tx: &mut Tx, scope: Uuid, sequences: &[i64]) -> Result<()> {
    let mut sequences = sequences.to_vec();
    sequences.sort_unstable();
    let found = sql::query!(
        "SELECT kind, sequence, part FROM retrieval.segments
         WHERE tenant_id = $1 AND scope_id = $2 AND sequences && retrieval.as_ranges($3) ORDER BY kind, sequence, part",
        tx.tenant(),
        scope,
        &sequences,
    );
    let found = found.fetch_all(&mut **tx).await?;
    for kind in Kind::ALL {
        let starts =
            Vec::from_iter(found.iter().filter(|row| row.kind == kind.name()).map(|row| (row.sequence, row.part)));
        for old in starts.chunks(REWRITTEN_AT_ONCE) {
            let bodies = bodies(tx, scope, kind, old).await?;
            let sequences = sequences.clone();
            // Each is written again by itself, since the segments between them stay as they are.
            let rewrite = move || {
                let mut new = Vec::new();
                for body in bodies {
                    new.extend(Segment::merge(&[decode(kind, &body)?], |one| sequences.binary_search(&one).is_err()));
                }
                Ok(new)
            };
            replace(tx, scope, kind, old, &compute(rewrite).await?).await?;
        }
    }
    Ok(())
}

pub async fn clear(tx: &mut Tx, scope: Uuid, kinds: &[Kind]) -> Result<()> {
    sql::query!(
        "DELETE FROM retrieval.segments WHERE tenant_id = $1 AND scope_id = $2 AND kind = ANY ($3)",
        tx.tenant(),
        scope,
        &column(kinds, |kind| kind.name()) as _,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

async fn bodies(tx: &mut Tx, scope: Uuid, kind: Kind, starts: &[Start]) -> Result<Vec<Vec<u8>>> {
    let bodies = sql::query_scalar!(
        "SELECT s.body FROM unnest($4::bigint[], $5::integer[]) AS wanted (sequence, part),
         LATERAL (SELECT body FROM retrieval.segments WHERE tenant_id = $1 AND scope_id = $2 AND kind = $3
                                                        AND sequence = wanted.sequence AND part = wanted.part LIMIT 1) s",
        tx.tenant(),
        scope,
        kind.name(),
        &column(starts, |start| start.0),
        &column(starts, |start| start.1),
    );
    Ok(bodies.fetch_all(&mut **tx).await?)
}

/// Replaces segments with others. A new one that starts where an old one did takes over its row, which spares the index.
async fn replace(tx: &mut Tx, scope: Uuid, kind: Kind, old: &[Start], new: &[Segment]) -> Result<()> {
    let starts = column(new, |segment| segment.keys().at(Uuid::nil(), 0));
    let is_reused = |start: &Start| starts.iter().any(|key| (key.sequence, key.part) == *start);
    let dropped = Vec::from_iter(old.iter().copied().filter(|start| !is_reused(start)));
    sql::query!(
        "WITH dropped AS (
             DELETE FROM retrieval.segments WHERE ctid = ANY (ARRAY(
                 SELECT (SELECT ctid FROM retrieval.segments
                         WHERE tenant_id = $1 AND scope_id = $2 AND kind = $3 AND sequence = old.sequence AND part = old.part)
                 FROM unnest($4::bigint[], $5::integer[]) AS old (sequence, part)))
         )
         INSERT INTO retrieval.segments (scope_id, kind, sequence, part, passage_count, memory_bytes, sequences, body)
         SELECT $2, $3, sequence, part, passage_count, memory_bytes, retrieval.as_ranges(sequences::bigint[]), body
         FROM unnest($6::bigint[], $7::integer[], $8::integer[], $9::integer[], $10::text[], $11::bytea[])
              AS new (sequence, part, passage_count, memory_bytes, sequences, body)
         ON CONFLICT (tenant_id, scope_id, kind, sequence, part) DO UPDATE
         SET stamp = excluded.stamp, passage_count = excluded.passage_count, memory_bytes = excluded.memory_bytes,
             sequences = excluded.sequences, body = excluded.body",
        tx.tenant(),
        scope,
        kind.name(),
        &column(&dropped, |start| start.0),
        &column(&dropped, |start| start.1),
        &column(&starts, |key| key.sequence),
        &column(&starts, |key| key.part),
        &column(new, |segment| segment.keys().count() as i32),
        &column(new, |segment| segment.memory_bytes() as i32),
        &column(new, |segment| list(segment.keys().sequences())),
        &column(new, Segment::encode),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_that_grows_by_any_steps_keeps_few_segments_and_writes_each_passage_a_few_times() {
        for steps in [&[1][..], &[16], &[1, 1, 1, 70, 2, 9, 600]] {
            let mut tail = Vec::<Size>::new();
            let [mut added, mut written] = [0, 0];
            for &passages in steps.iter().cycle().take(5000) {
                let new = Size { passages, bytes: 400 * passages };
                let count = merged_with(new, &tail[..tail.len().min(TAIL as usize)]);
                let merged = new.with(&Vec::from_iter(tail.drain(..count)));
                tail.insert(0, merged);
                added += passages;
                written += merged.passages;
                assert!(tail.iter().filter(|one| one.tier().is_some()).count() < TAIL as usize);
            }
            assert!(written < 7 * added, "{written} of {added}");
        }
    }
}
