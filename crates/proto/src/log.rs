//! How a project's events read.

use crate::journal::v1::{ProjectEvent, ProjectEventKind, ProjectEventStatus};

impl ProjectEvent {
    /// Its subject and its text.
    pub fn words(&self) -> String {
        Vec::from_iter([self.subject.trim(), self.text.trim()].into_iter().filter(|part| !part.is_empty())).join(": ")
    }
}

impl crate::journal::v1::ProjectState {
    /// The open failures, less the last failure.
    pub fn other_failures(&self) -> impl Iterator<Item = &ProjectEvent> {
        self.failures.iter().filter(|failure| Some(*failure) != self.last_failure.as_ref())
    }
}

impl ProjectEventKind {
    /// Such as `work_item`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("PROJECT_EVENT_KIND_").to_ascii_lowercase()
    }
}

impl ProjectEventStatus {
    /// Such as `blocked`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("PROJECT_EVENT_STATUS_").to_ascii_lowercase()
    }
}
