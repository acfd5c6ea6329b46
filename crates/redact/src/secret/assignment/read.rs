//! Reads an assignment's value, and tells a secret from code and prose.

use std::ops::Range;

use super::{Assignment, Syntax};
use crate::{
    Pattern, compile,
    secret::{
        block, extent,
        name::{self, Name},
        typed, value,
    },
};

/// A variable, a field, a type, or the start of a call or an index.
static EXPRESSION: Pattern = Pattern::new(|| {
    compile(r"^(?-u)[&*!@:$]{0,2}[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_0-9]\w*)*(?:!?[(\[<{][!-~]*|[?:])?$")
});

/// What code puts before a literal: a line break, a fallback, a type that only wraps it, or (captured) any other call.
static LEAD_IN: Pattern = Pattern::new(|| {
    let fallback = r"[\w.]{1,64} (?:\|\||\?\?|or) ";
    let wrapper = r"(?:String::from|Secret\w{0,8}(?:::\w{1,4})?)\(";
    compile(&format!(r#"^(?-u)(?:\(?\r?\n[ \t]{{1,40}}|{fallback}|{wrapper}|([\w.:]{{1,64}}\())["']"#))
});

impl Assignment<'_> {
    /// Reads the value. Returns how many bytes of `rest` were read, and the range of the secret among them.
    pub(super) fn read(&self) -> (usize, Option<Range<usize>>) {
        if self.joint == ":"
            && let Some(secret) =
                block::secret(self.before, self.rest, |line| value::secret_in(self.name, line).is_some())
        {
            return (secret.end, Some(secret));
        }
        if self.joint.ends_with(" =")
            && let Some(lead_in) = LEAD_IN.captures(self.rest)
        {
            let prefix = lead_in.get_match().end() - 1;
            let literal = extent::quoted(&self.rest[prefix..]).map_or("", |quoted| quoted.content);
            let may_be_secret = lead_in.get(1).is_none() || value::is_random(literal);
            let secret = value::secret_in(self.name, literal).filter(|_| may_be_secret);
            let start = prefix + 1;
            return (start + literal.len(), secret.map(|secret| start + secret.start..start + secret.end));
        }
        let prefix = usize::from(self.rest.starts_with("b\"") || self.rest.starts_with("b'"));
        if let Some(quoted) = extent::quoted(&self.rest[prefix..]) {
            let start = prefix + quoted.opening;
            let secret = self.is_literal(&quoted).then(|| value::secret_in(self.name, quoted.content)).flatten();
            return (start + quoted.content.len(), secret.map(|secret| start + secret.start..start + secret.end));
        }
        if self.syntax == Syntax::Arguments {
            return (0, None);
        }
        if matches!(self.name, Name::Authorization | Name::Cookie) && self.syntax != Syntax::Query {
            return (0, value::secret_in(self.name, self.rest));
        }

        let start = usize::from(self.rest.starts_with('`') && self.joint != "=");
        let stops = match self.syntax {
            Syntax::Query => "&#;,<",
            Syntax::Connection => ";",
            Syntax::Ambiguous if self.joint == "=" => "&,;",
            _ => "",
        };
        let value = extent::bare(&self.rest[start..], stops);
        let end = start + value.len();
        (end, self.is_bare_secret(value, &self.rest[end..]).then_some(start..end))
    }

    /// Returns whether the quoted text is really a string literal. In `print("password: " + typed + "!")` the quotation
    /// mark after the name closes a string and opens none.
    fn is_literal(&self, quoted: &extent::Quoted) -> bool {
        if self.syntax == Syntax::Arguments {
            return self.is_secret_argument(quoted);
        }
        let name_is_quoted = self.joint.contains(['"', '\'']);
        let continues_code = quoted.content.starts_with(extent::AFTER_STRING);
        (name_is_quoted || !continues_code) && (quoted.closed || !quoted.content.contains([' ', '"', '\'']))
    }

    /// Returns whether the string after a quoted name, or the fallback after a variable, is its value.
    fn is_secret_argument(&self, quoted: &extent::Quoted) -> bool {
        let value = quoted.content;
        let is_fallback = !self.joint.contains(',') && quoted.closed && self.name != Name::Doubtful;
        let is_default_password = self.is_variable && self.name == Name::Password && !self.joint.contains(" or ");
        let ends_call = self.rest.get(quoted.opening + value.len() + 1..).is_some_and(|after| after.starts_with(')'));
        let starts_call = self.before.trim_end_matches(['"', '\'', '#']).ends_with('(');
        let is_last = starts_call
            && ends_call
            && matches!(self.name, Name::Password | Name::Key)
            && !name::mentions_credential(value);
        self.name == Name::Authorization
            || value::is_random(value)
            || self.is_variable && mixes_letters_and_digits(value) && !name::is_upper_case(value)
            || is_fallback && is_default_password
            || (is_fallback || is_last) && typed::looks_chosen(value)
    }

    fn is_bare_secret(&self, value: &str, after: &str) -> bool {
        let is_data = || value::secret_in(self.name, value).is_some();
        let describes = || typed::is_description(value) || typed::starts_with_length(self.rest);
        match self.syntax {
            Syntax::Query if self.name != Name::Password => {
                let is_key = matches!(self.name, Name::Key | Name::Token);
                let least = if is_key { 3 } else { 12 };
                let is_word = value.bytes().all(|b| b.is_ascii_alphabetic() || b"_-./".contains(&b));
                value.len() >= least && (is_key || !is_word) && !value::is_placeholder(value)
            }
            Syntax::Query | Syntax::Connection => is_data(),
            Syntax::Setting if self.joint == ">" => is_data() && after.starts_with("</"),
            Syntax::Setting => is_data() && !is_call(value, after),
            Syntax::Spoken => {
                is_data()
                    && mixes_letters_and_digits(value)
                    && !is_call(value, after)
                    && !(self.joint != " " && describes())
            }
            Syntax::Ambiguous => {
                is_data() && !self.is_code_or_prose(value, after) && !(self.joint.starts_with(':') && describes())
            }
            Syntax::Arguments => false,
        }
    }

    /// Returns whether this is a password field in JSON. An unquoted value is then a number, whose marker must be
    /// quoted.
    pub(super) fn is_json_member(&self) -> bool {
        self.name == Name::Password && self.joint == "\":" && self.before.ends_with('"')
    }

    fn is_code_or_prose(&self, value: &str, after: &str) -> bool {
        if value.len() < 4 || ["(", "[", "{", "<", "|", "&[", "1*"].iter().any(|start| value.starts_with(start)) {
            return true;
        }
        if self.is_json_member() {
            return !value.bytes().all(|b| b.is_ascii_digit());
        }
        if self.joint.contains('"') || !value.bytes().any(|b| b.is_ascii_alphanumeric()) {
            return true;
        }
        // The type in `const TOKEN: kind_2 = 7`.
        if self.joint == ":" && after.starts_with(" = ") && EXPRESSION.is_match(value) {
            return true;
        }
        if !EXPRESSION.is_match(value) {
            return !value.bytes().any(|b| b.is_ascii_digit()) && !self.is_whole_setting(after);
        }
        if is_call(value, after) || value.contains("::") || value.starts_with(['&', '*']) {
            return true;
        }
        if value::is_random(value) || value::has_random_case(value) {
            return false;
        }
        if value.contains('.') {
            return true;
        }
        let is_variable = name::mentions_credential(value) || value.contains('_');
        if mixes_letters_and_digits(value) {
            let is_type = value.starts_with(|c: char| c.is_ascii_uppercase()) && after.starts_with([',', ';', ')']);
            return is_type || (is_variable && (after.starts_with([',', ';', ')']) || self.joint.starts_with(' ')));
        }
        // In YAML a word with capitals is a value. In code it is a type, which few give to a password.
        let is_yaml = self.joint == ":" && (self.is_variable || self.name == Name::Password);
        let is_word = value.bytes().all(|b| b.is_ascii_lowercase() || is_yaml && b.is_ascii_uppercase());
        let is_environment = is_yaml && self.is_variable;
        is_variable && !is_environment || !is_word || value.len() < 6 || !self.is_whole_setting(after)
    }

    /// Returns whether the assignment is a complete setting: `password=word` among other words, or `password: word`
    /// alone on its line.
    fn is_whole_setting(&self, after: &str) -> bool {
        let ends_line = after.is_empty() || after.starts_with(['\n', '\r']) || after.starts_with("\\n");
        match self.joint {
            "=" => ends_line || after.starts_with([' ', '&']),
            ":" => {
                let indent = self.before.trim_end_matches([' ', '\t', '-']);
                ends_line && (indent.is_empty() || indent.ends_with('\n') || indent.ends_with("\\n"))
            }
            _ => false,
        }
    }
}

fn is_call(value: &str, after: &str) -> bool {
    let is_open = value.ends_with(['(', '[', '<', '{']) || after.starts_with(['"', '\'', ',', ' ']);
    EXPRESSION.is_match(value)
        && value.contains(['(', '[', '<', '{'])
        && (is_open || value.ends_with([')', ']', '>', '?']))
}

fn mixes_letters_and_digits(value: &str) -> bool {
    value.len() >= 6 && value.bytes().any(|b| b.is_ascii_digit()) && value.bytes().any(|b| b.is_ascii_alphabetic())
}
