//! The service's own counters. docs/operations.md says what each one counts.

custody_runtime::counters! {
    BINDING_CALLS = "custody.broker.binding_calls";
    CALLS = "custody.broker.calls";
    FAILED_REVOCATIONS = "custody.broker.failed_revocations";
    TOKEN_RENEWALS = "custody.broker.token_renewals";
    UNKNOWN_OUTCOMES = "custody.broker.unknown_outcomes";
}
