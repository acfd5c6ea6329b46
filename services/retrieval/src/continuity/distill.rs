//! Turns a session's new events into memories, once each.
//!
//! A memory has the events of one member in one conversation, and all the origins of those events.

use std::collections::BTreeMap;

use custody_proto::{
    fleet::v1::ReadSessionEventsRequest,
    journal::v1::ProjectEvent,
    retrieval::v1::{DistillEventsResponse, Memory, MemoryType},
};
use custody_runtime::{
    Result,
    ids::{self, TenantId},
    lifecycle, origins,
    redaction::rooted,
    store::{
        Tx, column,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::digest;
use crate::{
    Retrieval,
    index::Marks,
    memory::{Draft, New, Permit, insert},
};

/// Each is locked until the page is stored.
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
    /// The marks before and after it.
    marks: (i64, i64),
    memories: Vec<New>,
    more: bool,
}

impl Session {
    /// For a run that has ended.
    pub async fn distill_all(self, retrieval: &Retrieval) -> Result<()> {
        loop {
            let page = self.read(retrieval).await?;
            let mut tx = retrieval.db.begin(self.tenant).await?;
            origins::share_turn(&mut tx).await?;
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
        permit: &Permit,
        attempt: Attempt,
    ) -> Result<DistillEventsResponse> {
        let (page, mut tx) = (self.read(retrieval).await?, permit.enter().await?);
        if let Some(made) = attempt.earlier(&mut tx, self.member).await? {
            return Ok(DistillEventsResponse { memory_ids: ids::texts(&made.ids), more: made.number > 0 });
        }
        let stored = self.store(retrieval, &mut tx, page).await?;
        let made = Made { ids: ids::parse_all("memory_ids", &stored.memory_ids)?, number: stored.more.into() };
        attempt.record(&mut tx, self.member, made).await?;
        permit.commit(tx).await.map(|()| stored)
    }

    async fn mark(self, tx: &mut Tx) -> Result<i64> {
        let mark = sqlx::query_scalar!(
            "SELECT sequence FROM retrieval.distillations
             WHERE tenant_id = $1 AND project_id = $2 AND member_id = $3 AND session_id = $4",
            self.tenant.0,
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
        let read = retrieval.journal.session_events(request).await?;
        let mut page = Page { marks: (after_sequence, after_sequence), memories: Vec::new(), more: read.more };
        let mut groups = BTreeMap::<Option<Uuid>, Vec<&ProjectEvent>>::new();
        for event in &read.events {
            let conversation = ids::parse_optional("conversation_id", &event.conversation_id)?;
            if groups.len() == CONVERSATIONS_AT_ONCE && !groups.contains_key(&conversation) {
                page.more = true;
                break;
            }
            groups.entry(conversation).or_default().push(event);
            page.marks.1 = event.sequence;
        }
        let rules = retrieval.rules.current(self.tenant).await?;
        let policy = rooted(&rules, &retrieval.journal.roots(self.tenant, self.project).await?)?.derived;
        for (conversation, events) in groups {
            let mut memory = Memory {
                text: digest::text(&events),
                r#type: MemoryType::Episodic.into(),
                importance: Some(if digest::has_failure(&events) { 0.6 } else { 0.3 }),
                tags: vec!["distilled".into()],
                ..Default::default()
            };
            if !memory.text.is_empty() {
                let (draft, events) = (Draft::new(&policy, &mut memory)?, column(&events, |event| event.sequence));
                page.memories.push(New { conversation, events, ..New::by(self.member, draft) });
            }
        }
        Ok(page)
    }

    /// If another has distilled the same events meanwhile, or one of them has gone, it stores nothing and says that there is
    /// more. `tx` shares the turn of derived rows.
    async fn store(self, retrieval: &Retrieval, tx: &mut Tx, page: Page) -> Result<DistillEventsResponse> {
        let (mut kept, again) = (Vec::new(), DistillEventsResponse { memory_ids: Vec::new(), more: true });
        for mut new in page.memories {
            let (origins, true) =
                retrieval.journal.origins(self.tenant, self.project, new.events.clone(), Vec::new()).await?
            else {
                return Ok(again);
            };
            new.origins = origins;
            match new.conversation {
                Some(conversation) if Marks::lock(tx, conversation).await?.gone => {}
                _ => kept.push(new),
            }
        }
        if page.marks.0 == page.marks.1 || Marks::lock_memories(tx, self.project).await?.gone {
            return Ok(DistillEventsResponse::default());
        }
        if self.mark(tx).await? != page.marks.0 {
            return Ok(again);
        }
        sqlx::query!(
            "INSERT INTO retrieval.distillations (project_id, member_id, session_id, sequence) VALUES ($1, $2, $3, $4)
             ON CONFLICT (tenant_id, project_id, member_id, session_id) DO UPDATE SET sequence = $4, update_time = now()",
            self.project,
            self.member,
            self.id,
            page.marks.1,
        )
        .execute(&mut **tx)
        .await?;
        insert(tx, self.project, true, &kept).await?;
        Ok(DistillEventsResponse { memory_ids: ids::texts(&column(&kept, |new| new.id)), more: page.more })
    }
}
