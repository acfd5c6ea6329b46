//! Keeps a summary from outlasting the text that it was made from.
//!
//! A stored summary has origins, through which a later retraction hides it and a later erasure blanks it. A new summary
//! is refused if its writer may have read entries that have since been retracted or erased.

use std::collections::HashMap;

use custody_runtime::{
    Result,
    record::origins::Origins,
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Append, place::Row};
use crate::{
    access::sources::{self, Drawn},
    chat::entry::check::{Covered, Shape},
};

/// The retractions and erasures that affect the entries which a group's summaries cover.
#[derive(Default)]
pub struct Withdrawals {
    /// For each conversation and summarized range: the sequence up to which a summary's writer must have read to have
    /// seen every retraction and erasure that affects the range.
    heads: HashMap<(Uuid, i64, i64), i64>,
    /// Each claim's origins, or `None` if one of its sources has been erased or retracted since it began.
    claims: HashMap<Uuid, Option<Origins>>,
}

impl Withdrawals {
    pub async fn load(&mut self, tx: &mut Tx, append: &Append) -> Result<()> {
        for entry in &append.batch.entries {
            let Shape::Summary(Covered { first, last, .. }) = entry.shape else { continue };
            if let Some(delegate) = append.delegate.as_ref().filter(|one| !self.claims.contains_key(&one.claim)) {
                self.claims.insert(delegate.claim, sources::origins(tx, delegate.claim, Drawn::Content).await?);
            }
            // A summary can repeat an earlier summary, so it may hold text from any entry before its own range.
            let head = sql::query_scalar!(
                r#"SELECT greatest(0, (SELECT blank_head + 1 FROM journal.conversations
                                       WHERE tenant_id = $1 AND id = $2 AND coalesce(blank_first, 1) <= $4),
                                   (SELECT max(sequence) FROM journal.entries
                                    WHERE tenant_id = $1 AND conversation_id = $2 AND kind = 'retraction' AND target_sequence <= $4
                                      AND (target_sequence >= $3 OR EXISTS (
                                          SELECT FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND kind = 'summary')))
                          ) AS "head!""#,
                tx.tenant(),
                append.conversation,
                first,
                last,
            );
            self.heads.insert((append.conversation.0, first, last), head.fetch_one(&mut **tx).await?);
        }
        Ok(())
    }

    /// Returns whether the summary's writer read the covered entries after the last retraction or erasure among them.
    /// Fails if the writer is a claim and one of its sources has been erased or retracted. Any other claim always
    /// passes in its run's own conversation.
    pub fn is_fresh(&self, append: &Append, covered: Covered) -> Result<bool> {
        if let Some(delegate) = &append.delegate {
            self.claims.get(&delegate.claim).and_then(Option::as_ref).ok_or_else(sources::withdrawn)?;
            if delegate.room.conversation == Some(append.conversation) {
                return Ok(true);
            }
        }
        Ok(self.heads.get(&(append.conversation.0, covered.first, covered.last)) <= Some(&covered.read_head))
    }

    /// Records each new summary's origins: its range, the origins of the last readable summary, and its claim's other
    /// sources. An erased entry or a retraction holds no text, so its author is not recorded.
    pub async fn record(&self, tx: &mut Tx, rows: &[Row<'_>]) -> Result<()> {
        for (row, covered) in rows.iter().filter_map(|row| Some((row, row.covered?))) {
            sql::query!(
                "INSERT INTO journal.origins (derived_id, source_id, author_id, first_sequence, last_sequence, head)
                 SELECT $3, source_id, author_id, min(first_sequence), max(last_sequence), CASE source_id WHEN $2 THEN $4::bigint - 1 ELSE max(head) END
                 FROM (SELECT source_id, author_id, first_sequence, last_sequence, head FROM journal.origins
                       WHERE tenant_id = $1 AND derived_id = (
                           SELECT id FROM journal.entries
                           WHERE tenant_id = $1 AND conversation_id = $2 AND kind = 'summary' AND sequence < $4 AND body <> ''
                             AND NOT journal.is_withdrawn(id) ORDER BY sequence DESC LIMIT 1)
                       UNION ALL SELECT $2, CASE WHEN journal.has_words(kind, body) THEN author_id ELSE journal.nobody() END, $5, $6, 0
                       FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence BETWEEN $5 AND $6) drawn
                 GROUP BY source_id, author_id",
                tx.tenant(),
                row.conversation,
                row.id,
                row.sequence,
                covered.first,
                covered.last,
            )
            .execute(&mut **tx)
            .await?;
            let of_claim = row.claim.and_then(|claim| self.claims.get(&claim)?.as_ref());
            let elsewhere = of_claim.iter().flat_map(|origins| origins.iter());
            let elsewhere = elsewhere.filter(|origin| ![row.conversation.0, row.author.0].contains(&origin.source_id));
            Origins::from_iter(elsewhere).record(tx, row.id).await?;
        }
        Ok(())
    }
}
