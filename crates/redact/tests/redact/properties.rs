use custody_redact::{Filter, Policy};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{SECRET, URL_CREDENTIAL, card, github_key, private_key, random};

const CASES: u64 = 3000;

/// Pieces of the syntax that the rules react to, to be joined at random.
fn fragments() -> Vec<String> {
    let secrets = "password|password=|PASSWORD=|password: |\"password\":|token|?token=|&sig=|;Pwd=|--secret |\
                   name: |\n  value: |>\n  |Authorization: |Bearer |Cookie: |a=b|https://|app:|@host|curl -u |mysql -p|hunter2|sk-";
    let personal = "kim@example.com|.com|%40|phone |call |card |ssn |555 0123|+44 20 7946 0958|(415) 555-0123|\
                    415-555-0123|x12|203.0.113.7|2001:db8::7:1|::|123-45-6789|NO93 8601 1117 947|/home/kim|\
                    /srv/app|/srv/app/|/a.rs|..|C:\\work|\\\\files\\team|file://|EMP-1|EMP|1234|0| or ";
    let typed =
        "Passwort|密码|是|：|\u{a0}|“|”|\t|**|```| is | for | to | is my |pw |zK4vb8Rw2n|\n---\n|echo |zip -P |login(";
    let marks = "@|=|:| | | |\n|\"|\"|'|\\|\\\"|\\n|\\u00|,|;|.|-|+|#|/|(|)|{|}|[|]|<|>|$|`|é|鍵|😀|\0";
    let fixed = [secrets, personal, typed, marks].into_iter().flat_map(|list| list.split('|')).chain([
        SECRET,
        URL_CREDENTIAL,
        "|",
        " | ",
    ]);
    let made = [github_key(), random(24), private_key("\n"), format!("eyJ{0}.{0}.{0}", random(12)), card("4", 16)];
    fixed.map(String::from).chain(made).collect()
}

/// The default, every kind, and a policy with a part of each sort.
fn policies() -> [Policy; 3] {
    let tenant = Policy::all_kinds().with_patterns([("badge", r"\bEMP-?\d*"), ("pair", r"#\d|[\\\x22]{2}")]).unwrap();
    let tenant = tenant.with_allowed(["203.0.113.7"]).unwrap().with_roots(["/srv/app", r"C:\work"]).unwrap();
    [Policy::default(), Policy::all_kinds(), tenant]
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
        _ => {
            let key = text(rng, fragments);
            json!({ format!("{key} {}", github_key()): 1, format!("{key} {SECRET}"): 2, key: document(rng, fragments, depth - 1) })
        }
    }
}

fn for_each_case(check: impl Fn(&Policy, &mut StdRng, &[String])) {
    let fragments = fragments();
    for policy in policies() {
        (0..CASES).for_each(|seed| check(&policy, &mut StdRng::seed_from_u64(seed), &fragments));
    }
}

#[test]
fn a_second_pass_changes_nothing() {
    for_each_case(|policy, rng, fragments| {
        // In a repetition, each marker could uncover the next finding.
        for input in [text(rng, fragments), text(rng, fragments).repeat(12), document(rng, fragments, 3).to_string()] {
            let once = policy.redact(&input);
            let twice = policy.redact(once.as_str());
            assert_eq!((twice.as_str(), twice.findings()), (once.as_str(), &[][..]), "{input:?}");
        }
    });
}

/// In each of these, one edit could make the next repeat a finding.
#[test]
fn a_chain_of_findings_settles_in_one_call() {
    let units = [
        "鍵/srv/app/",
        "%20/srv/app/a.rs",
        "Bearer (/srv/app/",
        r"a:\n\",
        "%20/srv/app/1.2.3.4",
        "phone 555 0123, ",
        "a1#密码b: ”",
        "zip -P 'a|bc'*",
        "pw **a?b=\"c\"/",
    ];
    let [.., policy] = policies();
    for unit in units {
        let once = policy.redact(&unit.repeat(20));
        assert_eq!(policy.redact(once.as_str()).as_str(), once.as_str(), "{unit}");
    }
}

#[test]
fn valid_json_stays_valid_and_keeps_every_value() {
    fn values(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(values).sum(),
            Value::Object(fields) => fields.values().map(values).sum(),
            _ => 1,
        }
    }
    for_each_case(|policy, rng, fragments| {
        let input = document(rng, fragments, 3);
        let output = serde_json::from_str(policy.redact(&input.to_string()).as_str());
        assert_eq!(output.as_ref().map(values).ok(), Some(values(&input)), "{input}");
    });
}

