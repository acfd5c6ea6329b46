//! An administrator's or an operator's changes to applications.

use std::sync::Arc;

use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Result,
    call::caller::Workload,
    input::ids::{self, TenantId},
    lifecycle,
    peers::journal::{Permit, Sources, Write},
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use url::Url;
use uuid::Uuid;

use super::{Application, keys, lock, not_found};
use crate::{
    Broker,
    connection::Issuer,
    egress::address,
    secret::{self, Keeper, Stored},
};

/// Someone who may change a tenant's applications.
pub enum Manager {
    Administrator(Permit<Sources, Write>),
    Operator(Arc<Workload>, TenantId),
}

impl Manager {
    fn tenant(&self) -> TenantId {
        match self {
            Self::Administrator(permit) => permit.tenant,
            Self::Operator(_, tenant) => *tenant,
        }
    }

    /// Does a write once, and has `answer` read the response in its transaction.
    async fn once<T>(
        &self,
        broker: &Broker,
        attempt: Attempt,
        work: impl AsyncFnOnce(&mut Tx) -> Result<Done>,
        answer: impl AsyncFnOnce(&mut Tx, Made) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Administrator(permit) => permit.begin().await?.once_then(attempt, work, answer).await,
            Self::Operator(operator, tenant) => {
                let mut tx = broker.db.begin(*tenant).await?;
                lifecycle::refuse_if_tenant_erased(&mut tx).await?;
                attempt.once_then(tx, operator.id, work, answer).await
            }
        }
    }

    fn done(&self, tx: &Tx, action: Action, id: Uuid) -> Done {
        let event = match self {
            Self::Administrator(permit) => permit.event(tx, action, Resource::Application(id)),
            Self::Operator(operator, _) => Event::new(tx, Actor::Operator(operator), action, Resource::Application(id)),
        };
        Done::with(event).made(Made::id(id))
    }
}

async fn read(tx: &mut Tx, made: Made) -> Result<Application> {
    Application::find(tx, made.first_id()?).await?.ok_or_else(not_found)
}

pub async fn register(
    broker: &Broker,
    manager: &Manager,
    request: pb::RegisterApplicationRequest,
) -> Result<Application> {
    let given = request.application.unwrap_or_default();
    let mut application = Application::parse(&given)?;
    let client_secret = request.client_secret.filter(|secret| !secret.value.is_empty());
    client_secret.iter().try_for_each(|secret| secret::check_token("client_secret", &secret.value))?;
    let attempt = Attempt::new("RegisterApplication", &request.request_id, &given)?;
    broker.secrets.vault()?;
    if application.token_url.is_empty() {
        application = application.at(&Issuer::discover(broker, &given.issuer).await?);
    }
    let endpoints = [&application.authorization_url, &application.token_url].into_iter();
    for endpoint in endpoints.chain(&application.revocation_url) {
        let url: &Url = &*address::url("an endpoint", endpoint)?;
        broker.egress.current().way(url, false)?;
    }

    let commit = async |stored: Stored| {
        // For a repeated request `register` does not run, so no row refers to the new secret.
        let mut unused = Some(stored);
        let register = async |tx: &mut Tx| {
            application.insert(broker, tx).await?;
            unused = None;
            Ok(manager.done(tx, Action::ApplicationRegister, application.id))
        };
        let registered = manager.once(broker, attempt, register, read).await?;
        Ok((registered, unused))
    };
    broker.secrets.put(application.stored(manager.tenant()), keys::seal(client_secret, None)?, commit).await
}

pub async fn rotate(
    broker: &Broker,
    manager: &Manager,
    mut request: pb::RotateApplicationSecretRequest,
) -> Result<Application> {
    let client_secret = request.client_secret.take().unwrap_or_default();
    secret::check_token("client_secret", &client_secret.value)?;
    let id = ids::parse("application_id", &request.application_id)?;
    let attempt = Attempt::of(&request)?;
    let tenant = manager.tenant();
    Application::find(&mut broker.db.begin(tenant).await?, id).await?.ok_or_else(not_found)?;
    let secret = keys::seal(Some(client_secret), keys::secret(broker, tenant, id).await?.as_ref())?;

    let commit = async |stored: Stored| {
        // For a repeated request `rotate` does not run, so no row refers to the new secret.
        let mut unused = Some(stored.clone());
        let rotate = async |tx: &mut Tx| {
            lock(tx).await?;
            let old = Application::find(tx, id).await?.ok_or_else(not_found)?;
            sql::query!(
                "UPDATE credential_broker.applications SET secret_id = $3, update_time = clock_timestamp()
                 WHERE tenant_id = $1 AND id = $2",
                tenant,
                id,
                stored.id,
            )
            .execute(&mut **tx)
            .await?;
            unused = Keeper::discard(tx, Some(old.stored(tenant))).await?;
            Ok(manager.done(tx, Action::ApplicationRotate, id))
        };
        let rotated = manager.once(broker, attempt, rotate, read).await?;
        Ok((rotated, unused))
    };
    broker.secrets.put(Stored { tenant, row: id, id: Uuid::new_v4(), replica: None }, secret, commit).await
}

pub async fn delete(broker: &Broker, manager: &Manager, request: pb::DeleteApplicationRequest) -> Result<()> {
    let id = ids::parse("application_id", &request.application_id)?;
    let mut unused = None;
    let delete = async |tx: &mut Tx| {
        unused = Some(super::delete(tx, id).await?.ok_or_else(not_found)?);
        Ok(manager.done(tx, Action::ApplicationDelete, id))
    };
    manager.once(broker, Attempt::of(&request)?, delete, async |_, _| Ok(())).await?;
    broker.secrets.remove_soon(unused).await;
    Ok(())
}
