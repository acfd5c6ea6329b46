//! How large a policy can be. Together these bound the work for each byte of text.

pub const PATTERNS: usize = 32;
pub const PATTERN_NAME_BYTES: usize = 32;
pub const PATTERN_BYTES: usize = 1024;
/// Characters, classes and anchors in one pattern, once each `{n}` is written out.
pub const PATTERN_ELEMENTS: usize = 256;
/// The largest size of one pattern's compiled automaton.
pub const COMPILED_PATTERN_BYTES: usize = 2 << 20;
/// The longest match that a pattern is sure to find. A longer one can be missed or cut short.
pub const MATCH_BYTES: usize = 256;

pub const ALLOWED_VALUES: usize = 1000;
pub const ALLOWED_VALUE_BYTES: usize = 1024;

pub const ROOTS: usize = 32;
pub const ROOT_BYTES: usize = 1024;
