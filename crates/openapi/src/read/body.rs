//! Reads the request body of an operation, and picks one of its media types.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Listed, Reader, Version,
    parameters::{collection_format, style},
};
use crate::{
    Place,
    error::{Fault, quoted},
    plan::{BODY, Body, Encoding, Format, Style},
    pointer::{entries, flag, list, resolve, text},
    schema::NodeId,
};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";
const OCTETS: &str = "application/octet-stream";
pub(super) const MEDIA_TYPES: usize = 64;

impl<'a> Reader<'a> {
    pub(super) fn body(&mut self, listed: &Listed<'a>, declared: &[&'a Value]) -> Result<Option<Body>, Fault> {
        let body = match self.version {
            Version::V2 => self.body_from_parameters(listed.operation, declared),
            _ => self.request_body(&listed.operation["requestBody"]),
        };
        // Generators often give a GET an empty body, which is dropped so that the model is not asked for it.
        let graph = &self.schemas.graph;
        let is_empty = |body: &Body| graph.variants(body.schema).all(|node| node.properties.is_empty());
        let is_needless = |body: &Body| matches!(listed.method, "GET" | "HEAD") && !body.required && is_empty(body);
        Ok(body.map_err(|fault| fault.within(BODY))?.filter(|body| !is_needless(body)))
    }

    fn request_body(&mut self, body: &'a Value) -> Result<Option<Body>, Fault> {
        if body.is_null() {
            return Ok(None);
        }
        let body = resolve(self.root, body, "the request body")?;
        if !body["content"].is_object() {
            return Err(Fault::invalid("the request body has no `content` object"));
        }
        let offered = entries(body, "content").take(MEDIA_TYPES);
        let Some((media, content)) = offered.min_by_key(|(media, _)| preference(media)) else { return Ok(None) };
        let mut read = self.body_of(body, media, &content["schema"])?;
        for (name, stated) in entries(content, "encoding") {
            self.copied += 512 + name.len();
            let styled = ["style", "explode", "allowReserved"].iter().any(|key| stated.get(key).is_some());
            let mut encoding = if styled { style(stated, Some(Place::Query))? } else { Encoding::FIELD };
            let first = text(stated, "contentType").split(',').next().unwrap_or_default().trim();
            encoding.content_type = Some(first).filter(|media| is_sendable(media)).map(String::from);
            encoding.has_choice = text(stated, "contentType").contains(',');
            if !styled && is_json(first) {
                encoding.style = Style::Json;
            }
            read.encodings.insert(name.clone(), encoding);
        }
        Ok(Some(read))
    }

    fn body_from_parameters(&mut self, operation: &'a Value, declared: &[&'a Value]) -> Result<Option<Body>, Fault> {
        let consumes = list(if operation["consumes"].is_array() { operation } else { self.root }, "consumes");
        let consumes = consumes.iter().take(MEDIA_TYPES).filter_map(Value::as_str);
        let fields: Vec<_> = declared.iter().copied().filter(|parameter| parameter["in"] == "formData").collect();
        if let Some(body) = declared.iter().rfind(|parameter| parameter["in"] == "body") {
            if !fields.is_empty() {
                return Err(Fault::invalid("there are both a body parameter and form parameters"));
            }
            let media = consumes.min_by_key(|media| preference(media)).unwrap_or(JSON);
            return self.body_of(body, media, &body["schema"]).map(Some);
        }
        if fields.is_empty() {
            return Ok(None);
        }
        let accepts = |wanted| consumes.clone().any(|media| essence(media) == wanted);
        let multipart = fields.iter().any(|field| field["type"] == "file") || accepts(MULTIPART) && !accepts(FORM);
        let (content_type, format) = if multipart { (MULTIPART, Format::Multipart) } else { (FORM, Format::Form) };
        let mut encodings = BTreeMap::new();
        let mut properties = Vec::new();
        for field in fields {
            encodings.insert(text(field, "name").to_owned(), collection_format(field)?);
            properties.push((text(field, "name"), self.schemas.add(field), flag(field, "required")));
        }
        let required = properties.iter().any(|property| property.2);
        let schema = self.schemas.add_implied(json!({ "type": "object", "additionalProperties": false }), properties);
        let description = String::new();
        Ok(Some(Body { content_type: content_type.into(), format, required, description, encodings, schema }))
    }

    fn body_of(&mut self, holder: &Value, media: &str, schema: &'a Value) -> Result<Body, Fault> {
        let mut schema = self.schemas.add(schema);
        let (content_type, format) = self.format(media, schema)?;
        if !is_sendable(content_type) {
            return Err(Fault::invalid(format!("{} is not a media type", quoted(media))));
        }
        let graph = &self.schemas.graph;
        if graph.parts(schema).all(|node| node.fault.is_none()) {
            if format == Format::Binary && !graph.is_binary(schema) {
                let bytes = json!({ "type": "string", "format": "binary", "contentEncoding": "base64" });
                schema = self.schemas.add_implied(bytes, Vec::new());
            } else if format == Format::Text && graph.variants(schema).all(|node| node.keywords["type"].is_null()) {
                schema = self.schemas.add_implied(json!({ "type": "string" }), Vec::new());
            }
        }
        let description = text(holder, "description").to_owned();
        self.copied += description.len();
        let required = flag(holder, "required");
        let encodings = BTreeMap::new();
        Ok(Body { content_type: content_type.into(), format, required, description, encodings, schema })
    }

    fn format<'m>(&self, media: &'m str, schema: NodeId) -> Result<(&'m str, Format), Fault> {
        let graph = &self.schemas.graph;
        let structured = graph.is_structured(schema);
        let binary = graph.is_binary(schema) && !structured;
        let essence = essence(media);
        let opaque = essence == OCTETS || ["image/", "audio/", "video/"].iter().any(|it| essence.starts_with(it));
        let textual = essence.starts_with("text/")
            || ["xml", "yaml", "ndjson"].iter().any(|ending| essence.ends_with(ending))
            || graph.parts(schema).any(|node| node.keywords["type"] == "string");
        let scalar = !graph.allows(schema, "object") && !graph.allows(schema, "array");
        Ok(match essence.as_str() {
            _ if binary && essence.contains('*') => (OCTETS, Format::Binary),
            _ if binary && essence != MULTIPART => (media, Format::Binary),
            "*/*" | "application/*" | "application/*+json" => (JSON, Format::Json),
            _ if is_json(media) => (media, Format::Json),
            FORM if !scalar => (media, Format::Form),
            MULTIPART if graph.allows(schema, "object") => (MULTIPART, Format::Multipart),
            _ if essence.starts_with("multipart/") || structured && !scalar && !opaque => {
                return Err(Fault::unsupported(format!("its schema cannot be serialized as {}", quoted(media))));
            }
            "text/*" => ("text/plain", Format::Text),
            _ if essence.contains('*') => (OCTETS, Format::Binary),
            _ if textual && !opaque => (media, Format::Text),
            _ => (media, Format::Binary),
        })
    }
}

pub(super) fn essence(media: &str) -> String {
    media[..media.floor_char_boundary(256)].split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(super) fn is_json(media: &str) -> bool {
    let essence = essence(media);
    essence.ends_with("/json") || essence.ends_with("+json")
}

fn is_sendable(media: &str) -> bool {
    let printable = || media.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'*');
    media.len() <= 256 && media.contains('/') && printable()
}

/// Ranks a media type. The lowest rank is used, and ties go by name so that the order of the document's keys does not
/// matter.
fn preference(media: &str) -> (u8, &str) {
    let rank = match essence(media).as_str() {
        JSON => 0,
        // When JSON Patch is one of several media types, the schema seldom describes it.
        "application/json-patch+json" => 2,
        _ if is_json(media) => 1,
        FORM => 3,
        MULTIPART => 4,
        "*/*" => 5,
        "text/plain" => 6,
        OCTETS => 7,
        _ => 8,
    };
    (rank, media)
}
