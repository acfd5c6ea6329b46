use custody_redact::{Counts, Filter, FilterError, Policy};
use serde_json::json;

use crate::private_key;

fn filter(mut filter: Filter, input: &[u8], piece: usize) -> (String, Result<Counts, FilterError>) {
    let mut output = String::new();
    let pushed = input.chunks(piece).try_for_each(|piece| filter.push(piece, &mut output));
    let counts = pushed.and_then(|()| filter.finish(&mut output));
    (output, counts)
}

#[test]
fn findings_that_span_lines_go_however_the_input_is_split() {
    let pretty = json!({ "kim@example.com": [{ "name": "PASSWORD", "value": "a" }], "lee@example.com": 1 });
    let quoted_key = format!("key = \"{}\"\n", private_key("\\n\" +\n  \""));
    let texts = [
        format!("鍵:\r\n{}\r\nthen\0 kim@example.com", private_key("\r\n")),
        private_key("\n").replacen('\n', "\nProc-Type: 4,ENCRYPTED\n\n", 1),
        quoted_key,
        format!("{pretty:#}\n"),
        "db:\n  password: |\n    one\n    two\n  secret: >-\n    three\nport: 1\n".into(),
        "- name: DB_PASSWORD\n  value: swordfish\n".into(),
        "const apiKey =\n  \"abc123def\";\n".into(),
        "Phone:\n\n555 0123\n".into(),
        "curl \\\n  -u app:hunter2 host\n".into(),
    ];
    for text in texts {
        let whole = Policy::all_kinds().redact(&text);
        assert!(!whole.findings().is_empty(), "{text}");
        for piece in [1, 2, 7, 4096] {
            assert_eq!(filter(Filter::text(Policy::all_kinds()), text.as_bytes(), piece).0, whole.as_str());
        }
    }
}

#[test]
fn a_line_comes_out_as_soon_as_it_ends() {
    let mut filter = Filter::text(Policy::all_kinds());
    let mut output = String::new();
    let lines =
        ["[INFO started\n", "{\"a\":1}\n", "{\n  return 1;\n", "-----BEGIN PRIVATE KEY-----\nis how it starts\n", "\n"];
    for line in lines {
        filter.push(line.as_bytes(), &mut output).unwrap();
        assert_eq!(std::mem::take(&mut output), line);
    }
}

#[test]
fn findings_are_counted_by_the_name_in_their_marker() {
    let policy = Policy::all_kinds().with_patterns([("badge", "EMP-[0-9]+")]).unwrap();
    let (_, counts) = filter(Filter::text(policy), b"kim@example.com EMP-1\n[REDACTED:ip] lee@example.com", 5);
    assert_eq!(counts, Ok(Counts::from([("badge".into(), 1), ("email".into(), 2)])));
}

#[test]
fn text_that_is_not_utf8_stops_the_filter_at_its_line() {
    let stopped = filter(Filter::text(Policy::default()), b"one\ntwo:\nPASSWORD=caf\xe9\n", 64);
    assert_eq!(stopped, ("one\n".into(), Err(FilterError::NotUtf8 { line: 3 })));
}

#[test]
fn only_the_text_of_a_json_line_changes() {
    let line = |text: &str| {
        format!(r#"{{"n": 123456789012345678901234.50, "text": "{text}", "é": {{"text": "kim@example.com"}}}}"#)
    };
    let policy = Policy::all_kinds().with_roots(["/srv/app"]).unwrap();
    let input = format!("\u{feff}{}\r\n\n{}\n{{\"text\":null}}", line("kim@example.com"), line("/srv/app/a.rs"));
    let expected = format!("{}\n{}\n{{\"text\":null}}\n", line("[REDACTED:email]"), line("a.rs"));
    assert_eq!(filter(Filter::text_fields(policy), input.as_bytes(), 3).0, expected);
}

#[test]
fn a_json_line_whose_text_cannot_be_redacted_stops_the_filter() {
    for line in [r#"{"content": "a"}"#, r#"{"text": ["a"]}"#, r#"{"text": "a", "text": "b"}"#, r#"["a"]"#, "a"] {
        let input = format!("{{\"text\":\"a\"}}\n\n{line}\n{{\"text\":\"b\"}}\n");
        let stopped = filter(Filter::text_fields(Policy::default()), input.as_bytes(), 64);
        assert_eq!(stopped, ("{\"text\":\"a\"}\n".into(), Err(FilterError::NoTextField { line: 3 })), "{line}");
    }
}
