use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use custody_tests::{api::Api, desk::*, *};
use reqwest::Method;
use serde_json::{Value, json};

#[tokio::test]
async fn what_is_in_vault_survives_restarts_and_an_outage_loses_no_rotation_and_no_removal() -> Result<()> {
    let fleet = Fleet::with(|options| options.vault = true).await?;
    let (desk, issuer) = (Desk::new(&fleet).await?, Api::issuer(&fleet).await?);
    let binding = desk
        .tenant
        .operator
        .put_binding(&desk.tenant.name, desk.api.binding("model"), Some(bearer("provider-key")))
        .await?;
    let (client, unwanted) = (
        bpb::OAuth { refresh_token: Some("refresh-0".into()), ..oauth_client(&issuer) },
        desk.remember(bearer("unwanted")).await?,
    );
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

    let (vault, policy) = (fleet.vault()?, "sys/policies/acl/custody");
    let writable = vault.call(Method::GET, policy, Value::Null).await?["data"]["policy"].clone();
    vault.call(Method::PUT, policy, json!({ "policy": r#"path "secret/*" { capabilities = ["read"] }"# })).await?;
    let outage = async {
        let refused = async || {
            Ok(std::fs::read_to_string(fleet.log_path(BROKER))?.contains("answered a write with 403").then_some(()))
        };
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
    let (token_file, user) = (tempfile::NamedTempFile::new()?, "system:serviceaccount:custody:broker");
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
    let (desk, kubernetes, vault) = (Desk::new(&fleet).await?, Api::start(&fleet).await?, fleet.vault()?);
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
