//! How one operation's arguments become a request, in one form for all versions of OpenAPI.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    Place,
    schema::{Graph, NodeId, Writer},
};

/// The name of the argument that holds the request body.
pub(crate) const BODY: &str = "body";

/// How to build one operation's request. Every field that serializes goes into the operation's digest.
#[derive(Serialize)]
pub(crate) struct Plan {
    #[serde(skip)]
    pub graph: Arc<Graph>,
    pub template: Template,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub filled: Vec<Filled>,
    /// Names that only the broker may set, which an exploded object must not produce.
    pub reserved: Vec<String>,
    /// The `Accept` header, if the document says what the operation answers with.
    #[serde(skip)]
    pub accept: Option<String>,
    /// Set for an MCP tool, which has no template, parameters or body.
    #[serde(skip)]
    pub tool: Option<Tool>,
}

pub(crate) struct Tool {
    /// The schema of the arguments as a whole.
    pub schema: NodeId,
    pub headers: Vec<Mirror>,
}

/// A header that repeats an argument of a tool.
pub(crate) struct Mirror {
    /// The header's whole name, in lower case.
    pub name: String,
    /// A JSON pointer into the arguments.
    pub pointer: String,
}

#[derive(Serialize)]
pub(crate) struct Template {
    pub segments: Vec<Vec<Piece>>,
    /// The template's own query, already encoded. Some documents tell operations apart by a query in the path.
    pub query: String,
}

#[derive(Serialize)]
pub(crate) enum Piece {
    /// Fixed text, already percent-encoded.
    Literal(String),
    Variable(String),
}

#[derive(Serialize)]
pub(crate) struct Parameter {
    /// Its name in the input schema.
    pub argument: String,
    /// Its name in the request.
    pub name: String,
    /// Where it is sent. `None` means the path.
    pub place: Option<Place>,
    pub required: bool,
    pub description: String,
    pub encoding: Encoding,
    #[serde(skip)]
    pub schema: NodeId,
}

#[derive(Clone, Serialize)]
pub(crate) struct Encoding {
    pub style: Style,
    pub explode: bool,
    pub allow_reserved: bool,
    pub content_type: Option<String>,
    /// Whether `content_type` is only the first of several that the document allows.
    #[serde(skip)]
    pub has_choice: bool,
}

impl Encoding {
    pub const FIELD: Self =
        Self { style: Style::Field, explode: true, allow_reserved: false, content_type: None, has_choice: false };
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum Style {
    /// `simple`, `form` and the delimited styles, which differ only by place and by this delimiter.
    Delimited(char),
    Label,
    Matrix,
    DeepObject,
    /// The whole value as JSON text.
    Json,
    /// A form field with no style: an array repeats the field, and an object is JSON.
    Field,
}

#[derive(Serialize)]
pub(crate) struct Body {
    pub content_type: String,
    pub format: Format,
    pub required: bool,
    pub description: String,
    pub encodings: BTreeMap<String, Encoding>,
    #[serde(skip)]
    pub schema: NodeId,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum Format {
    Json,
    Form,
    Multipart,
    Text,
    Binary,
}

/// An argument that takes the same credential as the security scheme, and that the broker fills in.
#[derive(Clone, Serialize)]
pub(crate) struct Filled {
    pub name: String,
    /// Where it is sent. `None` means a field of the body.
    pub place: Option<Place>,
}

pub(crate) struct Argument<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub required: bool,
    pub schema: NodeId,
}

impl Plan {
    /// Returns a plan that has no arguments yet.
    pub fn new(graph: Arc<Graph>, template: Template) -> Self {
        Self {
            graph,
            template,
            parameters: Vec::new(),
            body: None,
            filled: Vec::new(),
            reserved: Vec::new(),
            accept: None,
            tool: None,
        }
    }

    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        let parameters = self.parameters.iter().map(|parameter| {
            let Parameter { argument, description, required, schema, .. } = parameter;
            Argument { name: argument, description, required: *required, schema: *schema }
        });
        let body = self.body.iter().map(|Body { description, required, schema, .. }| Argument {
            name: BODY,
            description,
            required: *required,
            schema: *schema,
        });
        parameters.chain(body)
    }

    pub fn input_schema(&self) -> Value {
        let mut writer = Writer::new(&self.graph);
        let mut schema = match &self.tool {
            Some(tool) => tool.input_schema(&mut writer),
            None => self.object_of_arguments(&mut writer),
        };
        let definitions = writer.definitions();
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        schema
    }

    fn object_of_arguments(&self, writer: &mut Writer<'_>) -> Value {
        let mut properties = Map::new();
        for argument in self.arguments() {
            let mut schema = writer.argument(argument.schema);
            if let Some(keywords) = schema.as_object_mut().filter(|_| !argument.description.is_empty()) {
                keywords.insert("description".into(), argument.description.into());
            }
            properties.insert(argument.name.into(), schema);
        }
        properties.extend(self.file_names_schema().map(|schema| (self.file_names_argument(), schema)));
        let mut schema = json!({ "type": "object" });
        schema["properties"] = properties.into();
        let required: Vec<_> = self.arguments().filter(|argument| argument.required).map(|it| it.name).collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        schema["additionalProperties"] = false.into();
        schema
    }
}

impl Tool {
    /// Models' APIs want `type` and `properties` at the top of a schema, even where the tool states neither.
    fn input_schema(&self, writer: &mut Writer<'_>) -> Value {
        let mut schema = writer.argument(self.schema);
        schema["type"] = "object".into();
        if schema["properties"].is_null() {
            schema["properties"] = json!({});
        }
        schema
    }
}
