//! The context cache: one member's, in one conversation.

use chrono::{DateTime, Utc};
use custody_proto::{
    retrieval::v1::{self as pb, CacheItemKind as Kind, fetch_cache_items_request::Selector},
    timestamp,
};
use custody_redact::Policy;
use custody_runtime::{
    Error, Result,
    background::compute,
    ids,
    limits::{Limits, not_negative, within},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
    text,
};
use uuid::Uuid;

use crate::{kept, memory::Permit};

const PATH_BYTES: usize = 4096;
const USUAL_LINES: i64 = 200;
const MOST_DECISIONS: i64 = 50;
/// So that no line's number can overflow.
const LAST_FIRST_LINE: i32 = 1_000_000_000;

pub fn check(limits: &Limits, item: &pb::CacheItem) -> Result<()> {
    match item.kind() {
        Kind::Unspecified => return Err(Error::invalid("item.kind", "is required")),
        Kind::FileRead if item.name.is_empty() => {
            return Err(Error::invalid("item.name", "is required: the file's path"));
        }
        Kind::Decision => within("item.text", item.text.len(), "event_bytes", limits.event_bytes)?,
        _ => within("item.text", item.text.len(), "entry_bytes", limits.entry_bytes)?,
    }
    if item.name.len() > PATH_BYTES || item.name.contains(char::is_control) {
        return Err(Error::invalid("item.name", "must be one line of at most 4 KiB, with no control character"));
    }
    if !(0..=LAST_FIRST_LINE).contains(&item.first_line) {
        return Err(Error::invalid("item.first_line", "must be from 0 to 1,000,000,000"));
    }
    Ok(())
}

/// A marker is followed by the line breaks that its finding had, so every line keeps its number.
fn redact_in_place(policy: &Policy, text: &str) -> String {
    let (redacted, mut kept, mut copied) = (policy.redact(text), String::new(), 0);
    for span in redacted.spans() {
        let end = redacted.offset_of(span.range.end);
        kept += &redacted.as_str()[copied..end];
        kept.extend(text[span.range].matches('\n'));
        copied = end;
    }
    kept + &redacted.as_str()[copied..]
}

/// `None` until something has been cached in the conversation.
async fn digest(tx: &mut Tx, conversation: Uuid, path: &str) -> Result<Option<Uuid>> {
    let salt = sqlx::query_scalar!(
        "SELECT salt FROM retrieval.cache_salts WHERE tenant_id = $1 AND conversation_id = $2",
        tx.tenant().0,
        conversation,
    );
    Ok(salt.fetch_optional(&mut **tx).await?.map(|salt| ids::hashed(&[salt.as_bytes(), path.as_bytes()])))
}

