//! Deletes a member's credential, and revokes it if it is a connection.

use std::time::Duration;

use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Result,
    background::Task,
    peers::journal::{OwnRecords, Permit, Write},
    record::{
        audit::{Action, Resource},
        ledger::{Act, Kind},
    },
    store::sql,
};
use uuid::Uuid;

use crate::{
    Broker,
    secret::{self, Keeper, Revocation, Stored},
};

pub async fn forget(
    broker: &Broker,
    permit: &Permit<OwnRecords, Write>,
    id: Uuid,
) -> Result<pb::ForgetCredentialResponse> {
    let mut tx = permit.begin().await?;
    let old = sql::query!(
        r#"DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND owner_id = $3
           RETURNING secret_id AS "secret_id!", application_id IS NOT NULL AS "is_connection!""#,
        permit.tenant,
        id,
        permit.member,
    );
    let Some(old) = old.fetch_optional(&mut **tx).await? else { return Ok(Default::default()) };
    let stored = Stored { tenant: permit.tenant, row: id, id: old.secret_id, replica: None };
    if old.is_connection {
        // The queue waits, since this call goes on to do the same and says how that went.
        Keeper::discard_connection(&mut tx, &stored, Duration::from_secs(10)).await?;
    } else {
        Keeper::discard(&mut tx, Some(stored.clone())).await?;
    }
    Act::new(Kind::CredentialEnd, id).record(&mut tx).await?;
    permit.event(&tx, Action::CredentialForget, Resource::Credential(id)).record(&mut tx).await?;
    tx.commit().await?;

    let broker = broker.clone();
    let ending = Task::start(async move {
        let revoked = old.is_connection && secret::revoke_stored(&broker, &stored).await? == Revocation::Done;
        broker.secrets.remove_soon(Some(stored)).await;
        Ok(revoked)
    });
    // If Vault cannot be read, the queued removal revokes the tokens later.
    Ok(pb::ForgetCredentialResponse { forgotten: true, revoked: ending.result().await.unwrap_or_default() })
}
