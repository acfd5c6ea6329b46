use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use custody_tests::{
    api::{Api, Seen, StatusCode},
    desk::*,
    *,
};
use reqwest::Method;
use serde_json::{Value, json};

#[tokio::test]
async fn what_is_in_vault_survives_restarts_and_an_outage_loses_no_rotation_and_no_removal() -> Result<()> {
    let fleet = Fleet::with(|options| options.vault = true).await?;
    let desk = Desk::new(&fleet).await?;
    let issuer = Api::issuer(&fleet).await?;
    let binding = desk
        .tenant
        .operator
        .put_binding(&desk.tenant.name, desk.api.binding("model"), Some(bearer("provider-key")))
        .await?;
    let client = bpb::OAuth { refresh_token: Some("refresh-0".into()), ..oauth_client(&issuer) };
    let unwanted = desk.remember(bearer("unwanted")).await?;
    let credential = desk.remember(secret(Kind::Oauth(client))).await?;

    fleet.kill(BROKER).await.and(fleet.kill(Process::Vault).await)?;
    fleet.start(BROKER).await?;
    assert!(desk.owner.forget_credential(&unwanted.id).await?);
    fleet.start(Process::Vault).await?;
    desk.owner
        .call_binding(bpb::CallBindingRequest { binding_id: binding.id, path: "/v1".into(), ..Default::default() })
        .await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer provider-key");
    eventually("the forgotten secret is removed", async || Ok((desk.in_vault().await?.len() == 2).then_some(())))
        .await?;

    let vault = fleet.vault()?;
    let policy = "sys/policies/acl/custody";
    let writable = vault.call(Method::GET, policy, Value::Null).await?["data"]["policy"].clone();
    let read_only = json!({ "policy": r#"path "secret/*" { capabilities = ["read"] }"# });
    vault.call(Method::PUT, policy, read_only.clone()).await?;
    assert_eq!(desk.call_with(&credential, "getItem", ITEM).await.reason(), Reason::StoreUnavailable);
    assert!(issuer.seen().is_empty(), "a refresh token was spent while its successor could not be stored");
    vault.call(Method::PUT, policy, json!({ "policy": writable })).await?;

    issuer.delay(std::time::Duration::from_secs(3));
    let logged = fleet.log(BROKER)?.len();
    let outage = async {
        issuer.has_seen(1).await?;
        vault.call(Method::PUT, policy, read_only).await?;
        let refused = async || Ok(fleet.log(BROKER)?[logged..].contains("answered a write with 403").then_some(()));
        eventually("Vault has refused the rotated token", refused).await?;
        assert_eq!(desk.api.seen().len(), 1, "a token was used before it was stored");
        vault.call(Method::PUT, policy, json!({ "policy": writable })).await
    };
    let (called, ended) = tokio::join!(desk.call_with(&credential, "getItem", ITEM), outage);

    ended?;
    assert_eq!((called?.status, issuer.seen().len()), (200, 1));
    assert!(desk.in_vault().await?.iter().any(|secret| secret.contains("refresh-1")));
    Ok(())
}

#[tokio::test]
async fn the_broker_logs_in_with_a_kubernetes_identity_and_a_secret_with_no_row_is_removed() -> Result<()> {
    let token_file = tempfile::NamedTempFile::new()?;
    let user = "system:serviceaccount:custody:broker";
    let account = json!({ "namespace": "custody", "serviceaccount": { "name": "broker", "uid": "1" } });
    let parts = [
        json!({ "alg": "RS256" }),
        json!({ "sub": user, "aud": ["vault"], "kubernetes.io": account }),
        json!("signature"),
    ];
    let jwt = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    std::fs::write(&token_file, format!("{jwt}\n"))?;
    let settings =
        format!("service.vault = {{ login = 'kubernetes', token_file = '{}' }}", token_file.path().display());
    let overrides = vec![(Service::CredentialBroker, settings.parse()?)];
    let fleet = Fleet::with(|options| (options.vault, options.overrides) = (true, overrides)).await?;
    let desk = Desk::new(&fleet).await?;
    let kubernetes = Api::start(&fleet).await?;
    let vault = fleet.vault()?;
    kubernetes.answer(move |_| json!({ "status": { "authenticated": true, "user": { "username": user, "uid": "1" }, "audiences": ["vault"] } }).to_string());
    let cluster = json!({ "kubernetes_host": kubernetes.url, "kubernetes_ca_cert": std::fs::read_to_string(fleet.config("gateway").ca)?, "disable_local_ca_jwt": true });
    let role = json!({ "bound_service_account_names": "broker", "bound_service_account_namespaces": "custody", "audience": "vault", "token_policies": "custody" });
    vault.call(Method::DELETE, "sys/auth/cert", Value::Null).await?;
    for (path, body) in [
        ("sys/auth/kubernetes", json!({ "type": "kubernetes" })),
        ("auth/kubernetes/config", cluster),
        ("auth/kubernetes/role/custody", role),
    ] {
        vault.call(Method::POST, path, body).await?;
    }

    desk.remember(bearer("kept-token")).await?;
    assert!(kubernetes.last().body.contains(&jwt));

    fleet.sql("ALTER TABLE credential_broker.credentials ADD CHECK (false) NOT VALID").await?;
    assert_eq!(desk.remember(bearer("stray-token")).await.reason(), Reason::Internal);
    assert_eq!(desk.in_vault().await?.len(), 2);
    fleet.sql("UPDATE credential_broker.outbox SET available_at = now()").await?;
    let orders = async || fleet.select("SELECT id FROM credential_broker.outbox").await;
    eventually("the orders are carried out", async || Ok(orders().await?.is_empty().then_some(()))).await?;
    assert!(matches!(&desk.in_vault().await?[..], [only] if only.contains("kept-token")));
    Ok(())
}

#[tokio::test]
async fn a_mount_of_kv_version_1_is_refused_and_gets_no_secret() -> Result<()> {
    let fleet = Fleet::with(|options| options.vault = true).await?;
    let desk = Desk::new(&fleet).await?;
    let vault = fleet.vault()?;
    vault.call(Method::DELETE, "sys/mounts/secret", Value::Null).await?;
    vault.call(Method::POST, "sys/mounts/secret", json!({ "type": "kv", "options": { "version": "1" } })).await?;

    let said = fleet.doctor().await?.of("credential-broker vault");
    assert!(said.starts_with("failed: its mount is not KV version 2") && said.contains("-version=2"), "{said}");
    let refusal = desk.remember(bearer("never stored")).await.refusal();
    assert!(refusal.to_string().contains("not KV version 2"), "{refusal}");
    assert_eq!(vault.call(Method::GET, "secret/?list=true", Value::Null).await?, Value::Null);

    fleet.stop(BROKER).await?;
    let refusal = fleet.start(BROKER).await.unwrap_err().to_string();
    assert!(refusal.contains("cannot run: vault: its mount is not KV version 2"), "{refusal}");
    Ok(())
}

/// A Vault whose standby answers each read. It lacks the latest version for `stale_reads` more reads.
#[derive(Default)]
struct Lagging {
    bundles: Vec<Value>,
    stale_reads: usize,
}

impl Lagging {
    fn answer(&mut self, seen: &Seen) -> (StatusCode, String) {
        let body = seen.body.parse::<Value>().unwrap_or_default();
        let is_data = seen.target.contains("/data/");
        let answer = match &*seen.method {
            "POST" if seen.target.ends_with("/login") => {
                json!({ "auth": { "client_token": "t", "lease_duration": 0 } })
            }
            "POST" if is_data && body["options"]["cas"] != self.bundles.len() => {
                return (StatusCode::BAD_REQUEST, "check-and-set parameter did not match the current version".into());
            }
            "POST" if is_data => {
                self.bundles.push(body["data"].clone());
                json!({})
            }
            "GET" if is_data => {
                let version = self.bundles.len().saturating_sub(usize::from(self.stale_reads > 0));
                self.stale_reads = self.stale_reads.saturating_sub(1);
                if version == 0 || seen.target.ends_with(&uuid::Uuid::nil().to_string()) {
                    return (StatusCode::NOT_FOUND, String::new());
                }
                json!({ "data": { "data": self.bundles[version - 1], "metadata": { "version": version } } })
            }
            _ => json!({ "data": { "options": { "version": "2" } } }),
        };
        (StatusCode::OK, answer.to_string())
    }
}

#[tokio::test]
async fn a_standby_of_vault_that_lags_never_makes_the_broker_send_a_spent_refresh_token() -> Result<()> {
    let fleet = Fleet::own().await?;
    let vault = Api::start(&fleet).await?;
    let store = Arc::new(Mutex::new(Lagging::default()));
    let shared = store.clone();
    vault.answer(move |seen| shared.lock().unwrap().answer(seen));
    let egress = "egress = { networks = ['127.0.0.1/32'], ca = 'tls/ca.crt' }";
    let settings = format!("[service]\n{egress}\nvault = {{ url = '{}', ca = 'tls/ca.crt' }}", vault.url);
    fleet.restart_with(Service::CredentialBroker, &settings).await?;
    let desk = Desk::new(&fleet).await?;
    let issuer = Api::issuer(&fleet).await?;
    let client = bpb::OAuth { refresh_token: Some("refresh-0".into()), ..oauth_client(&issuer) };
    let credential = desk.remember(secret(Kind::Oauth(client))).await?;
    let lag = |stale_reads| store.lock().unwrap().stale_reads = stale_reads;

    // The standby has yet to see the secret at all.
    lag(2);
    assert_eq!(desk.call_with(&credential, "getItem", ITEM).await?.status, 200);
    // A replica that did not make that renewal reads the version from before it.
    let elsewhere = desk.owner_elsewhere().await?;
    lag(8);
    assert_eq!(call(&elsewhere, desk.request("getItem", using(&credential)), ITEM).await?.status, 200);

    assert_eq!(store.lock().unwrap().stale_reads, 0);
    assert_eq!(Vec::from_iter(issuer.seen().iter().map(|seen| seen.form()["refresh_token"].clone())), ["refresh-0"]);
    assert_eq!(desk.api.last().header("authorization"), "Bearer access-1");
    Ok(())
}
