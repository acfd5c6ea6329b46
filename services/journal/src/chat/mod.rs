//! Conversations, their entries, and who is present in them.

pub mod conversation;
pub mod entry;
pub mod presence;
