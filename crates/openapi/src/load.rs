//! Reads the bytes of a document as JSON or YAML.

use std::{panic, thread};

use serde_json::Value;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::{
    DOCUMENT_BYTES, DocumentError,
    tree::{Excess, Limits},
};

const DEPTH: usize = 100;
const TREE_BYTES: usize = 384 << 20;
const YAML_STACK_BYTES: usize = 32 << 20;

pub(crate) fn load(bytes: &[u8]) -> Result<Value, DocumentError> {
    if bytes.len() > DOCUMENT_BYTES {
        return Err(DocumentError::TooLarge);
    }
    let text = str::from_utf8(bytes).map_err(|_| DocumentError::NotText)?.trim_start_matches('\u{feff}');
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml(text);
    }
    // Fall back to YAML, whose flow style also starts with `{` or `[`.
    json(text).or_else(|error| match error {
        DocumentError::Syntax { .. } => yaml(text).map_err(|_| error),
        _ => Err(error),
    })
}

/// Returns the parser's limits. They scale with the size of the text, so a small document cannot become a large one
/// through YAML aliases.
fn limits(text: &str) -> Limits {
    Limits::new(DEPTH, TREE_BYTES.min((16 << 20) + 64 * text.len()))
}

fn json(text: &str) -> Result<Value, DocumentError> {
    let limits = limits(text);
    limits.read_json(text).map_err(|error| {
        let syntax = DocumentError::Syntax { format: "JSON", line: error.line() as u64, column: error.column() as u64 };
        limits.excess().map_or(syntax, too_complex)
    })
}

/// Parses YAML on a thread with a large stack. The parser can take tens of kilobytes for each level, which adds up to
/// more than a default stack.
fn yaml(text: &str) -> Result<Value, DocumentError> {
    thread::scope(|scope| {
        let reader = thread::Builder::new().stack_size(YAML_STACK_BYTES).spawn_scoped(scope, || read_yaml(text));
        reader.expect("a thread can be started").join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

fn read_yaml(text: &str) -> Result<Value, DocumentError> {
    let limits = limits(text);
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEPTH + 1,
            max_events: 6_000_000,
            max_nodes: 3_000_000,
            max_merge_keys: 50_000,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |from| limits.read(from))
        .map_err(|error| limits.excess().map_or_else(|| yaml_error(&error), too_complex))
}

fn yaml_error(error: &serde_saphyr::Error) -> DocumentError {
    use serde_saphyr::Error;
    match error {
        Error::AliasError { error, .. } => yaml_error(error),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            DocumentError::TooComplex("nests too deeply, or has too many values once its aliases are expanded")
        }
        _ => {
            let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
            DocumentError::Syntax { format: "YAML", line, column }
        }
    }
}

fn too_complex(excess: Excess) -> DocumentError {
    DocumentError::TooComplex(match excess {
        Excess::Depth => "nests more than 100 levels deep",
        Excess::Size => "has too many values, counting those that aliases repeat",
    })
}
