//! Updates memories from a page of a conversation. Messages become candidate memories, which await approval, and a
//! retraction withdraws the memories that cite the retracted entry.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use custody_proto::{
    date_time,
    fleet::v1::ReadIndexSourceResponse,
    journal::v1::{MessageRole, entry::Content},
    retrieval::v1::Memory,
};
use custody_runtime::{
    Result,
    background::compute,
    input::{
        ids::{self, TenantId},
        redaction::{Boundary, Derived, Redactor},
    },
    record::origins::{Origin, Origins},
    store::{Tx, sql},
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

/// Unless the project captures transcripts, a candidate holds only this much of its message.
const OPENING_BYTES: usize = 280;

pub struct Capture {
    project: Uuid,
    /// The revision of the settings under which the candidates were made.
    revision: i64,
    /// Each candidate, with the sequence of its entry.
    candidates: Vec<(i64, New)>,
}

impl Capture {
    /// Makes candidate memories from a page's messages. Returns `None` if there are none, or if the conversation is not
    /// in a project that has `capture` turned on.
    pub async fn prepare(
        retrieval: &Retrieval,
        tenant: TenantId,
        conversation: Uuid,
        page: Arc<ReadIndexSourceResponse>,
        redactor: &Redactor,
    ) -> Result<Option<Self>> {
        let Some(project) = ids::parse_optional("project_id", &page.project_id)? else { return Ok(None) };
        let (settings, since) = settings::load(&mut retrieval.db.begin(tenant).await?, project).await?;
        if !settings.capture {
            return Ok(None);
        }
        let since = since.max(page.project_time.and_then(date_time).unwrap_or(since));
        let boundary = retrieval.feed.within(tenant, project, redactor).await?.derived;
        let most = if settings.capture_transcripts { retrieval.limits.memory_text_bytes } else { OPENING_BYTES };
        let candidates = compute(move || candidates(conversation, &page, &boundary, since, most)).await?;
        Ok(Some(Self { project, revision: settings.revision, candidates })
            .filter(|capture| !capture.candidates.is_empty()))
    }

    /// Stores the candidates that have not been captured before. The project's scope must be locked.
    async fn store(self, tx: &mut Tx, conversation: Uuid) -> Result<()> {
        let now = settings::load(tx, self.project).await?.0;
        if now.revision != self.revision && !(now.capture && now.capture_transcripts) {
            return Err(settings::stale());
        }
        let captured = sql::query_scalar!(
            "WITH moved AS (INSERT INTO retrieval.captures AS c (conversation_id, sequence) VALUES ($2, $3)
                            ON CONFLICT (tenant_id, conversation_id) DO UPDATE SET sequence = greatest(c.sequence, $3))
             SELECT sequence FROM retrieval.captures WHERE tenant_id = $1 AND conversation_id = $2",
            tx.tenant(),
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
    boundary: &Boundary<Derived>,
    since: DateTime<Utc>,
    most: usize,
) -> Result<Vec<(i64, New)>> {
    let owner = ids::parse("owner_id", &page.owner_id)?;
    let mut all = Vec::new();
    for entry in page.entries.iter().filter(|entry| entry.create_time.and_then(date_time) >= Some(since)) {
        let Some(Content::Message(message)) = &entry.content else { continue };
        // The text is redacted before it is cut, since redaction would not recognize half of a secret.
        let mut text = boundary.redact(message.text.trim_start()).into_string();
        text.truncate(text.floor_char_boundary(most));
        if text.is_empty() || message.role() == MessageRole::System {
            continue;
        }
        let author = ids::parse("author_id", &entry.author_id)?;
        let id = ids::parse("id", &entry.id)?;
        let mut memory = Memory { text, tags: vec!["captured".into()], ..Default::default() };
        let new = New {
            awaited: [author, owner].into(),
            conversation: Some(conversation),
            entries: [SourceEntry { conversation, sequence: entry.sequence, id }].into(),
            origins: Origins::from_iter([Origin::entry(conversation, entry.sequence, author)]),
            ..New::by(author, Draft::new(boundary, &mut memory)?)
        };
        all.push((entry.sequence, new));
    }
    Ok(all)
}

/// Stores a page's candidates, and withdraws the memories that cite its retracted entries. Call it in the transaction
/// that indexes the page, with the conversation locked.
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
    let held = if scopes.is_empty() { Vec::new() } else { retrieval.journal.held(tx.tenant()).await? };
    scopes.extend(capture.as_ref().map(|capture| capture.project));
    for scope in scopes {
        let is_gone = Marks::lock_memories(tx, scope).await?.gone;
        if let Some(capture) = capture.take_if(|capture| capture.project == scope && !is_gone) {
            capture.store(tx, conversation).await?;
        }
        if !retracted.is_empty() {
            let withdrawn = remove::withdraw(tx, scope, conversation, Some(retracted), &held).await?;
            if !withdrawn.is_empty() {
                retrieval.feed.follow_memories(tx.tenant(), None, &withdrawn).await?;
            }
        }
    }
    Ok(())
}
