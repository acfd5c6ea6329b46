use std::collections::BTreeMap;

use anyhow::Context;
use custody_tests::{Result, api::Api, eventually};
use serde_json::{Value, json};

use crate::rig::{
    cluster::Cluster,
    helm::{NAMESPACE, SERVICES, Values},
    json::Object,
    network::calls,
    node::Node,
    policy::End,
    volume::decoded,
};

/// The data of the release's Secrets, by name.
async fn secrets(cluster: &Cluster) -> Result<BTreeMap<String, Value>> {
    let listed = cluster.api.list("/api/v1/secrets?labelSelector=app.kubernetes.io/name=custody").await?;
    listed.iter().map(|secret| Ok((secret.name().into(), decoded(secret)?))).collect()
}

#[tokio::test]
async fn one_install_gives_a_fleet_that_takes_the_tour_and_keeps_its_data_through_an_upgrade() -> Result<()> {
    let cluster = Cluster::start().await?;
    let node = Node::new(&cluster).await?;
    let helm = cluster.helm(NAMESPACE)?;
    let provider = Api::cleartext("127.0.0.1").await?;
    node.network.add_host("provider.test", 8080, End::host("203.0.113.7"), provider.url["http://".len()..].parse()?);
    let values = Values::of("evaluation");
    let cron_job = format!("/apis/batch/v1/namespaces/{NAMESPACE}/cronjobs/custody-clean-up");

    node.during(async {
        let notes = helm.chart("install --wait custody", &values).await?;
        let console = node.ready("console").await?;
        let advised: Vec<_> = notes.lines().filter_map(|line| line.split_once("deploy/custody-console -- ")).collect();
        assert_eq!(advised.len(), 2, "{notes}");
        console.shell(advised[0].1).await?;
        assert!(console.shell(advised[1].1).await?.contains("The fleet is still running"));
        assert!(helm.run("test custody").await?.contains("Succeeded"));
        let first = secrets(&cluster).await?;
        assert!(first.len() > 10 && first.values().all(Value::is_object));

        let changed = values.clone().with(json!({
            "clients": { "chat": { "role": "gateway", "tenants": ["local"], "namespace": "assistant", "podLabels": { "app": "chat" } } },
            "services": {
                "journal": { "settings": { "limits": { "name_bytes": 20 } } },
                "credential-broker": { "settings": { "service": { "egress": { "origins": ["http://provider.test:8080"] } } } },
            },
        }));
        let changed = changed.with(json!({ "cleanUp": { "schedule": "* * * * *" } }));
        console.shell("custody tenant create brief --admin admin").await?;
        console.shell("custody chat create --title Old --tenant brief --as admin").await?;
        console.shell("custody retention set conversations=1s --tenant brief --operator").await?;
        let long_title = "custody chat create --title 'A title of more than twenty bytes'";
        console.shell(long_title).await?;
        helm.chart("upgrade --wait --wait-for-jobs custody", &changed).await?;
        let refusal = console.shell(long_title).await.unwrap_err();
        assert!(refusal.to_string().contains("name_bytes"), "{refusal}");
        let mut second = secrets(&cluster).await?;
        assert!(second.remove("custody-client-chat-tls").is_some_and(|data| data["tls.key"].is_string()));
        assert!(first == second, "the upgrade changed a secret");
        let record = helm.run("get all custody").await?;
        assert!(!record.contains(first["custody-minio"]["password"].text()) && !record.contains("PRIVATE KEY"));
        console.shell("echo provider-key | custody binding put model http://provider.test:8080/v1").await?;

        eventually("the CronJob has cleaned up", async || {
            let left = console.shell("custody chat list --json --tenant brief --as admin").await?;
            let job = cluster.api.get(&cron_job).await?;
            Ok((!left.contains("Old") && job["status"]["lastSuccessfulTime"].is_string()).then_some(()))
        })
        .await?;
        // A run would fail while the stores are away.
        cluster.api.patch(&cron_job, json!({ "spec": { "suspend": true } })).await?;

        // Each store, and the broker that read the binding, must start again from what is on the volumes.
        for component in ["postgres", "minio", "vault", "valkey", "credential-broker"] {
            let old = node.ready(component).await?;
            cluster.api.delete(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{}", old.pod.name()), json!({})).await?;
            eventually("it is replaced", async || {
                Ok((node.ready(component).await?.pod["metadata"]["uid"] != old.pod["metadata"]["uid"]).then_some(()))
            })
            .await?;
        }
        let restore = r#"
            chat=$(custody chat list --as designer --json | sed 's/.*"id":"\([^"]*\)".*/\1/')
            custody snapshot restore "$(mktemp -d)/again" --chat "$chat" --as designer"#;
        for script in ["custody binding call model /v1/models --method GET", restore] {
            let mut refusal = None;
            let works = eventually("the fleet has its stores again", async || {
                Ok(console.shell(script).await.map_err(|error| refusal = Some(error)).ok())
            });
            works.await.with_context(|| format!("the last failure: {refusal:?}"))?;
        }
        assert_eq!(provider.last().header("authorization"), "Bearer provider-key");

        helm.run("rollback --wait --wait-for-jobs custody 1").await?;
        console.shell(long_title).await?;
        console.shell(restore).await?;
        assert!(first == secrets(&cluster).await?, "the rollback changed a secret");

        assert_eq!(node.network.denied(), calls([]));
        // This broker has one replica.
        assert_eq!(node.network.unused(NAMESPACE), calls([("credential-broker", "credential-broker")]));
        eventually("each disruption budget counts its service's pod", async || {
            let budgets = cluster.api.list("/apis/policy/v1/poddisruptionbudgets").await?;
            let healthy = budgets.iter().filter(|budget| budget["status"]["currentHealthy"] == 1);
            Ok((healthy.count() == SERVICES.len()).then_some(()))
        })
        .await
    })
    .await
}
