use std::{collections::HashMap, fmt, sync::OnceLock};

use serde_json::{Value, json};

use crate::{
    ArgumentError, DocumentError, Effect, Omitted, Operation, Prepared,
    call::{self, Validators},
    digest,
    load::load,
    mcp,
    read::{self, Contents},
    search::Index,
};

/// The smallest capacity of a document's cache of validators.
const VALIDATOR_BYTES: usize = 1 << 20;

/// An OpenAPI document or a list of MCP tools, in which every operation is either offered or omitted.
pub struct Document {
    digest: [u8; 32],
    title: String,
    contents: Contents,
    positions: HashMap<String, usize>,
    index: OnceLock<Index>,
    validators: Validators,
}

impl Document {
    /// Reads OpenAPI 2.0, 3.0 or 3.1 from JSON or YAML. This is CPU work in proportion to the size.
    pub fn parse(bytes: &[u8]) -> Result<Self, DocumentError> {
        let root = load(bytes)?;
        let contents = read::read(&root)?;
        Ok(Self::new(blake3::hash(bytes).into(), read::title(&root), contents))
    }

    /// Reads the elements of an MCP `tools/list` result. Each comes with its [`crate::tool_digest`], which may have
    /// been taken before its text was redacted. This is CPU work in proportion to the size.
    pub fn of_tools(tools: &[(Value, [u8; 32])]) -> Result<Self, DocumentError> {
        let mut digests: Vec<_> = tools.iter().map(|(_, digest)| *digest).collect();
        digests.sort_unstable();
        Ok(Self::new(digest::of_all(&digests), "", mcp::read(tools)?))
    }

    fn new(digest: [u8; 32], title: &str, contents: Contents) -> Self {
        Self {
            digest,
            title: title.into(),
            positions: contents.operations.iter().enumerate().map(|(at, it)| (it.name.clone(), at)).collect(),
            index: OnceLock::new(),
            validators: Validators::new(contents.bytes.max(VALIDATOR_BYTES)),
            contents,
        }
    }

    /// The BLAKE3 hash of the bytes that were parsed, or of the tools' digests, whatever their order.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    /// Returns a fixed estimate of the document's memory. It allows for the search index and the validators, which are
    /// built on first use.
    pub fn memory_bytes(&self) -> usize {
        self.title.len() + 2 * self.contents.bytes + self.contents.bytes.max(VALIDATOR_BYTES)
    }

    /// The operations that are offered.
    pub fn operations(&self) -> &[Operation] {
        &self.contents.operations
    }

    pub fn omitted(&self) -> &[Omitted] {
        &self.contents.omitted
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        self.positions.get(name).map(|position| &self.operations()[*position])
    }

    /// The offered operations that match any word, best first. An empty query gives them all.
    pub fn search(&self, query: &str) -> Vec<(&Operation, f32)> {
        let query = query.trim();
        if query.is_empty() {
            return self.operations().iter().map(|operation| (operation, 0.0)).collect();
        }
        let mut scores = self.index.get_or_init(|| Index::new(self.operations())).scores(query);
        if let Some(named) = self.positions.get(query) {
            scores[*named] = 1.0 + scores.iter().copied().fold(0.0, f32::max);
        }
        let mut hits: Vec<_> = self.operations().iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
        hits.sort_by(|a, b| b.1.total_cmp(&a.1));
        hits
    }

    /// A self-contained JSON Schema 2020-12 for the operation's arguments.
    pub fn input_schema(&self, operation: &Operation) -> Value {
        operation.plan.input_schema()
    }

    /// Checks the arguments, a JSON object, and serializes them as the document says. `effect` is the one that
    /// the operation was approved with: a write must not hold a redaction marker.
    pub fn prepare(
        &self,
        operation: &Operation,
        effect: Effect,
        arguments_json: &str,
    ) -> Result<Prepared, ArgumentError> {
        call::prepare(operation, effect, arguments_json, &self.validators)
    }

    /// Describes every operation as JSON, under `operations` or `omitted`.
    pub fn inspect(&self) -> Value {
        let offered = |it: &Operation| {
            let effect = it.effect.as_str();
            let digest = digest::hex(&it.digest);
            json!({
                "name": it.name, "method": it.method, "path": it.path,
                "effect": effect, "summary": it.summary, "digest": digest,
            })
        };
        let omitted =
            |it: &Omitted| json!({ "operation": it.operation, "reason": it.reason, "code": it.code.as_str() });
        json!({
            "operations": self.operations().iter().map(offered).collect::<Value>(),
            "omitted": self.omitted().iter().map(omitted).collect::<Value>(),
        })
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").field("title", &self.title).finish_non_exhaustive()
    }
}
