//! Reads the tools of an MCP server as operations, each by itself, so that a fault in one leaves the others alone.

mod digest;
mod headers;
mod summary;

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

pub use digest::tool_digest;
pub use headers::mcp_header_value;

use crate::{
    DocumentError, Effect, Omitted, Operation,
    digest::Digest,
    error::{Fault, printable},
    plan::{Plan, Template, Tool},
    pointer::text,
    read::{Contents, NAME_BYTES, OPERATIONS, OPERATIONS_BYTES, Version, screen_tool},
    schema::Builder,
};

/// The most memory that the schemas of one tool may take.
const TOOL_BYTES: usize = 32 << 20;

pub(crate) fn read(tools: &[(Value, Digest)]) -> Result<Contents, DocumentError> {
    if tools.len() > OPERATIONS {
        return Err(DocumentError::TooComplex("has more than 50,000 tools"));
    }
    let mut claims = HashMap::<&str, usize>::new();
    for (tool, _) in tools {
        *claims.entry(text(tool, "name")).or_default() += 1;
    }
    let mut contents = Contents { operations: Vec::new(), omitted: Vec::new(), bytes: 0 };
    for (position, (tool, digest)) in tools.iter().enumerate() {
        let name = text(tool, "name");
        // Omitted tools count too, so that the limit also bounds the work.
        contents.bytes += 1024 + name.len() + text(tool, "description").len();
        match check_name(name, claims[name]).and_then(|()| plan(&tool["inputSchema"], &mut contents.bytes)) {
            Ok(plan) => contents.operations.push(offer(tool, *digest, plan)),
            Err(Fault { code, reason }) => {
                contents.omitted.push(Omitted { operation: label(name, position), code, reason });
            }
        }
        if contents.bytes > OPERATIONS_BYTES {
            return Err(DocumentError::TooComplex("has tools whose schemas would take too much memory"));
        }
    }
    Ok(contents)
}

/// No tool keeps a duplicated name, since a call could reach either of them.
fn check_name(name: &str, claims: usize) -> Result<(), Fault> {
    if name.trim().is_empty() || name.len() > NAME_BYTES {
        Err(Fault::invalid("the tool has no name, or one of over 512 bytes"))
    } else if name.contains(char::is_control) {
        Err(Fault::invalid("the tool's name has a control character"))
    } else if claims > 1 {
        Err(Fault::invalid("another tool has the same name"))
    } else {
        Ok(())
    }
}

/// Returns what to call an omitted tool, whose name may be the fault.
fn label(name: &str, position: usize) -> String {
    match check_name(name, 1) {
        Ok(()) => name.into(),
        Err(_) if name.trim().is_empty() => format!("tool {}", position + 1),
        Err(_) => printable(name),
    }
}

/// Reads and screens an input schema, and adds its memory to `spent`.
fn plan(input: &Value, spent: &mut usize) -> Result<Plan, Fault> {
    if !input.is_object() {
        return Err(Fault::invalid("the tool has no `inputSchema` object"));
    }
    let headers = headers::read(input)?;
    let mut schemas = Builder::new(input, Version::Tool).limited_to(TOOL_BYTES);
    let schema = schemas.add(input);
    *spent += schemas.graph.bytes + headers.iter().map(|it| it.name.len() + it.pointer.len()).sum::<usize>();
    if schemas.is_full() {
        return Err(Fault::unsupported("its schema would take too much memory"));
    }
    let graph =
        schemas.finish_within_budget().ok_or_else(|| Fault::unsupported("its schema is too intricate to screen"))?;
    screen_tool(&graph, schema)?;
    let template = Template { segments: Vec::new(), query: String::new() };
    Ok(Plan { tool: Some(Tool { schema, headers }), ..Plan::new(Arc::new(graph), template) })
}

fn offer(tool: &Value, digest: Digest, plan: Plan) -> Operation {
    let reads = tool["annotations"]["readOnlyHint"].as_bool();
    Operation {
        name: text(tool, "name").into(),
        method: String::new(),
        path: String::new(),
        summary: summary::of(tool),
        description: text(tool, "description").trim().into(),
        tags: Vec::new(),
        effect: Effect::Write,
        hinted_effect: reads.map(|reads| if reads { Effect::Read } else { Effect::Write }),
        server: None,
        security: Vec::new(),
        digest,
        plan: Arc::new(plan),
    }
}
