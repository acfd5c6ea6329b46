//! The only way from a stored passage to a hit, which is through the journal.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::EntryReference,
    retrieval::v1::{self as pb, hit::Source},
    timestamp,
};
use custody_runtime::{Result, caller::Principal, store::Tx};
use uuid::Uuid;

use super::rank::Key;
use crate::Retrieval;

pub struct Stored {
    scope_id: Uuid,
    sequence: i64,
    part: i32,
    label: Vec<u8>,
    text: Vec<u8>,
    entry_id: Option<Uuid>,
    time: Option<DateTime<Utc>>,
    place: Option<Vec<i32>>,
}

pub async fn load(mut tx: Tx, keys: &[Key]) -> Result<Vec<Stored>> {
    let (scopes, (sequences, parts)): (Vec<_>, (Vec<_>, Vec<_>)) =
        keys.iter().map(|key| (key.scope, (key.sequence, key.part))).unzip();
    let passages = sqlx::query_as!(
        Stored,
        "SELECT p.scope_id, p.sequence, p.part, p.label, p.text, p.entry_id, p.time, p.place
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

pub async fn verify(
    retrieval: &Retrieval,
    caller: &Principal,
    room_id: &str,
    passages: Vec<Stored>,
) -> Result<Vec<(Key, pb::Hit)>> {
    let (mut entries, mut versions) = (Vec::new(), BTreeSet::new());
    for passage in &passages {
        let (scope, sequence) = (passage.scope_id.to_string(), passage.sequence);
        match passage.entry_id {
            Some(id) => entries.push(EntryReference { conversation_id: scope, sequence, entry_id: id.to_string() }),
            None => _ = versions.insert(scope),
        }
    }
    let answer = retrieval.journal.filter(caller, room_id, entries, Vec::from_iter(versions)).await?;
    let readable: HashSet<_> = answer.entry_ids.into_iter().collect();
    let hits =
        passages.into_iter().filter_map(|Stored { scope_id, sequence, part, label, text, entry_id, time, place }| {
            let (scope, label) = (scope_id.to_string(), String::from_utf8_lossy(&label).into_owned());
            let (title, source) = match place.as_deref() {
                Some(&[page, start, end]) => {
                    let document = answer.documents.get(&scope)?;
                    let version = document.version.as_ref()?;
                    let source = pb::DocumentSource {
                        document_id: document.id.clone(),
                        version: version.number,
                        digest: version.digest.clone(),
                        page,
                        heading: label,
                        start_offset: start.into(),
                        end_offset: end.into(),
                    };
                    (document.title.clone(), Source::Document(source))
                }
                _ => {
                    let (title, entry_id) =
                        (answer.titles.get(&scope)?.clone(), readable.get(&entry_id?.to_string())?.clone());
                    let source = pb::MessageSource {
                        conversation_id: scope,
                        sequence,
                        entry_id,
                        speaker: label,
                        time: time.map(timestamp),
                    };
                    (title, Source::Message(source))
                }
            };
            let hit = pb::Hit { text: String::from_utf8_lossy(&text).into(), score: 0.0, title, source: Some(source) };
            Some((Key { scope: scope_id, sequence, part }, hit))
        });
    Ok(hits.collect())
}
