//! What kinds of value a schema lets a model write, and so whether an argument asks for a secret.

use serde_json::Value;

use super::{Graph, Need, Node, NodeId, Slot};
use crate::names::{self, Secret};

/// What a model may write freely in a value or, for an array, in its items.
#[derive(Clone, Copy, Default)]
struct Shape {
    /// Any text that the model likes.
    text: bool,
    /// An object with keys that the model chooses.
    free_form: bool,
}

impl Shape {
    const ANY: Self = Self { text: true, free_form: true };

    fn or(self, other: Self) -> Self {
        Self { text: self.text || other.text, free_form: self.free_form || other.free_form }
    }
}

impl Node {
    fn allows(&self, wanted: &str) -> bool {
        match &self.keywords["type"] {
            Value::String(name) => name == wanted,
            Value::Array(names) => names.iter().any(|name| name == wanted),
            _ => self.keywords != false,
        }
    }
}

impl Graph {
    pub fn allows(&self, id: NodeId, wanted: &str) -> bool {
        self.parts(id).all(|node| node.allows(wanted))
    }

    /// Whether the schema says that it is an object or an array.
    pub fn is_structured(&self, id: NodeId) -> bool {
        !self.allows(id, "string") || self.variants(id).any(|node| !node.properties.is_empty())
    }

    pub fn is_binary(&self, id: NodeId) -> bool {
        self.variants(id).any(|node| node.keywords["format"] == "binary")
    }

    /// Returns why a model must not be asked for this argument, if it must not. It looks at the argument itself, and
    /// not at its properties.
    pub fn judge(&self, name: &str, description: &str, id: NodeId) -> Option<Need> {
        let description = if description.is_empty() { self.description(id) } else { description };
        let masked = || self.variants(id).any(|node| node.keywords["format"] == "password");
        let secret = names::secret(name, description).or_else(|| masked().then_some(Secret::Password));
        if secret.is_none() && !names::holds_credentials(name) {
            return None;
        }
        let shape = self.shape(id, &mut { Self::NEARBY });
        if shape.text && secret.is_some() {
            return Some(Need { name: name.into(), secret });
        }
        shape.free_form.then(|| Need { name: name.into(), secret: None })
    }

    fn shape(&self, id: NodeId, fuel: &mut usize) -> Shape {
        let parts = self.parts(id);
        if parts.clone().any(|node| node.keywords.get("enum").or(node.keywords.get("const")).is_some()) {
            return Shape::default();
        }
        let Some(left) = fuel.checked_sub(1) else { return Shape::ANY };
        *fuel = left;

        let children = |wanted: fn(&Slot) -> bool| -> Vec<NodeId> {
            let near = parts.clone().flat_map(|node| node.children.iter().take(Self::NEARBY));
            near.filter(|(slot, _)| wanted(slot)).map(|(_, child)| *child).collect()
        };
        let mut union = |ids: &[NodeId]| ids.iter().map(|id| self.shape(*id, fuel)).reduce(Shape::or);
        let allows = |name| parts.clone().all(|node| node.allows(name));
        let typed = parts.clone().any(|node| node.keywords.get("type").is_some());
        let described = parts.clone().any(|node| !node.properties.is_empty());
        let items = children(Slot::is_item);
        let others = children(Slot::is_other_property);
        let alternatives = union(&children(Slot::is_alternative)).unwrap_or(Shape::ANY);

        let invites_keys = others.iter().any(|other| self[*other].keywords != false);
        let wraps_value = parts.clone().any(|node| node.properties.contains_key("value"));
        let plain = typed || !described && items.is_empty() && others.is_empty();
        let own = Shape {
            text: allows("string") && plain && alternatives.text || wraps_value,
            free_form: allows("object") && (invites_keys || !described && others.is_empty() && alternatives.free_form),
        };
        if allows("array") && (typed || !items.is_empty()) {
            own.or(union(&items).unwrap_or(alternatives))
        } else {
            own
        }
    }
}
