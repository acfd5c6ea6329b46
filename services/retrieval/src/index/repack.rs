//! Packs the passages that an upgrade has left without segments, newest first, and then has them embedded again.

use std::time::Duration;

use custody_index::segment::Segment;
use custody_runtime::{
    Result,
    background::compute,
    input::{ids, text},
    store::{
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};

use super::{Marks, embedder, passages, segments};
use crate::Retrieval;

pub const REPACKS: Queue<Unpacked> = Queue::new("repack");
/// About how many passages one transaction packs. It never divides the parts of one sequence.
const AT_ONCE: i64 = 2000;

#[derive(prost::Message)]
pub struct Unpacked {
    #[prost(string, tag = "1")]
    scope_id: String,
}

pub struct Repacker(pub Retrieval);

impl QueueJob for Repacker {
    type Item = Unpacked;
    const NAME: &'static str = "repacker";
    const QUEUE: Queue<Unpacked> = REPACKS;

    async fn work(&self, claimed: &Claimed<Unpacked>) -> Result<Next> {
        let scope = ids::parse("scope_id", &claimed.item.scope_id)?;
        let mut tx = self.0.db.begin(claimed.tenant).await?;
        let marks = Marks::lock(&mut tx, scope).await?;
        if marks.gone {
            return Ok(Next::Done);
        }
        let rows = sql::query!(
            "SELECT sequence, part, label, text, time FROM retrieval.passages
             WHERE tenant_id = $1 AND scope_id = $2 AND sequence <= $3
               AND sequence >= coalesce((SELECT sequence FROM retrieval.passages
                                         WHERE tenant_id = $1 AND scope_id = $2 AND sequence <= $3
                                         ORDER BY sequence DESC OFFSET $4 LIMIT 1), 0)",
            claimed.tenant,
            scope,
            marks.unpacked,
            AT_ONCE,
        );
        let rows = rows.fetch_all(&mut *tx).await?;
        let first = rows.iter().map(|row| row.sequence).min().filter(|_| rows.len() as i64 > AT_ONCE);
        let left = first.map_or(0, |first| first - 1);
        let pack = move || {
            let mut all = Vec::new();
            for row in rows {
                let [label, text] = [text::stored(row.label)?, text::stored(row.text)?];
                all.push(passages::indexed((row.sequence, row.part), &label, &text, row.time));
            }
            Ok(Segment::of_words(all))
        };
        segments::insert(&mut tx, scope, &compute(pack).await?).await?;
        sql::query!(
            "UPDATE retrieval.scopes SET unpacked_sequence = $3, generation = retrieval.new_generation()
             WHERE tenant_id = $1 AND id = $2",
            claimed.tenant,
            scope,
            left,
        )
        .execute(&mut *tx)
        .await?;
        if left == 0 {
            embedder::queue(&mut tx, &[scope]).await?;
        }
        tx.commit().await?;
        self.0.progress.notify_waiters();
        Ok(if left == 0 { Next::Done } else { Next::After(Duration::ZERO) })
    }
}
