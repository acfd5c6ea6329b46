//! An operator's changes to bindings.

use custody_proto::credential_broker::v1::{self as pb, KeyPlace, secret::Kind};
use custody_runtime::{
    Error, Result,
    call::caller::Workload,
    input::{
        ids::{self, TenantId},
        limits::over_quota,
        names::TenantName,
    },
    lifecycle,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{self, Act},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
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

/// Derives a binding's id from its name. Grants and sources store the id, so this function must never change.
fn binding_id(tenant: TenantId, field: &str, name: &str) -> Result<Uuid> {
    Ok(ids::hashed(&[b"binding", tenant.0.as_bytes(), TenantName::parse(field, name)?.as_str().as_bytes()]))
}

async fn begin(broker: &Broker, tenant: TenantId) -> Result<Tx> {
    let mut tx = broker.db.begin(tenant).await?;
    tx.lock(ids::hashed(&[b"bindings", tenant.0.as_bytes()])).await.map(|()| tx)
}

pub async fn put(broker: &Broker, operator: &Workload, mut request: pb::PutBindingRequest) -> Result<Binding> {
    let tenant = broker.tenant_id(&operator.tenant("tenant", &request.tenant)?).await?;
    let given = request.binding.clone().unwrap_or_default();
    let secret = request.secret.take();
    let id = binding_id(tenant, "binding.name", &given.name)?;
    let destination = address::origin("binding.destination", &given.destination)?;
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
    let attempt = Attempt::of(&request)?;

    let commit = async |stored: Option<Stored>| {
        // The secret to remove afterwards, because no row refers to it. For a repeated request that is the new secret,
        // since `put` does not run. Otherwise `put` changes this to the binding's old secret, if there was one.
        let mut unused = stored.clone();
        let put = async |tx: &mut Tx| {
            lifecycle::refuse_if_tenant_erased(tx).await?;
            let old = Binding::find(tx, id).await?;
            let most = broker.settings.quota.tenant_bindings;
            if old.is_none() && Binding::select(tx, None, "", most as i64).await?.len() as u64 == most {
                return Err(over_quota("the tenant", most, "bindings", "delete one", "tenant_bindings"));
            }
            let replica = stored.as_ref().and_then(|stored| stored.replica.as_ref());
            sql::query!(
            "INSERT INTO credential_broker.credentials
                 (id, name, kind, destinations, paths, serves_sources, secret_id, replica_id, replica_url)
             VALUES ($1, $2, $3, ARRAY[$4::text], $5, $6, $7, $8, $9)
             ON CONFLICT (tenant_id, id) DO UPDATE
             SET kind = $3, destinations = ARRAY[$4::text], paths = $5, serves_sources = $6, secret_id = $7, replica_id = $8,
                 replica_url = $9, lapsed = false, renewal_time = NULL, update_time = clock_timestamp()",
            id,
            given.name,
            kind as i32,
            destination.as_str(), &given.paths,
            given.serves_sources,
            stored.as_ref().map(|stored| stored.id),
            replica.map(|replica| replica.id),
            replica.map(|replica| &replica.url),
        )
        .execute(&mut **tx)
        .await?;
            unused = retire(tx, old).await?;
            Ok(done(tx, operator, Action::BindingPut, id))
        };
        let read = async |tx: &mut Tx, _| Binding::find(tx, id).await?.ok_or_else(not_found);
        let binding = attempt.once_then(begin(broker, tenant).await?, operator.id, put, read).await?;
        Ok((binding, unused))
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
    let tenant = broker.tenant_id(&operator.tenant("tenant", &request.tenant)?).await?;
    let id = binding_id(tenant, "name", &request.name)?;
    let mut unused = None;
    let delete = async |tx: &mut Tx| {
        let old = Binding::find(tx, id).await?.ok_or_else(not_found)?;
        sql::query!("DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2", tenant, id)
            .execute(&mut **tx)
            .await?;
        unused = retire(tx, Some(old)).await?;
        Ok::<_, Error>(done(tx, operator, Action::BindingDelete, id))
    };
    Attempt::of(&request)?.once(begin(broker, tenant).await?, operator.id, delete).await?;
    broker.secrets.remove_soon(unused).await;
    Ok(())
}

/// Records in the ledger that a binding was replaced or deleted, and queues the removal of its secret. Returns that
/// secret.
async fn retire(tx: &mut Tx, old: Option<Binding>) -> Result<Option<Stored>> {
    let Some(old) = old else { return Ok(None) };
    Act::new(ledger::Kind::CredentialEnd, old.id).numbers([old.update_time.timestamp_micros()]).record(tx).await?;
    Keeper::discard(tx, old.stored()).await
}

fn done(tx: &Tx, operator: &Workload, action: Action, id: Uuid) -> Done {
    Done::with(Event::new(tx, Actor::Operator(operator), action, Resource::Binding(id))).made(Made::id(id))
}
