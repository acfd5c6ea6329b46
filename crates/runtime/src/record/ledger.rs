//! Acts for the restore ledger: written to the outbox with their change, and relayed to the journal.
//!
//! An act records a change that takes access away, protects data, or has had an effect outside Custody. A restore
//! replays the acts, so that going back to a backup does not undo them.

use chrono::{DateTime, Utc};
use custody_proto::fleet::v1::{self as fleet, parcel_service_client::ParcelServiceClient};
use uuid::Uuid;

use crate::{
    Error, Result, Role,
    background::Job,
    input::ids::{self, TenantId},
    peers::peer::{self, Peer},
    store::{
        Db, Tx,
        outbox::{Claimed, Queue},
    },
};

pub use custody_proto::fleet::v1::{ActKind as Kind, act::Detail};

/// Each service queues its acts here. The others relay theirs to the journal, which writes them all to the ledger.
pub const ACTS: Queue<fleet::Act> = Queue::new("ledger");

/// One act of the ledger. ledger.proto says what each kind keeps in which field.
#[must_use]
pub struct Act {
    pub kind: Kind,
    pub time: DateTime<Utc>,
    pub id: Uuid,
    pub ids: Vec<Uuid>,
    pub numbers: Vec<i64>,
    pub detail: Option<Detail>,
}

/// Returns the error for an act that cannot be parsed. A restore must stop on it, since skipping the act could leave
/// revoked access in force.
pub fn unreadable() -> Error {
    Error::internal("an act of the ledger is unreadable, or is of a later release")
}

impl Act {
    pub fn new(kind: Kind, id: impl Into<Uuid>) -> Self {
        Self { kind, time: Utc::now(), id: id.into(), ids: Vec::new(), numbers: Vec::new(), detail: None }
    }

    pub fn ids(self, ids: impl IntoIterator<Item = Uuid>) -> Self {
        Self { ids: Vec::from_iter(ids), ..self }
    }

    pub fn numbers(self, numbers: impl IntoIterator<Item = i64>) -> Self {
        Self { numbers: Vec::from_iter(numbers), ..self }
    }

    pub fn detail(self, detail: Detail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    /// Queues the act, which will reach the ledger if, and only if, `tx` commits. Call it after making the change, so
    /// that the change's row locks keep the acts about one resource in order.
    pub async fn record(self, tx: &mut Tx) -> Result<()> {
        Self::record_all(tx, vec![self]).await
    }

    /// Queues several acts in one statement, with the same guarantee as `record`.
    pub async fn record_all(tx: &mut Tx, acts: Vec<Self>) -> Result<()> {
        if acts.is_empty() {
            return Ok(());
        }
        let tenant = tx.tenant();
        ACTS.push(tx, Vec::from_iter(acts.into_iter().map(|act| act.into_proto(tenant)))).await
    }

    pub fn into_proto(self, tenant: TenantId) -> fleet::Act {
        fleet::Act {
            kind: self.kind.into(),
            tenant_id: tenant.to_string(),
            time: Some(custody_proto::timestamp(self.time)),
            id: self.id.to_string(),
            ids: ids::texts(&self.ids),
            numbers: self.numbers,
            detail: self.detail,
        }
    }

    pub fn parse(act: fleet::Act) -> Result<Self> {
        Ok(Self {
            kind: Kind::try_from(act.kind).map_err(|_| unreadable())?,
            time: act.time.and_then(custody_proto::date_time).ok_or_else(unreadable)?,
            id: ids::parse("acts.id", &act.id)?,
            ids: ids::parse_all("acts.ids", &act.ids)?,
            numbers: act.numbers,
            detail: act.detail,
        })
    }

    pub fn first_ids<const N: usize>(&self) -> Result<[Uuid; N]> {
        self.ids.first_chunk().copied().ok_or_else(unreadable)
    }

    pub fn first_numbers<const N: usize>(&self) -> Result<[i64; N]> {
        self.numbers.first_chunk().copied().ok_or_else(unreadable)
    }

    /// Returns the service that owns the data that the act is about.
    pub fn service(&self) -> Role {
        match self.kind {
            Kind::MemoryDeletion | Kind::MemorySettings | Kind::ProviderEnd => Role::Retrieval,
            Kind::SnapshotDeletion => Role::SandboxSnapshot,
            Kind::CredentialEnd | Kind::ApprovalWithdrawal | Kind::SourceRemoval | Kind::OutsideWrite => {
                Role::CredentialBroker
            }
            _ => Role::Journal,
        }
    }
}

pub(crate) struct Relay {
    pub db: Db,
    pub journal: Peer,
}

impl Job for Relay {
    const NAME: &'static str = "ledger relay";

    async fn round(&mut self) -> Result<()> {
        let claimed = ACTS.claim(&self.db, 50).await?;
        if claimed.is_empty() {
            ACTS.wait(&self.db).await;
            return Ok(());
        }
        let send = |rows: &[Claimed<fleet::Act>]| {
            let request = fleet::RecordActsRequest { acts: rows.iter().map(|row| row.item.clone()).collect() };
            let mut journal = ParcelServiceClient::new(self.journal.clone());
            async move { peer::answer("journal", journal.record_acts(request).await).map(drop) }
        };
        ACTS.deliver(&self.db, &claimed, send).await
    }
}
