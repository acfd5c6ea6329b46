//! Exchanges a consent's code, and stores the tokens as the member's connection.

use std::time::Duration;

use custody_proto::credential_broker::v1::{self as pb, SecretKind};
use custody_runtime::{
    Error, Reason, Result,
    background::Task,
    call::{caller::Principal, token::Token},
    input::redaction::{Authored, Redacted},
    peers::journal::{OwnRecords, Permit, Write},
    record::audit::{Action, Resource},
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use url::Url;
use uuid::Uuid;
use zeroize::Zeroizing;

use crate::{
    Broker,
    application::{self, Application},
    credential::{self, Credential, Described},
    secret::{self, Ask, Code, Keeper, Secret, Stored},
};

struct Consent {
    source_id: Uuid,
    application_id: Uuid,
    is_another: bool,
    credential_id: Option<Uuid>,
    redirect_uri: String,
    scopes: Vec<String>,
    resource: Option<String>,
}

pub async fn finish(
    broker: &Broker,
    principal: &Principal,
    mut request: pb::FinishConnectionRequest,
) -> Result<Credential> {
    let code = Zeroizing::new(request.code.take().unwrap_or_default().value.clone());
    if code.is_empty() || code.len() > 8 << 10 {
        return Err(Error::invalid("code", "must be 1 byte to 8 KiB; if the redirect has an `error`, start again"));
    }
    let name = credential::name(broker, principal, "name", &request.name).await?;
    request.name = name.as_str().to_owned();
    let attempt = Attempt::of(&request)?;
    let state = Token::shown(std::mem::take(&mut request.state));
    let permit = broker.journal.to_write_own(principal).await?;

    let mut tx = permit.begin().await?;
    if let Some(made) = attempt.earlier(&mut tx, permit.member).await? {
        return Credential::get(&mut tx, permit.member, made.first_id()?).await;
    }
    let consent = sql::query_as!(
        Consent,
        "DELETE FROM credential_broker.consents WHERE tenant_id = $1 AND member_id = $2 AND state_digest = $3 AND expire_time > now()
         RETURNING source_id, application_id, is_another, credential_id, redirect_uri, scopes, resource",
        permit.tenant,
        permit.member,
        &state.digest()[..],
    );
    let consent = consent.fetch_optional(&mut **tx).await?;
    let application = match &consent {
        Some(consent) => Application::find(&mut tx, consent.application_id).await?,
        None => None,
    };
    tx.commit().await?;
    let Some((consent, application)) = consent.zip(application) else {
        permit.record_denial(Action::ConnectionFinish, Resource::Tenant).await?;
        return Err(invalid("this member has no such state, since it was used, has expired or was never theirs"));
    };
    if let Err(refusal) = check_answer(&request, &consent, &application) {
        permit.record_denial(Action::ConnectionFinish, Resource::Source(consent.source_id)).await?;
        return Err(refusal);
    }

    // The rest runs as a task, so that tokens which were issued are stored even if the caller hangs up.
    let finishing = Finishing { broker: broker.clone(), permit, consent, application, name };
    Task::start(async move { finishing.store(finishing.exchange(code, &state).await?, attempt).await }).result().await
}

/// Refuses an answer that did not come from where the member was sent. Otherwise one issuer could have a code that is
/// meant for another sent to itself.
fn check_answer(request: &pb::FinishConnectionRequest, consent: &Consent, application: &Application) -> Result<()> {
    if !request.redirect_uri.is_empty() && request.redirect_uri != consent.redirect_uri {
        return Err(invalid("the browser came back to another redirect URI than it was given"));
    }
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    let endpoints = [&application.authorization_url, &application.token_url];
    let cause = match (request.issuer.as_str(), &application.issuer) {
        ("", _) if application.sends_issuer => "does not name its issuer, as this one's do; pass on `iss`",
        ("", _) => return Ok(()),
        (named, Some(known)) if named == known => return Ok(()),
        (named, None) if endpoints.into_iter().any(|endpoint| origin(endpoint) == origin(named)) => return Ok(()),
        _ => "names another issuer than the member was sent to",
    };
    Err(Error::new(Reason::IssuerMismatch, format!("the code was not used, since the redirect {cause}")))
}

struct Finishing {
    broker: Broker,
    permit: Permit<OwnRecords, Write>,
    consent: Consent,
    application: Application,
    name: Redacted<Authored>,
}

impl Finishing {
    async fn exchange(&self, code: Zeroizing<String>, state: &Token) -> Result<Secret> {
        let Self { broker, permit, consent, application, .. } = self;
        let keys = application::secret(broker, permit.tenant, application.id).await?;
        let keys = keys.ok_or_else(application::secret_lost)?;
        let verifier = application::verifier(&keys, state)?;
        let code = Code { code, verifier, redirect_uri: consent.redirect_uri.clone() };
        let exchanged = application.client(keys, consent.resource.as_deref())?.exchange(broker, Ask::Code(&code)).await;
        let refusal = match exchanged.map_err(|error| error.adding("start the connection again"))? {
            Ok(secret) => return Ok(secret),
            Err(refusal) => refusal,
        };
        application.needs_administrator(&refusal)?;
        Err(invalid(&refusal.to_string()))
    }

    async fn store(&self, secret: Secret, attempt: Attempt) -> Result<Credential> {
        let Self { broker, permit, consent, .. } = self;
        let row = match consent.credential_id {
            Some(id) => Some(id),
            None if consent.is_another => None,
            // The member may have finished another consent since this one began.
            None => {
                let known = Credential::of_source(&mut *permit.read().await?, permit.member, consent.source_id).await?;
                known.iter().find(|one| one.application_id.is_some()).map(|one| one.id)
            }
        };
        let stored =
            Stored { tenant: permit.tenant, row: row.unwrap_or_else(Uuid::new_v4), id: Uuid::new_v4(), replica: None };
        let commit = async |stored: Stored| {
            let mut unused = Some(stored.clone());
            let connect = async |tx: &mut Tx| {
                unused = self.write(tx, &stored, row.is_some()).await?;
                let event = permit.event(tx, Action::ConnectionFinish, Resource::Credential(stored.row));
                Ok(Done::with(event).made(Made::id(stored.row)))
            };
            let read = async |tx: &mut Tx, made: Made| Credential::get(tx, permit.member, made.first_id()?).await;
            let credential = permit.begin().await?.once_then(attempt, connect, read).await?;
            Ok((credential, unused))
        };
        let stored = broker.secrets.put(stored, secret.clone(), commit).await;
        // After an outage the commit may have happened all the same. After a refusal nobody has the tokens.
        if stored.as_ref().is_err_and(|error| !error.is_outage() && error.reason() != Reason::DeadlineExceeded) {
            drop(secret::revoke(broker, permit.tenant, secret).await);
        }
        stored
    }

    /// Writes the connection's row, and returns the secret that it had, if that can be removed at once.
    async fn write(&self, tx: &mut Tx, stored: &Stored, renews: bool) -> Result<Option<Stored>> {
        let Self { broker, permit, consent, application, name } = self;
        if !renews {
            let described = Described {
                name: name.clone(),
                kind: SecretKind::Oauth,
                destinations: application.destinations.clone(),
                operations: Vec::new(),
                source: Some(consent.source_id),
                application: Some(application.id),
                scopes: consent.scopes.clone(),
            };
            return described.insert(broker, tx, permit.member, stored).await.map(|()| None);
        }
        let old = sql::query!(
            r#"WITH before AS (SELECT secret_id, application_id FROM credential_broker.credentials
                               WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 FOR UPDATE)
               UPDATE credential_broker.credentials
               SET secret_id = $4, application_id = $5, destinations = $6, scopes = $7, lapsed = false, renewal_time = NULL,
                   name = CASE $8::text WHEN '' THEN name ELSE $8 END,
                   rules_version = CASE $8::text WHEN '' THEN rules_version ELSE $9 END, update_time = clock_timestamp()
               FROM before WHERE tenant_id = $1 AND id = $2
               RETURNING before.secret_id AS "secret_id!",
                   (SELECT client_id FROM credential_broker.applications WHERE tenant_id = $1 AND id = before.application_id)"#,
            permit.tenant,
            stored.row,
            permit.member,
            stored.id,
            application.id,
            &application.destinations,
            &consent.scopes,
            name.as_str(),
            name.rules_version(),
        );
        let old = old.fetch_optional(&mut **tx).await?.ok_or_else(|| invalid("the connection has been forgotten"))?;
        let replaced = Stored { id: old.secret_id, ..stored.clone() };
        // Many issuers would end the new tokens with the old ones, if both are the same client's.
        if old.client_id.is_some_and(|client_id| client_id != application.client_id) {
            return Keeper::discard_connection(tx, &replaced, Duration::ZERO).await.map(|()| None);
        }
        Keeper::discard(tx, Some(replaced)).await
    }
}

fn invalid(cause: &str) -> Error {
    Error::new(Reason::ConsentInvalid, format!("{cause}; start the connection again"))
}
