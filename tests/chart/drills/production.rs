use std::fs;

use anyhow::Context;
use custody_tests::{Collector, Result, api::Api, eventually};
use serde_json::{Value, json};

use crate::rig::{
    cluster::Cluster,
    helm::{NAMESPACE, SERVICES, Values},
    json::Object,
    network::calls,
    node::Node,
    policy::End,
    tools::openssl,
    volume::decoded,
};

/// The operator's part: stores in a namespace of their own, and an empty database. Returns the CA that they trust.
async fn provide_stores(cluster: &Cluster, node: &Node) -> Result<Value> {
    cluster.add_namespace("stores").await?;
    let only_stores = json!({ "defaults": { "replicas": 0 }, "console": { "enabled": false }, "networkPolicy": { "enabled": false } });
    cluster.helm("stores")?.chart("install --wait custody", &Values::of("evaluation").with(only_stores)).await?;
    let prepare = "export PGHOST=/tmp PGUSER=postgres
        psql --command 'CREATE DATABASE production'
        custody db bootstrap | psql --set ON_ERROR_STOP=on production";
    node.ready("postgres").await?.shell(prepare).await?;

    let secret =
        async |name: &str| decoded(&cluster.api.get(&format!("/api/v1/namespaces/stores/secrets/{name}")).await?);
    let ca = secret("custody-ca").await?;
    let minio = secret("custody-minio").await?;
    let base = format!("/api/v1/namespaces/{NAMESPACE}");
    let trusted = json!({ "metadata": { "name": "stores-ca" }, "data": { "ca.crt": ca["ca.crt"] } });
    cluster.api.create(&format!("{base}/configmaps"), trusted).await?;
    let credentials = json!({ "metadata": { "name": "custody-objects" }, "stringData": minio });
    cluster.api.create(&format!("{base}/secrets"), credentials).await?;
    let keys = json!({ "metadata": { "name": "custody-trail" }, "stringData": secret("custody-trail").await? });
    cluster.api.create(&format!("{base}/secrets"), keys).await?;
    Ok(ca)
}

/// cert-manager's part: a Secret for each Certificate, with what that asks for and no more.
async fn issue(cluster: &Cluster, values: &Values, ca: &Value) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for name in ["ca.crt", "ca.key"] {
        fs::write(folder.path().join(name), ca[name].text())?;
    }
    for certificate in values.render().await?.all("Certificate") {
        let spec = &certificate["spec"];
        let list = |field: &str, prefix: &str| -> Vec<_> {
            spec[field].items().iter().map(|name| format!("{prefix}{}", name.text())).collect()
        };
        let names = [list("uris", "URI:"), list("dnsNames", "DNS:")].concat().join(",");
        let uses: Vec<_> = list("usages", "")
            .iter()
            .filter_map(|usage| Some(format!("{}Auth", usage.strip_suffix(" auth")?)))
            .collect();
        let sign = format!(
            "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -CA ca.crt -CAkey ca.key
             -keyout tls.key -out tls.crt -subj /CN={} -addext subjectAltName={names} -addext extendedKeyUsage={}",
            spec["commonName"].text(),
            uses.join(","),
        );
        openssl(folder.path(), &sign).await?;
        let mut secret = json!({ "metadata": { "name": spec["secretName"] }, "type": "kubernetes.io/tls" });
        for name in ["tls.crt", "tls.key", "ca.crt"] {
            secret["stringData"][name] = fs::read_to_string(folder.path().join(name))?.into();
        }
        cluster.api.create(&format!("/api/v1/namespaces/{}/secrets", certificate.namespace()), secret).await?;
    }
    Ok(())
}

/// A pod in the clients' namespace, like an evaluation's console, with the clients' certificates.
async fn add_workload(cluster: &Cluster, app: &str) -> Result<()> {
    let mut spec = Values::of("evaluation").render().await?.pod("console")?["spec"].to_string();
    for (role, client) in [("gateway", "chat"), ("worker", "agent"), ("operator", "admin")] {
        spec = spec.replace(&format!("custody-{role}-tls"), &format!("custody-client-{client}-tls"));
    }
    let labels = json!({ "app": app, "app.kubernetes.io/component": app });
    let mut pod = json!({ "metadata": { "name": app, "labels": labels }, "spec": spec.parse::<Value>()? });
    pod["spec"]["serviceAccountName"] = "default".into();
    cluster.api.create("/api/v1/namespaces/assistant/pods", pod).await.map(drop)
}

