use std::collections::BTreeSet;

use custody_tests::Result;
use serde_json::{Value, json};

use crate::rig::{
    helm::{Manifests, NAMESPACE, SERVICES, Values},
    json::Object,
    policy::{End, allows},
};

struct Release {
    manifests: Manifests,
    policies: Vec<Value>,
}

impl Release {
    async fn of(values: Values) -> Result<Self> {
        let manifests = values.render().await?;
        Ok(Self { policies: manifests.all("NetworkPolicy").cloned().collect(), manifests })
    }

    fn components(&self, allowed: impl Fn(&End) -> bool) -> Vec<&str> {
        let pods = self.manifests.pods().filter(|pod| allowed(&End::pod(NAMESPACE, pod)));
        pods.map(Object::component).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn callers_of(&self, to: &End, port: u16) -> Vec<&str> {
        self.components(|from| allows(&self.policies, from, to, port))
    }

    fn reached_by(&self, from: &End, port: u16) -> Vec<&str> {
        self.components(|to| allows(&self.policies, from, to, port))
    }
}

fn pod(namespace: &str, app: &str) -> End {
    End::Pod { namespace: namespace.into(), labels: json!({ "app": app }) }
}

#[tokio::test]
async fn the_services_reach_one_another_as_designed() -> Result<()> {
    let release = Release::of(Values::of("production")).await?;
    let designed = [
        ("journal", &["audit"][..]),
        ("retrieval", &["audit", "credential-broker", "journal"]),
        ("sandbox-snapshot", &["audit", "journal"]),
        ("credential-broker", &["audit", "credential-broker", "journal"]),
        ("audit", &["journal"]),
        ("migrate-journal", &[]),
    ];
    for (service, called) in designed {
        let from = End::pod(NAMESPACE, release.manifests.pod(service)?);
        assert_eq!(release.reached_by(&from, 8443), called, "{service}");
        assert!(release.reached_by(&from, 9090).is_empty(), "{service}");
    }
    Ok(())
}

#[tokio::test]
async fn a_store_is_open_to_its_users_and_the_outside_to_the_broker() -> Result<()> {
    let release = Release::of(Values::of("production")).await?;
    let callers = |address, port| release.callers_of(&End::host(address), port);

    assert_eq!(callers("10.20.1.5", 5432).len(), 2 * SERVICES.len());
    assert_eq!(callers("10.20.2.5", 6379), ["journal"]);
    assert_eq!(callers("10.20.3.5", 9000), ["audit", "journal", "sandbox-snapshot"]);
    assert_eq!(callers("10.20.4.5", 8200), ["credential-broker"]);
    assert_eq!(callers("203.0.113.7", 443), ["credential-broker"]);
    assert!(callers("10.20.1.5", 22).is_empty() && callers("169.254.0.9", 80).is_empty());
    assert!(release.callers_of(&pod(NAMESPACE, "other"), 443).is_empty());
    assert_eq!(release.callers_of(&pod("kube-system", "dns"), 53), release.components(|_| true));
    Ok(())
}

#[tokio::test]
async fn only_clients_call_and_only_scrapers_scrape() -> Result<()> {
    let production = Release::of(Values::of("production")).await?;
    let evaluation = Release::of(Values::of("evaluation")).await?;
    let client = pod("assistant", "chat");
    let scraper = pod("monitoring", "prometheus");

    assert_eq!(production.reached_by(&client, 8443), SERVICES);
    assert_eq!(production.reached_by(&scraper, 9090), SERVICES);
    assert!(production.reached_by(&client, 9090).is_empty() && production.reached_by(&scraper, 8443).is_empty());
    for stranger in [pod("assistant", "other"), pod(NAMESPACE, "chat"), End::host("203.0.113.7")] {
        for port in [8443, 9090, 5432, 6379, 9000, 8200] {
            assert!(
                production.reached_by(&stranger, port).is_empty() && evaluation.reached_by(&stranger, port).is_empty()
            );
        }
    }
    Ok(())
}
