use custody_tests::{
    Fleet, Result,
    Service::{self, Audit, CredentialBroker, Journal, Retrieval, SandboxSnapshot},
};

use crate::runtime::settings::complaint;

/// The last value that is accepted, and the first that is refused.
type End = Option<(&'static str, &'static str)>;

const SECOND: End = Some(("1s", "999ms"));
const DAY: [End; 2] = [SECOND, Some(("24h", "24h 1s"))];
const HALF_DAY: [End; 2] = [SECOND, Some(("12h", "12h 1s"))];
/// Ten years can have three leap days.
const DECADE: [End; 2] = [SECOND, Some(("3653d", "3653d 1s"))];
const QUOTA: [End; 2] = [Some(("1", "0")), Some(("10000", "10001"))];

/// The settings that have a range, each with its lower end and its upper one.
const RANGES: &[(Service, &str, [End; 2])] = &[
    (Journal, "limits.event_bytes", [None, Some(("24576", "24577"))]),
    (Journal, "service.watch_poll", DAY),
    (Journal, "service.presence.here", DAY),
    (Journal, "service.presence.typing", DAY),
    (Journal, "service.presence.run", DAY),
    (Journal, "service.stall_timeout", DAY),
    (Retrieval, "service.vectors.provider_timeout", [None, Some(("10m", "10m 1s"))]),
    (SandboxSnapshot, "limits.request_bytes", [Some(("8388608", "8388607")), None]),
    (SandboxSnapshot, "service.idle_expiry", DECADE),
    (SandboxSnapshot, "service.stall_timeout", DECADE),
    (SandboxSnapshot, "service.resume_window", DECADE),
    (SandboxSnapshot, "service.rewrite_after", DECADE),
    (Audit, "service.checkpoint_interval", [Some(("100ms", "99ms")), Some(("1m", "1m 1ms"))]),
    (CredentialBroker, "service.answer_timeout", HALF_DAY),
    (CredentialBroker, "service.reply_timeout", HALF_DAY),
    (CredentialBroker, "service.reservation_lifetime", HALF_DAY),
    (CredentialBroker, "service.secret_lifetime", HALF_DAY),
    (CredentialBroker, "service.tools_lifetime", HALF_DAY),
    (CredentialBroker, "service.consent_lifetime", HALF_DAY),
    (CredentialBroker, "service.quota.tenant_applications", QUOTA),
    (CredentialBroker, "service.document_lifetime", HALF_DAY),
    (CredentialBroker, "service.quota.tenant_sources", QUOTA),
    (CredentialBroker, "service.quota.tenant_approvals", QUOTA),
    (CredentialBroker, "service.quota.tenant_bindings", QUOTA),
    (CredentialBroker, "service.quota.member_credentials", QUOTA),
    (CredentialBroker, "service.quota.member_waiting_secrets", QUOTA),
];

#[tokio::test]
async fn a_setting_is_taken_at_each_end_of_its_range_and_refused_past_it() -> Result<()> {
    // A service begins its background work before it finds its port taken, so no other test may share the fleet.
    let fleet = Fleet::own().await?;
    for service in [Journal, Retrieval, SandboxSnapshot, Audit, CredentialBroker] {
        for side in 0..2 {
            let mut at_the_end = Vec::new();
            for &(_, setting, ends) in RANGES.iter().filter(|range| range.0 == service) {
                let Some((taken, refused)) = ends[side] else { continue };
                let variable = setting.to_uppercase().replace('.', "__");
                let message = complaint(&fleet, service, &[(variable.as_str(), refused)]).await?;
                assert!(message.contains(&format!("{setting} must be")), "{setting} at {refused}: {message}");
                at_the_end.push((variable, taken));
            }
            let variables = Vec::from_iter(at_the_end.iter().map(|(variable, value)| (variable.as_str(), *value)));
            let message = complaint(&fleet, service, &variables).await?;
            assert!(message.contains("listen: cannot bind"), "{variables:?}: {message}");
        }
    }
    Ok(())
}
