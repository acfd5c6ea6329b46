//! Makes the URL of a consent page, and the row that lets the consent be finished.

use custody_proto::{
    credential_broker::v1::{self as pb, start_connection_request::Account},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::{caller::Principal, token::Token},
    input::ids,
    peers::journal::{OwnRecords, Permit, Write},
    record::audit::{Action, Resource},
    store::sql,
};
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, basic::BasicClient,
};
use url::{Host, Url};
use uuid::Uuid;

use super::Protected;
use crate::{
    Broker,
    application::{self, Application, Wanted},
    credential::{self, Credential},
    egress::address,
    secret::Secret,
    source::{self, Reach},
};

/// How many of a member's consents can be under way. A further one ends the oldest.
const OPEN_CONSENTS: i64 = 16;

/// What a member is asked to consent to.
struct Terms {
    application: Application,
    scopes: Vec<String>,
    resource: Option<String>,
}

pub async fn start(
    broker: &Broker,
    principal: &Principal,
    request: pb::StartConnectionRequest,
) -> Result<pb::StartConnectionResponse> {
    let source = ids::parse("source_id", &request.source_id)?;
    let redirect_uri = redirect_uri(&request.redirect_uri)?;
    let asked_scopes = application::scopes("scopes", &request.scopes)?;
    let is_another = request.account == Some(Account::Another(true));
    let named = match &request.account {
        Some(Account::CredentialId(id)) => Some(ids::parse("credential_id", id)?),
        _ => None,
    };
    let permit = broker.journal.to_write_own(principal).await?;
    let reach = source::reach(broker, &permit, source).await?;
    broker.secrets.vault()?;
    let renewed = if is_another { None } else { to_renew(&permit, source, named).await? };

    let had_scopes = renewed.iter().flat_map(|credential| &credential.scopes);
    let further_scopes = application::scopes("scopes", had_scopes.chain(&asked_scopes))?;
    let terms = terms(broker, &permit, &reach, redirect_uri, &further_scopes).await?;
    let secret = application::secret(broker, permit.tenant, terms.application.id).await?;
    let state = Token::random("consent");
    let authorization_url = terms.url(&secret.ok_or_else(application::secret_lost)?, &state, redirect_uri)?;

    let mut tx = permit.begin().await?;
    if renewed.is_none() {
        credential::admit(broker, &mut tx, permit.member).await?;
    }
    let expiry = sql::query_scalar!(
        "WITH ended AS (
             DELETE FROM credential_broker.consents WHERE tenant_id = $1 AND member_id = $2 AND state_digest IN (
                 SELECT state_digest FROM credential_broker.consents WHERE tenant_id = $1 AND member_id = $2
                 ORDER BY expire_time DESC OFFSET $12))
         INSERT INTO credential_broker.consents
             (member_id, state_digest, source_id, application_id, is_another, credential_id, redirect_uri, scopes, resource, expire_time)
         VALUES ($2, $3, $4, $5, $6, $7, $8, $9, $10, now() + make_interval(secs => $11)) RETURNING expire_time",
        permit.tenant,
        permit.member,
        &state.digest()[..],
        source,
        terms.application.id,
        is_another,
        renewed.map(|credential| credential.id),
        redirect_uri,
        &terms.scopes,
        terms.resource,
        broker.settings.consent_lifetime.as_secs_f64(),
        OPEN_CONSENTS - 1,
    );
    let expiry = expiry.fetch_one(&mut **tx).await?;
    permit.event(&tx, Action::ConnectionStart, Resource::Source(source)).record(&mut tx).await?;
    tx.commit().await?;
    Ok(pb::StartConnectionResponse { authorization_url, state: state.reveal(), expire_time: Some(timestamp(expiry)) })
}

/// Checks a redirect URI, and keeps its spelling, since issuers compare it letter by letter.
fn redirect_uri(text: &str) -> Result<&str> {
    let url = address::url("redirect_uri", text)?;
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if url.fragment().is_some() || url.scheme() != "https" && !is_loopback || text.contains(char::is_whitespace) {
        return Err(Error::invalid("redirect_uri", "must be https://, or http:// on loopback, with no fragment"));
    }
    Ok(text)
}

