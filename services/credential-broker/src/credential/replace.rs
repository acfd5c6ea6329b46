//! Gives a remembered credential a new secret.

use custody_proto::credential_broker::v1::{self as pb, SecretKind, secret::Kind};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::ids,
    peers::journal::{OwnRecords, Permit, Write},
    record::audit::{Action, Resource},
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{Credential, not_found};
use crate::{
    Broker,
    secret::{Keeper, Lease, Secret, Stored},
};

pub async fn replace(
    broker: &Broker,
    principal: &Principal,
    mut request: pb::ReplaceCredentialRequest,
) -> Result<Credential> {
    let secret = Secret::parse(request.secret.take())?;
    let id = ids::parse("credential_id", &request.credential_id)?;
    let attempt = Attempt::of(&request)?;

    let permit = broker.journal.to_write_own(principal).await?;
    let mut tx = permit.read().await?;
    let old = Credential::get(&mut tx, permit.member, id).await?;
    if attempt.earlier(&mut tx, permit.member).await?.is_some() {
        return Ok(old);
    }
    drop(tx);
    if old.application_id.is_some() {
        return Err(Error::invalid("credential_id", "names a connection, which is renewed by connecting again"));
    }
    if old.kind != SecretKind::Oauth as i32 || secret.kind()? != SecretKind::Oauth || secret.open()?.can_refresh() {
        return store(broker, &permit, id, secret, attempt).await;
    }
    // The lease keeps a call from spending the refresh token while it is copied.
    let stored = Stored { tenant: permit.tenant, row: id, id: old.secret_id, replica: None };
    let lease = Lease::take(broker, &stored).await?;
    let replaced = async {
        let secret = match broker.secrets.latest(&stored).await {
            Ok((old, _)) => keeping_grant(&old, secret)?,
            Err(error) if error.reason() == Reason::CredentialNeeded => secret,
            Err(error) => return Err(error),
        };
        store(broker, &permit, id, secret, attempt).await
    };
    let replaced = replaced.await;
    lease.release().await;
    replaced
}

/// Gives a new OAuth client the refresh token of the old one. Without it, calls would be made as the application, and
/// no longer as the member.
fn keeping_grant(old: &Secret, new: Secret) -> Result<Secret> {
    let (old, mut bundle) = (old.open()?, new.open()?);
    let (Some(was), Some(Kind::Oauth(client))) = (old.oauth().filter(|_| old.can_refresh()), &mut bundle.secret.kind)
    else {
        return Ok(new);
    };
    if (&was.token_url, &was.client_id) != (&client.token_url, &client.client_id) {
        let problem = "is required with another token_url or client_id, or calls would be made as the application";
        return Err(Error::invalid("secret.oauth.refresh_token", problem));
    }
    (client.refresh_token, client.dpop) = (was.refresh_token.clone(), was.dpop);
    if client.scopes.is_empty() {
        client.scopes.clone_from(&was.scopes);
    }
    if client.resource.is_empty() {
        client.resource.clone_from(&was.resource);
    }
    bundle.dpop_key.clone_from(&old.dpop_key);
    Secret::seal(&bundle)
}

async fn store(
    broker: &Broker,
    permit: &Permit<OwnRecords, Write>,
    id: Uuid,
    secret: Secret,
    attempt: Attempt,
) -> Result<Credential> {
    let kind = secret.kind()?;
    let commit = async |stored: Stored| {
        // The secret to remove afterwards, because no row refers to it. For a repeated request that is the new secret,
        // since `replace` does not run. Otherwise `replace` changes this to the credential's old secret.
        let mut unused = Some(stored.clone());
        let replace = async |tx: &mut Tx| {
            let old = sql::query_scalar!(
                r#"WITH before AS (SELECT secret_id FROM credential_broker.credentials
                                   WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 FOR UPDATE)
                   UPDATE credential_broker.credentials
                   SET secret_id = $4, kind = $5, lapsed = false, renewal_time = NULL, update_time = clock_timestamp()
                   FROM before WHERE tenant_id = $1 AND id = $2 RETURNING before.secret_id AS "secret_id!""#,
                permit.tenant,
                id,
                permit.member,
                stored.id,
                kind as i32,
            );
            let old = Stored { id: old.fetch_optional(&mut **tx).await?.ok_or_else(not_found)?, ..stored.clone() };
            unused = Keeper::discard(tx, Some(old)).await?;
            Ok(Done::with(permit.event(tx, Action::CredentialReplace, Resource::Credential(id))).made(Made::id(id)))
        };
        let read = async |tx: &mut Tx, _| Credential::get(tx, permit.member, id).await;
        let credential = permit.begin().await?.once_then(attempt, replace, read).await?;
        Ok((credential, unused))
    };
    let stored = Stored { tenant: permit.tenant, row: id, id: Uuid::new_v4(), replica: None };
    broker.secrets.put(stored, secret, commit).await
}
