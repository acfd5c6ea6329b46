//! Remembering, replacing, listing and forgetting.

use std::collections::BTreeSet;

use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Result,
    audit::{Action, Resource},
    caller::Principal,
    ids,
    ledger::{Act, Kind},
    limits::over_quota,
    paging::{Cursor, Pager},
    store::requests::{Attempt, Made},
    text,
};
use uuid::Uuid;

use super::{Credential, not_found};
use crate::{
    Broker,
    access::Permit,
    egress::address,
    secret::{Keeper, Secret, Stored},
};

const DESTINATIONS: usize = 16;
const OPERATIONS: usize = 10_000;

/// From one to `most`, each once.
fn set<T: Ord>(field: &str, given: &[String], most: usize, parse: fn(&str, &str) -> Result<T>) -> Result<Vec<T>> {
    if !(1..=most).contains(&given.len()) {
        return Err(Error::invalid(field, format!("must have from 1 to {most}")));
    }
    Ok(Vec::from_iter(given.iter().map(|one| parse(field, one)).collect::<Result<BTreeSet<_>>>()?))
}

pub async fn remember(
    broker: &Broker,
    principal: &Principal,
    request: pb::RememberCredentialRequest,
) -> Result<Credential> {
    let (secret, mut given) = (Secret::parse(request.secret)?, request.credential.unwrap_or_default());
    let rules = broker.journal.rules(principal.tenant()).await?;
    // A waiver is for pasted text. No secret of the broker's is ever in its database.
    let name =
        text::line(&broker.limits, &rules.authored.clone().with_secrets_waived(false), "credential.name", &given.name)?;
    given.name = name.as_str().to_owned();
    let destinations = set("credential.destinations", &given.destinations, DESTINATIONS, address::origin)?;
    let operations = set("credential.operation_ids", &given.operation_ids, OPERATIONS, ids::parse)?;
    let (attempt, kind) = (Attempt::new("RememberCredential", &request.request_id, &given)?, secret.kind()?);

    let permit = broker.journal.act(principal).await?;
    let stored = Stored { tenant: permit.tenant, row: Uuid::new_v4(), id: Uuid::new_v4(), replica: None };
    let commit = async |stored: Stored| {
        let (mut tx, owner) = (broker.journal.act(principal).await?.begin(&broker.db).await?, permit.member);
        if let Some(made) = attempt.earlier(&mut tx, owner.0).await? {
            return Ok((Credential::get(&mut tx, owner, made.first_id()?).await?, Some(stored)));
        }
        custody_runtime::lifecycle::refuse_if_erased(&mut tx, &[owner.0]).await?;
        tx.take_turn(ids::hashed(&[b"credentials", owner.0.as_bytes()])).await?;
        let most = broker.settings.quota.member_credentials;
        let made = sqlx::query!(
            "INSERT INTO credential_broker.credentials (id, owner_id, name, rules_version, kind, destinations, operation_ids, secret_id)
             SELECT $2, $3, $4, $5, $6, $7, $8, $9
             WHERE (SELECT count(*) FROM credential_broker.credentials WHERE tenant_id = $1 AND owner_id = $3) < $10",
            permit.tenant.0,
            stored.row,
            owner.0,
            given.name,
            name.rules_version(),
            kind as i32,
            &destinations,
            &operations,
            stored.id,
            most as i64,
        );
        if made.execute(&mut *tx).await?.rows_affected() == 0 {
            return Err(over_quota("the member", most, "credentials", "forget one", "member_credentials"));
        }
        permit.event(&tx, Action::CredentialRemember, Resource::Credential(stored.row)).record(&mut tx).await?;
        attempt.record(&mut tx, owner.0, Made::id(stored.row)).await?;
        let credential = Credential::get(&mut tx, owner, stored.row).await?;
        tx.commit().await.map(|()| (credential, None))
    };
    broker.secrets.put(stored, secret, commit).await
}

