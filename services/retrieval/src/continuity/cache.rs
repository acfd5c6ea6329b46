//! The context cache, which keeps file reads, tool output, errors and decisions for one member in one conversation.

use chrono::{DateTime, Utc};
use custody_proto::{
    retrieval::v1::{self as pb, CacheItemKind as Kind, fetch_cache_items_request::Selector},
    timestamp,
};
use custody_runtime::{
    Error, Result,
    background::compute,
    input::{
        ids,
        limits::{Limits, not_negative, within},
        redaction::{Derived, Redacted},
        text,
    },
    peers::journal::{Read, Write},
    store::{
        Tx,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

use super::cached_text::CachedText;
use crate::{kept, memory::ScopePermit};

const PATH_BYTES: usize = 4096;
const USUAL_LINES: i64 = 200;
const MOST_DECISIONS: i64 = 50;
/// The highest `first_line` that is accepted, so that no line's number can overflow.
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

/// Hashes a path with the conversation's salt. Returns `None` if nothing has been cached in the conversation, so that
/// it has no salt yet.
async fn digest(tx: &mut Tx, conversation: Uuid, path: &str) -> Result<Option<Uuid>> {
    let salt = sql::query_scalar!(
        "SELECT salt FROM retrieval.cache_salts WHERE tenant_id = $1 AND conversation_id = $2",
        tx.tenant(),
        conversation,
    );
    Ok(salt.fetch_optional(&mut **tx).await?.map(|salt| ids::hashed(&[salt.as_bytes(), path.as_bytes()])))
}

/// An entry of the context cache, as it will be stored.
struct NewItem {
    kind: i32,
    name: Redacted<Derived>,
    text: CachedText,
    first_line: i32,
    /// A salted digest of a file's path before redaction. Other kinds of item have none.
    path_digest: Option<Uuid>,
}

impl NewItem {
    /// Returns the item in the form that a repeated request must match. The `id` field carries the path's digest, so
    /// that two paths which look the same after redaction are not taken for one request. Digests of this form are
    /// stored, so the form must not change.
    fn as_requested(&self) -> pb::CacheItem {
        pb::CacheItem {
            id: ids::text_or_empty(self.path_digest),
            kind: self.kind,
            name: self.name.as_str().to_owned(),
            text: self.text.as_str().to_owned(),
            first_line: self.first_line,
            ..Default::default()
        }
    }
}

pub async fn put(
    permit: &ScopePermit<Write>,
    limits: &Limits,
    conversation: Uuid,
    mut request: pb::PutCacheItemRequest,
) -> Result<pb::CacheItem> {
    let given = request.item.take().unwrap_or_default();
    let path = (given.kind() == Kind::FileRead).then(|| given.name.clone());
    let boundary = permit.boundary().await?;
    let redact = move || {
        Ok(NewItem {
            kind: given.kind,
            name: boundary.redact(&given.name),
            text: CachedText::redact(&boundary, &given.text),
            first_line: given.first_line.max(1),
            path_digest: None,
        })
    };
    let mut item = compute(redact).await?;

    let mut tx = permit.lock(Some(conversation)).await?;
    sql::query!("INSERT INTO retrieval.cache_salts (conversation_id) VALUES ($1) ON CONFLICT DO NOTHING", conversation)
        .execute(&mut **tx)
        .await?;
    if let Some(path) = path {
        item.path_digest = digest(&mut tx, conversation, &path).await?;
    }
    request.item = Some(item.as_requested());
    let put = async |tx: &mut Tx| {
        let id = Uuid::new_v4();
        let create_time = insert(permit, tx, limits, conversation, id, &item).await?;
        Ok(Made { ids: vec![id], number: create_time.timestamp_micros() }.into())
    };
    let made = tx.once(Attempt::of(&request)?, put).await?;
    Ok(pb::CacheItem {
        id: made.first_id()?.to_string(),
        kind: item.kind,
        name: item.name.into_string(),
        text: String::new(),
        first_line: item.first_line,
        last_cached_line: last_line(item.first_line, item.text.as_str()),
        create_time: DateTime::from_timestamp_micros(made.number).map(timestamp),
    })
}

/// Stores an item. Evicts the earlier item that it replaces, and any items that no longer fit in the cache. Returns the
/// time at which the new item was stored.
async fn insert(
    permit: &ScopePermit<Write>,
    tx: &mut Tx,
    limits: &Limits,
    conversation: Uuid,
    id: Uuid,
    item: &NewItem,
) -> Result<DateTime<Utc>> {
    // The new item is counted towards the cache's limit first, so it is never evicted here, whatever its size.
    let evicted = sql::query_scalar!(
        r#"SELECT id AS "id!" FROM (
               SELECT id, coalesce(path_digest = $4, false) AS replaced, 1 + count(*) OVER upto AS place,
                      $5::bigint + sum(octet_length(text)) OVER upto AS bytes
               FROM retrieval.cache_items WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3
               WINDOW upto AS (ORDER BY coalesce(path_digest = $4, false), kind <> CACHE_ITEM_KIND_DECISION(), create_time DESC, id)
           ) ranked WHERE replaced OR place > $6::bigint OR bytes > $7::bigint"#,
        permit.tenant,
        conversation,
        permit.member,
        item.path_digest,
        item.text.as_str().len() as i64,
        limits.cache_items as i64,
        limits.cache_bytes as i64,
    );
    let evicted = evicted.fetch_all(&mut **tx).await?;
    if !evicted.is_empty() {
        kept::keep(tx, permit.scope(), &evicted, &permit.held().await?).await?;
    }
    let made = sql::query_scalar!(
        "WITH evicted AS (DELETE FROM retrieval.cache_items WHERE tenant_id = $1 AND id = ANY ($12))
         INSERT INTO retrieval.cache_items (conversation_id, member_id, project_id, id, kind, path_digest, name, text, first_line,
                                            rules_version)
         VALUES ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING create_time",
        permit.tenant,
        conversation,
        permit.member,
        permit.scope(),
        id,
        item.kind,
        item.path_digest, item.name.as_str(), item.text.as_str().as_bytes(), item.first_line, item.name.rules_version(),
        &evicted,
    );
    let create_time = made.fetch_one(&mut **tx).await?;
    permit.origins()?.record(tx, id).await?;
    Ok(create_time)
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
    permit: &ScopePermit<Read>,
    conversation: Uuid,
    request: pb::FetchCacheItemsRequest,
) -> Result<Vec<pb::CacheItem>> {
    let first = not_negative("first_line", request.first_line)?;
    let count = not_negative("line_count", request.line_count)?;
    let count = if count == 0 { USUAL_LINES } else { count };
    let mut tx = permit.read().await?;
    let (kind, key, most) = match &request.selector {
        Some(Selector::Path(path)) => (Kind::Unspecified, digest(&mut tx, conversation, path).await?, 1),
        Some(Selector::ItemId(id)) => (Kind::Unspecified, Some(ids::parse("item_id", id)?), 1),
        Some(Selector::LastError(true)) => (Kind::Error, None, 1),
        Some(Selector::Decisions(true)) => (Kind::Decision, None, MOST_DECISIONS),
        _ => return Err(Error::invalid("selector", "is required: a path, an item_id, last_error or decisions")),
    };
    let rows = sql::query_as!(
        Row,
        "SELECT id, kind, name, text, first_line, create_time FROM retrieval.cache_items
         WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3 AND project_id = $4
           AND (kind = $5 OR CASE WHEN $6 THEN path_digest ELSE id END = $7) ORDER BY create_time DESC LIMIT $8",
        permit.tenant,
        conversation,
        permit.member,
        permit.scope(),
        kind as i32,
        matches!(request.selector, Some(Selector::Path(_))),
        key,
        most,
    );
    let region = |row: Row| {
        let text = text::stored(row.text)?;
        let cached = i64::from(row.first_line);
        let last = last_line(row.first_line, &text);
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
    rows.fetch_all(&mut **tx).await?.into_iter().rev().map(region).collect()
}
