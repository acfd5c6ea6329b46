//! The applications that the broker registers itself, at the issuers of MCP servers.
//!
//! Issuers let such clients expire, and then say so only on the consent page. So the broker keeps one only while a
//! connection or a consent uses it, and deletes it when a token endpoint refuses it.

use custody_runtime::{
    Error, Reason, Result,
    input::ids::TenantId,
    peers::journal::{OwnRecords, Permit, Write},
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Application, keys, lock};
use crate::{
    Broker,
    connection::Issuer,
    secret::{Refusal, Stored},
};

/// What a consent needs of a client. An issuer holds a client to the redirect URI and the scopes that it registered.
pub struct Wanted<'a> {
    pub destination: String,
    pub redirect_uri: &'a str,
    pub scopes: Vec<String>,
}

/// Returns an application of the broker's own that fits, and registers one if there is none.
pub async fn register_automatically(
    broker: &Broker,
    permit: &Permit<OwnRecords, Write>,
    issuer: &Issuer,
    wanted: Wanted<'_>,
) -> Result<Application> {
    let destinations = vec![wanted.destination];
    let fits = |one: &Application| {
        one.redirect_uri.as_deref() == Some(wanted.redirect_uri)
            && one.issuer.as_ref() == Some(&issuer.id)
            && (&one.authorization_url, &one.token_url) == (&issuer.authorization_url, &issuer.token_url)
            && wanted.scopes.iter().all(|scope| one.scopes.contains(scope))
    };
    let mut tx = permit.begin().await?;
    delete_unused(&mut tx).await?;
    let known = Application::serving(&mut tx, &destinations).await?;
    tx.commit().await?;
    if let Some(known) = known.into_iter().find(fits) {
        return Ok(known);
    }

    let client = issuer.register(broker, wanted.redirect_uri, &wanted.scopes).await?;
    let unusable = |error: Error| Error::new(Reason::IssuerUnusable, format!("the issuer's registration: {error}"));
    let application = Application {
        destinations: destinations.clone(),
        redirect_uri: Some(wanted.redirect_uri.to_owned()),
        scopes: wanted.scopes.clone(),
        secret_in_body: client.secret_in_body,
        ..Application::new("client_id", &client.client_id).map_err(unusable)?.at(issuer)
    };
    let commit = async |stored: Stored| {
        let mut tx = permit.begin().await?;
        lock(&mut tx).await?;
        // Another member may have had one registered meanwhile.
        if let Some(first) = Application::serving(&mut tx, &destinations).await?.into_iter().find(fits) {
            return Ok((first, Some(stored)));
        }
        application.insert(broker, &mut tx).await?;
        permit.event(&tx, Action::ApplicationRegister, Resource::Application(application.id)).record(&mut tx).await?;
        tx.commit().await.map(|()| (application.clone(), None))
    };
    broker.secrets.put(application.stored(permit.tenant), keys::seal(client.client_secret, None)?, commit).await
}

/// Deletes the broker's applications that nothing uses. A new one has a minute to get its first consent.
async fn delete_unused(tx: &mut Tx) -> Result<()> {
    let unused = sql::query_scalar!(
        "SELECT id FROM credential_broker.applications a
         WHERE tenant_id = $1 AND redirect_uri IS NOT NULL AND create_time < now() - interval '1 minute'
           AND NOT EXISTS (SELECT FROM credential_broker.consents WHERE tenant_id = $1 AND application_id = a.id AND expire_time > now())
           AND NOT EXISTS (SELECT FROM credential_broker.credentials WHERE tenant_id = $1 AND application_id = a.id AND NOT lapsed)",
        tx.tenant()
    );
    for id in unused.fetch_all(&mut **tx).await? {
        delete(tx, id).await?;
    }
    Ok(())
}

/// Handles an issuer's refusal of an application. One of the broker's own is deleted, so that the next member to
/// connect gets a new one. For any other, this returns the error that asks for an administrator.
pub async fn drop_if_automatic(broker: &Broker, tenant: TenantId, id: Uuid, refusal: &Refusal) -> Result<()> {
    let mut tx = broker.db.begin(tenant).await?;
    if Application::find(&mut tx, id).await?.is_some_and(|application| application.redirect_uri.is_none()) {
        let remedy = format!("{refusal}; have an administrator rotate the secret of application {id}");
        return Err(Error::new(Reason::ApplicationNeeded, remedy).with("application_id", id));
    }
    delete(&mut tx, id).await?;
    tx.commit().await
}

async fn delete(tx: &mut Tx, id: Uuid) -> Result<()> {
    if super::delete(tx, id).await?.is_some() {
        Event::new(tx, Actor::Service, Action::ApplicationDelete, Resource::Application(id)).record(tx).await?;
    }
    Ok(())
}
