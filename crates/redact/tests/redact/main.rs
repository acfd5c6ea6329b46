//! What redaction finds, what it leaves, and what holds for any input.

mod finds;
mod json;
mod keys;
mod leaves;
mod paths;
mod personal;
mod policy;
mod properties;
mod stream;
mod tables;
mod typed;

use custody_redact::{Kind, Policy, redact, without_markers};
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

/// Pads `prefix` with digits to `length`, the last of which passes the Luhn check.
fn card(prefix: &str, length: usize) -> String {
    let body = prefix.to_owned() + &drawn_from("0123456789", length - prefix.len() - 1);
    let doubled = |(i, digit): (usize, u8)| if i % 2 == 0 { b"0246813579"[usize::from(digit - b'0')] } else { digit };
    let sum: u32 = body.bytes().rev().enumerate().map(|pair| u32::from(doubled(pair) - b'0')).sum();
    format!("{body}{}", (10 - sum % 10) % 10)
}

fn private_key(newline: &str) -> String {
    let label = "RSA PRIVATE KEY";
    [format!("-----BEGIN {label}-----"), random(64), random(64), random(6) + "==", format!("-----END {label}-----")]
        .join(newline)
}

/// Checks that in each case exactly the parts between `«` and `»` become `marker`, and reports every miss at once.
#[track_caller]
fn assert_marks<S: AsRef<str>>(marker: &str, cases: impl IntoIterator<Item = S>) {
    assert_policy_marks(&Policy::default(), marker, cases);
}

/// As [`assert_marks`], with every kind chosen.
#[track_caller]
fn assert_finds<S: AsRef<str>>(kind: Kind, cases: impl IntoIterator<Item = S>) {
    assert_policy_marks(&Policy::all_kinds(), &format!("[REDACTED:{kind}]"), cases);
}

#[track_caller]
fn assert_leaves<S: AsRef<str>>(cases: impl IntoIterator<Item = S>) {
    assert_policy_marks(&Policy::all_kinds(), "", cases);
}

#[track_caller]
fn assert_policy_marks<S: AsRef<str>>(policy: &Policy, marker: &str, cases: impl IntoIterator<Item = S>) {
    let mut wrong = Vec::new();
    for case in cases {
        let parts = || case.as_ref().split(['«', '»']);
        let expected: String = parts().enumerate().map(|(i, part)| if i % 2 == 1 { marker } else { part }).collect();
        let redacted = policy.redact(&parts().collect::<String>());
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
fn spans_point_into_the_input() {
    let text = "鍵 kim@example.com in /srv/app/a.rs from 203.0.113.7";
    let redacted = Policy::all_kinds().with_roots(["/srv/app"]).unwrap().redact(text);
    let spans = Vec::from_iter(redacted.spans().map(|span| (span.kind, span.name, &text[span.range])));
    assert_eq!(spans, [(Kind::Email, "email", "kim@example.com"), (Kind::Ip, "ip", "203.0.113.7")]);
}

#[test]
fn debug_output_holds_no_text() {
    assert_eq!(format!("{:?}", redact("the launch")), "Redaction { bytes: 10, findings: [] }");
}

#[test]
fn markers_become_spaces_for_the_index() {
    assert_eq!(without_markers(&format!("a{SECRET}b{URL_CREDENTIAL}c [REDACTED] d")), "a b c [REDACTED] d");
}
