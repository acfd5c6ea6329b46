//! Takes out of the graph all that would ask a model for a secret.
//!
//! A secret property is hidden. A schema that requires a hidden secret *needs* it, and is then hidden wherever it is
//! optional: as a property, or as one alternative among others. What still needs a secret cannot be offered.

use std::{cell::LazyCell, sync::Arc};

use super::{Graph, Hidden, Need, NodeId, Slot};
use crate::names;

/// How needing a secret passes from one schema to another that depends on it.
#[derive(Clone, Copy)]
enum Link {
    Always,
    /// Only when all the alternatives in this group need one.
    Among(usize),
}

pub(super) fn conceal(graph: &mut Graph) {
    hide_by_name(graph);
    let mut dependents = vec![Vec::new(); graph.nodes.len()];
    let mut needy = read_required(graph, &mut dependents);
    let mut groups = link_children(graph, &mut dependents);
    while let Some((id, need)) = needy.pop() {
        if graph[id].needs.is_some() {
            continue;
        }
        for (dependent, link) in &dependents[id] {
            if let Link::Among(group) = *link {
                groups[group] -= 1;
                if groups[group] > 0 {
                    continue;
                }
            }
            needy.push((*dependent, need.clone()));
        }
        graph.nodes[id].needs = Some(need);
    }
    hide_needy(graph);
}

fn hide_by_name(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let verdicts = graph[id].properties.iter().map(|(name, property)| {
            if graph.budget.is_spent() {
                return None;
            }
            if graph.parts(property.schema).any(|node| node.read_only) {
                return Some(Hidden::ReadOnly);
            }
            graph.judge(name, "", property.schema).map(|need| Hidden::Secret(Arc::new(need)))
        });
        let verdicts: Vec<_> = verdicts.collect();
        for (property, hidden) in graph.nodes[id].properties.values_mut().zip(verdicts) {
            property.hidden = hidden;
        }
    }
}

/// Takes hidden properties out of `required`, and returns the schemas that required a secret.
fn read_required(graph: &mut Graph, dependents: &mut [Vec<(NodeId, Link)>]) -> Vec<(NodeId, Arc<Need>)> {
    // One part of an `allOf` may require a property that another part describes.
    let mut hosts: Vec<NodeId> = (0..graph.nodes.len()).collect();
    for (id, node) in graph.nodes.iter().enumerate() {
        for child in node.children(|slot| slot.is_in_place() && !matches!(slot, Slot::Ref(_))) {
            hosts[child] = id;
        }
    }
    let mut needy = Vec::new();
    for id in 0..graph.nodes.len() {
        let mut required = std::mem::take(&mut graph.nodes[id].required);
        let around = LazyCell::new(|| {
            let outwards = std::iter::successors(Some(id), |at| Some(hosts[*at]).filter(|host| host != at));
            outwards.flat_map(|at| graph.parts(at)).filter(|node| !node.properties.is_empty()).collect::<Vec<_>>()
        });
        required.retain(|name| {
            if graph.budget.is_spent() {
                return true;
            }
            let nearby = || {
                graph.budget.spend(around.len());
                around.iter().find_map(|node| node.properties.get(name))
            };
            let need = match graph[id].properties.get(name).or_else(nearby) {
                Some(property) => match &property.hidden {
                    Some(Hidden::ReadOnly) => return false,
                    Some(Hidden::Secret(need)) => Some(need.clone()),
                    None => {
                        dependents[property.schema].push((id, Link::Always));
                        None
                    }
                },
                None => names::secret(name, "").map(|it| Arc::new(Need { name: name.clone(), secret: Some(it) })),
            };
            needy.extend(need.map(|need| (id, need)));
            true
        });
        drop(around);
        graph.nodes[id].required = required;
    }
    needy
}

/// Links each schema to the children whose needs it inherits, and returns the number of alternatives in each group. An
/// alternative that allows only null is not counted.
fn link_children(graph: &Graph, dependents: &mut [Vec<(NodeId, Link)>]) -> Vec<usize> {
    let mut groups = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        for child in node.children(|slot| slot.is_part() || slot.is_item()) {
            dependents[child].push((id, Link::Always));
        }
        for keyword in ["anyOf", "oneOf"] {
            let listed = node.children(|slot| *slot == Slot::Listed(keyword));
            let choices: Vec<_> = listed.filter(|child| graph[*child].keywords["type"] != "null").collect();
            choices.iter().for_each(|child| dependents[*child].push((id, Link::Among(groups.len()))));
            groups.extend(Some(choices.len()).filter(|count| *count > 0));
        }
    }
    groups
}

fn hide_needy(graph: &mut Graph) {
    let needs: Vec<_> = graph.nodes.iter().map(|node| node.needs.clone()).collect();
    for node in &mut graph.nodes {
        for (name, property) in &mut node.properties {
            if property.hidden.is_none() {
                property.hidden = needs[property.schema].clone().map(Hidden::Secret);
            }
            if let Some(Hidden::Secret(_)) = property.hidden {
                node.withheld.push(name.clone());
            }
        }
    }
}

/// Propagates each fault to every schema that contains or refers to the faulty one, except through a hidden property.
pub(super) fn spread_faults(graph: &mut Graph) {
    let mut parents = vec![Vec::new(); graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        node.shown().for_each(|child| parents[child].push(id));
    }
    let mut faulty: Vec<_> = (0..graph.nodes.len()).filter(|id| graph[*id].fault.is_some()).collect();
    while let Some(id) = faulty.pop() {
        for &parent in &parents[id] {
            if graph[parent].fault.is_none() {
                graph.nodes[parent].fault = graph[id].fault.clone();
                faulty.push(parent);
            }
        }
    }
}