pub async fn replace(
    broker: &Broker,
    principal: &Principal,
    mut request: pb::ReplaceCredentialRequest,
) -> Result<Credential> {
    let (secret, id) = (Secret::parse(request.secret.take())?, ids::parse("credential_id", &request.credential_id)?);
    let (attempt, kind) = (Attempt::new("ReplaceCredential", &request.request_id, &request)?, secret.kind()?);

    let permit = broker.journal.act(principal).await?;
    Credential::get(&mut permit.begin(&broker.db).await?, permit.member, id).await?;
    let commit = async |stored: Stored| {
        let (mut tx, owner) = (broker.journal.act(principal).await?.begin(&broker.db).await?, permit.member);
        if attempt.earlier(&mut tx, owner.0).await?.is_some() {
            return Ok((Credential::get(&mut tx, owner, id).await?, Some(stored)));
        }
        let old = sqlx::query_scalar!(
            r#"WITH before AS (SELECT secret_id FROM credential_broker.credentials
                            WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 FOR UPDATE)
               UPDATE credential_broker.credentials SET secret_id = $4, kind = $5, renewal_time = NULL, update_time = clock_timestamp()
               FROM before WHERE tenant_id = $1 AND id = $2 RETURNING before.secret_id AS "secret_id!""#,
            permit.tenant.0,
            id,
            owner.0,
            stored.id,
            kind as i32,
        );
        let old = Stored { id: old.fetch_optional(&mut *tx).await?.ok_or_else(not_found)?, ..stored };
        let old = Keeper::discard(&mut tx, Some(old)).await?;
        permit.event(&tx, Action::CredentialReplace, Resource::Credential(id)).record(&mut tx).await?;
        attempt.record(&mut tx, owner.0, Made::id(id)).await?;
        let credential = Credential::get(&mut tx, owner, id).await?;
        tx.commit().await.map(|()| (credential, old))
    };
    broker
        .secrets
        .put(Stored { tenant: permit.tenant, row: id, id: Uuid::new_v4(), replica: None }, secret, commit)
        .await
}

pub async fn list(
    broker: &Broker,
    permit: Permit,
    request: pb::ListCredentialsRequest,
) -> Result<pb::ListCredentialsResponse> {
    let pager =
        Pager::new(&broker.limits, &format!("credentials {}", permit.member), request.page_size, &request.page_token)?;
    let rows = sqlx::query_as!(
        Credential,
        "SELECT id, name, kind, destinations, operation_ids, create_time, update_time FROM credential_broker.credentials
         WHERE tenant_id = $1 AND owner_id = $2 AND (create_time, id) < ($3, $4) ORDER BY create_time DESC, id DESC LIMIT $5",
        permit.tenant.0,
        permit.member.0,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut *permit.begin(&broker.db).await?).await?;
    let (credentials, next_page_token) =
        pager.page(rows.into_iter().map(|row| (Cursor::at_time(row.create_time, row.id), row.into_proto())));
    Ok(pb::ListCredentialsResponse { credentials, next_page_token })
}

/// False if the member had no such credential.
pub async fn forget(broker: &Broker, permit: Permit, id: Uuid) -> Result<bool> {
    let mut tx = permit.begin(&broker.db).await?;
    let old = sqlx::query_scalar!(
        r#"DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 RETURNING secret_id AS "secret_id!""#,
        permit.tenant.0,
        id,
        permit.member.0,
    );
    let Some(old) = old.fetch_optional(&mut *tx).await? else { return Ok(false) };
    let old = Keeper::discard(&mut tx, Some(Stored { tenant: permit.tenant, row: id, id: old, replica: None })).await?;
    Act::new(Kind::CredentialEnd, id).record(&mut tx).await?;
    permit.event(&tx, Action::CredentialForget, Resource::Credential(id)).record(&mut tx).await?;
    tx.commit().await?;
    broker.secrets.remove_soon(old).await;
    Ok(true)
}
