//! Marks the schemas that would exhaust the validator's stack or time on a single value.
//!
//! Following a property uses up a level of the arguments, which are bounded. Following `$ref`, `allOf` and the like
//! does not, so those chains need bounds of their own.

use std::sync::Arc;

use super::{Graph, Node, NodeId, Slot};
use crate::error::Fault;

const DEPTH: usize = 32;
const APPLICATIONS: usize = 100_000;

#[derive(Clone, Copy, Default)]
struct Cost {
    depth: usize,
    applications: usize,
}

pub(super) fn limit(graph: &mut Graph) {
    let fault = Arc::new(Fault::unsupported("a schema's `$ref`s and alternatives are too intricate to check"));
    let mut costs = vec![Cost::default(); graph.nodes.len()];
    for group in graph.groups(same_value) {
        // The group's own members have no cost yet, so these are the costs of what it reaches.
        let reached = || group.iter().flat_map(|id| same_value(&graph[*id])).map(|child| costs[child]);
        let cost = Cost {
            depth: group.len().min(DEPTH / 2) + reached().map(|cost| cost.depth).max().unwrap_or(0),
            applications: reached().fold(group.len(), |sum, cost| sum.saturating_add(cost.applications)),
        };
        let long_loop = group.len() > DEPTH && longest_loop(graph, &group) > DEPTH;
        for id in group {
            costs[id] = cost;
            if long_loop || cost.depth > DEPTH || cost.applications > APPLICATIONS {
                graph.nodes[id].fault.get_or_insert_with(|| fault.clone());
            }
        }
    }
}

/// Returns a bound on how far a walk within the group can go without meeting a node again. It can be far below the
/// group's size: a parent that lists the children which extend it forms a large group of short loops, all through that
/// parent.
fn longest_loop(graph: &Graph, group: &[NodeId]) -> usize {
    let members: std::collections::HashSet<_> = group.iter().copied().collect();
    let inside = |id: NodeId| same_value(&graph[id]).into_iter().filter(|child| members.contains(child));
    let mut forks = group.iter().copied().filter(|id| inside(*id).count() > 1);
    let (Some(fork), None) = (forks.next(), forks.next()) else { return group.len() };
    let around = |start| std::iter::successors(Some(start), |id| inside(*id).next().filter(|next| *next != fork));
    2 * inside(fork).map(|start| around(start).take(DEPTH).count()).max().unwrap_or(0)
}

fn same_value(node: &Node) -> Vec<NodeId> {
    node.children(|slot| slot.is_in_place() || matches!(slot, Slot::Single("not" | "if"))).collect()
}
