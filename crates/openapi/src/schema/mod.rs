//! The request schemas of a document as one graph, with a node for each schema object.
//!
//! A node is read, judged and hashed once, however many operations share it. Only [`Slot::Ref`] can close a cycle, so
//! a walk that follows it uses a work list, and any other may recurse as deep as the document nests.

mod budget;
mod build;
mod conceal;
mod digests;
mod intricacy;
mod keywords;
mod shape;
mod write;

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, OnceLock},
};

use petgraph::{algo::kosaraju_scc, graph::DiGraph};
use serde_json::Value;

pub(crate) use build::Builder;
pub(crate) use write::{Writer, compile};

use crate::{digest::Digest, error::Fault, names::Secret};

pub(crate) type NodeId = usize;

#[derive(Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// An estimate of its memory.
    pub bytes: usize,
    budget: budget::Budget,
}

#[derive(Default)]
pub(crate) struct Node {
    /// An object of the keywords that hold no schema, in their 2020-12 form.
    pub keywords: Value,
    pub properties: BTreeMap<String, Property>,
    pub required: Vec<String>,
    pub children: Vec<(Slot, NodeId)>,
    pub nullable: bool,
    pub read_only: bool,
    /// The names of the properties that are left out because they ask for a secret.
    pub withheld: Vec<String>,
    /// A secret that every valid value must contain, if there is one.
    pub needs: Option<Arc<Need>>,
    /// What is wrong with this schema, or with one that is written out as part of it.
    pub fault: Option<Arc<Fault>>,
    pub digest: Digest,
    pattern_compiles: OnceLock<bool>,
}

pub(crate) struct Property {
    pub schema: NodeId,
    pub hidden: Option<Hidden>,
}

pub(crate) enum Hidden {
    ReadOnly,
    Secret(Arc<Need>),
}

/// An argument that a model must not be asked for.
pub(crate) struct Need {
    pub name: String,
    /// The kind of secret. `None` for a free-form object that could hold one.
    pub secret: Option<Secret>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(crate) enum Slot {
    /// A `$ref`, with the target's name in `$defs`.
    Ref(String),
    /// One of a keyword's list of schemas.
    Listed(&'static str),
    /// A keyword's only schema.
    Single(&'static str),
    /// One of a keyword's named schemas.
    Named(&'static str, String),
}

impl Slot {
    /// Whether a value must match the child as well as the parent.
    fn is_part(&self) -> bool {
        matches!(self, Self::Ref(_) | Self::Listed("allOf"))
    }

    fn is_alternative(&self) -> bool {
        matches!(self, Self::Listed("anyOf" | "oneOf"))
    }

    /// Whether the child describes the same value as the parent.
    fn is_in_place(&self) -> bool {
        self.is_part()
            || self.is_alternative()
            || matches!(self, Self::Single("then" | "else") | Self::Named("dependentSchemas", _))
    }

    pub fn is_item(&self) -> bool {
        matches!(self, Self::Single("items") | Self::Listed("prefixItems"))
    }

    pub fn is_other_property(&self) -> bool {
        matches!(self, Self::Single("additionalProperties") | Self::Named("patternProperties", _))
    }
}

impl Node {
    pub fn children(&self, wanted: impl Fn(&Slot) -> bool) -> impl Iterator<Item = NodeId> {
        self.children.iter().filter(move |(slot, _)| wanted(slot)).map(|(_, child)| *child)
    }

    pub fn shown_properties(&self) -> impl Iterator<Item = (&String, NodeId)> {
        self.properties.iter().filter(|(_, it)| it.hidden.is_none()).map(|(name, it)| (name, it.schema))
    }

    fn shown(&self) -> impl Iterator<Item = NodeId> {
        self.children(|_| true).chain(self.shown_properties().map(|(_, schema)| schema))
    }
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    /// The most schemas to visit when examining one, which bounds the work while a document loads.
    const NEARBY: usize = 64;

    /// The node, and the nearby ones that each of its values must match too.
    pub fn parts(&self, id: NodeId) -> impl Iterator<Item = &Node> + Clone {
        self.nearby(id, Slot::is_part)
    }

    /// The node, and the nearby ones that may describe its values or their items.
    pub fn variants(&self, id: NodeId) -> impl Iterator<Item = &Node> + Clone {
        self.nearby(id, |slot| slot.is_in_place() || slot.is_item())
    }

    fn nearby(&self, id: NodeId, follow: fn(&Slot) -> bool) -> impl Iterator<Item = &Node> + Clone {
        let mut found = vec![id];
        let mut next = 0;
        while next < found.len() {
            self.budget.spend(1 + self[found[next]].children.len().min(Self::NEARBY));
            for (slot, child) in self[found[next]].children.iter().take(Self::NEARBY) {
                if follow(slot) && found.len() < Self::NEARBY && !found.contains(child) {
                    found.push(*child);
                }
            }
            next += 1;
        }
        found.into_iter().map(|id| &self[id])
    }

    /// Every node that may describe a value which one of `start` describes.
    pub fn in_place(&self, start: impl IntoIterator<Item = NodeId>) -> Vec<&Node> {
        let mut waiting = Vec::from_iter(start);
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        while let Some(id) = waiting.pop() {
            if seen.insert(id) {
                waiting.extend(self[id].children(Slot::is_in_place));
                found.push(&self[id]);
            }
        }
        found
    }

    /// Returns the strongly connected components. Each comes after those that it reaches.
    fn groups(&self, edges: impl Fn(&Node) -> Vec<NodeId>) -> Vec<Vec<NodeId>> {
        let mut graph = DiGraph::<(), ()>::default();
        let indexes: Vec<_> = self.nodes.iter().map(|_| graph.add_node(())).collect();
        for (node, index) in self.nodes.iter().zip(&indexes) {
            graph.extend_with_edges(edges(node).into_iter().map(|child| (*index, indexes[child])));
        }
        kosaraju_scc(&graph).into_iter().map(|group| group.into_iter().map(|index| index.index()).collect()).collect()
    }

    pub fn description(&self, id: NodeId) -> &str {
        self.parts(id).find_map(|node| node.keywords["description"].as_str()).unwrap_or_default()
    }
}