#[tokio::test]
async fn clients_take_the_tour_of_a_production_fleet_whose_policies_allow_just_the_calls_that_it_makes() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.add_custom_kinds().await?;
    let node = Node::new(&cluster).await?;
    let helm = cluster.helm(NAMESPACE)?;
    let provider = Api::cleartext("127.0.0.1").await?;
    let collector = Collector::start()?;
    let listens = |url: &str| url["http://".len()..].parse();
    node.network.add_host("provider.test", 8080, End::host("203.0.113.7"), listens(&provider.url)?);
    node.network.add_host("collector.test", 4317, End::host("10.20.5.1"), listens(collector.url())?);

    let stores = |port: u16| json!([{ "to": [{ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "stores" } } }], "ports": [{ "port": port }] }]);
    let values = Values::of("production").with(json!({
        "clients": {
            "chat": { "tenants": ["acme"] },
            "admin": { "role": "operator", "tenants": ["*"], "namespace": "assistant", "podLabels": { "app": "admin" } },
        },
        "console": { "enabled": false },
        "database": { "host": "custody-postgres.stores.svc", "name": "production" },
        "valkey": { "url": "rediss://custody-valkey.stores.svc:6379" },
        "objects": { "ledgerUrl": "s3://custody/apart", "ledgerMirrorUrl": "s3://custody/mirror", "options": { "aws_endpoint": "https://custody-minio.stores.svc:9000" } },
        // Without Vault, one replica of the broker holds a binding's secret, and the other must call it.
        "vault": { "url": "" },
        "monitoring": { "otlpUrl": "http://collector.test:4317" },
        "networkPolicy": { "egress": {
            "database": stores(5432),
            "valkey": stores(6379),
            "objects": stores(9000),
            "collector": [{ "to": [{ "ipBlock": { "cidr": "10.20.5.0/24" } }], "ports": [{ "port": 4317 }] }],
        } },
        "defaults": { "settings": { "telemetry": { "export_interval": "1s" } } },
        "services": { "credential-broker": { "settings": { "service": { "egress": { "origins": ["http://provider.test:8080"] } } } } },
    }));

    node.during(async {
        let ca = provide_stores(&cluster, &node).await?;
        issue(&cluster, &values, &ca).await?;
        helm.chart("install --wait custody", &values).await?;
        // An autoscaled Deployment starts with one.
        eventually("each service has two replicas", async || {
            Ok(SERVICES.iter().all(|service| node.replicas(service) == 2).then_some(()))
        })
        .await?;
        assert!(helm.run("test custody").await?.contains("Succeeded"));

        add_workload(&cluster, "chat").await?;
        let chat = node.ready("chat").await?;
        let tour = chat.shell("CUSTODY_TENANT=acme /usr/local/share/custody/tour.sh --existing custody").await?;
        assert!(tour.contains("The fleet is still running"));
        chat.shell("custody tenant create other --admin admin").await?;
        let refusal = chat.shell("custody chat list --tenant other").await.unwrap_err();
        assert!(refusal.to_string().contains("tenant"), "{refusal}");
        let put = "echo provider-key | custody binding put model http://provider.test:8080/v1 --tenant acme --json";
        let binding: Value = chat.shell(put).await?.parse()?;
        // By id a call makes one connection, so the replicas take turns. By name, one would get every look-up.
        let call = format!("custody binding call {} /v1/models --method GET --tenant acme", binding["id"].text());

        let used = eventually("every allowed call is made", async || {
            chat.shell(&call).await?;
            Ok(node.network.unused(NAMESPACE).is_empty().then_some(()))
        });
        used.await.with_context(|| format!("unused: {:?}", node.network.unused(NAMESPACE)))?;
        assert!(provider.seen().iter().all(|seen| seen.header("authorization") == "Bearer provider-key"));
        assert_eq!(node.network.denied(), calls([]));

        add_workload(&cluster, "unlisted").await?;
        assert!(node.ready("unlisted").await?.shell("custody tenant list").await.is_err());
        assert_eq!(node.network.denied(), calls([("unlisted", "journal")]));
        Ok(())
    })
    .await
}
