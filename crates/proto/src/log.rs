//! Helpers for displaying a project's events.

use crate::journal::v1::{ProjectEvent, ProjectState};

impl ProjectEvent {
    /// Returns the event's `subject` and `text` fields, joined by a colon.
    pub fn words(&self) -> String {
        Vec::from_iter([self.subject.trim(), self.text.trim()].into_iter().filter(|part| !part.is_empty())).join(": ")
    }
}

impl ProjectState {
    /// Returns the open failures, other than the last failure.
    pub fn other_failures(&self) -> impl Iterator<Item = &ProjectEvent> {
        self.failures.iter().filter(|failure| Some(*failure) != self.last_failure.as_ref())
    }
}
