//! A member, a mock API whose operations are approved, and secrets to call it with.

use std::collections::HashMap;

use anyhow::Result;
use custody_client::{Member, broker::Invoked};
pub use custody_proto::credential_broker::v1::{self as bpb, CallStatus, secret::Kind};
use custody_proto::credential_broker::v1::{Operation, OperationState, reserve_call_request::Credential};
use futures::TryStreamExt;
use reqwest::Method;
use serde_json::Value;

use crate::{Fleet, Tenant, api::Api};

/// Arguments for `getItem`, and for `createItem`.
pub const ITEM: &str = r#"{"id": "7"}"#;
pub const NEW_ITEM: &str = r#"{"body": {"name": "bolt"}}"#;
pub const ONCE: Option<Credential> = Some(Credential::UseOnce(true));

pub fn secret(kind: Kind) -> bpb::Secret {
    bpb::Secret { kind: Some(kind), ..Default::default() }
}

pub fn bearer(token: &str) -> bpb::Secret {
    secret(Kind::Bearer(token.into()))
}

pub fn api_key(key: &str, place: bpb::KeyPlace, name: &str) -> bpb::Secret {
    secret(Kind::ApiKey(bpb::ApiKey { key: Some(key.into()), place: place.into(), name: name.into() }))
}

/// Returns an OAuth client whose secret is `client-secret`, and which has no refresh token.
pub fn oauth_client(issuer: &Api) -> bpb::OAuth {
    let token_url = format!("{}/token", issuer.url);
    bpb::OAuth { token_url, client_id: "app".into(), client_secret: Some("client-secret".into()), ..Default::default() }
}

pub fn using(credential: &bpb::Credential) -> Option<Credential> {
    Some(Credential::CredentialId(credential.id.clone()))
}

pub fn request(operation: &Operation, credential: Option<Credential>) -> bpb::ReserveCallRequest {
    bpb::ReserveCallRequest { operation_id: operation.id.clone(), credential, ..Default::default() }
}

pub fn receipt_id(reserved: &bpb::ReserveCallResponse) -> String {
    reserved.receipt.clone().unwrap_or_default().id
}

/// Registers a source, and returns it with its operations by name.
pub async fn approve_all(tenant: &Tenant, source: bpb::Source) -> Result<(bpb::Source, HashMap<String, Operation>)> {
    let source = tenant.admin().register_source(source).await?;
    let mut operations: Vec<_> = tenant.admin().list_operations(&source.id).try_collect().await?;
    operations.retain(|one| one.state() != OperationState::Omitted);
    tenant.admin().approve_operations(&source.id, &operations).await?;
    Ok((source, operations.into_iter().map(|one| (one.name.clone(), one)).collect()))
}

pub async fn remember(
    member: &Member,
    operations: &[&Operation],
    secret: bpb::Secret,
) -> custody_client::Result<bpb::Credential> {
    let (destinations, operation_ids) = operations.iter().map(|one| (one.destination.clone(), one.id.clone())).unzip();
    member.remember_credential(bpb::Credential { destinations, operation_ids, ..Default::default() }, secret).await
}

