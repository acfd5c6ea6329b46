//! The ledger: each erasure, as ids alone, in objects that a restore leaves as they are.
//!
//! `ledger/mark` copies a number that only rises in the database: each minute, and with each erasure. So a database
//! with a lower one has been restored, by whatever tool.

use custody_objects::{Objects, Path};
use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Context, Error, Reason, Result,
    ids::{self, TenantId},
    store::Db,
};
use prost::Message;
use uuid::Uuid;

use super::order::Order;
use crate::settings::Settings;

const PREFIX: &str = "ledger";

#[derive(Clone)]
pub struct Ledger {
    db: Db,
    pub objects: Objects,
}

#[derive(Message)]
pub(super) struct Entry {
    #[prost(string, tag = "1")]
    pub tenant_id: String,
    #[prost(string, tag = "2")]
    pub order_id: String,
    #[prost(message, optional, tag = "3")]
    pub target: Option<pb::Target>,
    #[prost(string, tag = "4")]
    pub planner_id: String,
    #[prost(string, tag = "5")]
    pub approver_id: String,
    #[prost(string, repeated, tag = "6")]
    pub held_ids: Vec<String>,
    #[prost(string, tag = "7")]
    pub reference: String,
}

#[derive(Message)]
pub(super) struct Mark {
    #[prost(int64, tag = "1")]
    pub epoch: i64,
    #[prost(int64, tag = "2")]
    pub mark: i64,
}

fn key(parts: &[&str]) -> Path {
    Path::from_iter([PREFIX].iter().chain(parts).copied())
}

impl Ledger {
    pub fn open(context: &Context, settings: &Settings) -> anyhow::Result<Self> {
        let store = settings.ledger.clone().map(|own| own.in_section("service.ledger")).or(settings.objects.clone());
        Ok(Self { db: context.db.clone(), objects: Objects::open(context, store, PREFIX)? })
    }

    /// Before the order destroys anything, and with `advance` after it.
    pub(super) async fn record(&self, tenant: TenantId, order: &Order, held: &[Uuid]) -> Result<()> {
        let entry = Entry {
            tenant_id: tenant.to_string(),
            order_id: order.id.to_string(),
            target: Some(order.target.to_proto()),
            planner_id: ids::text_or_empty(order.planner_id),
            approver_id: ids::text_or_empty(order.approver_id),
            held_ids: ids::texts(held),
            reference: order.reference.clone(),
        };
        self.objects.put(&key(&["erasures", &entry.order_id]), entry.encode_to_vec()).await
    }

    /// The database goes first, so it is never behind unless it was restored. The lock keeps the copy from falling.
    pub(super) async fn advance(&self) -> Result<()> {
        let copy = self.mark().await?.mark;
        let raised =
            sqlx::query!("UPDATE journal.installation SET mark = mark + 1, mark_time = now() WHERE mark >= $1", copy);
        if raised.execute(self.db.without_tenant()).await?.rows_affected() == 0 {
            return Err(Error::new(Reason::Restoring, "the database is behind the ledger"));
        }
        let mut tx = self.db.begin(TenantId::INSTALLATION).await?;
        let mark = sqlx::query_as!(Mark, "SELECT epoch, mark FROM journal.installation FOR UPDATE")
            .fetch_one(&mut *tx)
            .await?;
        self.objects.put(&key(&["mark"]), mark.encode_to_vec()).await
    }

    pub(super) async fn mark(&self) -> Result<Mark> {
        self.read(&key(&["mark"])).await
    }

    pub(super) async fn keys(&self) -> Result<Vec<Path>> {
        self.objects.list(&key(&["erasures"])).await
    }

    pub(super) async fn read<M: Message + Default>(&self, key: &Path) -> Result<M> {
        let bytes = self.objects.get(key).await?.unwrap_or_default();
        M::decode(&bytes[..]).map_err(|_| Error::internal("an object of the ledger is unreadable"))
    }
}
