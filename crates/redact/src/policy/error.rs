//! Why a policy was refused.

use super::limits::{
    ALLOWED_VALUE_BYTES, MATCH_BYTES, PATTERN_BYTES, PATTERN_ELEMENTS, PATTERN_NAME_BYTES, ROOT_BYTES,
};

/// Why a policy was refused. It is safe to log: it holds no text of the policy but a valid pattern name. A `position`
/// counts from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("a policy can have at most {limit} {what}; remove some")]
    TooMany { what: &'static str, limit: usize },
    #[error(
        "a pattern's name (number {position} in the whole policy) must be 1 to {PATTERN_NAME_BYTES} lower-case letters and underscores"
    )]
    PatternName { position: usize },
    #[error("the name {name} belongs to a built-in kind or another pattern; choose another")]
    PatternNameTaken { name: String },
    #[error("pattern {name} is not a valid regular expression at byte {offset}: {problem}")]
    PatternSyntax { name: String, offset: usize, problem: String },
    #[error("pattern {name} can match empty text, or nothing at all; make it require at least one character")]
    PatternMatchesEmpty { name: String },
    #[error(
        "pattern {name} is too large: the limits are {PATTERN_BYTES} bytes, {PATTERN_ELEMENTS} elements with each \
         {{n}} written out, and matches of {MATCH_BYTES} bytes; lower its counts, or use ASCII classes such as [a-z0-9]"
    )]
    PatternTooLarge { name: String },
    #[error("allowed value {position} must be 1 to {ALLOWED_VALUE_BYTES} bytes")]
    AllowedValue { position: usize },
    #[error(
        "root {position} must be the absolute path of a folder below the top, with no . or .. and at most \
         {ROOT_BYTES} bytes"
    )]
    Root { position: usize },
}

/// Checks the position of an item in a list that may hold `limit` of them.
pub(super) fn within(position: usize, limit: usize, what: &'static str) -> Result<(), PolicyError> {
    if position <= limit { Ok(()) } else { Err(PolicyError::TooMany { what, limit }) }
}
