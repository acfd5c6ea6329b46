//! Adds the schemas of a document to the graph.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use super::{Graph, Node, NodeId, Property, Slot, budget::Budget, conceal, digests, intricacy, keywords};
use crate::{
    error::Fault,
    pointer::{self, entries, flag, list},
    read::Version,
    tree::weight,
};

const SINGLE: [&str; 10] = [
    "items",
    "additionalProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "unevaluatedProperties",
    "unevaluatedItems",
];
const LISTED: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const NAMED: [&str; 2] = ["patternProperties", "dependentSchemas"];

/// The most memory that the graph may take.
const GRAPH_BYTES: usize = 256 << 20;

pub(crate) struct Builder<'a> {
    root: &'a Value,
    version: Version,
    pub graph: Graph,
    limit: usize,
    known: HashMap<*const Value, NodeId>,
    waiting: Vec<(NodeId, &'a Value)>,
}

impl<'a> Builder<'a> {
    pub fn new(root: &'a Value, version: Version) -> Self {
        Self { root, version, graph: Graph::default(), limit: GRAPH_BYTES, known: HashMap::new(), waiting: Vec::new() }
    }

    /// Sets the most memory that the graph may take.
    pub fn limited_to(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Returns whether the graph is over its memory limit. If so, nodes were left unread and it must not be used.
    pub fn is_full(&self) -> bool {
        self.graph.bytes > self.limit
    }

    /// Adds a schema of the document and all that it refers to.
    pub fn add(&mut self, schema: &'a Value) -> NodeId {
        let id = self.reserve(schema);
        while let Some((id, schema)) = self.waiting.pop().filter(|_| !self.is_full()) {
            let node = self.read(schema).unwrap_or_else(|fault| Node { fault: Some(Arc::new(fault)), ..empty() });
            self.store(id, node);
        }
        id
    }

    /// Adds a schema that the document only implies.
    pub fn add_implied(&mut self, keywords: Value, fields: Vec<(&str, NodeId, bool)>) -> NodeId {
        let mut required: Vec<_> = fields.iter().filter(|field| field.2).map(|field| field.0.to_owned()).collect();
        required.sort_unstable();
        let properties = fields.into_iter().map(|(name, schema, _)| (name.into(), Property { schema, hidden: None }));
        let id = self.push();
        self.store(id, Node { keywords, required, properties: properties.collect(), ..empty() });
        id
    }

    /// Finishes the graph, unless that would take work out of proportion to its size.
    pub fn finish_within_budget(mut self) -> Option<Graph> {
        self.graph.budget = Budget::for_bytes(self.graph.bytes);
        let mut graph = self.finish();
        let budget = std::mem::take(&mut graph.budget);
        (!budget.is_spent()).then_some(graph)
    }

    pub fn finish(mut self) -> Graph {
        conceal::conceal(&mut self.graph);
        intricacy::limit(&mut self.graph);
        conceal::spread_faults(&mut self.graph);
        digests::assign(&mut self.graph);
        self.graph.nodes.shrink_to_fit();
        self.graph
    }

    fn push(&mut self) -> NodeId {
        self.graph.bytes += size_of::<Node>();
        self.graph.nodes.push(empty());
        self.graph.nodes.len() - 1
    }

    fn store(&mut self, id: NodeId, node: Node) {
        let slots = node.children.iter().map(|(slot, _)| match slot {
            Slot::Ref(name) | Slot::Named(_, name) => name.len(),
            _ => 0,
        });
        let names = node.properties.keys().chain(&node.required).map(String::len).chain(slots);
        self.graph.bytes += weight(&node.keywords) + names.map(|length| length + 96).sum::<usize>();
        self.graph.nodes[id] = node;
    }

    fn reserve(&mut self, schema: &'a Value) -> NodeId {
        if let Some(id) = self.known.get(&std::ptr::from_ref(schema)) {
            return *id;
        }
        if self.is_full() {
            return 0;
        }
        let id = self.push();
        self.known.insert(schema, id);
        self.waiting.push((id, schema));
        id
    }

    fn read(&mut self, schema: &'a Value) -> Result<Node, Fault> {
        match schema {
            Value::Object(_) => {}
            Value::Bool(true) | Value::Null => return Ok(empty()),
            Value::Bool(false) => return Ok(Node { keywords: false.into(), ..empty() }),
            _ => return Err(Fault::invalid("a schema is not an object")),
        }
        let mut node = Node {
            nullable: flag(schema, "nullable") || flag(schema, "x-nullable"),
            // A tool's schema describes only its input, and zod marks an immutable argument as `readOnly`.
            read_only: flag(schema, "readOnly") && self.version != Version::Tool,
            ..empty()
        };
        if let Some(reference) = schema.get("$ref") {
            let (pointer, target) = match self.version {
                Version::Tool if reference == "#" => ("".into(), self.root),
                _ => pointer::target(self.root, reference)?,
            };
            node.children.push((Slot::Ref(self.definition_name(&pointer)), self.reserve(target)));
            // Before 3.1, the keywords next to a `$ref` do not constrain the value.
            if matches!(self.version, Version::V2 | Version::V30) {
                node.keywords =
                    keywords::convert(&json!({ "description": schema["description"].as_str() }), self.version)?;
                return Ok(node);
            }
        }
        node.keywords = keywords::convert(schema, self.version)?;
        if !matches!(schema["properties"], Value::Object(_) | Value::Null) {
            return Err(Fault::invalid("a schema's `properties` is not an object"));
        }
        for (name, property) in entries(schema, "properties") {
            node.properties.insert(name.clone(), Property { schema: self.reserve(property), hidden: None });
        }
        node.required = list(schema, "required").iter().filter_map(Value::as_str).map(String::from).collect();
        node.required.sort_unstable();
        node.required.dedup();
        self.read_children(schema, &mut node.children);
        Ok(node)
    }

    fn read_children(&mut self, schema: &'a Value, children: &mut Vec<(Slot, NodeId)>) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let among = |known: &[&'static str]| known.iter().copied().find(|known| known == keyword);
            let listed = match keyword.as_str() {
                "items" if value.is_array() && schema["prefixItems"].is_null() => Some("prefixItems"),
                // With a discriminator, the alternatives often overlap and the server picks by name.
                "oneOf" if schema["discriminator"].is_object() && schema["anyOf"].is_null() => Some("anyOf"),
                _ => among(&LISTED),
            };
            if let Some(slot) = listed {
                children.extend(list(schema, keyword).iter().map(|child| (Slot::Listed(slot), self.reserve(child))));
            } else if keyword == "additionalItems" && schema["items"].is_array() && self.version == Version::Tool {
                children.push((Slot::Single("items"), self.reserve(value)));
            } else if let Some(slot) = among(&SINGLE) {
                children.push((Slot::Single(slot), self.reserve(value)));
            } else if let Some(slot) = among(&NAMED) {
                let named = entries(schema, keyword);
                children.extend(named.map(|(name, child)| (Slot::Named(slot, name.clone()), self.reserve(child))));
            }
        }
        children.sort_by(|a, b| a.0.cmp(&b.0));
    }

    /// Returns a name for `$defs` that depends only on the pointer and needs no escaping.
    fn definition_name(&self, pointer: &str) -> String {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '.' | '_' | '-');
        let home = match self.version {
            Version::V30 | Version::V31 => "/components/schemas/",
            Version::Tool if self.root["$defs"].is_object() => "/$defs/",
            Version::V2 | Version::Tool => "/definitions/",
        };
        match pointer.strip_prefix(home) {
            Some(name) if !name.is_empty() && name.chars().all(plain) => name.into(),
            _ if pointer.is_empty() => "$root".into(),
            _ => {
                let last: String = pointer.rsplit('/').take(1).flat_map(str::chars).filter(|it| plain(*it)).collect();
                format!("{last}-{}", &blake3::hash(pointer.as_bytes()).to_hex()[..32])
            }
        }
    }
}

fn empty() -> Node {
    Node { keywords: json!({}), ..Node::default() }
}
