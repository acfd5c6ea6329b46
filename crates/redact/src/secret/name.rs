//! Classifies a name such as `DB_PASSWORD`, `apiKey` or `x-auth-token` by what its value is likely to be.

/// Longer names are judged by their end.
const MAX_NAME: usize = 64;

/// Every name that [`classify`] accepts ends with one of these, in any letter case.
pub(crate) const ENDINGS: &str = "pass(?:word|wd|phrase|code)?|pwd|secret|token|key(?:_base)?|auth(?:orization)?|\
                                  cookie|credentials?|sig(?:nature)?|code|session(?:_?id)?|jwt";

/// How those endings start.
pub(crate) const STEMS: &str = "pass|pwd|secret|token|key|auth|cookie|credential|sig|code|session|jwt";

/// What can follow an ending, as in `API_KEY_2`. [`is_qualifier`] accepts the same words.
pub(crate) const QUALIFIER: &str =
    r"(?:[_.-]?(?:\d{1,2}|prod(?:uction)?|staging|dev|live|old|confirm(?:ation)?|value|string|data))?";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Name {
    /// A person may have chosen the value, so it can be short or a plain word.
    Password,
    /// A machine made the value.
    Key,
    /// Either a key or a parser's token, so a value that is a plain word does not count.
    Token,
    /// As often harmless as not, so the value must look random.
    Doubtful,
    /// A credential only as a URL's parameter.
    Parameter,
    Authorization,
    Cookie,
}

const PASSWORDS: &[&str] = &["password", "passwd", "passphrase", "passcode", "secret"];
const PASSWORD_OWNERS: &[&str] =
    &["db", "database", "user", "admin", "root", "smtp", "mail", "ftp", "redis", "mysql", "pg", "proxy", "auth"];
const SECRET_KEYS: &[&str] = &[
    "api",
    "secret",
    "private",
    "access",
    "auth",
    "account",
    "signing",
    "encryption",
    "master",
    "license",
    "app",
    "client",
    "session",
    "shared",
    "subscription",
    "service",
    "admin",
    "hmac",
    "jwt",
];
const HARMLESS_KEYS: &[&str] = &[
    "public",
    "pub",
    "publishable",
    "primary",
    "foreign",
    "partition",
    "sort",
    "cache",
    "idempotency",
    "object",
    "row",
    "routing",
    "import",
    "host",
    "gpg",
    "s3",
    "websocket",
];
const HARMLESS_TOKENS: &[&str] = &[
    "page",
    "next",
    "continuation",
    "pagination",
    "sync",
    "cancellation",
    "idempotency",
    "bos",
    "eos",
    "pad",
    "unk",
    "sep",
    "cls",
    "mask",
    "stop",
    "start",
    "end",
];

pub(crate) fn classify(name: &str) -> Option<Name> {
    let words = words(name);
    let kept = match &words[..] {
        [.., before, last] if is_qualifier(before, last) => &words[..words.len() - 1],
        all => all,
    };
    let mut from_end = kept.iter().rev().map(String::as_str);
    let last = from_end.next()?.trim_end_matches(|c: char| c.is_ascii_digit());
    let before = from_end.next().unwrap_or("");
    match last {
        "authorization" => Some(Name::Authorization),
        "cookie" => Some(Name::Cookie),
        "pwd" => Some(Name::Password),
        "pass" if before.is_empty() => Some(Name::Token),
        "pass" if PASSWORD_OWNERS.contains(&before) || is_upper_case(name) => Some(Name::Password),
        // A rate, as in `cost_per_output_token`.
        "token" if kept.iter().any(|word| word == "per") => None,
        "token" if HARMLESS_TOKENS.contains(&before) => None,
        "token" if SECRET_KEYS.contains(&before) || before == "refresh" => Some(Name::Key),
        "key" if HARMLESS_KEYS.contains(&before) => None,
        "key" if SECRET_KEYS.contains(&before) => Some(Name::Key),
        "base" if before == "key" => Some(Name::Key),
        "key" if before.is_empty() && !is_upper_case(name) => Some(Name::Parameter),
        "key" | "auth" | "credential" | "credentials" | "jwt" => Some(Name::Doubtful),
        "sig" | "signature" | "session" | "sessionid" | "jsessionid" => Some(Name::Parameter),
        "code" if before.is_empty() => Some(Name::Parameter),
        _ if PASSWORDS.iter().any(|word| last.ends_with(word)) => Some(Name::Password),
        _ if last.ends_with("token") => Some(Name::Token),
        _ => last.strip_suffix("key").filter(|owner| SECRET_KEYS.contains(owner)).map(|_| Name::Key),
    }
}

/// Classifies a JSON key or a field's name, which can be in any language.
pub(crate) fn classify_field(name: &str) -> Option<Name> {
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))..];
    // A key that is a sentence is a text to translate, and `passwords` can hold anything about them.
    let label = || {
        super::typed::passwords(end)
            .find(|label| label.end == end.len() && !end.ends_with("words") && end.matches(' ').count() <= 2)
    };
    // A short word such as `pw` has other meanings too.
    classify(name).or_else(|| label().map(|label| if label.len() > "pwd".len() { Name::Password } else { Name::Token }))
}

/// Splits `head` before the name that it ends with.
pub(crate) fn split(head: &str) -> (&str, &str) {
    head.split_at(head.len() - head.bytes().rev().take(MAX_NAME).take_while(|&b| is_name_byte(b)).count())
}

fn is_qualifier(before: &str, last: &str) -> bool {
    match last {
        "prod" | "production" | "staging" | "dev" | "live" | "old" | "confirm" | "confirmation" => true,
        "value" | "string" => before == "secret",
        "data" => before == "key",
        _ => last.bytes().all(|b| b.is_ascii_digit()),
    }
}

/// Whether `before` ends in the first word of a name such as "API key".
pub(crate) fn ends_with_key_owner(before: &str) -> bool {
    let Some(before) = before.strip_suffix(' ') else { return false };
    let length = before.bytes().rev().take(MAX_NAME).take_while(u8::is_ascii_alphabetic).count();
    SECRET_KEYS.iter().any(|owner| owner.eq_ignore_ascii_case(&before[before.len() - length..]))
}

/// Whether an identifier talks about a credential, as a variable that holds one does.
pub(crate) fn mentions_credential(identifier: &str) -> bool {
    let lower = identifier.to_ascii_lowercase();
    ["pass", "pwd", "secret", "token", "key", "auth", "cred"].iter().any(|word| lower.contains(word))
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

pub(crate) fn is_upper_case(name: &str) -> bool {
    !name.bytes().any(|b| b.is_ascii_lowercase())
}

/// Splits at punctuation and where a capital starts a word, and lowers the case.
fn words(name: &str) -> Vec<String> {
    let bytes = &name.as_bytes()[name.len().saturating_sub(MAX_NAME)..];
    let mut words = Vec::new();
    for part in bytes.split(|b| !b.is_ascii_alphanumeric()) {
        for word in part.chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase()) {
            words.push(String::from_utf8_lossy(word).to_ascii_lowercase());
        }
    }
    words
}
