//! Decides whether the value given to a credential-like name is a secret, or only a placeholder.

use std::ops::Range;

use super::{
    message,
    name::{Name, mentions_credential},
};
use crate::{Pattern, compile};

static PLACEHOLDER: Pattern = Pattern::new(|| {
    let forms = [
        r"\$(?:[{(].*|[A-Z_][A-Z0-9_]*|[a-z_]+|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|[0-9]|env:.*)?",
        r"[\#%]?\{(?:[{%].*|[\w.\[\]'():!]*\}?)|<[\w .:/|=%-]*>?|%(?:[sdvq](?::%s)?|\(\w+\)s?|\w+%)",
        r"\[REDACTED:[a-z_]+\]|[*xX.•…_?\#-]*|[\w-]{0,12}(?:\.\.\.|…|\*{3,}\w{0,4}|x{4,}|X{4,})",
        r"(?i:(?:your|insert|replace|enter)[ _-][a-z _-]*|[a-z_-]*[_-]here|\[?(?:redacted|filtered|hidden|masked)\]?)",
        r"(?i:null|nil|none|undefined|true|false|yes|no|on|off|required|optional|string|empty|unset|n/a)",
        r"(?:[A-Z0-9]+_)+(?:PASSWORD|SECRET|TOKEN|KEY)",
        r"(?:[~^]|[<>]=? ?)[0-9]+(?:\.[0-9x]+){1,2}(?:-[\w.]+)?|[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}(?:-[a-z]+[0-9.]*)?",
        r"(?:~|\.{1,2}|/[a-z]+)/[\w./-]*|https?://.*",
        // Where a secret is kept: in the environment, in a file or in a secret manager.
        r"(?:os\.environ|(?:process|import\.meta)\.env|env|ENV|secrets)[/.:]{1,3}[A-Z][A-Z0-9_]*|os\.environ/\w+",
        r"file:/[\w./-]*|@Microsoft\.KeyVault\(.*",
        r"(?:op|vault|ssm|sm|keyring|ref\+[a-z]+)://.*|(?:vault|ssm|secretref):[\w.-]*/[\w./\#-]*",
        r"arn:aws[a-z-]*:(?:secretsmanager|ssm|kms):.*|projects/[\w-]+/secrets/[\w/-]+",
    ];
    compile(&format!("^(?:{})$", forms.join("|")).replace(r"\w", "[0-9A-Za-z_]"))
});

/// A measurement, as in `first_token: 12.5ms`.
static QUANTITY: Pattern = Pattern::new(|| {
    let unit = "(?:[nuµm]?s|sec|min|h|%|[kKMG]i?[bB])";
    compile(&format!(
        r"^[$+-]?(?:[0-9]{{1,9}}(?:\.[0-9]+(?:[eE][+-]?[0-9]{{1,3}})?{unit}?|[eE][+-][0-9]{{1,3}}|{unit}))$"
    ))
});

static AUTHORIZATION: Pattern = Pattern::new(|| {
    compile(concat!(
        r#"^(?-u)(?:(?:Digest|OAuth|AWS4-HMAC-SHA256) +(\w+=(?:"[ !\#-~]*"|[\w/+=;%.-]+)"#,
        r#"(?:, *\w+=(?:"[ !\#-~]*"|[\w/+=;%.-]+))*)"#,
        r"|([A-Za-z-]{3,20} +)?([\w.~+/-]+(?::[\w.~+/-]+)?=*))"
    ))
});