/// Returns the member's connection that a consent renews, if there is one.
async fn to_renew(permit: &Permit<OwnRecords, Write>, source: Uuid, named: Option<Uuid>) -> Result<Option<Credential>> {
    let mut found = Credential::of_source(&mut *permit.read().await?, permit.member, source).await?;
    found.retain(|one| one.application_id.is_some() && named.is_none_or(|id| id == one.id));
    match found.len() {
        0 if named.is_some() => Err(credential::not_found()),
        0 | 1 => Ok(found.pop()),
        _ => {
            Err(Error::invalid("credential_id", "is required, since the member has several connections to the source"))
        }
    }
}

/// Chooses the application, and finds the resource and the scopes to ask for, which include `further_scopes`.
async fn terms(
    broker: &Broker,
    permit: &Permit<OwnRecords, Write>,
    reach: &Reach,
    redirect_uri: &str,
    further_scopes: &[String],
) -> Result<Terms> {
    // An application's own scopes and resource come before those that a server names.
    let with = |application: Application, scopes: &[String], resource: Option<&str>| {
        let scopes = if application.scopes.is_empty() { scopes } else { &application.scopes };
        let scopes = application::scopes("scopes", scopes.iter().chain(further_scopes))?;
        Ok(Terms { resource: application.resource.as_deref().or(resource).map(String::from), scopes, application })
    };
    let mut registered = Application::serving(&mut *permit.read().await?, &reach.destinations).await?;
    registered.retain(|application| application.redirect_uri.is_none());
    let Some(url) = &reach.mcp_server else {
        let remedy = format!(
            "the tenant has no OAuth application for {}; have an administrator register one with `custody application \
             add`, or enter a secret",
            reach.destinations.join(", ")
        );
        let latest = registered.into_iter().next().ok_or_else(|| Error::new(Reason::ApplicationNeeded, remedy))?;
        return with(latest, &[], None);
    };
    let server = match Protected::discover(broker, url.clone()).await {
        Ok(server) => server,
        // An administrator's application needs nothing from the server.
        Err(error) => {
            let latest = registered.into_iter().next().ok_or(error)?;
            return with(latest, &[], Some(url.as_str()));
        }
    };
    let issuer = &server.issuer;
    let is_at_issuer = |one: &Application| one.issuer.as_ref() == Some(&issuer.id) || one.token_url == issuer.token_url;
    if let Some(application) = registered.into_iter().find(is_at_issuer) {
        return with(application, &server.scopes, Some(&server.resource));
    }
    let scopes = application::scopes("scopes", server.scopes.iter().chain(further_scopes))?;
    let wanted = Wanted { destination: address::origin_of(url), redirect_uri, scopes: scopes.clone() };
    let application = application::register_automatically(broker, permit, issuer, wanted).await?;
    Ok(Terms { application, scopes, resource: Some(server.resource) })
}

impl Terms {
    fn url(&self, secret: &Secret, state: &Token, redirect_uri: &str) -> Result<String> {
        let not_a_url = |_| Error::internal("a checked URL does not parse");
        let page = AuthUrl::from_url(Url::parse(&self.application.authorization_url).map_err(not_a_url)?);
        let client = BasicClient::new(ClientId::new(self.application.client_id.clone()))
            .set_auth_uri(page)
            .set_redirect_uri(RedirectUrl::new(redirect_uri.to_owned()).map_err(not_a_url)?);
        let verifier = PkceCodeVerifier::new(application::verifier(secret, state)?.to_string());
        let request = client
            .authorize_url(|| CsrfToken::new(state.reveal()))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier))
            .add_scopes(self.scopes.iter().cloned().map(Scope::new));
        drop(zeroize::Zeroizing::new(verifier.into_secret()));
        let resource = self.resource.clone().map(|resource| ("resource".to_owned(), resource));
        let parameters = self.application.parameters().into_iter().chain(resource);
        Ok(parameters.fold(request, |request, (name, value)| request.add_extra_param(name, value)).url().0.into())
    }
}
