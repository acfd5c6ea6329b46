use std::collections::BTreeSet;

use custody_tests::Result;
use serde_json::{Value, json};

use crate::rig::{
    helm::{Helm, SERVICES, Values},
    image,
    json::Object,
};

/// Each path that a pod has from a Secret or a ConfigMap, and the object's name.
fn mounted(pod: &Value) -> Vec<(String, &str)> {
    let mut files = Vec::new();
    for mount in pod["spec"]["containers"][0]["volumeMounts"].items() {
        let volumes = pod["spec"]["volumes"].items().iter().filter(|volume| volume["name"] == mount["name"]);
        for (_, source) in volumes.flat_map(|volume| volume["projected"]["sources"].items()).flat_map(Object::entries) {
            let path = |item: &Value| format!("{}/{}", mount["mountPath"].text(), item["path"].text());
            files.extend(
                source["items"]
                    .items()
                    .iter()
                    .filter(|item| item["key"].is_string())
                    .map(|item| (path(item), source["name"].text())),
            );
        }
    }
    files
}

fn paths(settings: &Value) -> BTreeSet<String> {
    match settings.as_str() {
        Some(text) if text.starts_with("/etc/") => [text.into()].into(),
        _ => settings.entries().flat_map(|(_, value)| paths(value)).collect(),
    }
}

#[tokio::test]
async fn each_profile_passes_lint_and_confines_its_pods() -> Result<()> {
    let stages = image::stages()?;
    for values in Values::all() {
        Helm::offline()?.chart("lint --strict", &values).await?;
        let manifests = values.render().await?;
        assert!(manifests.pods().count() > 2 * SERVICES.len());
        for pod in manifests.pods() {
            let name = pod.component();
            let container = &pod["spec"]["containers"][0];
            assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true, "{name}");
            assert!(container["resources"]["requests"]["cpu"].is_string(), "{name}");
            assert!(container["resources"]["limits"]["memory"].is_string(), "{name}");
            assert!(container["volumeMounts"].items().iter().all(|mount| mount.get("subPath").is_none()), "{name}");
            assert!(
                image::target_of(container["image"].text()).is_some_and(|target| stages.contains_key(target)),
                "{name}"
            );
            manifests.get("ServiceAccount", pod["spec"]["serviceAccountName"].text())?;
        }
        assert!(manifests.all("Secret").all(|secret| secret.get("data").or(secret.get("stringData")).is_none()));
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_mounts_the_files_that_its_settings_name_and_no_others() -> Result<()> {
    for values in Values::all() {
        let manifests = values.render().await?;
        for service in SERVICES {
            for (component, identity) in
                [(service.into(), service.into()), (format!("migrate-{service}"), format!("{service}-owner"))]
            {
                let files = mounted(manifests.pod(&component)?);
                let settings = manifests.settings(&identity)?;
                assert_eq!(files.iter().map(|(path, _)| path.clone()).collect::<BTreeSet<_>>(), paths(&settings));
                assert!(files.contains(&(settings["tls"]["key"].text().into(), &format!("custody-{identity}-tls"))));
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn only_the_services_go_through_pgbouncer_and_each_role_has_its_own_password() -> Result<()> {
    let manifests = Values::managed().render().await?;

    let serving = &manifests.settings("audit")?["database"];
    let migrating = &manifests.settings("audit-owner")?["database"];

    assert_eq!(serving["url"], "postgres://custody_audit@pool.example.internal:6432/custody");
    assert_eq!(migrating["url"], "postgres://custody_audit_owner@postgres.example.internal:5432/custody");
    assert_eq!([&serving["transaction_pooling"], &migrating["transaction_pooling"]], [&json!(true), &Value::Null]);
    assert_eq!(serving["password_file"], "/etc/custody/database/custody_audit");
    assert_eq!(migrating["password_file"], "/etc/custody/database/custody_audit_owner");
    Ok(())
}

#[tokio::test]
async fn only_a_pod_that_needs_its_token_has_one() -> Result<()> {
    for (values, expected) in Values::all().into_iter().zip([&["secrets"][..], &[], &["credential-broker"]]) {
        let manifests = values.render().await?;
        let holders = manifests.pods().filter(|pod| pod["spec"]["automountServiceAccountToken"] != false);
        assert_eq!(holders.map(Object::component).collect::<Vec<_>>(), expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_client_with_a_uri_of_its_own_is_admitted_and_gets_no_certificate() -> Result<()> {
    let own = json!({ "clients": { "agent": { "uri": "spiffe://example.org/agent", "tenants": ["acme"] } } });

    let manifests = Values::of("production").with(own).render().await?;

    assert_eq!(manifests.get("Certificate", "custody-client-chat")?.namespace(), "assistant");
    assert!(manifests.get("Certificate", "custody-client-agent").is_err());
    for service in SERVICES {
        let listed = json!({ "uri": "spiffe://example.org/agent", "role": "worker", "tenants": ["acme"] });
        assert!(manifests.settings(service)?["workloads"].items().contains(&listed), "{service}");
    }
    Ok(())
}
