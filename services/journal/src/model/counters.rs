//! The service's own counters. docs/operations.md says what each one counts.

custody_runtime::counters! {
    DAMAGED_READS = "custody.library.damaged_reads";
    PASSAGES_ADDED = "custody.index.passages_added";
    PASSAGES_REMOVED = "custody.index.passages_removed";
}
