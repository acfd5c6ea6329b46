//! Distils a session's new events into memories. Each event is distilled once.
//!
//! Each memory covers the events of one member in one conversation, and inherits all the origins of those events.

use std::collections::BTreeMap;

use custody_proto::{
    fleet::v1::ReadSessionEventsRequest,
    journal::v1::ProjectEvent,
    retrieval::v1::{DistillEventsResponse, Memory, MemoryType},
};
use custody_runtime::{
    Result,
    input::ids::{self, TenantId},
    lifecycle,
    peers::journal::Write,
    record::origins,
    store::{
        Tx, column,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

use super::digest;
use crate::{
    Retrieval,
    index::Marks,
    memory::{Draft, New, ScopePermit, insert},
};

/// The most conversations in one page, since each stays locked until the page is stored.
const CONVERSATIONS_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub struct Session {
    pub tenant: TenantId,
    pub project: Uuid,
    pub member: Uuid,
    pub id: Uuid,
}

/// One page of events, as memories that are not yet stored.
struct Page {
    /// The sequence up to which the session had been distilled when the page was read.
    after_sequence: i64,
    /// The sequence up to which the session will have been distilled once the page is stored.
    last_sequence: i64,
    memories: Vec<New>,
    more: bool,
}

impl Session {
    /// Distils all the events of a run that has ended. No caller asked for it, so it has no permit, and checks the
    /// member's tombstone itself.
    pub async fn distill_all(self, retrieval: &Retrieval) -> Result<()> {
        loop {
            let page = self.read(retrieval).await?;
            let mut tx = retrieval.db.begin(self.tenant).await?;
            origins::lock_for_deriving(&mut tx).await?;
            if lifecycle::is_erased(&mut tx, &[self.member]).await? {
                return Ok(());
            }
            let stored = self.store(retrieval, &mut tx, page).await?;
            tx.commit().await?;
            retrieval.progress.notify_waiters();
            if !stored.more {
                return Ok(());
            }
        }
    }

    pub async fn distill(
        self,
        retrieval: &Retrieval,
        permit: &ScopePermit<Write>,
        attempt: Attempt,
    ) -> Result<DistillEventsResponse> {
        let page = self.read(retrieval).await?;
        let store = async |tx: &mut Tx| to_record(&self.store(retrieval, tx, page).await?).map(Into::into);
        // `store` takes the locks itself, since it has several conversations to lock before the scope.
        let made = permit.begin().await?.once(attempt, store).await?;
        retrieval.progress.notify_waiters();
        Ok(from_record(made))
    }

    async fn mark(self, tx: &mut Tx) -> Result<i64> {
        let mark = sql::query_scalar!(
            "SELECT sequence FROM retrieval.distillations
             WHERE tenant_id = $1 AND project_id = $2 AND member_id = $3 AND session_id = $4",
            self.tenant,
            self.project,
            self.member,
            self.id,
        );
        Ok(mark.fetch_optional(&mut **tx).await?.unwrap_or_default())
    }

    async fn read(self, retrieval: &Retrieval) -> Result<Page> {
        let after_sequence = self.mark(&mut retrieval.db.begin(self.tenant).await?).await?;
        let [tenant_id, project_id, member_id, session_id] =
            [self.tenant.0, self.project, self.member, self.id].map(|id| id.to_string());
        let request = ReadSessionEventsRequest { tenant_id, project_id, member_id, session_id, after_sequence };
        let read = retrieval.feed.session_events(request).await?;
        let mut page = Page { after_sequence, last_sequence: after_sequence, memories: Vec::new(), more: read.more };
        let mut groups = BTreeMap::<Option<Uuid>, Vec<&ProjectEvent>>::new();
        for event in &read.events {
            let conversation = ids::parse_optional("conversation_id", &event.conversation_id)?;
            if groups.len() == CONVERSATIONS_AT_ONCE && !groups.contains_key(&conversation) {
                page.more = true;
                break;
            }
            groups.entry(conversation).or_default().push(event);
            page.last_sequence = event.sequence;
        }
        let redactor = retrieval.redaction.current(self.tenant).await?;
        let boundary = retrieval.feed.within(self.tenant, self.project, &redactor).await?.derived;
        for (conversation, events) in groups {
            let mut memory = Memory {
                text: digest::text(&events),
                r#type: MemoryType::Episodic.into(),
                importance: Some(if digest::has_failure(&events) { 0.6 } else { 0.3 }),
                tags: vec!["distilled".into()],
                ..Default::default()
            };
            if !memory.text.is_empty() {
                let draft = Draft::new(&boundary, &mut memory)?;
                let events = column(&events, |event| event.sequence);
                page.memories.push(New { conversation, events, ..New::by(self.member, draft) });
            }
        }
        Ok(page)
    }

    /// Stores a page's memories. If another call has distilled the same events meanwhile, or one of the events has been
    /// removed, this stores nothing and returns a response with `more` set. `tx` must hold the shared lock on derived
    /// rows.
    async fn store(self, retrieval: &Retrieval, tx: &mut Tx, page: Page) -> Result<DistillEventsResponse> {
        let mut kept = Vec::new();
        let again = DistillEventsResponse { memory_ids: Vec::new(), more: true };
        for mut new in page.memories {
            let (origins, true) =
                retrieval.feed.origins(self.tenant, self.project, new.events.clone(), Vec::new()).await?
            else {
                return Ok(again);
            };
            new.origins = origins;
            match new.conversation {
                Some(conversation) if Marks::lock(tx, conversation).await?.gone => {}
                _ => kept.push(new),
            }
        }
        if page.after_sequence == page.last_sequence || Marks::lock_memories(tx, self.project).await?.gone {
            return Ok(DistillEventsResponse::default());
        }
        if self.mark(tx).await? != page.after_sequence {
            return Ok(again);
        }
        sql::query!(
            "INSERT INTO retrieval.distillations (project_id, member_id, session_id, sequence) VALUES ($1, $2, $3, $4)
             ON CONFLICT (tenant_id, project_id, member_id, session_id) DO UPDATE SET sequence = $4, update_time = now()",
            self.project,
            self.member,
            self.id,
            page.last_sequence,
        )
        .execute(&mut **tx)
        .await?;
        insert(tx, self.project, true, &kept).await?;
        Ok(DistillEventsResponse { memory_ids: ids::texts(&column(&kept, |new| new.id)), more: page.more })
    }
}

/// The record that answers a repeated request can hold a number but no boolean, so `more` is stored as 1 or 0.
fn to_record(response: &DistillEventsResponse) -> Result<Made> {
    Ok(Made { ids: ids::parse_all("memory_ids", &response.memory_ids)?, number: response.more.into() })
}

fn from_record(made: Made) -> DistillEventsResponse {
    DistillEventsResponse { memory_ids: ids::texts(&made.ids), more: made.number > 0 }
}
