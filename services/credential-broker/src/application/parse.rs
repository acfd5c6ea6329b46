//! Checks what an administrator or an issuer says about an application. All of it is stored, so none may hold a secret.

use std::collections::BTreeMap;

use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{Error, Result};
use uuid::Uuid;

use super::Application;
use crate::{connection::Issuer, egress::address};

const SCOPES: usize = 100;
const SCOPE_BYTES: usize = 256;
const PARAMETERS: usize = 16;
const TEXT_BYTES: usize = 2048;
/// The parameters of a consent page that only the broker sets, or that would change how its answer comes back.
const OWN_PARAMETERS: [&str; 12] = [
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "request",
    "request_uri",
    "resource",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

pub(super) fn text(field: &str, text: &str, most: usize) -> Result<String> {
    if !(1..=most).contains(&text.len()) || text.contains(char::is_control) {
        return Err(Error::invalid(field, format!("must be 1 to {most} bytes, with no control character")));
    }
    if custody_redact::redact(text).as_str() != text {
        return Err(Error::invalid(field, "must hold no key or token"));
    }
    Ok(text.to_owned())
}

/// Checks scopes, and drops the duplicates. One item may have several, separated by spaces.
pub fn scopes<'a>(field: &str, given: impl IntoIterator<Item = &'a String>) -> Result<Vec<String>> {
    let mut scopes = Vec::<String>::new();
    for scope in given.into_iter().flat_map(|item| item.split_whitespace()) {
        if scopes.iter().all(|known| known != scope) {
            scopes.push(text(field, scope, SCOPE_BYTES)?);
        }
        if scopes.len() > SCOPES {
            return Err(Error::invalid(field, format!("must be at most {SCOPES}")));
        }
    }
    Ok(scopes)
}

/// Checks a URL, and keeps its spelling, since issuers compare identifiers letter by letter.
fn optional_url(field: &str, text: &str) -> Result<Option<String>> {
    (!text.is_empty()).then(|| address::url(field, text).map(|_| text.to_owned())).transpose()
}

impl Application {
    /// Returns a new application. Its endpoints are empty if they are to be discovered.
    pub(super) fn parse(given: &pb::Application) -> Result<Self> {
        let issuer = optional_url("application.issuer", &given.issuer)?;
        let authorization_url = optional_url("application.authorization_url", &given.authorization_url)?;
        let token_url = optional_url("application.token_url", &given.token_url)?;
        if authorization_url.is_some() != token_url.is_some() || token_url.is_none() && issuer.is_none() {
            return Err(Error::invalid("application", "must have an issuer, or both authorization_url and token_url"));
        }
        let resource = Some(&given.resource).filter(|resource| !resource.is_empty());
        Ok(Self {
            destinations: address::destinations("application.destinations", &given.destinations)?,
            issuer,
            authorization_url: authorization_url.unwrap_or_default(),
            token_url: token_url.unwrap_or_default(),
            revocation_url: optional_url("application.revocation_url", &given.revocation_url)?,
            scopes: scopes("application.scopes", &given.scopes)?,
            resource: resource.map(|resource| text("application.resource", resource, TEXT_BYTES)).transpose()?,
            parameters: parameters(given)?,
            secret_in_body: given.secret_in_body,
            ..Self::new("application.client_id", &given.client_id)?
        })
    }

    pub(super) fn new(field: &str, client_id: &str) -> Result<Self> {
        let client_id = text(field, client_id, TEXT_BYTES)?;
        Ok(Self { id: Uuid::new_v4(), secret_id: Uuid::new_v4(), client_id, ..Default::default() })
    }

    /// Gives the application the endpoints that its issuer publishes.
    pub(super) fn at(self, issuer: &Issuer) -> Self {
        Self {
            issuer: Some(issuer.id.clone()),
            sends_issuer: issuer.sends_issuer,
            authorization_url: issuer.authorization_url.clone(),
            token_url: issuer.token_url.clone(),
            revocation_url: self.revocation_url.or(issuer.revocation_url.clone()),
            secret_in_body: self.secret_in_body || issuer.wants_secret_in_body(),
            ..self
        }
    }
}

fn parameters(given: &pb::Application) -> Result<String> {
    const FIELD: &str = "application.authorization_parameters";
    let given = BTreeMap::from_iter(&given.authorization_parameters);
    if given.len() > PARAMETERS || given.keys().any(|name| OWN_PARAMETERS.contains(&&*name.to_lowercase())) {
        let problem = format!("must be at most {PARAMETERS}, and none such as scope, state or redirect_uri");
        return Err(Error::invalid(FIELD, problem));
    }
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    for (name, value) in given {
        text(FIELD, &format!("{name}={value}"), TEXT_BYTES)?;
        query.append_pair(name, value);
    }
    Ok(query.finish())
}
