//! OAuth applications: the clients that a tenant has at issuers, through which members connect.
//!
//! Only an application's secret can change, and its id is never reused. So nobody can point an application at another
//! endpoint, and have members' refresh tokens sent there.

mod automatic;
mod grpc;
mod keys;
mod manage;
mod parse;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use custody_proto::{credential_broker::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    input::{
        ids::{self, TenantId},
        limits::over_quota,
    },
    record::ledger::{Act, Kind},
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{
    Broker,
    secret::{Keeper, Stored},
};

pub use self::{
    automatic::{Wanted, register_automatically},
    keys::{secret, secret_lost, verifier},
    parse::scopes,
};

#[derive(Clone, Default)]
pub struct Application {
    pub id: Uuid,
    pub destinations: Vec<String>,
    pub client_id: String,
    pub issuer: Option<String>,
    pub sends_issuer: bool,
    pub authorization_url: String,
    pub token_url: String,
    pub revocation_url: Option<String>,
    pub scopes: Vec<String>,
    pub resource: Option<String>,
    parameters: String,
    pub secret_in_body: bool,
    /// Set if the broker registered the application itself.
    pub redirect_uri: Option<String>,
    secret_id: Uuid,
    create_time: DateTime<Utc>,
    update_time: DateTime<Utc>,
}

impl Application {
    /// Returns the tenant's applications, latest first: the one with `id` if that is given, and otherwise all.
    async fn select(tx: &mut Tx, id: Option<Uuid>) -> Result<Vec<Self>> {
        let found = sql::query_as!(
            Self,
            "SELECT id, destinations, client_id, issuer, sends_issuer, authorization_url, token_url, revocation_url, scopes,
                    resource, parameters, secret_in_body, redirect_uri, secret_id, create_time, update_time
             FROM credential_broker.applications WHERE tenant_id = $1 AND ($2::uuid IS NULL OR id = $2)
             ORDER BY create_time DESC, id DESC",
            tx.tenant(),
            id,
        );
        Ok(found.fetch_all(&mut **tx).await?)
    }

    pub async fn find(tx: &mut Tx, id: Uuid) -> Result<Option<Self>> {
        Ok(Self::select(tx, Some(id)).await?.pop())
    }

    /// Returns the applications whose tokens may go to one of `destinations`, latest first.
    pub async fn serving(tx: &mut Tx, destinations: &[String]) -> Result<Vec<Self>> {
        let mut found = Self::select(tx, None).await?;
        found.retain(|one| one.destinations.iter().any(|destination| destinations.contains(destination)));
        Ok(found)
    }

    pub async fn any_serves(tx: &mut Tx, destination: &str) -> Result<bool> {
        let found = sql::query!(
            "SELECT id FROM credential_broker.applications WHERE tenant_id = $1 AND $2 = ANY (destinations) LIMIT 1",
            tx.tenant(),
            destination,
        );
        Ok(found.fetch_optional(&mut **tx).await?.is_some())
    }

    /// Returns the further parameters of the consent page.
    pub fn parameters(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(self.parameters.as_bytes()).into_owned().collect()
    }

    fn stored(&self, tenant: TenantId) -> Stored {
        Stored { tenant, row: self.id, id: self.secret_id, replica: None }
    }

    async fn insert(&self, broker: &Broker, tx: &mut Tx) -> Result<()> {
        lock(tx).await?;
        automatic::delete_unused(tx).await?;
        let most = broker.settings.quota.tenant_applications;
        let made = sql::query!(
            "INSERT INTO credential_broker.applications
                 (id, destinations, client_id, issuer, sends_issuer, authorization_url, token_url, revocation_url, scopes,
                  resource, parameters, secret_in_body, redirect_uri, secret_id)
             SELECT $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16
             WHERE (SELECT count(*) FROM credential_broker.applications WHERE tenant_id = $1) < $2",
            tx.tenant(),
            most as i64,
            self.id,
            &self.destinations,
            self.client_id,
            self.issuer,
            self.sends_issuer,
            self.authorization_url,
            self.token_url,
            self.revocation_url,
            &self.scopes,
            self.resource,
            self.parameters,
            self.secret_in_body,
            self.redirect_uri,
            self.secret_id,
        );
        if made.execute(&mut **tx).await?.rows_affected() == 0 {
            return Err(over_quota("the tenant", most, "applications", "delete one", "tenant_applications"));
        }
        Ok(())
    }
}

/// Deletes an application, and queues the removal of its secret. Returns that secret, or `None` if there was no such
/// application.
pub async fn remove(tx: &mut Tx, id: Uuid) -> Result<Option<Stored>> {
    let tenant = tx.tenant();
    let secret = sql::query_scalar!(
        "DELETE FROM credential_broker.applications WHERE tenant_id = $1 AND id = $2 RETURNING secret_id",
        tenant,
        id
    );
    let secret = secret.fetch_optional(&mut **tx).await?;
    Keeper::discard(tx, secret.map(|secret| Stored { tenant, row: id, id: secret, replica: None })).await
}

/// Does what [`remove`] does, and records it so that no restore undoes it.
async fn delete(tx: &mut Tx, id: Uuid) -> Result<Option<Stored>> {
    lock(tx).await?;
    let Some(stored) = remove(tx, id).await? else { return Ok(None) };
    Act::new(Kind::CredentialEnd, id).record(tx).await.map(|()| Some(stored))
}

/// Locks a tenant's applications. They change one transaction at a time, so that their quota holds.
async fn lock(tx: &mut Tx) -> Result<()> {
    tx.lock(ids::hashed(&[b"applications", tx.tenant().0.as_bytes()])).await
}

fn not_found() -> Error {
    Error::new(Reason::ApplicationNotFound, "the tenant has no such application; list its applications")
}

impl From<Application> for pb::Application {
    fn from(row: Application) -> Self {
        Self {
            authorization_parameters: row.parameters().into_iter().collect(),
            id: row.id.to_string(),
            destinations: row.destinations,
            client_id: row.client_id,
            issuer: row.issuer.unwrap_or_default(),
            authorization_url: row.authorization_url,
            token_url: row.token_url,
            revocation_url: row.revocation_url.unwrap_or_default(),
            scopes: row.scopes,
            resource: row.resource.unwrap_or_default(),
            secret_in_body: row.secret_in_body,
            redirect_uri: row.redirect_uri.unwrap_or_default(),
            create_time: Some(timestamp(row.create_time)),
            update_time: Some(timestamp(row.update_time)),
        }
    }
}
