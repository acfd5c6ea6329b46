//! Whether a call may use a credential.

use custody_runtime::{
    Result,
    call::caller::Principal,
    input::ids::{MemberId, TenantId},
    store::{Db, sql},
};
use uuid::Uuid;

use super::{not_bound, not_found};
use crate::{
    connection::Connect,
    secret::{self, Stored},
};

/// What a remembered credential allows, for one operation.
pub struct Bounds {
    stored: Stored,
    destinations: Vec<String>,
    names_operation: bool,
    source: Option<Uuid>,
    is_connection: bool,
    is_lapsed: bool,
    lacks_application: bool,
}

impl Bounds {
    pub async fn find(
        db: &Db,
        tenant: TenantId,
        owner: MemberId,
        id: Uuid,
        operation: Option<Uuid>,
    ) -> Result<Option<Self>> {
        let found = sql::query!(
            r#"SELECT secret_id AS "secret_id!", destinations AS "destinations!", names_operation AS "names_operation!",
                      source_id, is_connection AS "is_connection!", is_lapsed AS "is_lapsed!", lacks_application AS "lacks_application!"
               FROM credential_broker.credential_bounds($1, $2, $3, $4)"#,
            tenant,
            owner,
            id,
            operation,
        );
        Ok(found.fetch_optional(db.without_tenant()).await?.map(|row| Self {
            stored: Stored { tenant, row: id, id: row.secret_id, replica: None },
            destinations: row.destinations,
            names_operation: row.names_operation,
            source: row.source_id,
            is_connection: row.is_connection,
            is_lapsed: row.is_lapsed,
            lacks_application: row.lacks_application,
        }))
    }

    /// Returns a credential's secret if the credential may be used for this source's operation and this destination. No
    /// other code hands it out. For a connection, it also returns how the member would connect again.
    pub fn secret_for(
        bounds: Option<Self>,
        principal: &Principal,
        source: Uuid,
        destination: &str,
    ) -> Result<(Stored, Option<Connect>)> {
        let bounds = bounds.ok_or_else(not_found)?;
        if !bounds.names_operation && bounds.source != Some(source) {
            return Err(not_bound("operation"));
        }
        if bounds.destinations.iter().all(|allowed| allowed != destination) {
            return Err(not_bound("destination"));
        }
        let connect = bounds.is_connection.then(|| Connect::new(principal, source, Some(bounds.stored.row)));
        let ended = match bounds {
            Self { is_lapsed: true, .. } => secret::lapsed(),
            Self { lacks_application: true, .. } => secret::needed("the connection's application has been deleted"),
            Self { stored, .. } => return Ok((stored, connect)),
        };
        Err(Connect::explain(connect, ended))
    }
}
