//! Answers that are still being written. They pass from the writer to the conversation's watches, and are never stored.
//!
//! The writer's replica redacts the whole text so far each time, and holds back its end, so a secret that spans two
//! pieces is found. Both the writer and each watcher are checked for access before anything passes.

mod follow;
mod write;

use std::time::Duration;

pub use self::{follow::Follower, write::write};

/// A writer sends its text at least this often, for watches that have just opened and to show that it is still there.
const HEARTBEAT: Duration = Duration::from_secs(1);
