use custody_redact::{redact, without_markers};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{SECRET, URL_CREDENTIAL, github_key, private_key, random};

const CASES: u64 = 4000;

/// Pieces of the syntax that the rules react to, to be joined at random.
fn fragments() -> Vec<String> {
    let fixed = [
        "password",
        "password=",
        "PASSWORD=",
        "password: ",
        "\"password\":",
        "token",
        "?token=",
        "&sig=",
        ";Pwd=",
        "--secret ",
        "Authorization: ",
        "Bearer ",
        "Cookie: ",
        "a=b",
        "https://",
        "app:",
        "@",
        "@host",
        "curl -u ",
        "mysql -p",
        "hunter2",
        "1234",
        "sk-",
        "=",
        ":",
        " ",
        " ",
        "\n",
        "\"",
        "\"",
        "'",
        "\\",
        "\\\"",
        "\\n",
        "\\u00",
        ",",
        ";",
        ".",
        "/",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        "<",
        ">",
        "$",
        "`",
        "é",
        "鍵",
        "😀",
        "\0",
        SECRET,
        URL_CREDENTIAL,
    ];
    let made = [github_key(), random(24), private_key("\n"), format!("eyJ{0}.{0}.{0}", random(12))];
    fixed.into_iter().map(String::from).chain(made).collect()
}

fn text(rng: &mut StdRng, fragments: &[String]) -> String {
    (0..rng.random_range(1..12)).map(|_| fragments[rng.random_range(..fragments.len())].as_str()).collect()
}

fn document(rng: &mut StdRng, fragments: &[String], depth: usize) -> Value {
    match rng.random_range(0..if depth == 0 { 2 } else { 6 }) {
        0 => json!(text(rng, fragments)),
        1 => json!(rng.random_range(-100_000..100_000)),
        2 => json!(document(rng, fragments, depth - 1).to_string()),
        3 => json!([document(rng, fragments, depth - 1), document(rng, fragments, depth - 1)]),
        4 => json!({ "password": document(rng, fragments, depth - 1), "cookie": text(rng, fragments) }),
        _ => json!({ text(rng, fragments): document(rng, fragments, depth - 1) }),
    }
}

fn for_each_case(check: impl Fn(&mut StdRng, &[String])) {
    let fragments = fragments();
    (0..CASES).for_each(|seed| check(&mut StdRng::seed_from_u64(seed), &fragments));
}

#[test]
fn a_second_pass_changes_nothing() {
    for_each_case(|rng, fragments| {
        for input in [text(rng, fragments), document(rng, fragments, 3).to_string()] {
            let once = redact(&input);
            let twice = redact(once.as_str());
            assert_eq!((twice.as_str(), twice.findings()), (once.as_str(), &[][..]), "{input:?}");
        }
    });
}

#[test]
fn valid_json_stays_valid() {
    for_each_case(|rng, fragments| {
        let input = document(rng, fragments, 3).to_string();
        assert!(serde_json::from_str::<Value>(redact(&input).as_str()).is_ok(), "{input}");
    });
}

#[test]
fn bytes_outside_findings_stay_and_each_marker_is_counted() {
    for_each_case(|rng, fragments| {
        let input = text(rng, fragments).replace("[REDACTED:", "[");
        let redacted = redact(&input);
        let output = redacted.as_str().replace(URL_CREDENTIAL, SECRET);
        let kept: Vec<_> = output.split(SECRET).collect();
        assert_eq!(kept.len() - 1, redacted.findings().len(), "{input:?}");
        assert!(input.starts_with(kept[0]) && input.ends_with(kept[kept.len() - 1]), "{input:?}");
        let in_order = kept.iter().try_fold(input.as_str(), |rest, part| Some(rest.split_once(part)?.1));
        assert!(in_order.is_some(), "{input:?}");
    });
}

#[test]
fn a_key_between_spaces_never_survives() {
    let key = format!("npm_{}", random(37));
    for_each_case(|rng, fragments| {
        let input = format!("{} {key} {}", text(rng, fragments), text(rng, fragments));
        assert!(!without_markers(redact(&input).as_str()).contains(&key[4..]), "{input:?}");
    });
}

/// At this size a quadratic rule would not finish.
#[test]
fn a_key_is_found_after_long_repetitions() {
    let units = [
        "password=",
        "password=f(",
        "token:\"",
        "token=\\",
        "password: a\n",
        "?key=",
        "Cookie:",
        "cookie=a",
        "a://b:",
        "authorization:",
        "sk-",
        "eyJ-",
        "curl ",
        "-----BEGIN PRIVATE KEY-----",
        "[",
        " ",
        "<key></key>",
        "?token=a</",
    ];
    for unit in units {
        let input = format!("{}\n\n! {}", unit.repeat(200_000 / unit.len()), github_key());
        assert!(redact(&input).as_str().ends_with(&format!("! {SECRET}")), "{unit:?}");
    }
}
