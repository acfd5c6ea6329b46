//! Judges how much a value looks like a password. The less it does, the more clearly the text must say that it is one.

use super::{terms, words::is_cased};
use crate::{
    Pattern, compile,
    secret::{message, name, value},
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Shape {
    /// Code, a placeholder, a technical term, or a word that forms use.
    Other,
    /// `swordfish` or `correct horse battery staple`
    Words,
    /// `4821`
    ShortNumber,
    /// `hunter2`, `p@ssword` or `482193`
    Chosen,
    /// `x7Kp2mQv`
    Scrambled,
}

/// What mixes letters with digits or marks, and is no password.
static TECHNICAL: Pattern = Pattern::new(|| {
    let terms = concat!(
        r"(?:sha|md|aes|rsa|des|hmac|pbkdf|argon|blake|chacha|base|utf|ucs|latin|iso|rfc|pkcs|fips|nist|ssl|tls|wpa|",
        r"oauth|fido|ntlm|ipv|http|ldap|socks|krb|x|ed|hs|rs|es|ec|u?int|float|n?varchar|char|python|windows|win|",
        r"office|ios|iphone|ubuntu)[#/-]?v?\d{1,5}|1password"
    );
    let forms = [
        &format!(r"(?i:(?:[a-z]+[_/-])*(?:{terms}))(?:id|[a-z]|(?:[A-Z][a-z]+)+\d*)?(?:[_/-].*)?"),
        // Quantities, versions, dates and tickets.
        r"[\d.,+-]+(?:-[^\d]+|(?i:bits?|bytes?|chars?|characters|digits|days|hours|min|ms|[kmg]i?b))",
        r"(?:v|HTTP/)?\d+\.\d.*|v\d+-[a-z]+|\d{4}-\d\d-.*|[A-Z]{2,}-[\d-]+|0x[\dA-Fa-f]+",
        // Paths, addresses, files and hosts.
        r"[~.]{0,2}/.*|.*://.*|[\w@+./-]+\.[a-z]{2,}(?:[:/].*)?|[a-z]+/[a-z\d_/-]+|[a-z]+@[a-z]+\d*\.[\w.]+",
        // Code.
        r"--?[a-z].*|[&*]+[a-z_][\w.]*|.*(?:::|->|\$\{).*|(?:[a-z_.-]+|[A-Z_]{3,})=.*",
        r"(?:self|this|args|config|settings)\..*",
        r"[@$]?[\w.*&]*!?[(\[<{][\w.*&$=,:'()\[\]<>{}|+-]*\??",
        r"\[\[.*|\(?\[.*\]\(.*|\]=.*|\w+\)\.\w+\(.*|[bfru]'.*|[A-Z\d]+(?:_[A-Z\d]+)+|[\dA-F]{40}",
        // Formats and escapes.
        r".*(?:%[sd](?-u:\b)|%\.\d|%0A|%2[0BCF]|%3[AD]|&#x?\d|&(?:amp|quot|lt|gt)).*",
    ];
    compile(
        &format!("^(?:{})$", forms.join("|"))
            .replace("[^\\d]", "[^0-9]")
            .replace(r"\d", "[0-9]")
            .replace(r"\w", "[0-9A-Za-z_]")
            .replace("(?i:", "(?i-u:"),
    )
});

impl Shape {
    pub fn of(value: &str) -> Self {
        let length = value.chars().count();
        let shape = if length < 4 {
            Self::Other
        } else if value.chars().all(char::is_numeric) {
            if length < 6 { Self::ShortNumber } else { Self::Chosen }
        } else if length < 6 {
            Self::Other
        } else if value::has_random_case(value) {
            Self::Scrambled
        } else if value.chars().all(|c| is_cased(c) || c == ' ' || c == '-') {
            if is_phrase(value) { Self::Words } else { Self::Other }
        } else {
            Self::of_mixed(value)
        };
        if shape == Self::Other || value::is_placeholder(value) { Self::Other } else { shape }
    }

    fn of_mixed(value: &str) -> Self {
        let is_mark = |c| "!@#$%^&*+=?~£§".contains(c);
        let has_digit = value.contains(char::is_numeric);
        let has_mark = value.trim_matches(|c| !is_cased(c)).contains(is_mark);
        let is_word = value.contains(is_cased) && !value.contains(char::is_whitespace);
        if !is_word || !(has_digit || has_mark) || value.contains("[REDACTED") || TECHNICAL.is_match(value) {
            return Self::Other;
        }
        if terms::is_moment(value) || terms::is_description(value) {
            return Self::Other;
        }
        let class = |c: char| (c.is_numeric(), is_mark(c));
        let changes = value.chars().zip(value.chars().skip(1)).filter(|&(a, b)| class(a) != class(b)).count();
        let has_both_cases = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
        if value.contains('_') && name::mentions_credential(value) && value.len() < 40 {
            Self::Other
        } else if (changes >= 3 && has_both_cases) || value::is_random(value) {
            Self::Scrambled
        } else {
            Self::Chosen
        }
    }
}

/// Whether the value is one word, or three or more in lower case, and none is a word that forms and manuals use.
fn is_phrase(value: &str) -> bool {
    let words = || value.split([' ', '-']);
    let is_plain = |word: &str| !word.is_empty() && !message::is_known(word) && !name::mentions_credential(word);
    let is_lower = |word: &str| word.chars().all(char::is_lowercase);
    words().all(is_plain) && (words().count() == 1 || (words().count() >= 3 && words().all(is_lower)))
}
