//! The URLs and origins that callers give.

use std::{collections::BTreeSet, ops::Deref};

use custody_runtime::{Error, Result};
use url::Url;

const URL_BYTES: usize = 2048;
const DESTINATIONS: usize = 16;

/// A caller's URL in which redaction finds no secret, so that it may be stored.
pub struct CheckedUrl(Url);

impl Deref for CheckedUrl {
    type Target = Url;

    fn deref(&self) -> &Url {
        &self.0
    }
}

pub fn url(field: &str, text: &str) -> Result<CheckedUrl> {
    let url = Url::parse(text).ok().filter(|url| is_web(url) && url.as_str().len() <= URL_BYTES);
    let url = url.ok_or_else(|| {
        Error::invalid(field, "must be an https:// or http:// URL with no user, of at most 2,048 bytes")
    })?;
    if custody_redact::redact(url.as_str()).as_str() != url.as_str() {
        return Err(Error::invalid(field, "must hold no key, token or signature"));
    }
    Ok(CheckedUrl(url))
}

pub fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "https" | "http") && url.username().is_empty() && url.password().is_none()
}

/// The origin of a [`CheckedUrl`], spelled as [`origin_of`] spells it.
pub struct Origin(String);

impl Origin {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub fn origin(field: &str, text: &str) -> Result<Origin> {
    let url = url(field, text)?;
    if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
        return Err(Error::invalid(field, "must be an origin, such as https://api.example.com, with no path"));
    }
    Ok(Origin(origin_of(&url)))
}

/// Parses the origins that a secret may be sent to, and drops the duplicates.
pub fn destinations(field: &str, given: &[String]) -> Result<Vec<String>> {
    if !(1..=DESTINATIONS).contains(&given.len()) {
        return Err(Error::invalid(field, format!("must have from 1 to {DESTINATIONS}")));
    }
    let origins = given.iter().map(|text| Ok(origin(field, text)?.0));
    Ok(Vec::from_iter(origins.collect::<Result<BTreeSet<_>>>()?))
}

pub fn origin_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}
