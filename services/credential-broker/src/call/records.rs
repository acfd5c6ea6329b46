//! What the database says about a reserved call: its operation, and the secret that goes with it.

use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::ids::{MemberId, TenantId},
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{
    Broker,
    application::Application,
    binding,
    connection::Connect,
    credential::Bounds,
    replica::Replica,
    secret::Stored,
    source::{self, Approved, Offered},
};

pub(super) struct Reservation {
    pub receipt: Uuid,
    pub token_digest: Uuid,
    pub tenant: TenantId,
    pub member: MemberId,
    pub operation: Uuid,
    schema_digest: Vec<u8>,
    effect: i32,
    pub is_unsent: bool,
    pub is_expired: bool,
    pub room: Option<Uuid>,
    pub credential: Option<Uuid>,
    pub use_once: bool,
    pub replica: Option<Replica>,
}

impl Reservation {
    pub async fn find(tx: &mut Tx, token_digest: Uuid) -> Result<Option<Self>> {
        let tenant = tx.tenant();
        let found = sql::query!(
            r#"SELECT r.id, r.member_id, r.operation_id, r.schema_digest, r.effect, credential_broker.is_unsent(r.status) AS "is_unsent!",
                      v.expire_time <= now() AS "is_expired!", v.conversation_id, v.use_once, v.replica_id, v.replica_url,
                      coalesce(v.credential_id, v.chosen_credential_id) AS credential_id
               FROM credential_broker.reservations v
               JOIN credential_broker.receipts r ON (r.tenant_id, r.id) = (v.tenant_id, v.receipt_id)
               WHERE v.tenant_id = $1 AND v.token_digest = $2"#,
            tenant,
            token_digest,
        );
        Ok(found.fetch_optional(&mut **tx).await?.map(|row| Self {
            receipt: row.id,
            token_digest,
            tenant,
            member: MemberId(row.member_id),
            operation: row.operation_id,
            schema_digest: row.schema_digest,
            effect: row.effect,
            is_unsent: row.is_unsent,
            is_expired: row.is_expired,
            room: row.conversation_id,
            credential: row.credential_id,
            use_once: row.use_once,
            replica: Replica::stored(row.replica_id, row.replica_url),
        }))
    }
}

/// What the database says about a call, read in one transaction.
pub(super) struct Records {
    approved: Option<Approved>,
    bounds: Option<Bounds>,
    binding: Option<Result<binding::Binding>>,
}

impl Records {
    pub async fn read(tx: &mut Tx, call: &Reservation) -> Result<Self> {
        let mut records = Self { approved: Approved::find(tx, call.operation).await?, bounds: None, binding: None };
        match (call.credential, records.approved.as_ref().and_then(|approved| approved.source.binding_id)) {
            (Some(id), _) => records.bounds = Bounds::find(tx, call.member, id, Some(call.operation)).await?,
            (None, Some(id)) if !call.use_once => records.binding = Some(binding::for_sources(tx, id).await),
            _ => {}
        }
        Ok(records)
    }

    pub async fn resolve(self, broker: &Broker, principal: &Principal, call: &Reservation) -> Result<Resolved> {
        let offered = self.approved.ok_or_else(source::no_operation)?.operation(broker).await?;
        if call.schema_digest != offered.digest || call.effect != offered.effect() as i32 {
            return Err(changed());
        }
        let destination = offered.destination();
        let (stored, connect) = if let Some(binding) = self.binding {
            (binding?.secret_for(&destination)?, None)
        } else if call.credential.is_some() {
            let (stored, connect) = Bounds::secret_for(self.bounds, principal, offered.source(), &destination)?;
            (Some(stored), connect)
        } else {
            let could_connect = !call.use_once
                && (offered.catalog.is_mcp
                    || Application::any_serves(&mut broker.db.begin(call.tenant).await?, &destination).await?);
            (None, could_connect.then(|| Connect::new(principal, offered.source(), None)))
        };
        Ok(Resolved { offered, stored, connect })
    }
}

pub(super) struct Resolved {
    pub offered: Offered,
    /// `None` if the call has no secret, or the member enters one for it.
    pub stored: Option<Stored>,
    /// Set if the call has a connection, or has no secret and could have a connection.
    pub connect: Option<Connect>,
}

pub(super) fn changed() -> Error {
    Error::new(Reason::OperationChanged, "the operation has changed since the call was reserved; reserve it again")
}
