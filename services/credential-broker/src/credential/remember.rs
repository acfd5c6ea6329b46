//! Stores a member's credential for later calls, and binds one to a source.

use std::collections::BTreeSet;

use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::caller::Principal,
    input::{
        ids::{self, MemberId},
        limits::over_quota,
        redaction::{Authored, Redacted},
        text,
    },
    record::audit::{Action, Resource},
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{Credential, not_bound};
use crate::{
    Broker,
    egress::address,
    secret::{Secret, Stored},
    source,
};

const OPERATIONS: usize = 10_000;

/// What a new credential's row holds, besides where its secret is.
pub struct Described {
    pub name: Redacted<Authored>,
    pub kind: pb::SecretKind,
    pub destinations: Vec<String>,
    pub operations: Vec<Uuid>,
    pub source: Option<Uuid>,
    pub application: Option<Uuid>,
    pub scopes: Vec<String>,
}

/// Redacts a credential's name. A tenant can waive the redaction of secrets in its text, but the broker's database must
/// never hold one.
pub async fn name(broker: &Broker, principal: &Principal, field: &str, name: &str) -> Result<Redacted<Authored>> {
    let redactor = broker.redaction.current(broker.tenant_id(principal.tenant()).await?).await?;
    text::line(&broker.limits, &redactor.authored.without_waiver(), field, name)
}

pub async fn remember(
    broker: &Broker,
    principal: &Principal,
    request: pb::RememberCredentialRequest,
) -> Result<Credential> {
    let secret = Secret::parse(request.secret)?;
    let mut given = request.credential.unwrap_or_default();
    let name = name(broker, principal, "credential.name", &given.name).await?;
    let source = ids::parse_optional("credential.source_id", &given.source_id)?;
    let stated = (source.is_none() || !given.destinations.is_empty())
        .then(|| address::destinations("credential.destinations", &given.destinations))
        .transpose()?;
    if given.operation_ids.len() > OPERATIONS || given.operation_ids.is_empty() && source.is_none() {
        let problem = format!("must have at most {OPERATIONS}, and at least one unless `source_id` is set");
        return Err(Error::invalid("credential.operation_ids", problem));
    }
    let operations = given.operation_ids.iter().map(|id| ids::parse("credential.operation_ids", id));
    let operations = Vec::from_iter(operations.collect::<Result<BTreeSet<_>>>()?);
    given.name = name.as_str().to_owned();
    let attempt = Attempt::new("RememberCredential", &request.request_id, &given)?;

    let permit = broker.journal.to_write_own(principal).await?;
    let reached = match source {
        Some(id) => source::reach(broker, &permit, id).await?.destinations,
        None => Vec::new(),
    };
    let destinations = stated.map_or_else(|| address::destinations("credential.destinations", &reached), Ok)?;
    let kind = secret.kind()?;
    let described = Described { name, kind, destinations, operations, source, application: None, scopes: Vec::new() };
    let commit = async |stored: Stored| {
        // The secret to remove afterwards, because no row refers to it. For a repeated request that is the new secret,
        // since `remember` does not run.
        let mut unused = Some(stored.clone());
        let remember = async |tx: &mut Tx| {
            described.insert(broker, tx, permit.member, &stored).await?;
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

/// Checks that a member may have one more credential. No other is added for them until `tx` ends.
pub async fn admit(broker: &Broker, tx: &mut Tx, owner: MemberId) -> Result<()> {
    tx.lock(ids::hashed(&[b"credentials", owner.0.as_bytes()])).await?;
    let count = sql::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM credential_broker.credentials WHERE tenant_id = $1 AND owner_id = $2"#,
        tx.tenant(),
        owner
    );
    let most = broker.settings.quota.member_credentials;
    if count.fetch_one(&mut **tx).await? as u64 >= most {
        return Err(over_quota("the member", most, "credentials", "forget one", "member_credentials"));
    }
    Ok(())
}

impl Described {
    pub async fn insert(&self, broker: &Broker, tx: &mut Tx, owner: MemberId, stored: &Stored) -> Result<()> {
        admit(broker, tx, owner).await?;
        sql::query!(
            "INSERT INTO credential_broker.credentials
                 (id, owner_id, name, rules_version, kind, destinations, operation_ids, source_id, application_id, scopes, secret_id)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
            stored.row,
            owner,
            self.name.as_str(),
            self.name.rules_version(),
            self.kind as i32,
            &self.destinations,
            &self.operations,
            self.source,
            self.application,
            &self.scopes,
            stored.id,
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }
}

pub async fn bind(broker: &Broker, principal: &Principal, request: pb::BindCredentialRequest) -> Result<Credential> {
    let id = ids::parse("credential_id", &request.credential_id)?;
    let source = ids::parse("source_id", &request.source_id)?;
    let permit = broker.journal.to_write_own(principal).await?;
    let reach = source::reach(broker, &permit, source).await?;

    let mut tx = permit.begin().await?;
    let bound = sql::query!(
        "UPDATE credential_broker.credentials c SET source_id = $4
         WHERE tenant_id = $1 AND id = $2 AND owner_id = $3 AND destinations && $5
           AND NOT EXISTS (SELECT FROM credential_broker.sources WHERE tenant_id = $1 AND id = c.source_id)",
        permit.tenant,
        id,
        permit.member,
        source,
        &reach.destinations,
    );
    if bound.execute(&mut **tx).await?.rows_affected() > 0 {
        permit.event(&tx, Action::CredentialBind, Resource::Credential(id)).record(&mut tx).await?;
    }
    let credential = Credential::get(&mut tx, permit.member, id).await?;
    match credential.source_id {
        Some(bound) if bound == source => tx.commit().await.map(|()| credential),
        Some(_) => Err(not_bound("source")),
        None => Err(not_bound("source's destination")),
    }
}
