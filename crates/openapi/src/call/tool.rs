//! Serializes a call to an MCP tool.

use serde_json::Value;

use super::{
    Prepared,
    body::{Content, Serialized},
    style,
};
use crate::{
    mcp_header_value,
    plan::{Mirror, Tool},
};

pub(super) fn serialize(tool: &Tool, arguments: &Value) -> Prepared {
    let header = |Mirror { name, pointer }: &Mirror| {
        let value = arguments.pointer(pointer).filter(|it| it.is_string() || it.is_number() || it.is_boolean())?;
        Some((name.clone(), mcp_header_value(&style::text(value))))
    };
    Prepared {
        path: String::new(),
        query: Vec::new(),
        headers: tool.headers.iter().filter_map(header).collect(),
        cookies: Vec::new(),
        body: Some(Serialized { content_type: String::new(), content: Content::Bytes(arguments.to_string().into()) }),
        filled: Vec::new(),
    }
}
