//! Previews what the current redaction policy would find in text that was stored under an earlier one.
//!
//! Members' preferences are left out, since an administrator may not see even counts of what those hold. A turn's
//! inputs are left out too, since they are deleted when the turn ends.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use custody_proto::journal::v1::{self as pb, RecordKind};
use custody_runtime::{
    Error, Result,
    background::compute,
    call::paging::{Cursor, Pager},
    input::{
        ids,
        limits::Limits,
        redaction::{Redactor, tally},
        text,
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{Db, Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use crate::{
    access::{Permit, Read, member::Administrator},
    chat::entry,
    model::redaction,
    project::log,
};

/// A position in the preview. Records are sorted by these fields.
#[derive(Clone, Copy)]
struct Place {
    kind: i32,
    id: Uuid,
    number: i64,
}

struct Row {
    id: Uuid,
    number: i64,
    entry_id: Option<Uuid>,
    line: String,
    /// `None` if the record was already redacted under the current redaction policy.
    body: Option<Vec<u8>>,
}

pub async fn page(
    mut permit: Permit<Administrator, Read>,
    db: &Db,
    limits: &Limits,
    redactor: Arc<Redactor>,
    pager: &Pager,
) -> Result<pb::PreviewJournalRedactionResponse> {
    let (tx, &Administrator { member }) = permit.parts();
    let kind = pager.after_section().unwrap_or(RecordKind::Entry as i32);
    let mut after = Place { kind, id: pager.after_id(), number: pager.after_number().unwrap_or_default() };
    let mut outdated = Vec::new();
    let mut room = pager.size();
    let mut bytes = 0;
    let mut response = pb::PreviewJournalRedactionResponse::default();
    while let Ok(kind) = RecordKind::try_from(after.kind) {
        if room == 0 || bytes >= limits.page_bytes {
            let cursor = Cursor { section: after.kind, number: after.number, ..Cursor::at_key(after.id) };
            response.next_page_token = pager.token(&cursor);
            break;
        }
        let rows = fetch(tx, after, room, limits.page_bytes - bytes, redactor.version()).await?;
        after = match rows.last() {
            Some(last) => Place { id: last.id, number: last.number, ..after },
            None => Place { kind: next_kind(kind), id: Uuid::nil(), number: 0 },
        };
        room -= rows.len();
        bytes += rows.iter().filter_map(|row| row.body.as_ref().map(Vec::len)).sum::<usize>();
        outdated.extend(rows.into_iter().filter(|row| row.body.is_some()).map(|row| (kind, row)));
    }
    response.outdated_count = outdated.len() as i64;
    // A project's log and rules are judged by the kinds that it keeps.
    let is_kept_in = |kind: &RecordKind| matches!(kind, RecordKind::ProjectEvent | RecordKind::AgentRule);
    let mut keeping = HashMap::new();
    for (_, row) in outdated.iter().filter(|(kind, _)| is_kept_in(kind)) {
        if let Entry::Vacant(unknown) = keeping.entry(row.id) {
            unknown.insert(redactor.keeping(&redaction::kept_in(tx, row.id).await?));
        }
    }
    let flag_all = move || {
        let under = |kind, id| keeping.get(&id).filter(|_| is_kept_in(&kind)).unwrap_or(&redactor);
        outdated.into_iter().filter_map(|(kind, row)| flag(under(kind, row.id), kind, row).transpose()).collect()
    };
    response.records = compute(flag_all).await?;
    let event = Event::new(tx, Actor::Member(member), Action::RedactionPreview, Resource::Tenant);
    permit.audit(db, event.count(response.records.len())).await.map(|()| response)
}

fn flag(redactor: &Redactor, kind: RecordKind, row: Row) -> Result<Option<pb::FlaggedRecord>> {
    let mut finding_counts = HashMap::new();
    let body = row.body.unwrap_or_default();
    if kind == RecordKind::Entry {
        let mut stored = pb::Entry::decode(&body[..]).map_err(|_| Error::internal("a stored entry is unreadable"))?;
        entry::redact(&mut stored, redactor, |redaction| _ = tally(&mut finding_counts, redaction))?;
    } else if kind == RecordKind::ProjectEvent {
        let event = log::decode(&body)?;
        for text in [event.subject, event.text] {
            tally(&mut finding_counts, &redactor.derived.redact(&text));
        }
    } else {
        let is_derived = matches!(kind, RecordKind::Notification | RecordKind::ProjectName | RecordKind::AgentRule);
        for text in [row.line, text::stored(body)?] {
            tally(
                &mut finding_counts,
                &if is_derived { redactor.derived.policy() } else { redactor.authored.policy() }.redact(&text),
            );
        }
    }
    Ok((!finding_counts.is_empty()).then(|| pb::FlaggedRecord {
        kind: kind.into(),
        id: row.id.to_string(),
        number: row.number,
        entry_id: ids::text_or_empty(row.entry_id),
        finding_counts,
    }))
}

/// Reads the next records of one kind. A body's length is known without reading it, so only those that fit are read.
async fn fetch(tx: &mut Tx, after: Place, most: usize, bytes: usize, version: i32) -> Result<Vec<Row>> {
    let rows = sql::query_as!(
        Row,
        r#"WITH page (id, number, entry_id, version, line, body) AS MATERIALIZED (
               (SELECT conversation_id, sequence, id, rules_version, '', body FROM journal.entries
                WHERE $2 = RECORD_KIND_ENTRY() AND tenant_id = $1 AND (conversation_id, sequence) > ($3, $4) ORDER BY 1, 2 LIMIT $5)
               UNION ALL (SELECT id, 0, NULL, rules_version, title, '' FROM journal.conversations
                          WHERE $2 = RECORD_KIND_CONVERSATION_TITLE() AND tenant_id = $1 AND id > $3 ORDER BY 1 LIMIT $5)
               UNION ALL (SELECT id, 0, NULL, rules_version, title, '' FROM journal.items
                          WHERE $2 = RECORD_KIND_ITEM_TITLE() AND tenant_id = $1 AND id > $3 ORDER BY 1 LIMIT $5)
               UNION ALL (SELECT item_id, number, NULL, rules_version, file_name || E'\n' || media_type, text FROM journal.versions
                          WHERE $2 = RECORD_KIND_ITEM_VERSION() AND tenant_id = $1 AND (item_id, number) > ($3, $4) ORDER BY 1, 2 LIMIT $5)
               UNION ALL (SELECT id, 0, NULL, rules_version, title, instructions FROM journal.tasks
                          WHERE $2 = RECORD_KIND_TASK() AND tenant_id = $1 AND id > $3 ORDER BY 1 LIMIT $5)
               UNION ALL (SELECT id, 0, NULL, rules_version, '', text FROM journal.notifications
                          WHERE $2 = RECORD_KIND_NOTIFICATION() AND tenant_id = $1 AND id > $3 ORDER BY 1 LIMIT $5)
               UNION ALL (SELECT id, 0, NULL, rules_version, name, '' FROM journal.projects
                          WHERE $2 = RECORD_KIND_PROJECT_NAME() AND tenant_id = $1 AND id > $3 ORDER BY 1 LIMIT $5)
               UNION ALL (SELECT id, 0, NULL, rules_version, display_name, '' FROM journal.members
                          WHERE $2 = RECORD_KIND_DISPLAY_NAME() AND tenant_id = $1 AND id > $3 ORDER BY 1 LIMIT $5)
               UNION ALL (SELECT project_id, sequence, NULL, rules_version, '', body FROM journal.project_events
                          WHERE $2 = RECORD_KIND_PROJECT_EVENT() AND tenant_id = $1 AND (project_id, sequence) > ($3, $4) ORDER BY 1, 2 LIMIT $5)
               UNION ALL (SELECT scope_id, 0, NULL, min(rules_version), string_agg(name || E'\n' || text, E'\n'), ''
                          FROM journal.agent_rules WHERE $2 = RECORD_KIND_AGENT_RULE() AND tenant_id = $1 AND scope_id > $3 GROUP BY 1 ORDER BY 1 LIMIT $5)
           ), sized AS (
               SELECT *, sum(octet_length(body)) FILTER (WHERE version <> $6)
                         OVER (ORDER BY id, number ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS before
               FROM page
           )
           SELECT id AS "id!", number AS "number!", entry_id, line AS "line!", CASE WHEN version <> $6 THEN body END AS body
           FROM sized WHERE coalesce(before, 0) < $7 ORDER BY id, number"#,
        tx.tenant(),
        after.kind,
        after.id,
        after.number,
        most as i64,
        version,
        bytes as i64,
    );
    Ok(rows.fetch_all(&mut **tx).await?)
}

/// Returns the `RecordKind` that the preview scans after `kind`, as a number. After the last kind, it returns a number
/// that no `RecordKind` has.
fn next_kind(kind: RecordKind) -> i32 {
    use RecordKind::*;
    let next = match kind {
        Unspecified => Entry,
        Entry => ConversationTitle,
        ConversationTitle => ItemTitle,
        ItemTitle => ItemVersion,
        ItemVersion => Task,
        Task => Notification,
        Notification => ProjectName,
        ProjectName => DisplayName,
        DisplayName => ProjectEvent,
        ProjectEvent => AgentRule,
        AgentRule => return i32::MAX,
    };
    next.into()
}
