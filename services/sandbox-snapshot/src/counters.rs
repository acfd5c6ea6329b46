//! The service's own counters. docs/operations.md says what each one counts.

custody_runtime::counters! {
    DAMAGED_READS = "custody.snapshot.damaged_reads";
    REMOVED_BYTES = "custody.snapshot.removed_bytes";
    SAVES = "custody.snapshot.saves";
    STORED_BYTES = "custody.snapshot.stored_bytes";
}
