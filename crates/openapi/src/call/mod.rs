//! Checks the arguments of a call and serializes them.

mod body;
mod cursor;
mod effort;
mod file_types;
mod files;
mod guard;
mod multipart;
mod numbers;
mod percent;
mod prepared;
mod style;
mod tool;
mod validate;

use serde_json::{Map, Value};

pub(crate) use percent::encode_literal;
pub use percent::{encode_component, leaves_its_place};
pub use prepared::{Prepared, Rendered};
pub(crate) use validate::Validators;

use crate::{
    ArgumentError, Effect, Operation, Place,
    error::quoted,
    plan::{Piece, Plan},
    tree::{Excess, Limits},
};
use cursor::ARGUMENTS;

const DEPTH: usize = 64;
const TREE_BYTES: usize = 128 << 20;

pub(crate) fn prepare(
    operation: &Operation,
    effect: Effect,
    text: &str,
    validators: &Validators,
) -> Result<Prepared, ArgumentError> {
    let plan = &*operation.plan;
    let arguments = Value::Object(parse(text)?);
    guard::check(plan, effect, &arguments)?;
    validators.check(operation, &arguments)?;
    if let Some(tool) = &plan.tool {
        return Ok(tool::serialize(tool, &arguments));
    }

    let mut prepared = Prepared {
        path: path(plan, &arguments)?,
        query: Vec::from_iter(Some(plan.template.query.clone()).filter(|query| !query.is_empty())),
        headers: Vec::new(),
        cookies: Vec::new(),
        body: body::serialize(plan, effect, &arguments)?,
        filled: plan.filled.clone(),
    };
    for parameter in &plan.parameters {
        let value = &arguments[&parameter.argument];
        let at = || quoted(&parameter.argument);
        let pairs = || {
            style::encoded_pairs(&parameter.name, value, &parameter.encoding, &|name| plan.is_taken(name))
                .map_err(|rule| ArgumentError::invalid(at(), rule))
        };
        match parameter.place {
            Some(Place::Query) => prepared.query.extend(pairs()?),
            Some(Place::Cookie) => prepared.cookies.extend(pairs()?),
            Some(Place::Header) if !value.is_null() => {
                let text = style::joined(&parameter.name, value, &parameter.encoding, str::to_owned);
                if !percent::fits_header(&text) {
                    return Err(ArgumentError::invalid(at(), "must not hold a line break or control character"));
                }
                prepared.headers.push((parameter.name.to_ascii_lowercase(), text));
            }
            _ => {}
        }
    }
    if let Some(accept) = plan.accept.as_ref().filter(|_| prepared.headers.iter().all(|(name, _)| name != "accept")) {
        prepared.headers.push(("accept".into(), accept.clone()));
    }
    Ok(prepared)
}

impl Plan {
    /// Returns whether a key of an exploded object would be mistaken for the credential or for another parameter.
    fn is_taken(&self, name: &str) -> bool {
        let mut named = self.parameters.iter().filter(|it| matches!(it.place, Some(Place::Query | Place::Cookie)));
        name == "_method"
            || self.reserved.iter().any(|it| it.eq_ignore_ascii_case(name))
            || named.any(|it| it.name == name)
    }
}

fn parse(text: &str) -> Result<Map<String, Value>, ArgumentError> {
    let limits = Limits::new(DEPTH, TREE_BYTES);
    let rule = match limits.read_json(if text.trim().is_empty() { "{}" } else { text }) {
        Ok(Value::Object(arguments)) if numbers::all_survive(text) => return Ok(arguments),
        Ok(Value::Object(_)) => "must have no number with more digits than 64 bits can hold".into(),
        Ok(_) => "must be a JSON object".into(),
        Err(error) => match limits.excess() {
            Some(Excess::Depth) => format!("must not nest more than {DEPTH} levels deep"),
            Some(Excess::Size) => "must have fewer values".into(),
            None => format!("must be valid JSON; see line {}, column {}", error.line(), error.column()),
        },
    };
    Err(ArgumentError::invalid(ARGUMENTS, rule))
}

fn path(plan: &Plan, arguments: &Value) -> Result<String, ArgumentError> {
    let refusal =
        |argument| ArgumentError::invalid(quoted(argument), "must not be empty, or have `.` or `..` as a segment");
    let mut path = String::new();
    for pieces in &plan.template.segments {
        let mut segment = String::new();
        let mut argument = "";
        for piece in pieces {
            match piece {
                Piece::Literal(text) => segment += text,
                Piece::Variable(name) => {
                    let parameter = plan.parameters.iter().find(|it| it.place.is_none() && it.name == *name);
                    let parameter = parameter.expect("an offered operation has a parameter for each variable");
                    argument = &parameter.argument;
                    let value = &arguments[argument];
                    let text = style::joined(name, value, &parameter.encoding, percent::encode_component);
                    if text.is_empty() || value.is_null() || value.as_str().is_some_and(leaves_its_place) {
                        return Err(refusal(argument));
                    }
                    segment += &text.replace(' ', "%20").replace('\t', "%09").replace('|', "%7C");
                }
            }
        }
        if leaves_its_place(&segment) {
            return Err(refusal(argument));
        }
        path.extend(["/", &segment]);
    }
    Ok(path)
}
