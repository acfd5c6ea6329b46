//! What network policies allow, by the rules of Kubernetes' NetworkPolicy API.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::json::{Object, has_labels};

#[derive(Clone)]
pub enum End {
    Pod {
        namespace: String,
        labels: Value,
    },
    /// Outside the cluster.
    Host(IpAddr),
}

impl End {
    pub fn pod(namespace: &str, pod: &Value) -> Self {
        Self::Pod { namespace: namespace.into(), labels: pod["metadata"]["labels"].clone() }
    }

    pub fn host(address: &str) -> Self {
        Self::Host(address.parse().expect("an address"))
    }
}

/// For a TCP connection. Both ends must allow it.
pub fn allows(policies: &[Value], from: &End, to: &End, port: u16) -> bool {
    let side = |own: &End, other: &End, [kind, direction, peers]: [&str; 3]| {
        let End::Pod { namespace, labels } = own else { return true };
        let applies = |policy: &&Value| {
            let spec = &policy["spec"];
            policy.namespace() == namespace
                && selects(&spec["podSelector"], labels)
                && spec["policyTypes"].items().contains(&json!(kind))
        };
        let mut rules = policies.iter().filter(applies).flat_map(|policy| policy["spec"][direction].items());
        !policies.iter().any(|policy| applies(&policy))
            || rules.any(|rule| {
                empty_or_any(&rule[peers], |peer| names(peer, namespace, other))
                    && empty_or_any(&rule["ports"], |allowed| covers(allowed, port))
            })
    };
    side(from, to, ["Egress", "egress", "to"]) && side(to, from, ["Ingress", "ingress", "from"])
}

fn empty_or_any(list: &Value, matches: impl Fn(&Value) -> bool) -> bool {
    list.items().is_empty() || list.items().iter().any(matches)
}

fn selects(selector: &Value, labels: &Value) -> bool {
    assert!(selector.get("matchExpressions").is_none(), "matchExpressions is not understood here");
    has_labels(labels, &selector["matchLabels"])
}

fn covers(allowed: &Value, port: u16) -> bool {
    assert!(allowed.get("endPort").is_none() && !allowed["port"].is_string(), "{allowed} is not understood here");
    allowed.get("protocol").is_none_or(|protocol| protocol == "TCP")
        && allowed.get("port").is_none_or(|one| *one == port)
}

/// `home` is the policy's namespace.
fn names(peer: &Value, home: &str, end: &End) -> bool {
    match (peer.get("ipBlock"), end) {
        (Some(block), End::Host(address)) => {
            let holds = |cidr: &Value| cidr.text().parse::<IpNet>().expect("a CIDR").contains(address);
            holds(&block["cidr"]) && !block["except"].items().iter().any(holds)
        }
        (None, End::Pod { namespace, labels }) => {
            let named = json!({ "kubernetes.io/metadata.name": namespace });
            peer.get("namespaceSelector").map_or(namespace == home, |selector| selects(selector, &named))
                && selects(&peer["podSelector"], labels)
        }
        _ => false,
    }
}
