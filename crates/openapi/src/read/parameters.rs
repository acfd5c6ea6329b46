//! Reads the parameters of an operation and how each is serialized.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Listed, Reader, Version, body::is_json};
use crate::{
    Place,
    error::{Fault, quoted},
    plan::{BODY, Encoding, Parameter, Plan, Style},
    pointer::{entries, flag, resolve, text},
};

const PARAMETERS: usize = 2000;
const NAME_BYTES: usize = 256;

impl<'a> Reader<'a> {
    /// The path item's parameters and the operation's, which replace any of the same name and place.
    pub(super) fn declared_parameters(&mut self, listed: &Listed<'a>) -> Result<Vec<&'a Value>, Fault> {
        let mut declared = Vec::new();
        let mut positions = HashMap::new();
        for holder in [listed.item, listed.operation] {
            let parameters = match &holder["parameters"] {
                Value::Null => continue,
                Value::Array(parameters) if parameters.len() <= PARAMETERS => parameters,
                Value::Array(_) => return Err(Fault::unsupported("there are more than 2,000 parameters")),
                _ => return Err(Fault::invalid("`parameters` is not a list")),
            };
            for parameter in parameters {
                self.copied += 256;
                let parameter = resolve(self.root, parameter, "a parameter")?;
                let name = text(parameter, "name");
                let place = text(parameter, "in");
                if place != "body" && !(1..=NAME_BYTES).contains(&name.len()) {
                    return Err(Fault::invalid("a parameter has no name, or one of over 256 bytes"));
                }
                self.copied += 2 * name.len() + place.len() + text(parameter, "description").len();
                let name = if place == "header" { name.to_lowercase() } else { name.into() };
                match *positions.entry((name, place)).or_insert(declared.len()) {
                    position if position == declared.len() => declared.push(parameter),
                    position => declared[position] = parameter,
                }
            }
        }
        Ok(declared)
    }

    pub(super) fn parameters(&mut self, declared: &[&'a Value]) -> Result<Vec<Parameter>, Fault> {
        let mut parameters = Vec::new();
        for &parameter in declared {
            let name = text(parameter, "name");
            let place = match text(parameter, "in") {
                "body" | "formData" if self.version == Version::V2 => continue,
                // OpenAPI 3 says to ignore this one.
                "header" if self.version != Version::V2 && name.eq_ignore_ascii_case("accept") => continue,
                "path" => None,
                other => Some(place(other).ok_or_else(|| {
                    Fault::invalid(format!("the parameter {} is in the unknown place {}", quoted(name), quoted(other)))
                })?),
            };
            if matches!(place, Some(Place::Header | Place::Cookie)) && !is_token(name) {
                return Err(Fault::invalid(format!("{} cannot be the name of a header or cookie", quoted(name))));
            }
            let mut encoding = match self.version {
                Version::V2 => collection_format(parameter),
                _ => style(parameter, place),
            }
            .map_err(|fault| fault.within(name))?;
            // In 2.0 a parameter is its own schema.
            let mut schema = parameter.get("schema").unwrap_or(parameter);
            if let Some((media, content)) = entries(parameter, "content").take(16).min_by_key(|(media, _)| *media) {
                schema = &content["schema"];
                encoding.style = if is_json(media) { Style::Json } else { Style::Delimited(',') };
            }
            parameters.push(Parameter {
                argument: name.into(),
                name: name.into(),
                place,
                required: place.is_none() || flag(parameter, "required"),
                description: text(parameter, "description").into(),
                encoding,
                schema: self.schemas.add(schema),
            });
        }
        Ok(parameters)
    }
}

pub(super) fn place(name: &str) -> Option<Place> {
    match name {
        "header" => Some(Place::Header),
        "query" => Some(Place::Query),
        "cookie" => Some(Place::Cookie),
        _ => None,
    }
}

pub(crate) fn is_token(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

pub(super) fn collection_format(parameter: &Value) -> Result<Encoding, Fault> {
    let format = text(parameter, "collectionFormat");
    let delimiter = match format {
        "" | "csv" | "multi" => ',',
        "ssv" => ' ',
        "tsv" => '\t',
        "pipes" => '|',
        other => return Err(Fault::invalid(format!("the collection format {} is unknown", quoted(other)))),
    };
    Ok(Encoding { style: Style::Delimited(delimiter), explode: format == "multi", ..Encoding::FIELD })
}

pub(super) fn style(holder: &Value, place: Option<Place>) -> Result<Encoding, Fault> {
    let named = matches!(place, Some(Place::Query | Place::Cookie));
    let name = holder["style"].as_str().unwrap_or(if named { "form" } else { "simple" });
    let style = match (name, place) {
        ("simple" | "form", _) => Style::Delimited(','),
        ("label", None) => Style::Label,
        ("matrix", None) => Style::Matrix,
        ("spaceDelimited", Some(Place::Query)) => Style::Delimited(' '),
        ("pipeDelimited", Some(Place::Query)) => Style::Delimited('|'),
        ("deepObject", Some(Place::Query)) => Style::DeepObject,
        _ => return Err(Fault::invalid(format!("the style {} is not defined for its place", quoted(name)))),
    };
    let explode = holder["explode"].as_bool().unwrap_or(name == "form");
    let allow_reserved = place == Some(Place::Query) && flag(holder, "allowReserved");
    Ok(Encoding { style, explode, allow_reserved, ..Encoding::FIELD })
}

/// Parameters that share a name with each other or with the body get their place as a prefix.
pub(super) fn name_arguments(plan: &mut Plan) {
    let mut claims = HashMap::<String, usize>::new();
    for argument in plan.arguments() {
        *claims.entry(argument.name.into()).or_default() += 1;
    }
    let mut taken: HashSet<_> = claims.keys().cloned().chain([BODY.into()]).collect();
    for parameter in plan.parameters.iter_mut().filter(|parameter| claims[&parameter.name] > 1) {
        let place = match parameter.place {
            None => "path",
            Some(Place::Query) => "query",
            Some(Place::Header) => "header",
            Some(Place::Cookie) => "cookie",
        };
        parameter.argument = format!("{place}_{}", parameter.name);
        while !taken.insert(parameter.argument.clone()) {
            parameter.argument.push('_');
        }
    }
}
