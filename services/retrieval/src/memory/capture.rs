//! What a page of a conversation does to memories: its messages become candidates, and its retractions withdraw.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use custody_proto::{
    date_time,
    fleet::v1::ReadIndexSourceResponse,
    journal::v1::{MessageRole, entry::Content},
    retrieval::v1::Memory,
};
use custody_redact::Policy;
use custody_runtime::{
    Result,
    background::compute,
    ids::{self, TenantId},
    lifecycle,
    origins::{Origin, Origins},
    redaction::{Rules, rooted},
    store::Tx,
};
use uuid::Uuid;

use super::{
    SourceEntry,
    draft::Draft,
    remove,
    save::{self, New},
    settings,
};
use crate::{Retrieval, index::Marks};

/// Without transcripts, a candidate holds this much of its message.
const OPENING_BYTES: usize = 280;

pub struct Capture {
    project: Uuid,
    /// The version of the settings that they were made under.
    revision: i64,
    /// Each with its entry's sequence.
    candidates: Vec<(i64, New)>,
}

impl Capture {
    /// `None` unless the conversation has a project that captures.
    pub async fn prepare(
        retrieval: &Retrieval,
        tenant: TenantId,
        conversation: Uuid,
        page: Arc<ReadIndexSourceResponse>,
        rules: &Rules,
    ) -> Result<Option<Self>> {
        let Some(project) = ids::parse_optional("project_id", &page.project_id)? else { return Ok(None) };
        let (settings, since) = settings::load(&mut retrieval.db.begin(tenant).await?, project).await?;
        if !settings.capture {
            return Ok(None);
        }
        let since = since.max(page.project_time.and_then(date_time).unwrap_or(since));
        let policy = rooted(rules, &retrieval.journal.roots(tenant, project).await?)?.derived;
        let most = if settings.capture_transcripts { retrieval.limits.memory_text_bytes } else { OPENING_BYTES };
        let candidates = compute(move || candidates(conversation, &page, &policy, since, most)).await?;
        Ok(Some(Self { project, revision: settings.revision, candidates })
            .filter(|capture| !capture.candidates.is_empty()))
    }

    /// The project's scope is locked.
    async fn store(self, tx: &mut Tx, conversation: Uuid) -> Result<()> {
        let now = settings::load(tx, self.project).await?.0;
        if now.revision != self.revision && !(now.capture && now.capture_transcripts) {
            return Err(settings::stale());
        }
        let captured = sqlx::query_scalar!(
            "WITH moved AS (INSERT INTO retrieval.captures AS c (conversation_id, sequence) VALUES ($2, $3)
                            ON CONFLICT (tenant_id, conversation_id) DO UPDATE SET sequence = greatest(c.sequence, $3))
             SELECT sequence FROM retrieval.captures WHERE tenant_id = $1 AND conversation_id = $2",
            tx.tenant().0,
            conversation,
            self.candidates.last().map_or(0, |(sequence, _)| *sequence),
        );
        let captured = captured.fetch_optional(&mut **tx).await?.unwrap_or_default();
        let new = Vec::from_iter(
            self.candidates.into_iter().filter(|(sequence, _)| *sequence > captured).map(|(_, new)| new),
        );
        save::insert(tx, self.project, true, &new).await
    }
}

fn candidates(
    conversation: Uuid,
    page: &ReadIndexSourceResponse,
    policy: &Policy,
    since: DateTime<Utc>,
    most: usize,
) -> Result<Vec<(i64, New)>> {
    let (owner, mut all) = (ids::parse("owner_id", &page.owner_id)?, Vec::new());
    for entry in page.entries.iter().filter(|entry| entry.create_time.and_then(date_time) >= Some(since)) {
        let Some(Content::Message(message)) = &entry.content else { continue };
        // It is redacted before it is cut, since half a finding would not be found.
        let mut text = policy.redact(message.text.trim_start()).into_string();
        text.truncate(text.floor_char_boundary(most));
        if text.is_empty() || message.role() == MessageRole::System {
            continue;
        }
        let (author, id) = (ids::parse("author_id", &entry.author_id)?, ids::parse("id", &entry.id)?);
        let mut memory = Memory { text, tags: vec!["captured".into()], ..Default::default() };
        let new = New {
            awaited: [author, owner].into(),
            conversation: Some(conversation),
            entries: [SourceEntry { conversation, sequence: entry.sequence, id }].into(),
            origins: Origins::from_iter([Origin::entry(conversation, entry.sequence, author)]),
            ..New::by(author, Draft::new(policy, &mut memory)?)
        };
        all.push((entry.sequence, new));
    }
    Ok(all)
}

/// In the transaction that indexes the page, with the conversation locked.
pub async fn follow_page(
    retrieval: &Retrieval,
    tx: &mut Tx,
    conversation: Uuid,
    mut capture: Option<Capture>,
    retracted: &[i64],
) -> Result<()> {
    let mut scopes = if retracted.is_empty() {
        [].into()
    } else {
        remove::sourced_scopes(tx, conversation, Some(retracted)).await?
    };
    let held = if scopes.is_empty() { Vec::new() } else { lifecycle::held(&retrieval.holds, tx.tenant()).await? };
    scopes.extend(capture.as_ref().map(|capture| capture.project));
    for scope in scopes {
        let is_gone = Marks::lock_memories(tx, scope).await?.gone;
        if let Some(capture) = capture.take_if(|capture| capture.project == scope && !is_gone) {
            capture.store(tx, conversation).await?;
        }
        if !retracted.is_empty() {
            let withdrawn = remove::withdraw(tx, scope, conversation, Some(retracted), &held).await?;
            if !withdrawn.is_empty() {
                retrieval.journal.follow_memories(tx.tenant(), None, &withdrawn).await?;
            }
        }
    }
    Ok(())
}