/// Returns the paths of the tenant's secrets in Vault, relative to the mount.
pub async fn vault_paths(fleet: &Fleet, tenant: &Tenant) -> Result<Vec<String>> {
    let folder = format!("custody/{}", tenant.id);
    let listed = fleet.vault()?.call(Method::GET, &format!("secret/metadata/{folder}?list=true"), Value::Null).await?;
    let keys = listed["data"]["keys"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Ok(keys.map(|key| format!("{folder}/{key}")).collect())
}

/// A call, with its whole reply.
#[derive(Debug)]
pub struct Called {
    pub receipt: bpb::Receipt,
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Called {
    pub async fn of(invoked: Invoked) -> custody_client::Result<Self> {
        let reply = invoked.reply.expect("the call should have been sent now");
        let status = reply.status;
        let headers = reply.headers.iter().map(|one| (one.name.clone(), one.value.clone())).collect();
        Ok(Self {
            receipt: invoked.receipt,
            status,
            headers,
            body: String::from_utf8_lossy(&reply.bytes().await?).into_owned(),
        })
    }
}

pub async fn call(
    member: &Member,
    request: bpb::ReserveCallRequest,
    arguments: &str,
) -> custody_client::Result<Called> {
    Called::of(member.invoke_call(&member.reserve_call(request).await?, arguments).await?).await
}

pub struct Desk<'a> {
    pub fleet: &'a Fleet,
    pub tenant: Tenant,
    pub owner: Member,
    pub api: Api,
    pub source: bpb::Source,
    pub operations: HashMap<String, Operation>,
}

impl<'a> Desk<'a> {
    pub async fn new(fleet: &'a Fleet) -> Result<Self> {
        Self::at(fleet, Api::start(fleet).await?).await
    }

    pub async fn at(fleet: &'a Fleet, api: Api) -> Result<Self> {
        let tenant = fleet.new_tenant().await?;
        let (source, operations) = approve_all(&tenant, api.source()).await?;
        Ok(Self { fleet, owner: tenant.member("owner"), tenant, api, source, operations })
    }

    pub async fn shared() -> Result<Self> {
        Self::new(Fleet::shared_with_vault().await?).await
    }

    /// Starts a second broker replica, and returns the owner as a client of that one.
    pub async fn owner_elsewhere(&self) -> Result<Member> {
        Ok(self.fleet.second_broker().await?.member(&self.tenant.name, "owner")?)
    }

    pub fn request(&self, operation: &str, credential: Option<Credential>) -> bpb::ReserveCallRequest {
        request(&self.operations[operation], credential)
    }

    /// Calls an operation as the owner, with no credential.
    pub async fn call(&self, operation: &str, arguments: &str) -> custody_client::Result<Called> {
        call(&self.owner, self.request(operation, None), arguments).await
    }

    pub async fn call_with(
        &self,
        credential: &bpb::Credential,
        operation: &str,
        arguments: &str,
    ) -> custody_client::Result<Called> {
        call(&self.owner, self.request(operation, using(credential)), arguments).await
    }

    /// Reserves a call, and enters its secret.
    pub async fn enter(
        &self,
        operation: &str,
        secret: bpb::Secret,
    ) -> custody_client::Result<bpb::ReserveCallResponse> {
        let reserved = self.owner.reserve_call(self.request(operation, ONCE)).await?;
        self.owner.submit_credential(&receipt_id(&reserved), &reserved.destination, secret).await?;
        Ok(reserved)
    }

    pub async fn call_once(
        &self,
        secret: bpb::Secret,
        operation: &str,
        arguments: &str,
    ) -> custody_client::Result<Called> {
        Called::of(self.owner.invoke_call(&self.enter(operation, secret).await?, arguments).await?).await
    }

    /// Has the broker remember a secret of the owner's, for every operation.
    pub async fn remember(&self, secret: bpb::Secret) -> custody_client::Result<bpb::Credential> {
        remember(&self.owner, &Vec::from_iter(self.operations.values()), secret).await
    }

    /// Every version of each of the tenant's secrets that Vault can still give, decoded.
    pub async fn in_vault(&self) -> Result<Vec<String>> {
        use base64::{Engine, prelude::BASE64_STANDARD};
        let vault = self.fleet.vault()?;
        let mut found = Vec::new();
        let get = async |path: String| vault.call(Method::GET, &path, Value::Null).await;
        for path in vault_paths(self.fleet, &self.tenant).await? {
            for (version, _) in
                get(format!("secret/metadata/{path}")).await?["data"]["versions"].as_object().into_iter().flatten()
            {
                let entry = get(format!("secret/data/{path}?version={version}")).await?;
                let bundle = BASE64_STANDARD.decode(entry["data"]["data"]["bundle"].as_str().unwrap_or_default())?;
                found.push(String::from_utf8_lossy(&bundle).into_owned());
            }
        }
        Ok(found)
    }
}
