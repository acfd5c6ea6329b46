//! Decides from a name such as `clientSecret` or `max_tokens` whether its value is a credential.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Secret {
    /// A password, client secret or private key.
    Password,
    /// A token or API key.
    Token,
}

/// Compiles a pattern for words joined by `_`. Each `_?` also lets a name be written as one word, such as `apikey`.
fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?x){source}")).expect("the pattern is valid")
}

/// Matches a suffix that says only which form a value has, as in `password_confirmation` or `private_key_pem`.
static FORM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(_(value|string|text|data|pem|base|b|json|hash|hex|raw|plain|plaintext|content|contents|material
            |confirm|confirmation|repeat|again|new|old|\d+))+$",
    )
});
static ABOUT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(is|has|use|include|exclude|requires?|enable|allow|show|hide|max|min|num)_"));
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"( pass_?(words?|wd|phrase|code) | secret | (^|_)(pwd|pw|otp|totp|psk|mnemonic|creds|credentials?)
          | ^(pass|pin|auth) | (db|user|admin|smtp|ftp|proxy|auth|root|mail|redis|mysql|key|store)_?pass | basic_?auth
          | (private|priv|secret|signing|encryption|master|shared|hmac|ssl|tls)_?keys? | secret_key_base
          | (client|api|app)_?secrets | seed_?phrase | client_assertion | kubeconfig
          | (^|_)(pfx|pkcs) | (recovery|backup|mfa)_?codes? )$",
    )
});
/// Matches names that are recognizable as credentials only with the suffix that `FORM` would strip.
static WHOLE_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"( connection_?strings? | (^|_)key_pem | service_account_json | (^|_)p_12 )$"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"( token | (access|refresh|auth|api|bearer|session)_?tokens | (^|_)(jwt|bearer) | (github|gitlab)_pat
          | (api|access|auth|app|application|subscription|license|consumer|session|service|account|functions)_?key
          | api_?keys )$",
    )
});
static HARMLESS_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"( (page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|delta|skip|scroll|resume
            |marker|offset|start|starting|forward|backward|idempotency|idempotence|idempotent|dedup|deduplication
            |client_?request|creation|change|concurrency|consistency|sequence|version|watch|lock)_?
          | (^|_)(client|eos|bos|pad|unk|stop|end|mask|from|to|base|quote|buy|sell|since|after|before)_? ) token$",
    )
});
static CONTAINER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|_)(o?auth[nz]?|authentication|authori[sz]ation|creds|credentials?|connections?|connectors?|providers?)
          (config|settings|params|options|data|info)?(_|$) | (^|_)secrets$",
    )
});
static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|_)(authori[sz]ation|cookies?|auth|secrets)$"));
static SIGN_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(^|_)(secrets?|tokens?|passwords?|clients?|log_?in|sign_?in|authenticate|authori[sz]e|oidc|sso)(_|$)")
});
static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|_)(sig|signature)$"));

static SAYS_HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)^(\w+:?\ ){0,3}(name|id|identifier|arn)\ of\ |paginat|next\ page|page\ of\ results|idempoten")
});
static SAYS_SECRET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)^([\w-]+\ ){0,3}((private|secret|api)\ key|bearer|(access|auth\w*)\ token)"));

/// Splits a name in camel, snake or kebab case into lower-case words.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut letters = name.chars().peekable();
    let mut previous = ' ';
    while let Some(letter) = letters.next() {
        if letter.is_alphanumeric() {
            let before_lower = letters.peek().is_some_and(|next| next.is_lowercase());
            let starts = !previous.is_alphanumeric()
                || letter.is_numeric() != previous.is_numeric()
                || letter.is_uppercase() && (previous.is_lowercase() || before_lower);
            match words.last_mut() {
                Some(word) if !starts => word.extend(letter.to_lowercase()),
                _ => words.push(letter.to_lowercase().collect()),
            }
        }
        previous = letter;
    }
    words
}

pub(crate) fn snake(name: &str) -> String {
    words(name).join("_")
}

/// Returns the kind of secret that a text argument with this name holds, if any. The description decides ambiguous
/// names.
pub(crate) fn secret(name: &str, description: &str) -> Option<Secret> {
    let name = snake(name);
    let stem = FORM.replace(&name, "");
    let opening = &description[..description.floor_char_boundary(200)];
    if ABOUT.is_match(&stem) {
        None
    } else if WHOLE_NAME.is_match(&name) && !name.contains("public") {
        Some(Secret::Password)
    } else if PASSWORD.is_match(&stem) {
        (!stem.ends_with("secret") || !SAYS_HARMLESS.is_match(opening)).then_some(Secret::Password)
    } else if TOKEN.is_match(&stem) {
        (!HARMLESS_TOKEN.is_match(&stem) && !SAYS_HARMLESS.is_match(opening)).then_some(Secret::Token)
    } else {
        let doubtful = matches!(&*stem, "key" | "authorization");
        (doubtful && SAYS_SECRET.is_match(opening) && !SAYS_HARMLESS.is_match(opening)).then_some(Secret::Token)
    }
}

/// Returns whether a free-form object with this name is likely to be given credentials.
pub(crate) fn holds_credentials(name: &str) -> bool {
    CONTAINER.is_match(&snake(name))
}

/// Returns whether an operation with this name or path sets, issues or checks credentials.
pub(crate) fn is_about_credentials(name: &str) -> bool {
    let name = snake(name);
    CONTAINER.is_match(&name) || SIGN_IN.is_match(&name)
}

/// Whether a key that no schema describes looks as if its value is a credential.
pub(crate) fn credential_like(key: &str) -> bool {
    // Odd capitals, as in `passWord`, split a name into the wrong words.
    secret(key, "").is_some() || HEADER.is_match(&snake(key)) || PASSWORD.is_match(&key.to_lowercase())
}

/// Whether a parameter with this name makes its URL a credential.
pub(crate) fn signs_url(name: &str) -> bool {
    secret(name, "").is_some() || SIGNATURE.is_match(&snake(name))
}
