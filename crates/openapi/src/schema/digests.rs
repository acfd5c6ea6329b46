//! Gives each node a digest of itself and of all that it reaches, in time linear in the graph.

use serde_json::json;

use super::{Graph, NodeId, Slot};
use crate::digest::{self, Digest};

pub(super) fn assign(graph: &mut Graph) {
    let count = graph.nodes.len();
    let mut memo = vec![None; count];
    let locals: Vec<Digest> = (0..count).map(|id| local(graph, id, &mut memo)).collect();

    // Nodes that reach each other share one hash of what they reach.
    let mut reached: Vec<Option<Digest>> = vec![None; count];
    for group in graph.groups(|node| node.shown().collect()) {
        let mut facts = Vec::new();
        for &id in &group {
            let targets = graph[id].children(|slot| matches!(slot, Slot::Ref(_)));
            facts.extend(targets.map(|target| digest::of_all(&[locals[id], locals[target]])));
            facts.extend(graph[id].shown().filter_map(|child| reached[child]));
        }
        facts.sort_unstable();
        facts.dedup();
        let shared = digest::of_all(&facts);
        for &id in &group {
            reached[id] = Some(shared);
            graph.nodes[id].digest = digest::of_all(&[locals[id], shared]);
        }
    }
}

/// Returns the digest of a node and of the schemas written inside it. A reference counts only by its name.
fn local(graph: &Graph, id: NodeId, memo: &mut [Option<Digest>]) -> Digest {
    if let Some(known) = memo[id] {
        return known;
    }
    let node = &graph[id];
    let slots: Vec<_> = node.children.iter().map(|(slot, _)| slot).collect();
    let names: Vec<_> = node.shown_properties().map(|(name, _)| name).collect();
    let outline = json!([slots, names, node.required, node.withheld, node.nullable, node.needs.is_some()]);
    let mut parts = vec![digest::of(&node.keywords), digest::of(&outline)];
    let inside = node.children(|slot| !matches!(slot, Slot::Ref(_))).chain(node.shown_properties().map(|it| it.1));
    parts.extend(inside.map(|child| local(graph, child, memo)));
    *memo[id].insert(digest::of_all(&parts))
}
