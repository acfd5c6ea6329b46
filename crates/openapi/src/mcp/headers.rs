//! The arguments that MCP 2026-07-28 repeats in headers, which a schema marks with `x-mcp-header`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    error::{Fault, quoted},
    plan::Mirror,
    pointer::text,
    read::is_token,
};

const ANNOTATION: &str = "x-mcp-header";
const OPENING: &str = "=?base64?";
const CLOSING: &str = "?=";

const HEADERS: usize = 64;
const NAME_BYTES: usize = 256;
const PATH_BYTES: usize = 1024;
const DEPTH: usize = 100;

/// Returns text as the value of an `Mcp-Name` or `Mcp-Param-*` header: as it is if a header can carry it unchanged, and
/// otherwise as `=?base64?...?=`.
pub fn mcp_header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    let looks_wrapped = text.starts_with(OPENING) && text.ends_with(CLOSING);
    if is_plain && !looks_wrapped { text.into() } else { format!("{OPENING}{}{CLOSING}", BASE64_STANDARD.encode(text)) }
}

pub(super) fn read(input: &Value) -> Result<Vec<Mirror>, Fault> {
    let mut search = Search::default();
    search.visit(input, true, 0)?;
    Ok(search.found)
}

#[derive(Default)]
struct Search<'a> {
    /// The names of the properties that lead to the schema being visited.
    path: Vec<&'a str>,
    found: Vec<Mirror>,
}

impl<'a> Search<'a> {
    /// `direct` says that only `properties` lead from the root to this schema.
    fn visit(&mut self, schema: &'a Value, direct: bool, depth: usize) -> Result<(), Fault> {
        if depth > DEPTH {
            return Err(Fault::unsupported("its schema nests more than 100 levels deep"));
        }
        for item in schema.as_array().into_iter().flatten() {
            self.visit(item, false, depth + 1)?;
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                ANNOTATION if direct && !self.path.is_empty() => self.add(schema)?,
                ANNOTATION => return Err(invalid("is not on a property that only `properties` lead to")),
                "properties" | "$defs" | "definitions" | "dependencies" | "dependentSchemas" | "patternProperties" => {
                    for (name, child) in value.as_object().into_iter().flatten() {
                        self.path.push(name);
                        self.visit(child, direct && keyword == "properties", depth + 2)?;
                        self.path.pop();
                    }
                }
                // These hold data, in which the annotation's name means nothing.
                "default" | "const" | "enum" | "examples" | "dependentRequired" => {}
                _ => self.visit(value, false, depth + 1)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, property: &Value) -> Result<(), Fault> {
        let stated = text(property, ANNOTATION);
        if !(1..=NAME_BYTES).contains(&stated.len()) || !is_token(stated) {
            return Err(invalid("is not the name of a header"));
        }
        if !matches!(text(property, "type"), "string" | "integer" | "boolean") {
            return Err(invalid("is on a property that is not a string, an integer or a boolean"));
        }
        let name = format!("mcp-param-{}", stated.to_ascii_lowercase());
        if self.found.iter().any(|known| known.name == name) {
            return Err(invalid(&format!("repeats the name {}", quoted(stated))));
        }
        if self.found.len() == HEADERS || self.path.iter().map(|key| key.len()).sum::<usize>() > PATH_BYTES {
            return Err(Fault::unsupported("it has over 64 headers, or one for a property with a very long name"));
        }
        let pointer = self.path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
        self.found.push(Mirror { name, pointer });
        Ok(())
    }
}

fn invalid(what: &str) -> Fault {
    Fault::invalid(format!("an `{ANNOTATION}` {what}"))
}
