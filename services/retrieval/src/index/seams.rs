//! A cut between passages can split something that redaction should find, or separate it from the words that identify
//! it. So a passage that is sent to an embedding provider is also scanned together with the passages just before and
//! after it.

use custody_redact::Policy;
use custody_runtime::{
    Result,
    store::{Tx, column, sql},
};
use uuid::Uuid;

/// The texts of the passages just before and just after a given passage, within the same message, memory or document.
pub struct Seams([String; 2]);

/// Returns the adjacent passages of each passage in `places`, which holds pairs of sequence and part number.
pub async fn around(tx: &mut Tx, scope: Uuid, places: &[(i64, i32)]) -> Result<Vec<Seams>> {
    let rows = sql::query!(
        "SELECT (SELECT text FROM retrieval.passages p
                 WHERE tenant_id = $1 AND scope_id = $2 AND p.sequence BETWEEN at.sequence - 1 AND at.sequence
                   AND (p.sequence, p.part) < (at.sequence, at.part) AND (p.sequence = at.sequence OR place IS NOT NULL)
                 ORDER BY p.sequence DESC, p.part DESC LIMIT 1) AS before,
                (SELECT text FROM retrieval.passages p
                 WHERE tenant_id = $1 AND scope_id = $2 AND p.sequence BETWEEN at.sequence AND at.sequence + 1
                   AND (p.sequence, p.part) > (at.sequence, at.part) AND (p.sequence = at.sequence OR place IS NOT NULL)
                 ORDER BY p.sequence, p.part LIMIT 1) AS after
         FROM unnest($3::bigint[], $4::integer[]) WITH ORDINALITY AS at (sequence, part, number) ORDER BY number",
        tx.tenant(),
        scope,
        &column(places, |place| place.0),
        &column(places, |place| place.1),
    );
    let text = |bytes: Option<Vec<u8>>| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
    Ok(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| Seams([row.before, row.after].map(text))).collect())
}

impl Seams {
    /// Scans `text` joined to its two adjacent passages, and returns `text` with spaces in place of whatever `policy`
    /// finds in it.
    pub fn blank(&self, policy: &Policy, text: &str) -> String {
        let [before, after] = &self.0;
        let mut blanked = text.to_owned();
        if before.is_empty() && after.is_empty() {
            return blanked;
        }
        // Cutting text into passages drops any space at the cut, so each join is tried both with and without a space.
        for [opening, closing] in [["", ""], ["", " "], [" ", ""], [" ", " "]] {
            let start = before.len() + opening.len();
            for span in policy.redact(&format!("{before}{opening}{text}{closing}{after}")).spans() {
                let [from, to] = [span.range.start, span.range.end].map(|at| at.saturating_sub(start).min(text.len()));
                blanked.replace_range(from..to, &" ".repeat(to - from));
            }
        }
        blanked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_finding_goes_and_so_does_one_whose_cue_is_next_door() {
        for (before, text, after, expected) in [
            ("my card is 4111 1111", "1111 1111 and é kim@exa", "mple.com", "and é"),
            ("His social security number:", "219099999 it is", "", "it is"),
            ("", "nothing 1111", "here", "nothing 1111"),
        ] {
            assert_eq!(Seams([before.into(), after.into()]).blank(&Policy::all_kinds(), text).trim(), expected);
        }
    }
}
