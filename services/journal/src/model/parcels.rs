//! The queues of parcels. A parcel is one service's share of a removal, or of other work that reaches several services.

use custody_proto::fleet::v1::{self as fleet, ParcelKind};
use custody_runtime::{
    Result,
    Role::{self, Audit, CredentialBroker, Journal, Retrieval, SandboxSnapshot},
    input::ids::{self, ConversationId},
    store::{Tx, outbox::Queue},
};
use uuid::Uuid;

/// The services that get parcels. `PARCELS` and an order's column `parcels` use the same positions.
pub const SERVICES: [Role; 5] = [Journal, Retrieval, SandboxSnapshot, Audit, CredentialBroker];

pub const PARCELS: [Queue<fleet::Parcel>; 5] = [
    Queue::new("parcels.journal"),
    Queue::new("parcels.retrieval"),
    Queue::new("parcels.sandbox_snapshot"),
    Queue::new("parcels.audit"),
    Queue::new("parcels.credential_broker"),
];

/// Returns a service's position in `SERVICES`.
pub fn place(service: Role) -> usize {
    SERVICES.iter().position(|one| *one == service).unwrap_or_default()
}

/// Returns the services that get a parcel of this kind.
pub fn concerned(kind: ParcelKind) -> &'static [Role] {
    use ParcelKind::*;
    match kind {
        Tenant | Member | Evidence | Acts | Unspecified => &SERVICES,
        Conversations | ExpiredConversations => &[Journal, Retrieval, SandboxSnapshot],
        Entries | Versions | Projects | ProjectLogs | Items | ExpiredItems | Derived | Retracted => {
            &[Journal, Retrieval]
        }
        Occurrences | Runs | Traces | Notifications | Exports | DeletedTasks | IdleState => &[Journal],
        Memories | Unindexed | Reindexed | Passed => &[Retrieval],
        Snapshots => &[SandboxSnapshot],
        Released => &[Journal, Retrieval, SandboxSnapshot],
        Receipts | Restored => &[CredentialBroker],
        Events | Arrived => &[Audit],
    }
}

/// Queues a parcel for each of the services in `to`.
///
/// If a removal goes to both the journal and retrieval, only the journal's copy is queued now, and `report` queues
/// retrieval's afterwards. Otherwise retrieval could finish first, and then make a new memory from a project event that
/// the journal had yet to remove.
pub async fn push(tx: &mut Tx, to: &[Role], parcel: fleet::Parcel) -> Result<()> {
    let waits = !parcel.counting && to.contains(&Journal) && to.contains(&Retrieval);
    let parcel = fleet::Parcel { id: Uuid::new_v4().to_string(), ..parcel };
    for service in to.iter().filter(|service| !waits || **service != Retrieval) {
        let then_retrieval = waits && *service == Journal;
        PARCELS[place(*service)].push(tx, [fleet::Parcel { then_retrieval, ..parcel.clone() }]).await?;
    }
    Ok(())
}

/// Queues a parcel that has only a kind: it belongs to no order and carries no ids.
pub async fn push_bare(tx: &mut Tx, kind: ParcelKind) -> Result<()> {
    push(tx, concerned(kind), fleet::Parcel { kind: kind.into(), ..Default::default() }).await
}

/// Queues the withdrawal of whatever was derived from these retracted entries while the conversation's last sequence
/// was at most `head`.
pub async fn follow_retractions(
    tx: &mut Tx,
    conversation: ConversationId,
    sequences: Vec<i64>,
    head: i64,
) -> Result<()> {
    let kind = ParcelKind::Retracted.into();
    let conversation_id = conversation.to_string();
    push(
        tx,
        concerned(ParcelKind::Retracted),
        fleet::Parcel { kind, conversation_id, sequences, head, ..Default::default() },
    )
    .await
}

/// Takes the lock that lets only one of a tenant's orders take a step at a time. Without it, one order could pass
/// ownership of something to a member whose erasure another order has just begun.
pub async fn lock_orders(tx: &mut Tx) -> Result<()> {
    tx.lock(ids::hashed(&[b"orders", tx.tenant().0.as_bytes()])).await
}
