use custody_redact::{Kind, Policy, redact};
use serde_json::{Value, json};

use crate::{SECRET, URL_CREDENTIAL, assert_finds, assert_marks, card, github_key, private_key, random};

#[test]
fn a_named_value_goes_whole_and_the_layout_stays() {
    assert_marks(
        SECRET,
        [
            r#"{"op":"Auth.login","password":"«x@y:z 9!»"}"#,
            r#"{ "password" : "«x@y:z 9!»",  "op":"Auth.login" }"#,
            r#"{"pass\u0077ord":"«a\"b\\\ud83d\ude00»","n":1.50}"#,
            r#"{"env":[{"name":"DB_PASSWORD","value":"«swordfish»"},{"name":"HOST","value":"db"}]}"#,
            r#"{"argv":["tool","--password","«swordfish»","run"]}"#,
            r#"{"Authorization":["Bearer «abc123»"],"Accept":["text/html"]}"#,
            "{\"a\":\"password=\",\"b\":\"c\"}\n{\"secret\":\"«d»\"}\n",
        ],
    );
}

#[test]
fn keys_go_after_escapes_and_from_names() {
    let cases = [r#"{"out":"one\n«K»\n\u00e9«K»"}"#, r#"{"«K»":1}"#];
    assert_marks(SECRET, cases.map(|case| case.replace('K', &github_key())));
    assert_marks(SECRET, [format!(r#"{{"private_key":"«{}»\n"}}"#, private_key(r"\n"))]);
    assert_marks(URL_CREDENTIAL, [r#"{"url":"https:\/\/«app:hunter2»@example.com\/?a=1\u0026token=«abc123»"}"#]);
}

#[test]
fn json_inside_a_string_stays_valid_at_every_depth() {
    let wrap = |value: Value| (0..4).fold(value.to_string(), |inner, _| json!({ "body": inner }).to_string());
    let redacted =
        redact(&wrap(json!({ "password": "a\"b\\", "pin": { "passcode": 123456, "api_key": 12345678 }, "n": 1 })));
    assert_eq!(
        redacted.as_str(),
        wrap(json!({ "password": SECRET, "pin": { "passcode": SECRET, "api_key": SECRET }, "n": 1 }))
    );
}

#[test]
fn a_password_goes_whole_with_every_kind_chosen() {
    let cases =
        [r#"{"op":"Auth.login","password":"«x@y:z 9!»"}"#, r#"{"password":"«kim@example.com 9!»","op":"Auth.login"}"#];
    assert_finds(Kind::Secret, cases);
}

#[test]
fn keys_that_redact_alike_keep_their_values() {
    let text = r#"{"kim@example.com":1,"[REDACTED:email]#2":2,"lee\u0040example.com":{"max@example.com":3},"[REDACTED:email]":4}"#;
    assert_eq!(
        Policy::all_kinds().redact(text).as_str(),
        r#"{"[REDACTED:email]#3":1,"[REDACTED:email]#2":2,"[REDACTED:email]#4":{"[REDACTED:email]":3},"[REDACTED:email]":4}"#
    );

    let inner = json!({ github_key(): 1, format!("npm_{}", random(36)): 2 }).to_string();
    let expected = json!({ SECRET: 1, format!("{SECRET}#2"): 2 }).to_string();
    assert_eq!(redact(&json!([inner]).to_string()).as_str(), json!([expected]).to_string());
}

#[test]
fn a_key_says_what_its_value_is() {
    let cases = [
        r#"{"homePhone":"«5550100123»","order":"5550100123"}"#,
        r#"{"phones":["«555 0100»","«555 0101»"],"total":"555 0102"}"#,
        r#"{"phone":{"number":"«5550100»"},"number":"5550100"}"#,
    ];
    assert_finds(Kind::Phone, cases);
}

#[test]
fn a_number_that_goes_becomes_a_string() {
    let redact = |text: String| Policy::all_kinds().redact(&text).into_string();
    let document = |value: &str| format!(r#"{{"card":{value},"n":1.50}}"#);
    let before = document(&card("4", 16));
    let after = document(r#""[REDACTED:card]""#);
    assert_eq!(redact(before.clone()), after);
    assert_eq!(redact(format!("sent {before}")), format!("sent {after}"));
    assert_eq!(redact(format!("sent {}", json!(before))), format!("sent {}", json!(after)));
}
