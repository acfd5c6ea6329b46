//! Finds secrets and personal data in text and replaces each with `[REDACTED:<kind>]`.
//!
//! Only a finding's bytes change, valid JSON stays valid, a second call changes nothing, and time is linear in the
//! text. A [`Policy`] says which detection rules apply. Each of those reports byte ranges, and only `edit` changes
//! text.

mod edit;
mod finding;
mod json;
mod kind;
mod marker;
mod personal;
mod policy;
mod redaction;
mod secret;
mod stream;

use std::sync::LazyLock;

use finding::Finding;
pub use kind::Kind;
pub use marker::{OPENING as MARKER_OPENING, markers, without_markers};
pub use policy::{Policy, PolicyError, limits};
pub use redaction::{Redaction, Span};
use regex::Regex;
pub use stream::{Counts, Filter, FilterError};

/// The version of the built-in detection rules. Raise it whenever a released one changes what it finds.
const BUILT_IN_VERSION: i32 = 2;

/// Replaces every secret and URL credential in `text` with a marker, as the default [`Policy`] does.
pub fn redact(text: &str) -> Redaction {
    static DEFAULT: LazyLock<Policy> = LazyLock::new(Policy::default);
    DEFAULT.redact(text)
}

type Pattern = LazyLock<Regex>;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}
