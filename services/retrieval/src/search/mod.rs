//! Search: find candidates in the scopes that the caller may read, rank them, and check with the
//! journal every message that the answer rests on.

mod candidates;
mod grpc;
mod rank;
mod wait;

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1::EntryReference, retrieval::v1 as pb, timestamp};
use custody_redact::{Redacted, without_markers};
use custody_runtime::{Result, caller::Principal, store::Tx};
use uuid::Uuid;

use self::rank::{Key, Ranking};
use crate::{Retrieval, journal::Readable, model::Encoder, terms::query_terms};

/// How many passages each kind of evidence puts forward.
const CANDIDATES: usize = 1000;

struct Query<'a> {
    text: Redacted,
    limit: usize,
    /// `None` searches by keyword alone.
    encoder: Option<&'a Encoder>,
}

async fn search(
    retrieval: &Retrieval,
    caller: &Principal,
    readable: &Readable,
    query: Query<'_>,
) -> Result<Vec<pb::Hit>> {
    let text = without_markers(query.text.as_str());
    if readable.scopes().is_empty() || text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let meaning = match query.encoder {
        Some(encoder) => Some((encoder.model(), encoder.embed(text.to_string()).await?)),
        None => None,
    };
    let mut tx = retrieval.db.begin(readable.tenant()).await?;
    let by_keyword = candidates::by_keyword(&mut tx, readable, &query_terms(&text), CANDIDATES).await?;
    let by_meaning = match meaning {
        Some((model, vector)) => candidates::by_meaning(&mut tx, readable, model, vector, CANDIDATES).await?,
        None => Vec::new(),
    };
    drop(tx);

    // The index may be behind, so what the journal refuses is struck out and the rest ranked again.
    let (mut ranking, mut checked) = (Ranking::new(by_keyword, by_meaning), HashMap::new());
    loop {
        let best = ranking.best(query.limit);
        let unchecked: Vec<_> = best.grounds.iter().filter(|key| !checked.contains_key(*key)).copied().collect();
        if unchecked.is_empty() {
            let hits =
                best.hits.into_iter().filter_map(|(key, score)| Some(pb::Hit { score, ..checked.remove(&key)? }));
            return Ok(hits.collect());
        }
        let passages = load(retrieval.db.begin(readable.tenant()).await?, &unchecked).await?;
        checked.extend(verify(retrieval, caller, passages).await?);
        ranking.strike(&unchecked.into_iter().filter(|key| !checked.contains_key(key)).collect());
    }
}

struct Stored {
    scope_id: Uuid,
    sequence: i64,
    part: i32,
    entry_id: Uuid,
    speaker: Vec<u8>,
    text: Vec<u8>,
    time: DateTime<Utc>,
}

async fn load(mut tx: Tx, keys: &[Key]) -> Result<Vec<Stored>> {
    let (scopes, (sequences, parts)): (Vec<_>, (Vec<_>, Vec<_>)) =
        keys.iter().map(|key| (key.scope, (key.sequence, key.part))).unzip();
    let passages = sqlx::query_as!(
        Stored,
        "SELECT p.scope_id, p.sequence, p.part, p.entry_id, p.speaker, p.text, p.time
         FROM unnest($2::uuid[], $3::bigint[], $4::integer[]) AS wanted (scope_id, sequence, part),
              LATERAL (SELECT * FROM retrieval.passages
                       WHERE tenant_id = $1 AND scope_id = wanted.scope_id AND sequence = wanted.sequence
                         AND part = wanted.part LIMIT 1) p",
        tx.tenant().0,
        &scopes,
        &sequences,
        &parts,
    );
    Ok(passages.fetch_all(&mut *tx).await?)
}

/// The only way from a stored passage to a hit.
async fn verify(retrieval: &Retrieval, caller: &Principal, passages: Vec<Stored>) -> Result<Vec<(Key, pb::Hit)>> {
    let asked = passages.iter().map(|passage| EntryReference {
        conversation_id: passage.scope_id.to_string(),
        sequence: passage.sequence,
        entry_id: passage.entry_id.to_string(),
    });
    let answer = retrieval.journal.filter(caller, asked.collect()).await?;
    let readable: HashSet<_> = answer.entry_ids.into_iter().collect();
    let hits = passages.into_iter().filter_map(|Stored { scope_id, sequence, part, entry_id, speaker, text, time }| {
        let (conversation_id, entry_id) = (scope_id.to_string(), readable.get(&entry_id.to_string())?.clone());
        let (title, speaker) = (answer.titles.get(&conversation_id)?.clone(), String::from_utf8_lossy(&speaker).into());
        let source = pb::MessageSource { conversation_id, sequence, entry_id, speaker, time: Some(timestamp(time)) };
        let (text, source) = (String::from_utf8_lossy(&text).into(), Some(pb::hit::Source::Message(source)));
        Some((Key { scope: scope_id, sequence, part }, pb::Hit { text, score: 0.0, title, source }))
    });
    Ok(hits.collect())
}
