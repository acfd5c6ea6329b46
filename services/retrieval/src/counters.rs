//! The service's own counters. docs/operations.md says what each one counts.

custody_runtime::counters! {
    FAILED_DOCUMENTS = "custody.index.failed_documents";
    PASSAGES_EMBEDDED = "custody.index.passages_embedded";
    SKIPPED_PASSAGES = "custody.index.skipped_passages";
    PROVIDER_FAILURES = "custody.index.provider_failures";
    SEGMENTS_LOADED = "custody.index.segments_loaded";
    SCOPES_STREAMED = "custody.index.scopes_streamed";
}
