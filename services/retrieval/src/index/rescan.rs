//! Finds the scopes that have a passage which a newer redaction policy would change. Such a scope is indexed again
//! whole, since the rest of a finding can lie in the next passage, where no pattern would recognize it.

use std::{collections::BTreeMap, sync::Arc};

use custody_proto::{fleet::v1::QueueReindexRequest, retrieval::v1::RescanResponse};
use custody_runtime::{
    Result,
    background::compute,
    input::{
        redaction::{Redactor, tally},
        text,
    },
    peers::journal::{Manage, Permit, StoredText},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::write;
use crate::Retrieval;

/// The scopes to index again, each with whether it is a document's scope.
pub type Flagged = BTreeMap<Uuid, bool>;

/// A passage's position: its scope, its sequence, and its part number within that sequence.
type Place = (Uuid, i64, i32);

/// Examines a page of passages, and adds its findings to `counts`. Returns the scopes to index again and, if the page
/// is full, its last passage's place.
pub async fn page(
    mut tx: Tx,
    redactor: &Arc<Redactor>,
    after: Place,
    most: usize,
    counts: &mut RescanResponse,
) -> Result<(Flagged, Option<Place>)> {
    let rows = sql::query!(
        r#"SELECT scope_id, sequence, part, entry_id IS NULL AS "document!", label, text,
                  rules_version <> $5 AND memory_id IS NULL AS "outdated!"
           FROM retrieval.passages WHERE tenant_id = $1 AND (scope_id, sequence, part) > ($2, $3, $4)
           ORDER BY scope_id, sequence, part LIMIT $6"#,
        tx.tenant(),
        after.0,
        after.1,
        after.2,
        redactor.version(),
        most as i64,
    );
    let rows = rows.fetch_all(&mut *tx).await?;
    let redactor = redactor.clone();
    let mut flagged = Flagged::new();
    let last = rows.get(most - 1).map(|row| (row.scope_id, row.sequence, row.part));
    let redact_all = move || {
        let redact = |bytes| text::stored(bytes).map(|text| redactor.authored.redact(&text));
        let outdated = rows.into_iter().filter(|row| row.outdated);
        outdated
            .map(|row| Ok((row.scope_id, row.document, redact(row.label)?, redact(row.text)?)))
            .collect::<Result<Vec<_>>>()
    };
    for (scope, is_document, label, text) in compute(redact_all).await? {
        if tally(&mut counts.finding_counts, &label) | tally(&mut counts.finding_counts, &text) {
            counts.passage_count += 1;
            flagged.insert(scope, is_document);
        }
    }
    Ok((flagged, last))
}

/// Queues these scopes to be indexed again, and returns their number. The work is queued before any scope is emptied,
/// so a failure here leaves no scope permanently empty.
pub async fn redo(retrieval: &Retrieval, permit: &Permit<StoredText, Manage>, flagged: Flagged) -> Result<i64> {
    let tenant = permit.tenant;
    if flagged.is_empty() {
        return Ok(0);
    }
    let rebuild = Uuid::now_v7();
    let ids = |documents| flagged.iter().filter(|(_, is)| **is == documents).map(|(id, _)| id.to_string()).collect();
    let tenant_id = tenant.to_string();
    let rebuild_id = rebuild.to_string();
    let request = QueueReindexRequest { tenant_id, rebuild_id, conversation_ids: ids(false), version_ids: ids(true) };
    retrieval.feed.queue_reindex(request).await?;
    for scope in flagged.keys() {
        write::start_over(&retrieval.db, tenant, *scope, rebuild).await?;
    }
    Ok(flagged.len() as i64)
}
