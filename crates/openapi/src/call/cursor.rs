//! A position in a call's arguments, with the schemas that describe it. It prints as a path that quotes nothing the
//! caller chose.

use std::{fmt, rc::Rc};

use crate::{
    error::printable,
    plan::Plan,
    schema::{Graph, Hidden, Node, NodeId, Property, Slot},
};

/// How an error names the arguments as a whole.
pub(super) const ARGUMENTS: &str = "the arguments";

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    graph: &'a Graph,
    schemas: Rc<[&'a Node]>,
    path: String,
}

impl<'a> Cursor<'a> {
    pub fn argument(plan: &'a Plan, name: &str) -> Option<Self> {
        if let Some(whole) = Self::tool(plan) {
            return Some(whole.field(name));
        }
        let argument = plan.arguments().find(|argument| argument.name == name)?;
        Some(Self { graph: &plan.graph, schemas: plan.graph.in_place([argument.schema]).into(), path: printable(name) })
    }

    /// Returns the cursor for the arguments as a whole, if the plan is for an MCP tool.
    pub fn tool(plan: &'a Plan) -> Option<Self> {
        let schemas = plan.graph.in_place([plan.tool.as_ref()?.schema]);
        Some(Self { graph: &plan.graph, schemas: schemas.into(), path: String::new() })
    }

    /// Returns the cursor for an argument that the operation does not have.
    pub fn unknown(plan: &'a Plan) -> Self {
        Self { graph: &plan.graph, schemas: Rc::new([]), path: "*".into() }
    }

    fn properties(&self, key: &str) -> impl Iterator<Item = &'a Property> {
        self.schemas.iter().filter_map(move |node| node.properties.get(key))
    }

    fn shown(&self, key: &str) -> impl Iterator<Item = NodeId> {
        self.properties(key).filter(|property| property.hidden.is_none()).map(|property| property.schema)
    }

    pub fn declares(&self, key: &str) -> bool {
        self.shown(key).next().is_some()
    }

    pub fn declares_as(&self, key: &str, json_type: &str) -> bool {
        self.shown(key).any(|schema| self.graph.allows(schema, json_type))
    }

    /// Returns whether the key was left out of the schema as a secret. It is false if another alternative declares the
    /// key with a harmless meaning, since the value is then checked against that.
    pub fn withholds(&self, key: &str) -> bool {
        !self.declares(key) && self.properties(key).any(|property| matches!(property.hidden, Some(Hidden::Secret(_))))
    }

    pub fn field(&self, key: &str) -> Self {
        let name = if self.properties(key).next().is_some() { printable(key) } else { "*".into() };
        let schemas =
            if self.declares(key) { self.graph.in_place(self.shown(key)) } else { self.below(Slot::is_other_property) };
        let path = if self.path.is_empty() { name } else { format!("{}.{name}", self.path) };
        Self { graph: self.graph, schemas: schemas.into(), path }
    }

    /// Returns the cursor for an array's items. [`Self::at`] adds an item's index.
    pub fn items(&self) -> Self {
        Self { schemas: self.below(Slot::is_item).into(), ..self.clone() }
    }

    pub fn at(&self, index: usize) -> Self {
        Self { graph: self.graph, schemas: self.schemas.clone(), path: format!("{}[{index}]", self.path) }
    }

    fn below(&self, wanted: fn(&Slot) -> bool) -> Vec<&'a Node> {
        self.graph.in_place(self.schemas.iter().flat_map(|node| node.children(wanted)))
    }
}

impl fmt::Display for Cursor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { f.write_str("the input") } else { write!(f, "`{}`", self.path) }
    }
}
