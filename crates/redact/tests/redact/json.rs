use custody_redact::redact;
use serde_json::{Value, json};

use crate::{SECRET, URL_CREDENTIAL, assert_marks, github_key, private_key};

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
    let redacted = redact(&wrap(json!({ "password": "a\"b\\", "pin": { "passcode": 123456 }, "n": 1 })));
    assert_eq!(redacted.as_str(), wrap(json!({ "password": SECRET, "pin": { "passcode": SECRET }, "n": 1 })));
}
