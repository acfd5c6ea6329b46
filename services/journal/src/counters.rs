//! The service's own counters. docs/operations.md says what each one counts.

custody_runtime::counters! {
    PASSAGES_ADDED = "custody.index.passages_added";
    PASSAGES_REMOVED = "custody.index.passages_removed";
}
