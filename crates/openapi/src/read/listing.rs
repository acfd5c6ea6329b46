//! Finds the operations of a document and gives each a unique name.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    DocumentError, Effect, Omitted,
    error::Fault,
    pointer::{entries, resolve, text},
};

const METHODS: [&str; 8] = ["GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE"];
pub(crate) const OPERATIONS: usize = 50_000;
pub(crate) const NAME_BYTES: usize = 512;

pub(super) struct Listed<'a> {
    pub name: String,
    pub method: &'static str,
    pub path: &'a str,
    /// The path item that holds the operation.
    pub item: &'a Value,
    pub operation: &'a Value,
}

impl<'a> Listed<'a> {
    pub fn effect(&self) -> Effect {
        if matches!(self.method, "GET" | "HEAD" | "OPTIONS") { Effect::Read } else { Effect::Write }
    }

    /// Returns a text field of the operation, or else of its path item.
    pub fn text(&self, key: &str) -> &'a str {
        self.operation[key].as_str().unwrap_or(text(self.item, key)).trim()
    }
}

/// Lists the document's operations. A path item that cannot be read is reported as omitted under its path, since its
/// operations are not known.
pub(super) fn operations(root: &Value) -> Result<(Vec<Listed<'_>>, Vec<Omitted>), DocumentError> {
    if !matches!(root["paths"], Value::Object(_) | Value::Null) {
        return Err(DocumentError::NotOpenApi("its `paths` is not an object"));
    }
    let mut listed = Vec::new();
    let mut omitted = Vec::new();
    for (path, own) in entries(root, "paths").filter(|(path, item)| !path.starts_with("x-") && !item.is_null()) {
        let target = resolve(root, own, "the path item").unwrap_or_else(|Fault { code, reason }| {
            omitted.push(Omitted { operation: path.clone(), code, reason });
            own
        });
        for method in METHODS {
            let key = method.to_lowercase();
            let found = [own, target].into_iter().find_map(|item| Some((item, item.get(&key).or(item.get(method))?)));
            if let Some((item, operation)) = found {
                listed.push(Listed { name: format!("{method} {path}"), method, path, item, operation });
            }
        }
        if listed.len() + omitted.len() > OPERATIONS {
            return Err(DocumentError::TooComplex("has more than 50,000 operations"));
        }
    }
    prefer_ids(&mut listed);
    Ok((listed, omitted))
}

/// Names each operation by its `operationId`, if that is unique. No operation keeps a duplicated id, so reordering the
/// document never moves an approved name to another operation.
fn prefer_ids(listed: &mut [Listed<'_>]) {
    let mut claims = HashMap::<String, usize>::new();
    for operation in listed.iter() {
        for name in id(operation.operation).into_iter().chain([operation.name.as_str()]) {
            *claims.entry(name.into()).or_default() += 1;
        }
    }
    for operation in listed {
        if let Some(id) = id(operation.operation).filter(|id| claims[*id] == 1) {
            operation.name = id.into();
        }
    }
}

fn id(operation: &Value) -> Option<&str> {
    let id = Some(text(operation, "operationId")).filter(|id| id.len() <= NAME_BYTES)?.trim();
    (!id.is_empty() && !id.contains(char::is_control)).then_some(id)
}
