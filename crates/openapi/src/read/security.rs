//! Reads security schemes, and recognizes the arguments that take the same credential.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Reader, Version};
use crate::{
    Place, Scheme,
    error::Fault,
    names,
    plan::Parameter,
    pointer::{entries, resolve, text},
};

const SCHEMES: usize = 64;

static SAYS_CALLERS: LazyLock<Regex> = LazyLock::new(|| {
    let says = r"(?i-u)authenticat|authoriz|\bauth\b|oauth|scope|bearer|(access|api|bot|user|your) (token|key)";
    Regex::new(says).expect("the pattern is valid")
});

static SAYS_ANOTHERS: LazyLock<Regex> = LazyLock::new(|| {
    let says =
        r"(?i-u)revoke|introspect|exchange|invit|device|\bpush\b|reset|e-?mail|third[ -]party|external|to (store|save)";
    Regex::new(says).expect("the pattern is valid")
});

impl<'a> Reader<'a> {
    pub(super) fn security(&mut self, operation: &Value, parameters: &[Parameter]) -> Result<Vec<Vec<Scheme>>, Fault> {
        let alternatives = match operation.get("security").unwrap_or(&self.root["security"]) {
            Value::Null => return Ok(self.implied_security(parameters)),
            Value::Array(alternatives) if alternatives.is_empty() => return Ok(vec![Vec::new()]),
            Value::Array(alternatives) => alternatives,
            _ => return Err(Fault::invalid("`security` is not a list")),
        };
        let mut security = Vec::new();
        for alternative in alternatives {
            let needed = alternative.as_object().ok_or_else(|| Fault::invalid("`security` lists a non-object"))?;
            if needed.len() > SCHEMES || alternatives.len() > SCHEMES {
                return Err(Fault::unsupported(format!("`security` lists more than {SCHEMES} schemes")));
            }
            let mut names: Vec<_> = needed.keys().collect();
            names.sort_unstable();
            let schemes: Vec<_> = names.iter().map(|name| self.scheme(&self.definitions()[name])).collect();
            self.copied += names.iter().map(|name| 320 + name.len()).sum::<usize>();
            security.push(schemes);
        }
        Ok(security)
    }

    /// Infers the schemes from the parameters, since some documents define an API key and then ask for it with a
    /// parameter, not with `security`.
    fn implied_security(&self, parameters: &[Parameter]) -> Vec<Vec<Scheme>> {
        let (holder, key) = self.definitions_place();
        let mut defined: Vec<_> = entries(holder, key).take(SCHEMES).collect();
        defined.sort_unstable_by_key(|(name, _)| *name);
        let schemes = defined.into_iter().map(|(_, definition)| self.scheme(definition));
        let asked: Vec<_> = schemes.filter(|scheme| parameters.iter().any(|it| is_own(scheme, it))).collect();
        if asked.is_empty() { Vec::new() } else { vec![asked] }
    }

    fn definitions_place(&self) -> (&'a Value, &'static str) {
        match self.version {
            Version::V2 => (self.root, "securityDefinitions"),
            _ => (&self.root["components"], "securitySchemes"),
        }
    }

    fn definitions(&self) -> &'a Value {
        let (holder, key) = self.definitions_place();
        &holder[key]
    }

    fn scheme(&self, definition: &Value) -> Scheme {
        let Ok(definition) = resolve(self.root, definition, "") else { return Scheme::Other };
        let is = |key, wanted: &str| text(definition, key).eq_ignore_ascii_case(wanted);
        let name = text(definition, "name");
        match (text(definition, "type"), super::parameters::place(text(definition, "in"))) {
            ("basic", _) => Scheme::Basic,
            ("http", _) if is("scheme", "basic") => Scheme::Basic,
            ("http", _) if is("scheme", "bearer") => Scheme::Bearer,
            ("oauth2" | "openIdConnect", _) => Scheme::OAuth2,
            ("mutualTLS", _) => Scheme::MutualTls,
            ("apiKey", Some(place)) if (1..=256).contains(&name.len()) => Scheme::ApiKey { place, name: name.into() },
            _ => Scheme::Other,
        }
    }
}

/// Whether the parameter is the very header, query parameter or cookie that the scheme travels in.
pub(super) fn is_own(scheme: &Scheme, parameter: &Parameter) -> bool {
    let Scheme::ApiKey { place, name } = scheme else { return false };
    let same =
        if *place == Place::Header { name.eq_ignore_ascii_case(&parameter.name) } else { *name == parameter.name };
    same && parameter.place == Some(*place)
}

/// Returns whether a secret argument takes the caller's own credential. A false positive would put that credential
/// where the API may store or show it, so the name must be a generic one, and the description must not suggest another
/// credential.
pub(super) fn repeats(security: &[Vec<Scheme>], name: &str, description: &str) -> bool {
    let squash = |name: &str| names::snake(name).trim_start_matches("x_").replace('_', "");
    let name = squash(name);
    let token = matches!(&*name, "token" | "accesstoken" | "authtoken" | "oauthtoken" | "apitoken" | "bearertoken");
    let fits = |scheme: &Scheme| match scheme {
        Scheme::Bearer => token || name == "apikey",
        Scheme::OAuth2 => token,
        Scheme::ApiKey { name: own, .. } => token || name == "apikey" || name == squash(own),
        _ => false,
    };
    let opening = &description[..description.floor_char_boundary(200)];
    let first_sentence = opening.split(". ").next().unwrap_or_default();
    let is_callers = opening.is_empty() || SAYS_CALLERS.is_match(opening) && !SAYS_ANOTHERS.is_match(first_sentence);
    is_callers && security.iter().flatten().any(fits)
}
