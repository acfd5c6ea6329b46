//! What a release left in Vault, which no backup has.

use std::{collections::BTreeMap, fs, path::Path};

use custody_tests::{api::Api, desk::*, *};
use futures::TryStreamExt;
use reqwest::Method;
use serde_json::{Value, json};

const FILE: &str = "vault.json";
const BINDING: &str = "kept-in-vault";
const TOKEN: &str = "released-token";

pub async fn fill(fleet: &Fleet, tenant: &Tenant) -> Result<()> {
    let binding = Api::start(fleet).await?.binding(BINDING);
    Ok(tenant.operator.put_binding(&tenant.name, binding, Some(bearer(TOKEN))).await.map(drop)?)
}

pub async fn keep(fleet: &Fleet, tenant: &Tenant, folder: &Path) -> Result<()> {
    let vault = fleet.vault()?;
    let mut entries = BTreeMap::new();
    for path in vault_paths(fleet, tenant).await? {
        let entry = vault.call(Method::GET, &format!("secret/data/{path}"), Value::Null).await?;
        entries.insert(path, entry["data"]["data"].clone());
    }
    Ok(fs::write(folder.join(FILE), serde_json::to_string_pretty(&entries)?)?)
}

pub async fn put_back(fleet: &Fleet, folder: &Path) -> Result<()> {
    for (path, data) in serde_json::from_slice::<BTreeMap<String, Value>>(&fs::read(folder.join(FILE))?)? {
        fleet.vault()?.call(Method::POST, &format!("secret/data/{path}"), json!({ "data": data })).await?;
    }
    Ok(())
}

/// Checks the restored binding, by pointing it at a new mock that is the only origin the broker may reach.
pub async fn check(fleet: &Fleet, tenant: &str) -> Result<()> {
    let api = Api::start(fleet).await?;
    let url = &api.url;
    fleet
        .sql(&format!("UPDATE credential_broker.credentials SET destinations = '{{{url}}}' WHERE name = '{BINDING}'"))
        .await?;
    let egress = format!("service.egress = {{ origins = ['{url}'], ca = 'tls/ca.crt' }}");
    fleet.restart_with(Service::CredentialBroker, &egress).await?;
    let bindings: Vec<_> = fleet.client("operator")?.operator().list_bindings(tenant).try_collect().await?;
    let binding_id = bindings.into_iter().find(|binding| binding.name == BINDING).expect("the binding").id;

    let request = bpb::CallBindingRequest { binding_id, path: "/v1".into(), ..Default::default() };
    fleet.client("gateway")?.member(tenant, "admin")?.call_binding(request).await?;

    assert_eq!(api.last().header("authorization"), format!("Bearer {TOKEN}"));
    Ok(())
}
