//! The extra argument that names the files of a multipart body.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    plan::{Format, Plan},
    schema::{Node, Slot},
};

const ARGUMENT: &str = "file_names";

/// Characters that would make a name a path or end it, in some server's reading of the header.
pub(crate) const NOT_IN_NAMES: [char; 6] = ['/', '\\', '"', ':', ';', '%'];
pub(crate) const NAME_BYTES: usize = 255;

impl Plan {
    /// Returns the argument's name, which gives way to a parameter of the same name.
    pub fn file_names_argument(&self) -> String {
        let mut name = ARGUMENT.to_owned();
        while self.arguments().any(|argument| argument.name == name) {
            name.push('_');
        }
        name
    }

    /// Returns the argument's schema, if the body has a field that takes a file.
    pub fn file_names_schema(&self) -> Option<Value> {
        let graph = &self.graph;
        let body = self.body.as_ref().filter(|body| body.format == Format::Multipart)?;
        let fields = graph.in_place([body.schema]).into_iter().flat_map(Node::shown_properties);
        let mut takes_several = BTreeMap::<&str, bool>::new();
        for (name, id) in fields.filter(|(_, id)| graph.is_binary(*id)) {
            let is_list = graph.variants(id).any(|node| node.children(Slot::is_item).next().is_some());
            *takes_several.entry(name).or_default() |= is_list;
        }
        if takes_several.is_empty() {
            return None;
        }
        let one = json!({ "type": "string" });
        let several = json!({ "type": "array", "items": one });
        let schema = |(name, is_list)| (name, if is_list { several.clone() } else { one.clone() });
        Some(json!({
            "type": "object",
            "description": "The names of the files in `body`, by field, each with its extension and no folder, such as \
                            `data.csv`. Without one, the extension is guessed from the bytes, which fails for text.",
            "properties": takes_several.into_iter().map(schema).collect::<Value>(),
            "additionalProperties": false,
        }))
    }
}
