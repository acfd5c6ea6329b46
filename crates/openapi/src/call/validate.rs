//! Validates arguments against the input schema, and describes a failure without quoting the value.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jsonschema::{
    ValidationError, Validator,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::Value;

use super::{
    cursor::{ARGUMENTS, Cursor},
    effort,
};
use crate::{
    ArgumentError, Operation,
    digest::Digest,
    error::{printable, quoted},
    plan::Plan,
    schema,
    tree::weight,
};

/// A cache of the compiled validators of recently called operations.
pub(crate) struct Validators {
    capacity: usize,
    compiled: Mutex<Compiled>,
}

#[derive(Default)]
struct Compiled {
    /// The key has the name too, because a tool's digest is whatever the caller gave.
    by_operation: HashMap<(Digest, String), Arc<Validator>>,
    bytes: usize,
}

impl Validators {
    /// Creates a cache that is emptied whenever its validators' schemas would exceed `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, compiled: Mutex::default() }
    }

    pub(super) fn check(&self, operation: &Operation, arguments: &Value) -> Result<(), ArgumentError> {
        let validator = self.validator(operation)?;
        if validator.is_valid(arguments) {
            return Ok(());
        }
        let explainable = effort::is_explainable(&operation.plan.input_schema(), arguments);
        let Some(error) = explainable.then(|| validator.validate(arguments).err()).flatten() else {
            return Err(ArgumentError::invalid(ARGUMENTS, "must fit the schema, and are too intricate to say where"));
        };
        let error = most_telling(&error);
        Err(ArgumentError::invalid(locate(&operation.plan, arguments, error), rule(error.kind())))
    }

    fn validator(&self, operation: &Operation) -> Result<Arc<Validator>, ArgumentError> {
        let key = (operation.digest, operation.name.clone());
        if let Some(validator) = self.lock().by_operation.get(&key) {
            return Ok(validator.clone());
        }
        let schema = operation.plan.input_schema();
        let validator = schema::compile(&schema).map(Arc::new);
        let validator = validator
            .ok_or_else(|| ArgumentError::invalid(ARGUMENTS, "cannot be checked, as the schema does not compile"))?;
        let bytes = weight(&schema);
        let mut compiled = self.lock();
        if compiled.bytes + bytes > self.capacity {
            *compiled = Compiled::default();
        }
        compiled.bytes += bytes;
        compiled.by_operation.insert(key, validator.clone());
        Ok(validator)
    }

    fn lock(&self) -> MutexGuard<'_, Compiled> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Picks the error to report. Among alternatives that all failed, the one that matched furthest is likely the one that
/// was meant.
fn most_telling<'e, 'v>(error: &'e ValidationError<'v>) -> &'e ValidationError<'v> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else { return error };
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let progress =
        |it: &ValidationError<'_>| (depth(it), !matches!(it.kind(), Kind::Type { .. } | Kind::Constant { .. }));
    let fewest = context.iter().filter_map(|errors| Some((errors.len(), most_telling(errors.first()?))));
    let best = fewest.filter(|(_, it)| progress(it) > (depth(error), false)).min_by_key(|(count, _)| *count);
    best.map_or(error, |(_, best)| best)
}

fn locate(plan: &Plan, arguments: &Value, error: &ValidationError<'_>) -> String {
    let mut keys =
        error.instance_path().as_str().split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
    let Some(name) = keys.next() else { return ARGUMENTS.into() };
    let mut at = Cursor::argument(plan, &name).unwrap_or_else(|| Cursor::unknown(plan));
    let mut value = &arguments[&name];
    for key in keys {
        (at, value) = match key.parse::<usize>() {
            Ok(index) if value.is_array() => (at.items().at(index), &value[index]),
            _ => (at.field(&key), &value[&key]),
        };
    }
    at.to_string()
}

/// Describes the constraint that failed. It quotes only the schema, and never the value.
fn rule(kind: &Kind) -> String {
    match kind {
        Kind::Required { property } => format!("must have {}", quoted(property.as_str().unwrap_or_default())),
        Kind::Type { kind: TypeKind::Single(name) } => format!("must be of type {name}"),
        Kind::Type { kind: TypeKind::Multiple(names) } => {
            format!("must be of type {}", names.iter().map(|name| name.to_string()).collect::<Vec<_>>().join(" or "))
        }
        Kind::AdditionalProperties { .. } | Kind::UnevaluatedProperties { .. } => {
            "must have only the properties that the schema lists".into()
        }
        Kind::Enum { options } => format!("must be one of {}", printable(&options.to_string())),
        Kind::Constant { expected_value } => format!("must be {}", printable(&expected_value.to_string())),
        Kind::Pattern { pattern } => format!("must match the pattern {}", quoted(pattern)),
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MinLength { limit } => format!("must have at least {limit} characters"),
        Kind::MaxLength { limit } => format!("must have at most {limit} characters"),
        Kind::MinItems { limit } => format!("must have at least {limit} items"),
        Kind::MaxItems { limit } => format!("must have at most {limit} items"),
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } => "must match one of the schema's alternatives".into(),
        Kind::OneOfMultipleValid { .. } => "must match only one of the schema's alternatives".into(),
        Kind::FalseSchema => "must not be given, or has a property that the schema does not list".into(),
        other => format!("must satisfy the schema's `{}`", other.keyword()),
    }
}
