use custody_tests::Result;
use serde_json::{Value, json};

use crate::rig::helm::{Helm, Values};

/// Values that set what is at a path such as `database.host`.
fn at(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |inner, key| json!({ key: inner }))
}

#[tokio::test]
async fn bad_values_are_refused_by_name() -> Result<()> {
    let client = json!({ "role": "gateway", "tenants": ["*"], "podLabels": { "app": "chat" } });
    let production = [
        ("database.host", json!(""), "database.host is required"),
        ("database.host", json!("user:word@host"), "/database/host"),
        ("database.password", json!("word"), "'password' not allowed"),
        ("database", json!({ "verify": "ca", "caConfigMap": "" }), "needs database.caConfigMap"),
        ("valkey.url", json!("rediss://user:word@host"), "/valkey/url"),
        ("valkey.url", json!("redis://host"), "/valkey/url"),
        ("objects.url", json!(""), "objects.url is required"),
        ("objects.options.aws_secret_access_key", json!("word"), "put it in objects.credentialsSecret"),
        ("objects.options.azure_storage_account_key", json!("word"), "put it in objects.credentialsSecret"),
        ("trail.keySecret", json!(""), "trail.keySecret is required"),
        ("vault.url", json!("http://host"), "/vault/url"),
        ("certificates.issuer.name", json!(""), "certificates.issuer.name is required"),
        ("certificates.issuer.kind", json!("Issuer"), "must be a ClusterIssuer"),
        ("certificates.source", json!("evaluation"), "needs evaluation.enabled"),
        ("clients.chat.role", json!("journal"), "/clients/chat/role"),
        ("clients.chat.tenants", json!([]), "/clients/chat/tenants"),
        ("clients.chat.tenants", json!(["acme", "*"]), "/clients/chat/tenants"),
        ("clients.bare", json!({ "role": "worker", "tenants": ["*"] }), "clients.bare.podLabels is required"),
        ("clients.custody-journal", client, "rename the client"),
        ("networkPolicy.egress.database", json!([]), "networkPolicy.egress.database needs a rule"),
        ("networkPolicy.egress.vault", json!([{ "to": [], "ports": [{ "port": 1 }] }]), "/egress/vault/0/to"),
        ("networkPolicy.scrapers", json!([]), "networkPolicy.scrapers must name"),
        ("monitoring.otlpUrl", json!("http://collector:4317"), "networkPolicy.egress.collector needs a rule"),
        ("services.jornal", json!({}), "'jornal' not allowed"),
        ("services.journal.replicas", json!(7), "from 1 to its autoscaling.maxReplicas"),
        ("defaults.settings.database.url", json!("postgres://host"), "use the value database"),
        ("services.audit.settings.workloads", json!([{}]), "use the value clients"),
    ];
    let evaluation = [
        ("database.host", json!("host"), "leave database unset"),
        ("certificates.source", json!("secrets"), "use -f evaluation.yaml"),
        ("defaults.dnsNames", json!(["a,URI:b"]), "/defaults/dnsNames/0"),
    ];
    for (profile, cases) in [("production", &production[..]), ("evaluation", &evaluation)] {
        for (path, value, expected) in cases {
            let rendered = Values::of(profile).with(at(path, value.clone())).render().await;
            let refusal = rendered.err().unwrap_or_else(|| panic!("{path} = {value} was accepted"));
            assert!(refusal.to_string().contains(expected), "{path}: {refusal}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_longest_release_name_gives_valid_names_and_a_longer_one_is_refused() -> Result<()> {
    let helm = Helm::offline()?;
    let values = Values::of("evaluation");

    let longest = helm.chart(&format!("template {}", "x".repeat(32)), &values).await?;
    let refusal = helm.chart(&format!("template {}", "x".repeat(33)), &values).await.unwrap_err();

    let mut seen = std::collections::HashSet::new();
    for object in serde_saphyr::from_multiple::<Value>(&longest)? {
        let kind = object["kind"].to_string();
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        let most = match object["kind"].as_str() {
            Some("StatefulSet") => 52,
            Some("Service" | "Job") => 63,
            _ => 253,
        };
        assert!(name.len() <= most && seen.insert((kind.clone(), name.clone())), "{kind} {name}");
    }
    assert!(refusal.to_string().contains("at most 32 characters"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_value_stays_text_and_a_number_keeps_its_kind() -> Result<()> {
    let text = "a \"b\" 'c' \\ {{ .Release }} é\n---\n[tls]\nkey = \"x\" # $(PATH)";
    let settings = json!({
        "limits": { "request_bytes": 16_777_216 },
        "telemetry": { "trace_ratio": 0.25 },
        "service": { "vault": { "namespace": text } },
    });
    let values = Values::of("production").with(json!({
        "objects": { "options": { text: text } },
        "defaults": { "podAnnotations": { "note": text }, "podLabels": { "tier": "1" } },
        "services": { "credential-broker": { "settings": settings, "serviceAccountAnnotations": { "note": text } } },
    }));

    let manifests = values.render().await?;

    let broker = manifests.settings("credential-broker")?;
    assert_eq!([&broker["limits"], &broker["telemetry"]], [&settings["limits"], &settings["telemetry"]]);
    assert_eq!(broker["service"]["vault"]["namespace"], text);
    assert_eq!(broker["service"]["vault"]["login"], "cert");
    assert_eq!(manifests.settings("sandbox-snapshot")?["service"]["objects"]["options"][text], text);
    assert_eq!(manifests.get("ServiceAccount", "custody-credential-broker")?["metadata"]["annotations"]["note"], text);
    for pod in manifests.pods() {
        assert_eq!([&pod["metadata"]["annotations"]["note"], &pod["metadata"]["labels"]["tier"]], [text, "1"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_service_can_turn_a_default_off() -> Result<()> {
    let values = Values::of("production").with(json!({
        "defaults": { "autoscaling": { "maxReplicas": 4 } },
        "services": { "audit": { "autoscaling": { "maxReplicas": 0 }, "replicas": 0, "topologySpreadConstraints": [] } },
    }));

    let manifests = values.render().await?;

    assert_eq!(manifests.get("HorizontalPodAutoscaler", "custody-sandbox-snapshot")?["spec"]["maxReplicas"], 4);
    assert!(manifests.get("HorizontalPodAutoscaler", "custody-audit").is_err());
    assert_eq!(manifests.get("Deployment", "custody-audit")?["spec"]["replicas"], 0);
    assert_eq!(manifests.pod("audit")?["spec"]["topologySpreadConstraints"], json!([]));
    Ok(())
}

#[tokio::test]
async fn a_managed_database_loosens_only_the_check_that_is_named() -> Result<()> {
    let managed = json!({ "database": { "verify": "ca", "caConfigMap": "instance", "allowFsyncOff": true } });
    let loosened = async |values: Values| {
        let database = values.render().await?.settings("journal")?["database"].take();
        anyhow::Ok(json!([database["verify"], database["allow_fsync_off"]]))
    };

    assert_eq!(loosened(Values::of("production")).await?, json!([null, null]));
    assert_eq!(loosened(Values::of("production").with(managed)).await?, json!(["ca", true]));
    Ok(())
}
