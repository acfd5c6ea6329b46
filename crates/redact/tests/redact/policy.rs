use custody_redact::{Kind, Policy, PolicyError, limits};

use crate::{assert_policy_marks, card, github_key};

fn with_pattern(source: &str) -> Result<Policy, PolicyError> {
    Policy::default().with_patterns([("badge", source)])
}

#[test]
fn each_personal_kind_can_be_chosen_alone() {
    let text = format!(
        "kim@example.com, +44 20 7946 0958, 203.0.113.7, call card {}, DE89 3704 0044 0532 0130 00, 123-45-6789, /etc/app",
        card("37", 15)
    );
    assert_eq!(Policy::all_kinds().redact(&text).findings(), Kind::PERSONAL);
    for kind in Kind::PERSONAL {
        assert_eq!(Policy::default().with_personal([kind]).redact(&text).findings(), [kind]);
    }
    assert_eq!(Policy::all_kinds().with_personal([]).redact(&text).as_str(), text);
}

#[test]
fn secrets_go_unless_they_are_waived() {
    let text = format!(r#"{{"password":1234,"secret":"a","note":"{} db://app:hunter2@db.example.com"}}"#, github_key());
    assert_eq!(Policy::default().with_personal([]).redact(&text).findings().len(), 4);
    assert_eq!(Policy::all_kinds().with_secrets_waived(true).redact(&text).as_str(), text);
}

#[test]
fn a_pattern_gives_its_name_to_the_marker() {
    let policy = with_pattern(r"\bEMP-\d+|😀").unwrap();
    let cases = ["«EMP-1» and «EMP-22», not TEMP-3", r#"{"«EMP-1»":"\u0041 «\u0045MP-2» «\ud83d\ude00»"}"#];
    assert_policy_marks(&policy, "[REDACTED:badge]", cases);
    assert_eq!(policy.redact("EMP-1").findings(), [Kind::Custom]);
}

#[test]
fn a_pattern_matches_at_any_offset_of_a_long_text() {
    let long = "é".repeat(limits::MATCH_BYTES / 2 - 1);
    let cases = (0..1100).map(|offset| format!("{}«<{long}>»{}", " ".repeat(offset), "鍵".repeat(200)));
    assert_policy_marks(&with_pattern("<é+>").unwrap(), "[REDACTED:badge]", cases);
}

#[test]
fn a_pattern_never_matches_a_marker() {
    let policy = with_pattern("[A-Za-z]{5}").unwrap();
    assert_policy_marks(&policy, "[REDACTED:badge]", ["[REDACTED:email]«hello» «there»"]);
}

/// Each search would read to the end of the text, and at this size the test would not finish.
#[test]
fn a_pattern_that_reads_ahead_stays_linear() {
    assert_eq!(with_pattern("a.*z|a").unwrap().redact(&"a       ".repeat(100_000)).findings().len(), 100_000);
}

#[test]
fn an_allowed_value_stays_only_where_it_is_the_whole_finding() {
    let allowed = ["help@example.com", "/srv/203.0.113.7/logs", "changeme1"];
    let policy = Policy::all_kinds().with_allowed(allowed).unwrap();
    let kept = ["help@example.com /srv/203.0.113.7/logs PASSWORD=changeme1", r#"{"password":"changeme1"}"#];
    assert_policy_marks(&policy, "", kept);
    let key = crate::github_key();
    assert_policy_marks(&Policy::default().with_allowed([&key]).unwrap(), crate::SECRET, [format!("«{key}»")]);
    assert_policy_marks(&policy, "[REDACTED:email]", ["«self.help@example.com» «help@example.com.au»"]);
    assert_policy_marks(&policy, "[REDACTED:secret]", ["PASSWORD=«changeme12»", "PASSWORD='«help@example.com 1»'"]);
}

#[test]
fn a_bad_pattern_is_refused_by_name_and_never_quoted() {
    let refusals = [
        ("hush(", "at byte 4: unclosed group"),
        (r"hush\p{Hush}", "Unicode property not found"),
        ("hush(?=x)", "look-around"),
        ("(hush)*", "can match empty text"),
        ("hush.{0,300}", "too large"),
        ("hush((a{99}){99}){99}", "too large"),
        (r"hush\w{200}", "too large"),
        (&"hush|".repeat(300), "too large"),
    ];
    for (source, reason) in refusals {
        let error = with_pattern(source).unwrap_err();
        let message = format!("{error} {error:?}");
        assert!(message.starts_with("pattern badge ") && message.contains(reason), "{message}");
        assert!(!message.to_lowercase().contains("hush"), "{message}");
    }
    assert!(with_pattern(r"\w{1,32}").is_ok());
}

#[test]
fn bad_names_values_and_roots_are_refused_by_position() {
    let named = |name: &str| Policy::default().with_patterns([("first", "a"), (name, "b")]).unwrap_err();
    for name in ["", "Badge", "a]b", &"a".repeat(limits::PATTERN_NAME_BYTES + 1)] {
        assert_eq!(named(name), PolicyError::PatternName { position: 2 });
    }
    for name in ["first", "email"] {
        assert_eq!(named(name), PolicyError::PatternNameTaken { name: name.into() });
    }
    assert_eq!(Policy::default().with_allowed(["a", ""]).unwrap_err(), PolicyError::AllowedValue { position: 2 });
    for root in ["", "/", "app", "~/app", r"C:\", r"\\files", "/srv/../etc"] {
        assert_eq!(Policy::default().with_roots([root]).unwrap_err(), PolicyError::Root { position: 1 }, "{root}");
    }
}

#[test]
fn each_list_has_a_limit() {
    let patterns =
        |count| Policy::default().with_patterns((0..count).map(|n: usize| (["a", "b"][n % 2].repeat(n / 2 + 1), "x")));
    let allowed = |count| Policy::default().with_allowed(vec!["a"; count]);
    let roots = |count| Policy::default().with_roots(vec!["/srv"; count]);
    let lists: [(&dyn Fn(usize) -> _, _); 3] =
        [(&patterns, limits::PATTERNS), (&allowed, limits::ALLOWED_VALUES), (&roots, limits::ROOTS)];
    for (build, most) in lists {
        assert!(build(most).is_ok());
        assert!(matches!(build(most + 1), Err(PolicyError::TooMany { limit, .. }) if limit == most));
    }
}

#[test]
fn a_policy_can_be_shared_between_threads_and_logged() {
    let policy = with_pattern("hush").unwrap().with_allowed(["hush"]).unwrap();
    let shown = std::thread::scope(|scope| scope.spawn(|| format!("{policy:?}")).join().unwrap());
    assert_eq!(shown, "Policy { kinds: [Secret, UrlCredential, Custom], .. }");
}
