//! What the database says about a reserved call: its operation, and the secret that goes with it.

use custody_proto::journal::v1::Use;
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::ids::{MemberId, TenantId},
    store::{Db, sql},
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
    room: Option<Uuid>,
    pub credential: Option<Uuid>,
    pub use_once: bool,
    pub replica: Option<Replica>,
}

impl Reservation {
    pub async fn find(db: &Db, tenant: TenantId, token_digest: Uuid) -> Result<Option<Self>> {
        let found = sql::query!(
            r#"SELECT receipt_id AS "id!", member_id AS "member_id!", operation_id AS "operation_id!", schema_digest AS "schema_digest!",
                      effect AS "effect!", is_unsent AS "is_unsent!", is_expired AS "is_expired!", conversation_id,
                      used_credential_id AS credential_id, use_once AS "use_once!", replica_id, replica_url
               FROM credential_broker.reserved_call($1, $2)"#,
            tenant,
            token_digest,
        );
        Ok(found.fetch_optional(db.without_tenant()).await?.map(|row| Self {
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

    /// Describes the call as it was reserved, for the journal to allow or refuse.
    pub fn to_use(&self) -> Use {
        source::to_use(self.operation, &self.schema_digest, self.effect, self.credential, self.room)
    }

    /// Finds the call's operation and its secret, as they are now.
    pub async fn resolve(&self, broker: &Broker, principal: &Principal) -> Result<Resolved> {
        let db = &broker.db;
        let bounds = async {
            let Some(id) = self.credential else { return Ok(None) };
            Bounds::find(db, self.tenant, self.member, id, Some(self.operation)).await
        };
        let (approved, bounds) = tokio::try_join!(Approved::find(db, self.tenant, self.operation), bounds)?;
        let approved = approved.ok_or_else(source::no_operation)?;
        let offered = approved.operation(broker).await?;
        if self.schema_digest != offered.digest || self.effect != offered.effect() as i32 {
            return Err(changed());
        }
        let destination = offered.destination();
        let (stored, connect) = if self.credential.is_some() {
            let (stored, connect) = Bounds::secret_for(bounds, principal, offered.source(), &destination)?;
            (Some(stored), connect)
        } else if self.use_once {
            (None, None)
        } else if let Some(id) = approved.source.binding_id {
            (binding::for_sources(&mut db.begin(self.tenant).await?, id).await?.secret_for(&destination)?, None)
        } else {
            let could_connect = offered.catalog.is_mcp
                || Application::any_serves(&mut db.begin(self.tenant).await?, &destination).await?;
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
