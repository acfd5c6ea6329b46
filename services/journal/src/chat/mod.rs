//! Conversations and their entries, with what each participant keeps or shows beside them.

pub mod conversation;
pub mod entry;
mod partial;
pub mod presence;
pub mod rating;
pub mod state;
pub mod withdrawal;
