//! The applications that the broker registers itself, at the issuers of MCP servers.
//!
//! Issuers let such clients expire, and then say so only on the consent page. So the broker tries one before it sends
//! another member there. A refusal never deletes one, since other members' connections may still work through it.

use custody_runtime::{
    Error, Reason, Result,
    call::token::Token,
    input::ids::TenantId,
    peers::journal::{OwnRecords, Permit, Write},
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, sql},
};

use super::{Application, keys, lock};
use crate::{
    Broker,
    connection::Issuer,
    secret::{Ask, Code, Refusal, Refused, Stored},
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
    let latest = Application::serving(&mut *permit.read().await?, &destinations).await?.into_iter().find(fits);
    if let Some(latest) = &latest
        && latest.is_known_to_issuer(broker, permit.tenant, wanted.redirect_uri).await?
    {
        return Ok(latest.clone());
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
        let first = Application::serving(&mut tx, &destinations).await?.into_iter().find(fits);
        if let Some(first) = first.filter(|first| latest.as_ref().is_none_or(|refused| refused.id != first.id)) {
            return Ok((first, Some(stored)));
        }
        application.insert(broker, &mut tx).await?;
        permit.event(&tx, Action::ApplicationRegister, Resource::Application(application.id)).record(&mut tx).await?;
        tx.commit().await.map(|()| (application.clone(), None))
    };
    broker.secrets.put(application.stored(permit.tenant), keys::seal(client.client_secret, None)?, commit).await
}

impl Application {
    /// Asks for tokens with a code that cannot be right. The issuer then refuses either the code or the client.
    async fn is_known_to_issuer(&self, broker: &Broker, tenant: TenantId, redirect_uri: &str) -> Result<bool> {
        let Some(keys) = keys::secret(broker, tenant, self.id).await? else { return Ok(false) };
        let random = || Token::random("trial").reveal().into();
        let code = Code { code: random(), verifier: random(), redirect_uri: redirect_uri.to_owned() };
        let answer = self.client(keys, None)?.exchange(broker, Ask::Code(&code)).await;
        Ok(!matches!(answer, Ok(Err(refusal)) if refusal.of == Refused::Client))
    }

    /// Returns the error for the issuer's refusal of this application, unless connecting again replaces it.
    pub fn needs_administrator(&self, refusal: &Refusal) -> Result<()> {
        if refusal.of != Refused::Client || self.redirect_uri.is_some() {
            return Ok(());
        }
        let remedy = format!("{refusal}; have an administrator rotate the secret of application {}", self.id);
        Err(Error::new(Reason::ApplicationNeeded, remedy).with("application_id", self.id))
    }
}

/// Deletes the broker's applications that nothing uses. A new one has a moment to get its first consent.
pub(super) async fn delete_unused(tx: &mut Tx) -> Result<()> {
    let unused = sql::query_scalar!(
        "SELECT id FROM credential_broker.applications a
         WHERE tenant_id = $1 AND redirect_uri IS NOT NULL AND create_time < now() - interval '10 seconds'
           AND NOT EXISTS (SELECT FROM credential_broker.consents WHERE tenant_id = $1 AND application_id = a.id AND expire_time > now())
           AND NOT EXISTS (SELECT FROM credential_broker.credentials WHERE tenant_id = $1 AND application_id = a.id AND NOT lapsed)",
        tx.tenant()
    );
    for id in unused.fetch_all(&mut **tx).await? {
        super::delete(tx, id).await?;
        Event::new(tx, Actor::Service, Action::ApplicationDelete, Resource::Application(id)).record(tx).await?;
    }
    Ok(())
}
