//! Audit events: written to the outbox with their change, and relayed to the audit service.

use std::time::Duration;

use custody_proto::{
    audit::v1 as pb,
    fleet::v1::{self as fleet, trail_intake_service_client::TrailIntakeServiceClient},
};
use uuid::Uuid;

use crate::{
    Result,
    background::{Job, rest},
    call::caller::Workload,
    input::ids::{ConversationId, ItemId, MemberId, ProjectId, RunId, TaskId, TenantId, text_or_empty},
    peers::peer::{self, Peer},
    store::{
        Db, Tx,
        outbox::{Claimed, Queue},
    },
};

pub use custody_proto::audit::v1::Action;

pub(crate) const CONSUMER: &str = "audit";
/// The outbox queue of audit events. The audit service stores the rows of its own outbox directly, with no relay.
pub const EVENTS: Queue<pb::Event> = Queue::new(CONSUMER);

#[derive(Clone, Copy)]
pub enum Actor<'a> {
    Member(MemberId),
    /// A member who is left unnamed, because their id would show that they had access.
    Participant,
    Operator(&'a Workload),
    /// The id of a workload that claims runs.
    Worker(Uuid),
    /// The service itself, acting automatically, as when something expires.
    Service,
}

#[derive(Clone, Copy)]
pub enum Resource {
    /// The transaction's tenant.
    Tenant,
    Member(MemberId),
    Conversation(ConversationId),
    Workspace(Uuid),
    Run(RunId),
    Task(TaskId),
    Operation(Uuid),
    Source(Uuid),
    Credential(Uuid),
    Binding(Uuid),
    Application(Uuid),
    Item(ItemId),
    Project(ProjectId),
    /// The memories of the project or the member with this id.
    Memories(Uuid),
    Order(Uuid),
    /// A checkpoint of the trail, identified by the first 16 bytes of its root hash.
    Checkpoint(Uuid),
}

/// An audit event. It is built from ids, enums and counts alone: no method takes text, so no content can reach it.
#[must_use]
pub struct Event(pb::Event);

impl Event {
    pub fn new(tx: &Tx, actor: Actor<'_>, action: Action, resource: Resource) -> Self {
        let (actor_kind, actor_id) = match actor {
            Actor::Member(MemberId(id)) => (pb::ActorKind::Member, Some(id)),
            Actor::Participant => (pb::ActorKind::Member, None),
            Actor::Operator(workload) => (pb::ActorKind::Operator, Some(workload.id)),
            Actor::Worker(id) => (pb::ActorKind::Worker, Some(id)),
            Actor::Service => (pb::ActorKind::Service, None),
        };
        let TenantId(tenant) = tx.tenant();
        let (resource_kind, resource_id) = match resource {
            Resource::Tenant => (pb::ResourceKind::Tenant, tenant),
            Resource::Member(MemberId(id)) => (pb::ResourceKind::Member, id),
            Resource::Conversation(ConversationId(id)) => (pb::ResourceKind::Conversation, id),
            Resource::Workspace(id) => (pb::ResourceKind::Workspace, id),
            Resource::Run(RunId(id)) => (pb::ResourceKind::Run, id),
            Resource::Task(TaskId(id)) => (pb::ResourceKind::Task, id),
            Resource::Operation(id) => (pb::ResourceKind::Operation, id),
            Resource::Source(id) => (pb::ResourceKind::Source, id),
            Resource::Credential(id) => (pb::ResourceKind::Credential, id),
            Resource::Application(id) => (pb::ResourceKind::Application, id),
            Resource::Binding(id) => (pb::ResourceKind::Binding, id),
            Resource::Item(ItemId(id)) => (pb::ResourceKind::Item, id),
            Resource::Project(ProjectId(id)) => (pb::ResourceKind::Project, id),
            Resource::Memories(id) => (pb::ResourceKind::Memories, id),
            Resource::Order(id) => (pb::ResourceKind::Order, id),
            Resource::Checkpoint(id) => (pb::ResourceKind::Checkpoint, id),
        };
        Self(pb::Event {
            id: Uuid::now_v7().to_string(),
            tenant_id: tenant.to_string(),
            occur_time: Some(custody_proto::timestamp(chrono::Utc::now())),
            service: tx.service().into(),
            action: action.into(),
            outcome: pb::Outcome::Done.into(),
            actor_kind: actor_kind.into(),
            actor_id: text_or_empty(actor_id),
            resource_kind: resource_kind.into(),
            resource_id: resource_id.to_string(),
            related_id: String::new(),
            count: 0,
            remaining_count: 0,
            position: 0,
        })
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn denied(self) -> Self {
        Self(pb::Event { outcome: pb::Outcome::Denied.into(), ..self.0 })
    }

    pub fn related(self, id: Uuid) -> Self {
        Self(pb::Event { related_id: id.to_string(), ..self.0 })
    }

    pub fn count(self, count: usize) -> Self {
        Self(pb::Event { count: count as i64, ..self.0 })
    }

    pub fn remaining(self, count: usize) -> Self {
        Self(pb::Event { remaining_count: count as i64, ..self.0 })
    }

    /// Queues the event in the outbox. It will reach the trail if, and only if, `tx` commits.
    pub async fn record(self, tx: &mut Tx) -> Result<()> {
        EVENTS.push(tx, [self.0]).await
    }

    /// Queues several events in one statement. They will reach the trail if, and only if, `tx` commits.
    pub async fn record_all(tx: &mut Tx, events: Vec<Self>) -> Result<()> {
        EVENTS.push(tx, events.into_iter().map(Self::into_proto)).await
    }

    pub fn into_proto(self) -> pb::Event {
        self.0
    }
}

/// This lets one event stand where several could.
impl IntoIterator for Event {
    type Item = Self;
    type IntoIter = std::iter::Once<Self>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::once(self)
    }
}

/// Claims the next batch of events to deliver. If there are none, it waits briefly and returns an empty batch.
pub async fn next_batch(db: &Db) -> Result<Vec<Claimed<pb::Event>>> {
    let claimed = EVENTS.claim(db, 500).await?;
    if claimed.is_empty() {
        EVENTS.wait(db).await;
        // Pause, so that the events of one burst go in one batch.
        rest(Duration::from_millis(50)).await?;
    }
    Ok(claimed)
}

pub(crate) struct Relay {
    pub db: Db,
    pub audit: Peer,
}

impl Job for Relay {
    const NAME: &'static str = "audit relay";

    async fn round(&mut self) -> Result<()> {
        let send = |rows: &[Claimed<pb::Event>]| {
            let request = fleet::RecordEventsRequest { events: rows.iter().map(|row| row.item.clone()).collect() };
            let mut trail = TrailIntakeServiceClient::new(self.audit.clone());
            async move { peer::answer("audit", trail.record_events(request).await).map(drop) }
        };
        EVENTS.deliver(&self.db, &next_batch(&self.db).await?, send).await
    }
}
