//! Storing a member's credentials for later calls, and replacing, listing and deleting them.

use std::collections::BTreeSet;

use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{
        ids::{self, MemberId},
        limits::over_quota,
        redaction::{Authored, Redacted},
        text,
    },
    peers::journal::{Allowed, OwnRecords, Permit, Write},
    record::{
        audit::{Action, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx, column,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{Credential, not_found};
use crate::{
    Broker,
    egress::address::{self, Origin},
    secret::{Keeper, Secret, Stored},
};

const DESTINATIONS: usize = 16;
const OPERATIONS: usize = 10_000;

/// Parses a list of from one to `most` values, and drops the duplicates.
fn set<T: Ord>(field: &str, given: &[String], most: usize, parse: fn(&str, &str) -> Result<T>) -> Result<Vec<T>> {
    if !(1..=most).contains(&given.len()) {
        return Err(Error::invalid(field, format!("must have from 1 to {most}")));
    }
    Ok(Vec::from_iter(given.iter().map(|one| parse(field, one)).collect::<Result<BTreeSet<_>>>()?))
}

/// What a new credential's row holds, besides where its secret is.
struct Described {
    name: Redacted<Authored>,
    kind: pb::SecretKind,
    destinations: Vec<Origin>,
    operations: Vec<Uuid>,
}

pub async fn remember(
    broker: &Broker,
    principal: &Principal,
    request: pb::RememberCredentialRequest,
) -> Result<Credential> {
    let secret = Secret::parse(request.secret)?;
    let mut given = request.credential.unwrap_or_default();
    let redactor = broker.redaction.current(broker.tenant_id(principal.tenant()).await?).await?;
    // A tenant can waive the redaction of secrets in its text, but the broker's database must never hold one.
    let described = Described {
        name: text::line(&broker.limits, &redactor.authored.without_waiver(), "credential.name", &given.name)?,
        destinations: set("credential.destinations", &given.destinations, DESTINATIONS, address::origin)?,
        operations: set("credential.operation_ids", &given.operation_ids, OPERATIONS, ids::parse)?,
        kind: secret.kind()?,
    };
    given.name = described.name.as_str().to_owned();
    let attempt = Attempt::new("RememberCredential", &request.request_id, &given)?;
    let permit = broker.journal.to_write_own(principal).await?;
    let commit = async |stored: Stored| {
        // The secret to remove afterwards, because no row refers to it. For a repeated request that is the new secret,
        // since `remember` does not run.
        let mut unused = Some(stored.clone());
        let remember = async |tx: &mut Tx| {
            insert(tx, permit.member, &described, &stored, broker.settings.quota.member_credentials).await?;
            unused = None;
            let event = permit.event(tx, Action::CredentialRemember, Resource::Credential(stored.row));
            Ok(Done::with(event).made(Made::id(stored.row)))
        };
        let read = async |tx: &mut Tx, made: Made| Credential::get(tx, permit.member, made.first_id()?).await;
        let credential = permit.begin().await?.once_then(attempt, remember, read).await?;
        Ok((credential, unused))
    };
    let stored = Stored { tenant: permit.tenant, row: Uuid::new_v4(), id: Uuid::new_v4(), replica: None };
    broker.secrets.put(stored, secret, commit).await
}

/// Adds a credential's row, unless its owner has `most` already.
async fn insert(tx: &mut Tx, owner: MemberId, described: &Described, stored: &Stored, most: u64) -> Result<()> {
    tx.lock(ids::hashed(&[b"credentials", owner.0.as_bytes()])).await?;
    let made = sql::query!(
            "INSERT INTO credential_broker.credentials (id, owner_id, name, rules_version, kind, destinations, operation_ids, secret_id)
             SELECT $2, $3, $4, $5, $6, $7, $8, $9
             WHERE (SELECT count(*) FROM credential_broker.credentials WHERE tenant_id = $1 AND owner_id = $3) < $10",
            stored.tenant, stored.row, owner, described.name.as_str(), described.name.rules_version(), described.kind as i32, &column(&described.destinations, |origin| origin.as_str().to_owned()), &described.operations,
            stored.id,
            most as i64,
        );
    if made.execute(&mut **tx).await?.rows_affected() == 0 {
        return Err(over_quota("the member", most, "credentials", "forget one", "member_credentials"));
    }
    Ok(())
}

pub async fn replace(
    broker: &Broker,
    principal: &Principal,
    mut request: pb::ReplaceCredentialRequest,
) -> Result<Credential> {
    let secret = Secret::parse(request.secret.take())?;
    let id = ids::parse("credential_id", &request.credential_id)?;
    let attempt = Attempt::of(&request)?;
    let kind = secret.kind()?;

    let permit = broker.journal.to_write_own(principal).await?;
    Credential::get(&mut *permit.read().await?, permit.member, id).await?;
    let commit = async |stored: Stored| {
        // The secret to remove afterwards, because no row refers to it. For a repeated request that is the new secret,
        // since `replace` does not run. Otherwise `replace` changes this to the credential's old secret.
        let mut unused = Some(stored.clone());
        let replace = async |tx: &mut Tx| {
            let old = sql::query_scalar!(
                r#"WITH before AS (SELECT secret_id FROM credential_broker.credentials
                            WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 FOR UPDATE)
               UPDATE credential_broker.credentials SET secret_id = $4, kind = $5, renewal_time = NULL, update_time = clock_timestamp()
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
    broker
        .secrets
        .put(Stored { tenant: permit.tenant, row: id, id: Uuid::new_v4(), replica: None }, secret, commit)
        .await
}

pub async fn list(
    broker: &Broker,
    permit: &Allowed,
    request: pb::ListCredentialsRequest,
) -> Result<pb::ListCredentialsResponse> {
    let pager = Pager::new(&broker.limits, &request, &format!("credentials {}", permit.member))?;
    let rows = sql::query_as!(
        Credential,
        "SELECT id, name, kind, destinations, operation_ids, create_time, update_time FROM credential_broker.credentials
         WHERE tenant_id = $1 AND owner_id = $2 AND (create_time, id) < ($3, $4) ORDER BY create_time DESC, id DESC LIMIT $5",
        permit.tenant,
        permit.member,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **permit.read().await?).await?;
    let (credentials, next_page_token) = pager.page_of(rows, |row| Cursor::at_time(row.create_time, row.id));
    Ok(pb::ListCredentialsResponse { credentials, next_page_token })
}

/// Deletes a credential. Returns false if the member had no such credential.
pub async fn forget(broker: &Broker, permit: &Permit<OwnRecords, Write>, id: Uuid) -> Result<bool> {
    let mut tx = permit.begin().await?;
    let old = sql::query_scalar!(
        r#"DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 RETURNING secret_id AS "secret_id!""#,
        permit.tenant,
        id,
        permit.member,
    );
    let Some(old) = old.fetch_optional(&mut **tx).await? else { return Ok(false) };
    let old = Keeper::discard(&mut tx, Some(Stored { tenant: permit.tenant, row: id, id: old, replica: None })).await?;
    Act::new(Kind::CredentialEnd, id).record(&mut tx).await?;
    permit.event(&tx, Action::CredentialForget, Resource::Credential(id)).record(&mut tx).await?;
    tx.commit().await?;
    broker.secrets.remove_soon(old).await;
    Ok(true)
}
