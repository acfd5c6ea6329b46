//! What redaction finds, what it leaves, and what holds for any input.

mod finds;
mod json;
mod leaves;
mod properties;

use custody_redact::{Kind, redact, without_markers};
use rand::{RngExt, SeedableRng, rngs::StdRng};

const SECRET: &str = "[REDACTED:secret]";
const URL_CREDENTIAL: &str = "[REDACTED:url_credential]";

const ALPHANUMERIC: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Keys are made at run time, so that the repository holds nothing that a scanner would report.
fn drawn_from(alphabet: &str, length: usize) -> String {
    let mut rng = StdRng::seed_from_u64(length as u64);
    (0..length).map(|_| char::from(alphabet.as_bytes()[rng.random_range(..alphabet.len())])).collect()
}

fn random(length: usize) -> String {
    drawn_from(ALPHANUMERIC, length)
}

fn github_key() -> String {
    format!("ghp_{}", random(36))
}

fn private_key(newline: &str) -> String {
    let label = "RSA PRIVATE KEY";
    [format!("-----BEGIN {label}-----"), random(64), random(64), random(6) + "==", format!("-----END {label}-----")]
        .join(newline)
}

/// Checks that in each case exactly the parts between `«` and `»` become `marker`, and reports every miss at once.
#[track_caller]
fn assert_marks<S: AsRef<str>>(marker: &str, cases: impl IntoIterator<Item = S>) {
    let mut wrong = Vec::new();
    for case in cases {
        let parts = || case.as_ref().split(['«', '»']);
        let expected: String = parts().enumerate().map(|(i, part)| if i % 2 == 1 { marker } else { part }).collect();
        let redacted = redact(&parts().collect::<String>());
        if redacted.as_str() != expected || redacted.findings().len() != parts().count() / 2 {
            wrong.push(format!("{}\n  became {}", case.as_ref(), redacted.as_str()));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn findings_list_only_the_markers_of_this_call_in_order() {
    let redacted = redact(&format!("{SECRET} redis://:hunter2@cache then {}", github_key()));
    assert_eq!(redacted.findings(), [Kind::UrlCredential, Kind::Secret]);
    assert_eq!(redacted.into_string(), format!("{SECRET} redis://{URL_CREDENTIAL}@cache then {SECRET}"));
}

#[test]
fn debug_output_holds_no_text() {
    assert_eq!(format!("{:?}", redact("the launch")), "Redacted { bytes: 10, findings: [] }");
}

#[test]
fn markers_become_spaces_for_the_index() {
    assert_eq!(without_markers(&format!("a{SECRET}b{URL_CREDENTIAL}c [REDACTED] d")), "a b c [REDACTED] d");
}
