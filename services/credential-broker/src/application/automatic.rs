//! The applications that the broker registers itself, at the issuers of MCP servers.

use custody_runtime::{
    Error, Reason, Result,
    input::ids::TenantId,
    peers::journal::{OwnRecords, Permit, Write},
    record::audit::{Action, Resource},
};
use uuid::Uuid;

use super::{Application, keys, lock};
use crate::{
    Broker,
    connection::Protected,
    secret::{self, Refusal, Stored},
};

/// Returns the broker's own application for an MCP server and a redirect URI, and registers one if there is none.
pub async fn register_automatically(
    broker: &Broker,
    permit: &Permit<OwnRecords, Write>,
    server: &mut Protected,
    destination: &str,
    redirect_uri: &str,
) -> Result<Application> {
    let destinations = vec![destination.to_owned()];
    let issuer = server.issuer.clone();
    let is_it = |one: &Application| {
        one.redirect_uri.as_deref() == Some(redirect_uri)
            && one.issuer.as_ref() == Some(&issuer.id)
            && (&one.authorization_url, &one.token_url) == (&issuer.authorization_url, &issuer.token_url)
    };
    let known = Application::serving(&mut *permit.read().await?, &destinations).await?;
    if let Some(known) = known.into_iter().find(is_it) {
        return Ok(known);
    }

    let (client_id, client_secret) = server.register(broker, redirect_uri).await?;
    let unusable = |error: Error| Error::new(Reason::IssuerUnusable, format!("the issuer's registration: {error}"));
    client_secret.iter().try_for_each(|it| secret::check_token("client_secret", &it.value)).map_err(unusable)?;
    let application = Application {
        destinations: destinations.clone(),
        redirect_uri: Some(redirect_uri.to_owned()),
        ..Application::new("client_id", &client_id).map_err(unusable)?.at(&issuer)
    };
    let commit = async |stored: Stored| {
        let mut tx = permit.begin().await?;
        lock(&mut tx).await?;
        // Another member may have had one registered meanwhile.
        if let Some(first) = Application::serving(&mut tx, &destinations).await?.into_iter().find(is_it) {
            return Ok((first, Some(stored)));
        }
        application.insert(broker, &mut tx).await?;
        permit.event(&tx, Action::ApplicationRegister, Resource::Application(application.id)).record(&mut tx).await?;
        tx.commit().await.map(|()| (application.clone(), None))
    };
    broker.secrets.put(application.stored(permit.tenant), keys::seal(client_secret, None)?, commit).await
}

/// Handles an issuer's refusal of an application. Issuers let the clients that register themselves expire, so such an
/// application is deleted, and the next member to connect gets a new one. For any other, this returns the error that
/// asks for an administrator.
pub async fn drop_if_automatic(broker: &Broker, tenant: TenantId, id: Uuid, refusal: &Refusal) -> Result<()> {
    let mut tx = broker.db.begin(tenant).await?;
    if Application::find(&mut tx, id).await?.is_some_and(|application| application.redirect_uri.is_none()) {
        let remedy = format!("{refusal}; have an administrator rotate the secret of application {id}");
        return Err(Error::new(Reason::ApplicationNeeded, remedy).with("application_id", id));
    }
    super::delete(&mut tx, id).await?;
    tx.commit().await
}