#[test]
fn bytes_outside_findings_stay() {
    for_each_case(|policy, rng, fragments| {
        let input = format!("> {}", text(rng, fragments));
        let redacted = policy.clone().with_roots([""; 0]).unwrap().redact(&input);
        let mut expected = String::new();
        let mut copied = 0;
        for span in redacted.spans() {
            expected.extend([&input[copied..span.range.start], "[REDACTED:", span.name, "]"]);
            copied = span.range.end;
        }
        assert_eq!(redacted.as_str(), expected + &input[copied..], "{input:?}");
    });
}

#[test]
fn a_key_between_spaces_never_survives() {
    let key = format!("npm_{}", random(37));
    for_each_case(|policy, rng, fragments| {
        let input = format!("{} {key} {}", text(rng, fragments), text(rng, fragments));
        assert!(!policy.redact(&input).as_str().contains(&key[4..]), "{input:?}");
    });
}

/// At this size a quadratic rule would not finish.
#[test]
fn a_key_is_found_after_long_repetitions() {
    let units = "password=|password=f(|token:\"|token=\\|password: a\n|?key=|Cookie:|cookie=a|a://b:|authorization:|sk-|\
                 auth: >\n a\n |cookie=a=;|eyJ-|curl |-----BEGIN PRIVATE KEY-----|[| |<key></key>|?token=a</|1|1 |1.|%20|a@|a%40|a:|/|\\|/a|\
                 \"/a |=/a|/A A|鍵/|/(|C:\\|\\\\a|/srv/app/鍵|\
                 密码|пароль:|password is |password\t|a\tpassword\n|password\n|pw “|zip -P|login(|glpat-|t1.|a-|lip_a_|echo |\
                 a,password\n\"|login: a / |<td>password</td>\n|password at 1:";
    let [.., policy] = policies();
    for unit in units.split('|') {
        let input = format!("{}\n\n! {}", unit.repeat(200_000 / unit.len()), github_key());
        assert!(policy.redact(&input).as_str().ends_with(&format!("! {SECRET}")), "{unit:?}");
    }
}

#[test]
fn the_settled_start_of_a_text_shows_nothing_that_the_whole_text_hides() {
    for_each_case(|policy, rng, fragments| {
        let lead = "Some words to begin with. ".repeat(rng.random_range(0..12));
        let whole = format!("{lead}{}", text(rng, fragments));
        let hidden = policy.redact(&whole);
        for _ in 0..4 {
            let start = &whole[..whole.floor_char_boundary(rng.random_range(lead.len()..=whole.len()))];
            let so_far = policy.redact(start);
            let is_shown =
                |at: &usize| *at < policy.settled(start) && !so_far.spans().any(|span| span.range.contains(at));
            let leak = hidden.spans().flat_map(|span| span.range).find(is_shown);
            assert_eq!(leak, None, "{start:?} of {whole:?}");
        }
    });
}

#[test]
fn a_stream_comes_out_as_the_whole_text_does() {
    let lines = [
        "Password:",
        "Passwort",
        "my password is",
        "",
        "```",
        "zK4vb8Rw2n",
        "marzipan",
        "  hunter2",
        "| user | password |",
        "|---|---|",
        "| kim | hunter2 |",
        "| password | hunter2 |",
        "user\tpassword",
        "kim\tmarzipan",
        "user,password",
        "kim,hunter2",
        "kim,hunter2,extra",
        "kim,\"open",
        "shut\",hunter2",
        "<td>Password</td>",
        "<td>hunter2</td>",
        "the password?",
        "A: hunter2",
        "psw:",
        "login: kim / hunter2",
        "zip \\",
        " -P hunter2",
        "api_key =",
        "is my password",
        "Thanks",
    ];
    for seed in 0..CASES {
        let mut rng = StdRng::seed_from_u64(seed);
        let text: String = (0..8).flat_map(|_| [lines[rng.random_range(..lines.len())], "\n"]).collect();
        let (mut filter, mut output) = (Filter::text(Policy::default()), String::new());
        filter.push(text.as_bytes(), &mut output).unwrap();
        filter.finish(&mut output).unwrap();
        assert_eq!(output, custody_redact::redact(&text).as_str(), "{text:?}");
        assert_eq!(output, custody_redact::redact(&output).as_str(), "{text:?}");
    }
}

#[test]
fn ordinary_words_settle_as_soon_as_they_end() {
    let shown = |text: &'static str| &text[..Policy::default().settled(text)];
    assert_eq!(shown("The launch is in Mar"), "The launch is in ");
    assert_eq!(shown("発売は三月です"), "発売は三月です");
    assert_eq!(shown("Set password = \"correct horse "), "Set password = ");
    assert_eq!(shown("The token is here.\nAnd then "), "The token is here.\nAnd then ");
}
