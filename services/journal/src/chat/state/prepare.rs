//! Turns a write of state into what will be stored: checked and redacted.

use std::collections::HashSet;

use custody_proto::journal::v1::{self as pb, state_record::Value};
use custody_runtime::{
    Error, Result,
    input::{
        limits::{Limits, not_negative, require, within},
        redaction::{Authored, Boundary, Redacted},
        text,
    },
    store::requests::Attempt,
};
use prost::Message;

use super::space::{Basis, Named};

pub struct Write {
    pub space: Named,
    pub puts: Vec<Put>,
    pub delete_keys: Vec<String>,
    pub basis: Option<Basis>,
    pub attempt: Attempt,
}

pub struct Put {
    pub key: String,
    /// `None` for a block that redaction would change.
    pub content: Option<Content>,
    pub was_redacted: bool,
    pub expected_version: Option<i64>,
    pub keep_existing: bool,
    pub depends_on: Vec<String>,
    /// The last entry that the record could repeat, if it repeats only entries that exist. `i64::MAX` means the latest.
    pub last_sequence: Option<i64>,
}

pub struct Content {
    pub text: Redacted<Authored>,
    /// Set if this is a provider's block.
    pub sealed: Option<Vec<String>>,
}

pub fn write(limits: &Limits, boundary: &Boundary<Authored>, mut request: pb::WriteStateRequest) -> Result<Write> {
    let space = Named::parse(request.space.as_ref())?;
    let basis = Basis::parse(&request.basis)?;
    within("puts", request.puts.len(), "batch_entries", limits.batch_entries)?;
    within("delete_keys", request.delete_keys.len(), "batch_entries", limits.batch_entries)?;
    let dependencies = request.puts.iter().map(|put| put.depends_on.len()).sum();
    within("depends_on", dependencies, "batch_entries", limits.batch_entries)?;
    let mut keys = HashSet::new();
    let mut puts = Vec::new();
    for (index, given) in request.puts.iter_mut().enumerate() {
        let put = put(limits, boundary, &format!("puts[{index}]"), given)?;
        require(
            keys.insert(put.key.clone()),
            format_args!("puts[{index}].record.key"),
            "must differ from the other puts' keys",
        )?;
        puts.push(put);
    }
    Ok(Write { space, puts, basis, attempt: Attempt::of(&request)?, delete_keys: request.delete_keys })
}

/// Checks and redacts one put. It redacts `given` too, so that the request's digest is not of a secret.
fn put(limits: &Limits, boundary: &Boundary<Authored>, path: &str, given: &mut pb::StatePut) -> Result<Put> {
    let record = given.record.as_mut().ok_or_else(|| Error::invalid(format_args!("{path}.record"), "is required"))?;
    let fits = |record: &pb::StateRecord| {
        within(format_args!("{path}.record"), record.encoded_len(), "entry_bytes", limits.entry_bytes)
    };
    fits(record)?;
    require(!record.key.is_empty(), format_args!("{path}.record.key"), "is required")?;
    text::own_id(format_args!("{path}.record.key"), &record.key)?;
    let last_sequence = not_negative(format_args!("{path}.last_sequence"), given.last_sequence)?;
    let mut was_redacted = false;
    let content = match &mut record.value {
        Some(Value::Text(given)) => {
            let text = boundary.redact(given);
            was_redacted = text.as_str() != given;
            *given = text.as_str().to_owned();
            Some(Content { text, sealed: None })
        }
        Some(Value::Block(block)) => {
            require(
                block.sealed.iter().all(|one| is_base64(one)),
                format_args!("{path}.record.block.sealed"),
                "must be base64 or base64url",
            )?;
            let content = exactly(boundary, block);
            if content.is_none() {
                *block = pb::ProviderBlock::default();
            }
            content
        }
        None => return Err(Error::invalid(format_args!("{path}.record.value"), "is required")),
    };
    // A redaction marker can be longer than the secret that it replaced.
    fits(record)?;
    Ok(Put {
        key: record.key.clone(),
        content,
        was_redacted,
        expected_version: given.expected_version,
        keep_existing: given.keep_existing,
        depends_on: given.depends_on.clone(),
        last_sequence: given.follows_entries.then_some(if last_sequence == 0 { i64::MAX } else { last_sequence }),
    })
}

/// Returns a block's content, unless it holds something that must be redacted.
fn exactly(boundary: &Boundary<Authored>, block: &pb::ProviderBlock) -> Option<Content> {
    // A long ciphertext has stretches that look like a key by chance, so only one that starts as a key counts.
    let is_credential = |sealed: &String| {
        boundary.redact(sealed).spans().any(|span| span.range.start == 0 && span.kind == custody_redact::Kind::Secret)
    };
    let text = boundary.redact(&block.text);
    (text.as_str() == block.text && !block.sealed.iter().any(is_credential))
        .then(|| Content { text, sealed: Some(block.sealed.clone()) })
}

fn is_base64(text: &str) -> bool {
    text.trim_end_matches('=').bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte))
}