pub async fn put(
    permit: &Permit,
    limits: &Limits,
    conversation: Uuid,
    mut request: pb::PutCacheItemRequest,
) -> Result<pb::CacheItem> {
    let (given, policy) = (request.item.take().unwrap_or_default(), permit.policy().await?);
    let (path, rules_version) = (given.name.clone(), policy.version());
    let item = compute(move || {
        let (name, text) = (policy.redact(&given.name).into_string(), redact_in_place(&policy, &given.text));
        Ok(pb::CacheItem { kind: given.kind, name, text, first_line: given.first_line.max(1), ..Default::default() })
    });
    let (item, mut tx) = (item.await?, permit.lock_in(Some(conversation)).await?);
    sqlx::query!(
        "INSERT INTO retrieval.cache_salts (conversation_id) VALUES ($1) ON CONFLICT DO NOTHING",
        conversation
    )
    .execute(&mut *tx)
    .await?;
    let path_digest = digest(&mut tx, conversation, &path).await?.filter(|_| item.kind() == Kind::FileRead);
    // With the digest in it, two paths that redact alike are not one request.
    request.item = Some(pb::CacheItem { id: ids::text_or_empty(path_digest), ..item.clone() });
    let attempt = Attempt::new("PutCacheItem", &request.request_id, &request)?;
    let described = |id: Uuid, create_time| pb::CacheItem {
        id: id.to_string(),
        last_cached_line: last_line(item.first_line, &item.text),
        create_time: DateTime::from_timestamp_micros(create_time).map(timestamp),
        text: String::new(),
        name: item.name.clone(),
        ..item
    };
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return Ok(described(made.first_id()?, made.number));
    }
    let id = Uuid::new_v4();
    // The new item is counted first, so it stays whatever its size.
    let evicted = sqlx::query_scalar!(
        r#"SELECT id AS "id!" FROM (
               SELECT id, coalesce(path_digest = $4, false) AS replaced, 1 + count(*) OVER upto AS place,
                      $5::bigint + sum(octet_length(text)) OVER upto AS bytes
               FROM retrieval.cache_items WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3
               WINDOW upto AS (ORDER BY coalesce(path_digest = $4, false), kind <> 4, create_time DESC, id)
           ) ranked WHERE replaced OR place > $6::bigint OR bytes > $7::bigint"#,
        permit.tenant.0,
        conversation,
        permit.member.0,
        path_digest,
        item.text.len() as i64,
        limits.cache_items as i64,
        limits.cache_bytes as i64,
    );
    let evicted = evicted.fetch_all(&mut *tx).await?;
    if !evicted.is_empty() {
        kept::keep(&mut tx, permit.scope, &evicted, &permit.held().await?).await?;
    }
    let made = sqlx::query_scalar!(
        "WITH evicted AS (DELETE FROM retrieval.cache_items WHERE tenant_id = $1 AND id = ANY ($12))
         INSERT INTO retrieval.cache_items (conversation_id, member_id, project_id, id, kind, path_digest, name, text, first_line,
                                            rules_version)
         VALUES ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING create_time",
        permit.tenant.0,
        conversation,
        permit.member.0,
        permit.scope,
        id,
        item.kind,
        path_digest,
        item.name,
        item.text.as_bytes(),
        item.first_line,
        rules_version,
        &evicted,
    );
    let number = made.fetch_one(&mut *tx).await?.timestamp_micros();
    permit.origins()?.record(&mut tx, id).await?;
    attempt.record(&mut tx, permit.member.0, Made { ids: vec![id], number }).await?;
    permit.commit(tx).await.map(|()| described(id, number))
}

fn last_line(first_line: i32, text: &str) -> i32 {
    first_line + text.split_inclusive('\n').count() as i32 - 1
}

struct Row {
    id: Uuid,
    kind: i32,
    name: String,
    text: Vec<u8>,
    first_line: i32,
    create_time: DateTime<Utc>,
}

pub async fn fetch(
    permit: &Permit,
    conversation: Uuid,
    request: pb::FetchCacheItemsRequest,
) -> Result<Vec<pb::CacheItem>> {
    let (first, count) =
        (not_negative("first_line", request.first_line)?, not_negative("line_count", request.line_count)?);
    let (count, mut tx) = (if count == 0 { USUAL_LINES } else { count }, permit.begin().await?);
    let (kind, key, most) = match &request.selector {
        Some(Selector::Path(path)) => (Kind::Unspecified, digest(&mut tx, conversation, path).await?, 1),
        Some(Selector::ItemId(id)) => (Kind::Unspecified, Some(ids::parse("item_id", id)?), 1),
        Some(Selector::LastError(true)) => (Kind::Error, None, 1),
        Some(Selector::Decisions(true)) => (Kind::Decision, None, MOST_DECISIONS),
        _ => return Err(Error::invalid("selector", "is required: a path, an item_id, last_error or decisions")),
    };
    let rows = sqlx::query_as!(
        Row,
        "SELECT id, kind, name, text, first_line, create_time FROM retrieval.cache_items
         WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3 AND project_id = $4
           AND (kind = $5 OR CASE WHEN $6 THEN path_digest ELSE id END = $7) ORDER BY create_time DESC LIMIT $8",
        permit.tenant.0,
        conversation,
        permit.member.0,
        permit.scope,
        kind as i32,
        matches!(request.selector, Some(Selector::Path(_))),
        key,
        most,
    );
    let region = |row: Row| {
        let text = text::stored(row.text)?;
        let (cached, last) = (i64::from(row.first_line), last_line(row.first_line, &text));
        let wanted = match first {
            0 if kind == Kind::Error => cached.max(i64::from(last) - count + 1),
            0 => cached,
            first => first,
        };
        let start = wanted.max(cached);
        let lines =
            text.split_inclusive('\n').skip((start - cached) as usize).take((wanted + count - start).max(0) as usize);
        Ok(pb::CacheItem {
            id: row.id.to_string(),
            kind: row.kind,
            name: row.name,
            text: lines.collect(),
            first_line: start as i32,
            last_cached_line: last,
            create_time: Some(timestamp(row.create_time)),
        })
    };
    rows.fetch_all(&mut *tx).await?.into_iter().rev().map(region).collect()
}
