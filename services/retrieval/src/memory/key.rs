//! The keys under which programs keep memories. A key is stored as one list: its namespace's labels, and then its name.

use std::collections::HashMap;

use custody_proto::retrieval::v1::{Memory, MemoryKey};
use custody_runtime::{
    Error, Result,
    input::{
        ids,
        limits::require,
        redaction::{Authored, Boundary},
    },
    store::{Tx, column, list, sql},
};
use uuid::Uuid;

const LABELS: usize = 64;
const KEY_BYTES: usize = 8 * 1024;
const FIELDS: usize = 32;
const FIELD_BYTES: usize = 256;
const LONGEST_TTL_SECONDS: f64 = 36_500.0 * 86_400.0;

pub fn to_column(key: &MemoryKey) -> Vec<String> {
    key.namespace.iter().chain([&key.name]).cloned().collect()
}

pub fn from_column(mut parts: Vec<String>) -> MemoryKey {
    MemoryKey { name: parts.pop().unwrap_or_default(), namespace: parts }
}

pub fn ttl_seconds(memory: &Memory) -> Option<f64> {
    memory.ttl.map(|ttl| ttl.seconds as f64 + f64::from(ttl.nanos) / 1e9)
}

fn check_key(field: &str, key: &MemoryKey) -> Result<()> {
    let parts = || key.namespace.iter().chain([&key.name]);
    let is_small = key.namespace.len() <= LABELS && parts().map(String::len).sum::<usize>() <= KEY_BYTES;
    require(is_small, field, "must have at most 64 labels, and 8 KiB in all")?;
    require(!parts().any(|part| part.contains('\0')), field, "must hold no NUL")
}

/// Checks the fields of a new memory that have to do with its key. `field` is the memory's path in its request.
pub fn check(field: &str, memory: &Memory) -> Result<()> {
    let Some(key) = &memory.key else {
        let is_plain = memory.searched_fields.is_empty() && !memory.unsearched && memory.ttl.is_none();
        return require(is_plain, format_args!("{field}.key"), "is required with searched_fields, unsearched or ttl");
    };
    check_key(&format!("{field}.key"), key)?;
    let is_path = |path: &String| (1..=FIELD_BYTES).contains(&path.len()) && !path.contains('\0');
    let paths = &memory.searched_fields;
    for (name, holds, problem) in [
        (
            "key",
            memory.conversation_id.is_empty()
                && memory.source_entries.is_empty()
                && memory.source_memory_ids.is_empty(),
            "cannot be given with a conversation or with sources",
        ),
        (
            "searched_fields",
            paths.len() <= FIELDS && paths.iter().all(is_path),
            "must be at most 32, each of 1 to 256 bytes with no NUL",
        ),
        (
            "ttl",
            ttl_seconds(memory).is_none_or(|seconds| seconds > 0.0 && seconds <= LONGEST_TTL_SECONDS),
            "must be positive, and at most 36,500 days",
        ),
    ] {
        require(holds, format_args!("{field}.{name}"), problem)?;
    }
    Ok(())
}

/// Refuses a key that redaction would change, since two keys that are redacted alike would become one.
pub fn check_exact(boundary: &Boundary<Authored>, field: &str, key: &MemoryKey) -> Result<()> {
    require(
        redacted(key, |part| boundary.redact(part).into_string()) == *key,
        format_args!("{field}.key"),
        "must hold nothing that redaction finds, such as a credential; use an opaque id, such as a UUID",
    )
}

pub fn redacted(key: &MemoryKey, mut redact: impl FnMut(&str) -> String) -> MemoryKey {
    from_column(to_column(key).iter().map(|part| redact(part)).collect())
}

/// The memory that a request names.
pub enum Named {
    Id(Uuid),
    Key(Vec<String>),
}

impl Named {
    pub fn parse(memory_id: &str, key: Option<&MemoryKey>) -> Result<Self> {
        match key {
            None => ids::parse("memory_id", memory_id).map(Self::Id),
            Some(key) if memory_id.is_empty() => check_key("key", key).map(|()| Self::Key(to_column(key))),
            Some(_) => Err(Error::invalid("key", "cannot be given with memory_id")),
        }
    }

    /// Returns the memory's id, or `None` if no memory has the key. The memory may be one that the caller cannot see.
    pub async fn id(&self, tx: &mut Tx, scope: Uuid) -> Result<Option<Uuid>> {
        match self {
            Self::Id(id) => Ok(Some(*id)),
            Self::Key(key) => Ok(holders(tx, scope, &[key]).await?.into_values().next()),
        }
    }
}

/// Returns the ids of the active memories that have these keys, also of those that have expired.
pub async fn holders(tx: &mut Tx, scope: Uuid, keys: &[&Vec<String>]) -> Result<HashMap<Vec<String>, Uuid>> {
    let rows = sql::query!(
        r#"SELECT m.key AS "key!", m.id FROM unnest($3::text[]) AS wanted (key),
                  LATERAL (SELECT retrieval.key_digest(wanted.key::text[]) OFFSET 0) AS sought (digest),
                  LATERAL (SELECT key, id FROM retrieval.memories
                           WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()
                             AND key_digest = sought.digest LIMIT 1) m"#,
        tx.tenant(),
        scope,
        &column(keys, |key| list(*key)),
    );
    Ok(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| (row.key, row.id)).collect())
}

/// Returns whether any active memory of the scope has a key.
pub async fn any(tx: &mut Tx, scope: Uuid) -> Result<bool> {
    let found = sql::query_scalar!(
        "SELECT id FROM retrieval.memories
         WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE() AND key_digest IS NOT NULL LIMIT 1",
        tx.tenant(),
        scope,
    );
    Ok(found.fetch_optional(&mut **tx).await?.is_some())
}
