//! How a project's events read.

use crate::journal::v1::{ProjectEvent, ProjectState};

impl ProjectEvent {
    /// Its subject and its text.
    pub fn words(&self) -> String {
        Vec::from_iter([self.subject.trim(), self.text.trim()].into_iter().filter(|part| !part.is_empty())).join(": ")
    }
}

impl ProjectState {
    /// The open failures, less the last failure.
    pub fn other_failures(&self) -> impl Iterator<Item = &ProjectEvent> {
        self.failures.iter().filter(|failure| Some(*failure) != self.last_failure.as_ref())
    }
}
