//! Checks on what a request holds, and the types that show that they were made.

pub mod ids;
pub mod limits;
pub mod metadata;
pub mod names;
pub mod redaction;
pub mod text;
