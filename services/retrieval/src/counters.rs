//! The service's own counters. docs/operations.md says what each one counts.

custody_runtime::counters! {
    PASSAGES_EMBEDDED = "custody.index.passages_embedded";
}