static COOKIES: Pattern = Pattern::new(|| {
    let part = r"(?:[\w.~+/=%:|!*@-]|\{\w{1,32}:[\w:,.=-]{0,128}\})";
    let value = format!(r#"(?:"\w{part}*"|{part}(?:[&$,\#?]?{part})*)"#);
    let pair = format!(r"(?:[\w.-]+=; ?){{0,4}}[\w.-]+={value}");
    compile(&format!("^(?-u){pair}(?:; ?(?:{pair}|Secure|HttpOnly))*"))
});

/// The secret part of a value that is known to be data, such as a quoted string.
pub(crate) fn secret_in(name: Name, value: &str) -> Option<Range<usize>> {
    let secret = match name {
        Name::Authorization => return authorization(value),
        Name::Cookie => return COOKIES.find(value).map(|cookies| cookies.range()),
        Name::Password => !message::is_message(value),
        Name::Key | Name::Token if value.starts_with('#') || QUANTITY.is_match(value) => false,
        Name::Key if value.len() >= 8 && is_letters(value) && !mentions_credential(value) => true,
        Name::Key | Name::Token => {
            value.len() >= 6 && is_one_ascii_word(value) && (value.len() >= 20 || !is_wordy(value))
        }
        Name::Doubtful => is_random(value),
        Name::Parameter => false,
    };
    (secret && !is_placeholder(value)).then_some(0..value.len())
}

/// Returns the range of the credentials in an `Authorization` value. The scheme is not redacted.
fn authorization(value: &str) -> Option<Range<usize>> {
    let captures = AUTHORIZATION.captures(value)?;
    if let Some(parameters) = captures.get(1) {
        return Some(parameters.range());
    }
    let found = captures.get(3)?;
    let credentials = found.as_str().trim_end_matches('.');
    let scheme = captures.get(2).map_or("", |scheme| scheme.as_str().trim_end());
    let secret = if ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
        let irregular_case = credentials.bytes().skip(1).any(|b| b.is_ascii_uppercase())
            && credentials.bytes().any(|b| b.is_ascii_lowercase())
            && !mentions_credential(credentials);
        credentials.len() >= 6 && (credentials.len() >= 20 || irregular_case || !is_wordy(credentials))
    } else {
        is_random(credentials)
    };
    (secret && !is_placeholder(credentials)).then_some(found.start()..found.start() + credentials.len())
}

/// Returns whether the value is a placeholder: a reference to a secret, a mask, a blank to fill in, or the version of a
/// package that is named like a credential.
pub(crate) fn is_placeholder(value: &str) -> bool {
    // An unquoted value ends at a space, so a placeholder such as `<your key>` can lack its closing bracket. But its
    // bracket is followed by a word, so a mix of digits and both cases there is a real password.
    let inside = value.trim_start_matches('$').strip_prefix(['<', '{', '(']).unwrap_or_default();
    let is_password = inside.bytes().all(|b| b.is_ascii_alphanumeric())
        && [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
            .iter()
            .all(|class| inside.as_bytes().iter().any(class));
    !is_password && PLACEHOLDER.is_match(value.trim())
}

/// Returns whether the value is letters whose case changes more often than it does in a name made of words.
pub(crate) fn has_random_case(value: &str) -> bool {
    let bytes = value.as_bytes();
    let capitals = value.bytes().filter(u8::is_ascii_uppercase).count();
    let changes = bytes.windows(2).filter(|pair| pair[0].is_ascii_uppercase() != pair[1].is_ascii_uppercase()).count();
    value.len() >= 10
        && is_letters(value)
        && capitals * 10 >= value.len() * 3
        && changes >= 4
        && !mentions_credential(value)
}

/// Returns whether the value looks randomly generated: it is long, and changes between letters and digits more often
/// than a name does.
pub(crate) fn is_random(value: &str) -> bool {
    let changes = value
        .as_bytes()
        .windows(2)
        .filter(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
        .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
        .count();
    let case_changes =
        value.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    value.len() >= 16
        && value.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=_-.~%:".contains(&b))
        && (changes >= 4 || (changes >= 1 && case_changes * 7 > value.len()))
}

fn is_wordy(value: &str) -> bool {
    value.bytes().all(|b| b.is_ascii_alphabetic() || matches!(b, b'_' | b'.'))
}

fn is_letters(value: &str) -> bool {
    value.bytes().all(|b| b.is_ascii_alphabetic())
}

fn is_one_ascii_word(value: &str) -> bool {
    value.bytes().all(|b| b.is_ascii_graphic())
}
