//! Writes part of the graph as JSON Schema 2020-12.

use std::collections::HashSet;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Map, Value, json};

use super::{Graph, Node, NodeId, Slot};

/// Only patterns with look-around or back-references backtrack at all.
const BACKTRACKS: usize = 50_000;

pub(crate) fn compile(schema: &Value) -> Option<Validator> {
    let patterns = PatternOptions::fancy_regex().backtrack_limit(BACKTRACKS);
    let options = jsonschema::options().with_draft(Draft::Draft202012).offline().should_validate_formats(false);
    options.with_pattern_options(patterns).build(schema).ok()
}

/// Returns whether the validator accepts a pattern. Documents also hold patterns in the dialects of Java, Ruby and
/// .NET, which are left to the API's server to check.
fn compiles(pattern: &str) -> bool {
    compile(&json!({ "pattern": pattern })).is_some()
}

pub(crate) struct Writer<'a> {
    graph: &'a Graph,
    named: HashSet<&'a str>,
    waiting: Vec<(&'a str, NodeId)>,
}

impl<'a> Writer<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, named: HashSet::new(), waiting: Vec::new() }
    }

    /// The schema of an argument. If it only refers to another, that one is written in its place.
    pub fn argument(&mut self, id: NodeId) -> Value {
        let node = &self.graph[self.graph.behind_references(id)];
        let mut schema = self.node(node);
        // If an offered body requires a secret, the broker fills that in, so the model is not required to.
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| !node.withheld.iter().any(|withheld| name == withheld));
        }
        schema
    }

    /// Returns the `$defs` for everything that the schemas written so far refer to.
    pub fn definitions(mut self) -> Map<String, Value> {
        let mut definitions = Map::new();
        while let Some((name, id)) = self.waiting.pop() {
            definitions.insert(name.into(), self.child(id));
        }
        definitions.sort_keys();
        definitions
    }

    fn child(&mut self, id: NodeId) -> Value {
        let node = &self.graph[id];
        if node.needs.is_some() { false.into() } else { self.node(node) }
    }

    fn node(&mut self, node: &'a Node) -> Value {
        let mut schema = node.keywords.clone();
        let Some(keywords) = schema.as_object_mut() else { return schema };
        if let Some(pattern) = node.keywords["pattern"].as_str()
            && !node.pattern_compiles.get_or_init(|| compiles(pattern))
        {
            keywords.shift_remove("pattern");
        }
        for (name, id) in node.shown_properties() {
            schema["properties"][name] = self.child(id);
        }
        if !node.required.is_empty() {
            schema["required"] = node.required.clone().into();
        }
        for (slot, id) in &node.children {
            match slot {
                Slot::Ref(name) => {
                    schema["$ref"] = format!("#/$defs/{name}").into();
                    self.waiting.extend(self.named.insert(name).then_some((name.as_str(), *id)));
                }
                Slot::Single(keyword) => schema[keyword] = self.child(*id),
                Slot::Named("patternProperties", pattern) if !compiles(pattern) => {}
                Slot::Named(keyword, name) => schema[keyword][name] = self.child(*id),
                Slot::Listed(_) if slot.is_alternative() && self.graph[*id].needs.is_some() => {}
                Slot::Listed(keyword) => match &mut schema[keyword] {
                    Value::Array(listed) => listed.push(self.child(*id)),
                    absent => *absent = vec![self.child(*id)].into(),
                },
            }
        }
        if node.nullable { or_null(schema, node) } else { schema }
    }
}

impl Graph {
    /// Follows bare `$ref`s to the schema that they stand for.
    pub fn behind_references(&self, mut id: NodeId) -> NodeId {
        for _ in 0..Self::NEARBY {
            let node = &self[id];
            let bare = node.keywords == json!({}) && node.properties.is_empty() && node.required.is_empty();
            match node.children[..] {
                [(Slot::Ref(_), target)] if bare && !node.nullable => id = target,
                _ => break,
            }
        }
        id
    }
}

fn or_null(mut schema: Value, node: &Node) -> Value {
    if node.children(Slot::is_in_place).next().is_some() || schema.get("const").is_some() {
        return Value::from_iter([("anyOf", vec![schema, json!({ "type": "null" })])]);
    }
    for (keyword, extra) in [("type", json!("null")), ("enum", Value::Null)] {
        match schema.get_mut(keyword) {
            Some(Value::Array(options)) if !options.contains(&extra) => options.push(extra),
            Some(name @ Value::String(_)) if *name != extra => *name = json!([name, extra]),
            _ => {}
        }
    }
    schema
}
