//! An operator's changes to bindings.

use custody_proto::credential_broker::v1::{self as pb, KeyPlace, secret::Kind};
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Workload,
    ids::{self, TenantId},
    ledger::{self, Act},
    limits::over_quota,
    names::TenantName,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{Binding, is_plain_path, not_found};
use crate::{
    Broker,
    egress::address,
    secret::{Keeper, Secret, Stored},
};

const PATHS: usize = 64;
const PATH_BYTES: usize = 1024;

/// Grants and sources store it, so it must never change.
fn binding_id(tenant: TenantId, field: &str, name: &str) -> Result<Uuid> {
    Ok(ids::hashed(&[b"binding", tenant.0.as_bytes(), TenantName::parse(field, name)?.as_str().as_bytes()]))
}

async fn begin(broker: &Broker, tenant: TenantId) -> Result<Tx> {
    let mut tx = broker.db.begin(tenant).await?;
    tx.take_turn(ids::hashed(&[b"bindings", tenant.0.as_bytes()])).await.map(|()| tx)
}

pub async fn put(broker: &Broker, operator: &Workload, mut request: pb::PutBindingRequest) -> Result<Binding> {
    let tenant = broker.journal.tenant(&operator.tenant("tenant", &request.tenant)?).await?;
    let (given, secret) = (request.binding.clone().unwrap_or_default(), request.secret.take());
    let (id, destination) =
        (binding_id(tenant, "binding.name", &given.name)?, address::origin("binding.destination", &given.destination)?);
    if given.paths.len() > PATHS || !given.paths.iter().all(|path| path.len() <= PATH_BYTES && is_plain_path(path)) {
        return Err(Error::invalid(
            "binding.paths",
            format!("must be at most {PATHS}, each like /v1/chat, with no query and no `..`"),
        ));
    }
    let is_placeless =
        |secret: &pb::Secret| matches!(&secret.kind, Some(Kind::ApiKey(key)) if key.place() == KeyPlace::Unspecified);
    if !given.paths.is_empty() && secret.as_ref().is_some_and(is_placeless) {
        return Err(Error::invalid("secret.api_key.place", "is required for a binding that has paths"));
    }
    let secret = secret.map(|secret| Secret::parse(Some(secret))).transpose()?;
    let kind = secret.as_ref().map(Secret::kind).transpose()?.unwrap_or_default();
    let attempt = Attempt::new("PutBinding", &request.request_id, &request)?;

    let commit = async |stored: Option<Stored>| {
        let mut tx = begin(broker, tenant).await?;
        let old = Binding::find(&mut tx, id).await?;
        if attempt.earlier(&mut tx, operator.id).await?.is_some() {
            return Ok((old.ok_or_else(not_found)?, stored));
        }
        let most = broker.settings.quota.tenant_bindings;
        if old.is_none() && Binding::select(&mut tx, None, "", most as i64).await?.len() as u64 == most {
            return Err(over_quota("the tenant", most, "bindings", "delete one", "tenant_bindings"));
        }
        let replica = stored.as_ref().and_then(|stored| stored.replica.as_ref());
        sqlx::query!(
            "INSERT INTO credential_broker.credentials
                 (id, name, kind, destinations, paths, serves_sources, secret_id, replica_id, replica_url)
             VALUES ($1, $2, $3, ARRAY[$4::text], $5, $6, $7, $8, $9)
             ON CONFLICT (tenant_id, id) DO UPDATE
             SET kind = $3, destinations = ARRAY[$4::text], paths = $5, serves_sources = $6, secret_id = $7, replica_id = $8,
                 replica_url = $9, renewal_time = NULL, update_time = clock_timestamp()",
            id,
            given.name,
            kind as i32,
            destination,
            &given.paths,
            given.serves_sources,
            stored.as_ref().map(|stored| stored.id),
            replica.map(|replica| replica.id),
            replica.map(|replica| &replica.url),
        )
        .execute(&mut *tx)
        .await?;
        let binding = Binding::find(&mut tx, id).await?.ok_or_else(not_found)?;
        Ok((binding, finish(tx, operator, attempt, Action::BindingPut, id, old).await?))
    };
    let Some(secret) = secret else {
        let (binding, unused) = commit(None).await?;
        broker.secrets.remove_soon(unused).await;
        return Ok(binding);
    };
    let replica = broker.secrets.vault().is_err().then(|| broker.replicas.own.clone());
    broker
        .secrets
        .put(Stored { tenant, row: id, id: Uuid::new_v4(), replica }, secret, |stored| commit(Some(stored)))
        .await
}

pub async fn delete(broker: &Broker, operator: &Workload, request: pb::DeleteBindingRequest) -> Result<()> {
    let tenant = broker.journal.tenant(&operator.tenant("tenant", &request.tenant)?).await?;
    let (id, attempt) =
        (binding_id(tenant, "name", &request.name)?, Attempt::new("DeleteBinding", &request.request_id, &request)?);
    let mut tx = begin(broker, tenant).await?;
    if attempt.earlier(&mut tx, operator.id).await?.is_some() {
        return Ok(());
    }
    let old = Binding::find(&mut tx, id).await?.ok_or_else(not_found)?;
    sqlx::query!("DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2", tenant.0, id)
        .execute(&mut *tx)
        .await?;
    let unused = finish(tx, operator, attempt, Action::BindingDelete, id, Some(old)).await?;
    broker.secrets.remove_soon(unused).await;
    Ok(())
}

/// Returns the old secret.
async fn finish(
    mut tx: Tx,
    operator: &Workload,
    attempt: Attempt,
    action: Action,
    id: Uuid,
    old: Option<Binding>,
) -> Result<Option<Stored>> {
    if let Some(old) = &old {
        Act::new(ledger::Kind::CredentialEnd, id).numbers([old.update_time.timestamp_micros()]).record(&mut tx).await?;
    }
    let old = Keeper::discard(&mut tx, old.and_then(|old| old.stored())).await?;
    Event::new(&tx, Actor::Operator(operator), action, Resource::Binding(id)).record(&mut tx).await?;
    attempt.record(&mut tx, operator.id, Made::id(id)).await?;
    tx.commit().await.map(|()| old)
}
