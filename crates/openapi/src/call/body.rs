//! Serializes the request body.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use custody_redact::MARKER_OPENING;
use serde_json::{Map, Value};

use super::{
    file_types::OCTETS,
    files::{Field, Names},
    multipart::Part,
    style,
};
use crate::{
    ArgumentError, Effect,
    error::quoted,
    plan::{BODY, Body, Encoding, Format, Plan, Style},
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) struct Serialized {
    /// Empty for a tool's arguments, which the caller wraps in a message of its own.
    pub content_type: String,
    pub content: Content,
}

/// A body's content, kept in a form to which the broker can still add the credential's fields.
pub(super) enum Content {
    Bytes(Vec<u8>),
    JsonObject(String),
    Form(Vec<String>),
    Multipart(Vec<Part>),
}

pub(super) fn serialize(plan: &Plan, effect: Effect, arguments: &Value) -> Result<Option<Serialized>, ArgumentError> {
    let given = arguments.get(BODY);
    let empty = Value::Object(Map::new());
    let is_filled = plan.filled.iter().any(|filled| filled.place.is_none());
    let (Some(body), Some(value)) = (&plan.body, given.or(is_filled.then_some(&empty))) else { return Ok(None) };
    let is_taken = |name: &str| name == "_method" || plan.reserved.iter().any(|it| it == name && is_filled);
    let content = match (body.format, value) {
        (Format::Json, Value::Object(_)) => Content::JsonObject(value.to_string()),
        (Format::Json, _) => Content::Bytes(value.to_string().into()),
        (_, Value::Null) => return Ok(None),
        (Format::Text, _) => Content::Bytes(style::text(value).into()),
        (Format::Binary, _) => Content::Bytes(decode(value, effect, &quoted(BODY))?),
        (_, Value::Object(fields)) if fields.keys().any(|name| is_taken(name)) => {
            return Err(invalid("must not have a field that overrides the method or the credential"));
        }
        (Format::Form, Value::Object(fields)) => {
            let pairs = fields.iter().map(|(name, it)| style::encoded_pairs(name, it, encoding(body, name), &is_taken));
            Content::Form(pairs.collect::<Result<Vec<_>, _>>().map_err(invalid)?.concat())
        }
        (Format::Multipart, Value::Object(fields)) => {
            let parts = parts(plan, body, effect, fields, &Names::of(plan, effect, arguments)?)?;
            if parts.iter().any(|part| is_taken(&part.name) || part.name.contains(char::is_control)) {
                return Err(invalid("must not have a reserved field, or a control character in a field's name"));
            }
            Content::Multipart(parts)
        }
        (Format::Form | Format::Multipart, _) => {
            return Err(invalid("must be an object, because it is sent as a form"));
        }
    };
    Ok(Some(Serialized { content_type: body.content_type.clone(), content }))
}

fn invalid(rule: &str) -> ArgumentError {
    ArgumentError::invalid(quoted(BODY), rule)
}

fn encoding<'a>(body: &'a Body, name: &str) -> &'a Encoding {
    static FIELD: Encoding = Encoding::FIELD;
    body.encodings.get(name).unwrap_or(&FIELD)
}

fn parts(
    plan: &Plan,
    body: &Body,
    effect: Effect,
    fields: &Map<String, Value>,
    names: &Names<'_>,
) -> Result<Vec<Part>, ArgumentError> {
    let graph = &plan.graph;
    let mut parts = Vec::new();
    let describing = graph.in_place([body.schema]);
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        style::check_names(name, value).map_err(invalid)?;
        let encoding = encoding(body, name);
        let mut declared = describing.iter().filter_map(|node| Some(node.properties.get(name)?.schema));
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let part = |media: Option<&str>, bytes| {
            let content_type = encoding.content_type.as_deref().or(media).map(String::from);
            Part { name: name.clone(), content_type, file_name: None, bytes }
        };
        if let Some(file) = declared.find(|id| graph.is_binary(*id)).filter(|_| items.iter().all(Value::is_string)) {
            let media = graph.variants(file).find_map(|node| node.keywords["contentMediaType"].as_str());
            let media = media.filter(|it| !it.contains(|letter: char| !letter.is_ascii_graphic() || letter == '*'));
            let media = encoding.content_type.as_deref().filter(|it| *it != OCTETS).or(media);
            let field = Field { name, media, has_choice: encoding.has_choice };
            let mut chosen = names.of_field(name);
            for (index, item) in items.iter().enumerate() {
                let bytes = decode(item, effect, &quoted(&format!("{BODY}.{name}")))?;
                parts.push(field.part(bytes, chosen.next(), (items.len() > 1).then_some(index + 1)));
            }
        } else if encoding.style == Style::Field {
            let media = |item: &Value| (item.is_object() || item.is_array()).then_some("application/json");
            parts.extend(items.iter().map(|item| part(media(item), style::text(item).into())));
        } else {
            let pairs = style::pairs(name, value, encoding, str::to_owned);
            parts.extend(pairs.into_iter().map(|(name, text)| Part { name, ..part(None, text.into()) }));
        }
    }
    // Servers that stream an upload want the other fields first.
    parts.sort_by_key(|part| part.file_name.is_some());
    Ok(parts)
}

fn decode(value: &Value, effect: Effect, at: &str) -> Result<Vec<u8>, ArgumentError> {
    let bytes = value.as_str().and_then(|text| BASE64.decode(text.replace(['\r', '\n'], "")).ok());
    let bytes = bytes.ok_or_else(|| ArgumentError::invalid(at, "must be a string in base64"))?;
    if effect == Effect::Write && bytes.windows(MARKER_OPENING.len()).any(|window| window == MARKER_OPENING.as_bytes())
    {
        return Err(ArgumentError::Marker { at: at.into() });
    }
    Ok(bytes)
}
