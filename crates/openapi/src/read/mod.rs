//! Reads the operations of a document, each by itself, so that a fault in one leaves the others alone.

mod accept;
mod body;
mod listing;
mod optional;
mod parameters;
mod screen;
mod security;
mod server;
mod template;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    DocumentError, Omitted, Operation, Scheme, digest,
    error::Fault,
    plan::{Body, Parameter, Plan, Template},
    pointer::{list, text},
    schema::{Builder, Graph},
    tree::weight,
};
use listing::Listed;
pub(crate) use listing::{NAME_BYTES, OPERATIONS};
pub(crate) use parameters::is_token;
pub(crate) use screen::screen_tool;

/// The most bytes that operations may copy from the parts of the document that they share.
pub(crate) const OPERATIONS_BYTES: usize = 192 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    V2,
    V30,
    V31,
    /// Plain JSON Schema, from draft 7 to 2020-12, as an MCP tool has it.
    Tool,
}

impl Version {
    fn of(root: &Value) -> Result<Self, DocumentError> {
        let stated = root.get("openapi").or(root.get("swagger"));
        let stated = stated.ok_or(DocumentError::NotOpenApi("it has no `openapi` or `swagger` field"))?;
        let stated = stated.as_str().map_or_else(|| stated.to_string(), String::from);
        let mut numbers = stated.trim().split('.');
        match (numbers.next(), numbers.next().unwrap_or("0")) {
            (Some("2"), "0") => Ok(Self::V2),
            (Some("3"), "0") => Ok(Self::V30),
            (Some("3"), "1") => Ok(Self::V31),
            _ => Err(DocumentError::NotOpenApi("it states another version")),
        }
    }
}

pub(crate) struct Contents {
    pub operations: Vec<Operation>,
    pub omitted: Vec<Omitted>,
    /// An estimate of the memory that the operations take.
    pub bytes: usize,
}

struct Reader<'a> {
    root: &'a Value,
    version: Version,
    schemas: Builder<'a>,
    copied: usize,
}

/// An operation as the document has it, before its arguments are screened for secrets.
struct Draft {
    server: Option<String>,
    security: Vec<Vec<Scheme>>,
    template: Template,
    parameters: Vec<Parameter>,
    body: Option<Body>,
    accept: Option<String>,
}

pub(crate) fn read(root: &Value) -> Result<Contents, DocumentError> {
    let version = Version::of(root)?;
    let (listed, mut omitted) = listing::operations(root)?;
    let mut reader = Reader { root, version, schemas: Builder::new(root, version), copied: 0 };
    let mut drafts = Vec::new();
    for operation in &listed {
        drafts.push(reader.draft(operation));
        if reader.copied > OPERATIONS_BYTES || reader.schemas.is_full() {
            return Err(DocumentError::TooComplex("would take too much memory once its shared parts are expanded"));
        }
    }
    let graph = Arc::new(reader.schemas.finish());
    let mut operations = Vec::new();
    for (listed, draft) in listed.into_iter().zip(drafts) {
        match draft.and_then(|draft| offer(&listed, draft, &graph)) {
            Ok(operation) => operations.push(operation),
            Err(Fault { code, reason }) => omitted.push(Omitted { operation: listed.name, code, reason }),
        }
    }
    Ok(Contents { operations, omitted, bytes: graph.bytes + reader.copied })
}

impl<'a> Reader<'a> {
    fn draft(&mut self, listed: &Listed<'a>) -> Result<Draft, Fault> {
        let shown = ["summary", "description"].map(|key| listed.text(key).len());
        self.copied += 1024 + 8 * listed.path.len() + shown[0] + shown[1] + weight(&listed.operation["tags"]);
        if !listed.operation.is_object() {
            return Err(Fault::invalid("the operation is not an object"));
        }
        if listed.method == "TRACE" {
            return Err(Fault::unsupported("a TRACE request asks the server to send the credential back"));
        }
        let declared = self.declared_parameters(listed)?;
        let mut parameters = self.parameters(&declared)?;
        let template = template::parse(listed.path, &mut parameters)?;
        let body = self.body(listed, &declared)?;
        let security = self.security(listed.operation, &parameters)?;
        let accept = self.accept(listed.operation);
        Ok(Draft { server: self.server(listed)?, security, template, parameters, body, accept })
    }
}

fn offer(listed: &Listed<'_>, draft: Draft, graph: &Arc<Graph>) -> Result<Operation, Fault> {
    let Draft { server, security, template, parameters, body, accept } = draft;
    let mut plan = Plan { parameters, body, accept, ..Plan::new(graph.clone(), template) };
    screen::screen(listed, &mut plan, &security)?;
    parameters::name_arguments(&mut plan);

    let Listed { name, method, path, .. } = listed;
    let summary = listed.text("summary");
    let description = listed.text("description");
    let facts = json!([name, method, path, summary, description, server, security, plan]);
    let mut digests = vec![digest::of(&facts)];
    digests.extend(plan.arguments().map(|argument| graph[argument.schema].digest));
    Ok(Operation {
        name: name.clone(),
        method: (*method).into(),
        path: (*path).into(),
        summary: summary.into(),
        description: description.into(),
        tags: list(listed.operation, "tags").iter().filter_map(Value::as_str).map(String::from).collect(),
        effect: listed.effect(),
        hinted_effect: None,
        server,
        security,
        digest: digest::of_all(&digests),
        plan: Arc::new(plan),
    })
}

pub(crate) fn title(root: &Value) -> &str {
    text(&root["info"], "title")
}
