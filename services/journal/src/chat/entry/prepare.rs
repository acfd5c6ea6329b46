//! Turns the entries of an append into what will be stored: checked, redacted and encoded.

use std::{borrow::Cow, collections::HashSet};

use custody_proto::journal::v1::{self as pb, entry::Content};
use custody_redact::Kind;
use custody_runtime::{
    Error, Result,
    input::{
        limits::{Limits, not_negative, within},
        redaction::Redactor,
    },
    store::requests::Attempt,
};
use prost::Message;
use uuid::Uuid;

use super::{
    check::{self, Shape},
    parts, sequences,
};
use crate::{
    access::{Bar, attach::Attachable},
    model::{resource::Target, usage::Counted},
};

/// An entry that is well formed, within the limits, and redacted.
pub struct Prepared {
    pub shape: Shape,
    pub import_key: Option<String>,
    pub external_key: Option<Uuid>,
    pub parent_sequence: Option<i64>,
    pub attachments: Vec<Target>,
    pub counted: Option<Counted>,
    body: Vec<u8>,
}

impl Prepared {
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Returns the body, with each attachment pinned to the version and digest that it resolved to.
    pub fn pinned(&self, attachable: &Attachable) -> Result<Cow<'_, [u8]>> {
        if self.attachments.is_empty() {
            return Ok(self.body().into());
        }
        let mut entry =
            pb::Entry::decode(self.body()).map_err(|_| Error::internal("a prepared entry is unreadable"))?;
        if let Some(Content::Message(message)) = &mut entry.content {
            message.attachments = self.attachments.iter().map(|target| attachable[target].resource()).collect();
            for item in parts::shared_items(&mut message.parts) {
                *item = attachable[&Target::parse("item", Some(item))?].resource();
            }
        }
        Ok(entry.encode_to_vec().into())
    }
}

pub struct Batch {
    pub entries: Vec<Prepared>,
    pub attempt: Attempt,
    pub expected_head: Option<i64>,
    pub redaction_count: usize,
    /// Whether a file path was redacted. With the project's root folders loaded, redaction might have kept it as a
    /// relative path instead.
    pub lost_path: bool,
    /// The revision of the tenant's redaction policy. `rules_version` is the version of the redaction as a whole.
    pub revision: i32,
    pub rules_version: i32,
    /// The attachments of all the batch's messages.
    pub attachments: HashSet<Target>,
    /// Whether the batch has a system message, which is where a platform puts saved instructions.
    instructs: bool,
}

impl Batch {
    pub fn retracts(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.shape, Shape::Retraction { .. }))
    }

    /// Returns the reason why a General room would refuse the batch, if there is one.
    pub fn private_part(&self) -> Option<Bar> {
        self.attachments
            .iter()
            .next()
            .map(|target| Bar::Use(target.kind))
            .or(self.instructs.then_some(Bar::Instructions))
    }
}

pub fn batch(limits: &Limits, redactor: &Redactor, mut request: pb::AppendEntriesRequest) -> Result<Batch> {
    if request.entries.is_empty() {
        return Err(Error::invalid("entries", "must hold at least one entry"));
    }
    within("entries", request.entries.len(), "batch_entries", limits.batch_entries)?;
    let expected_head = request.expected_head.map(|head| not_negative("expected_head", head)).transpose()?;
    let instructs = request.entries.iter().any(
        |entry| matches!(&entry.content, Some(Content::Message(message)) if message.role() == pb::MessageRole::System),
    );
    let mut shapes = Vec::new();
    let mut findings = Vec::new();
    let mut attachments = HashSet::new();
    for (index, entry) in request.entries.iter_mut().enumerate() {
        let (shape, attached) = check::entry(limits, index, entry)?;
        super::redact(entry, redactor, |redaction| findings.extend_from_slice(redaction.findings()))?;
        // The size is checked again, since a redaction marker can be longer than the secret that it replaced, and
        // a message's `text` repeats its parts.
        within(format_args!("entries[{index}]"), entry.encoded_len(), "entry_bytes", limits.entry_bytes)?;
        attachments.extend(attached.iter().cloned());
        shapes.push((shape, attached));
    }
    within("attachments", attachments.len(), "batch_entries", limits.batch_entries)?;
    let attempt = Attempt::of(&request)?;
    let entries = request.entries.into_iter().zip(shapes).map(|(mut entry, (shape, attachments))| {
        let counted = Counted::of(&entry);
        let import_key = Some(std::mem::take(&mut entry.import_key)).filter(|key| !key.is_empty());
        let external_key = (!entry.external_id.is_empty()).then(|| sequences::external_key(&entry.external_id));
        let parent_sequence = entry.parent_sequence.take();
        Prepared { shape, import_key, external_key, parent_sequence, attachments, counted, body: entry.encode_to_vec() }
    });
    Ok(Batch {
        entries: entries.collect(),
        attempt,
        expected_head,
        redaction_count: findings.len(),
        lost_path: findings.contains(&Kind::Path),
        revision: redactor.revision(),
        rules_version: redactor.version(),
        attachments,
        instructs,
    })
}
