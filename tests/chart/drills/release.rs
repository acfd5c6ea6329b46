use std::collections::BTreeSet;

use custody_tests::{Result, eventually};
use serde_json::{Value, json};

use crate::rig::{
    cluster::Cluster,
    helm::{NAMESPACE, SERVICES, Values},
    json::Object,
};

async fn jobs(cluster: &Cluster) -> Result<BTreeSet<String>> {
    Ok(cluster.api.list("/apis/batch/v1/jobs").await?.iter().map(|job| job.name().into()).collect())
}

async fn journal(cluster: &Cluster) -> Result<Value> {
    Ok(cluster.api.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/custody-journal")).await?["spec"]
        .take())
}

#[tokio::test]
async fn a_release_installs_upgrades_and_rolls_back_under_restricted_pod_security() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.add_custom_kinds().await?;
    let helm = cluster.helm(NAMESPACE)?;
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");

    helm.chart("install custody", &Values::of("production")).await?;
    let first_jobs = jobs(&cluster).await?;
    let first_journal = journal(&cluster).await?;
    assert_eq!(first_jobs.len(), SERVICES.len());
    eventually("the autoscaler sets its minimum", async || {
        Ok((journal(&cluster).await?["replicas"] == 2).then_some(()))
    })
    .await?;

    let next = Values::managed().with(json!({ "image": { "tag": "next" } }));
    let notes = helm.chart("upgrade custody", &next).await?;
    assert!(notes.contains("fleet/custody-journal-owner-tls: custody_journal_owner spiffe://"), "{notes}");
    let next_jobs = jobs(&cluster).await?;
    assert!(next_jobs.len() == SERVICES.len() && next_jobs.is_disjoint(&first_jobs), "{next_jobs:?}");
    let upgraded = |pod: &&Value| pod["spec"]["containers"][0]["image"].text().ends_with(":next");
    eventually("the controllers' pods are admitted", async || {
        let listed = cluster.api.list(&pods).await?;
        let components: BTreeSet<_> = listed.iter().filter(upgraded).map(Object::component).collect();
        Ok((components.len() == 2 * SERVICES.len()).then_some(()))
    })
    .await?;

    let mut unconfined = next.render().await?.pod("journal")?.clone();
    unconfined["metadata"]["name"] = "unconfined".into();
    unconfined["spec"]["securityContext"]["seccompProfile"].take();
    let refusal = cluster.api.create(&pods, unconfined).await.unwrap_err();
    assert!(refusal.to_string().contains("violates PodSecurity"), "{refusal}");

    // An autoscaler's choice outlasts a change of revision.
    let scale = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/custody-journal/scale");
    cluster.api.patch(&scale, json!({ "spec": { "replicas": 4 } })).await?;
    helm.run("rollback custody 1").await?;
    let rolled_back = journal(&cluster).await?;
    assert_eq!((&rolled_back["template"], &rolled_back["replicas"]), (&first_journal["template"], &json!(4)));
    assert_eq!(jobs(&cluster).await?, first_jobs);

    helm.run("uninstall custody").await?;
    assert!(jobs(&cluster).await?.is_empty() && journal(&cluster).await?.is_null());
    Ok(())
}
