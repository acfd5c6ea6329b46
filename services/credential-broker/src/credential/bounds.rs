//! Which credential a call uses, and whether it may.

use custody_runtime::{
    Error, Result,
    call::caller::Principal,
    input::ids::MemberId,
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{not_bound, not_found};
use crate::{
    connection::Connect,
    secret::{self, Stored},
    source::Offered,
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
    pub async fn find(tx: &mut Tx, owner: MemberId, id: Uuid, operation: Option<Uuid>) -> Result<Option<Self>> {
        let tenant = tx.tenant();
        let found = sql::query!(
            r#"SELECT c.secret_id AS "secret_id!", c.destinations, $4 = ANY (operation_ids) AS names_operation, source_id, lapsed,
                      application_id, a.id AS "application?"
               FROM credential_broker.credentials c
               LEFT JOIN credential_broker.applications a ON (a.tenant_id, a.id) = (c.tenant_id, c.application_id)
               WHERE c.tenant_id = $1 AND c.id = $2 AND owner_id = $3"#,
            tenant,
            id,
            owner,
            operation,
        );
        Ok(found.fetch_optional(&mut **tx).await?.map(|row| Self {
            stored: Stored { tenant, row: id, id: row.secret_id, replica: None },
            destinations: row.destinations,
            names_operation: row.names_operation.unwrap_or_default(),
            source: row.source_id,
            is_connection: row.application_id.is_some(),
            is_lapsed: row.lapsed,
            lacks_application: row.application_id != row.application,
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

/// Returns the member's credential for an operation's source and destination, if they have one. A connection comes
/// before a secret that they entered.
pub async fn choose(tx: &mut Tx, owner: MemberId, offered: &Offered) -> Result<Option<Uuid>> {
    let found = sql::query_scalar!(
        "SELECT id FROM credential_broker.credentials
         WHERE tenant_id = $1 AND owner_id = $2 AND source_id = $3 AND $4 = ANY (destinations)
         ORDER BY application_id IS NULL FETCH FIRST ROW WITH TIES",
        tx.tenant(),
        owner,
        offered.source(),
        offered.destination(),
    );
    match found.fetch_all(&mut **tx).await?[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => {
            Err(Error::invalid("credential_id", "is required, since the member has several credentials for the source"))
        }
    }
}
