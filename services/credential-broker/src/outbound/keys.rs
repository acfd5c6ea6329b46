//! Puts API keys in their places in a request.

use custody_openapi::{Place, Rendered, Scheme, encode_component};
use custody_proto::credential_broker::v1::{ApiKey, KeyPlace};
use custody_runtime::{Error, Reason, Result};
use zeroize::Zeroizing;

/// Returns the place and the name that a key was given, if it was.
pub fn place_of(key: &ApiKey) -> Option<(Place, &str)> {
    let place = match key.place() {
        KeyPlace::Header => Place::Header,
        KeyPlace::Query => Place::Query,
        KeyPlace::Cookie => Place::Cookie,
        KeyPlace::Unspecified => return None,
    };
    Some((place, &key.name))
}

/// Returns the place for a key that has none: that of the first alternative in `security` that lacks just one key,
/// given the secret's `further` ones.
pub fn place_by_scheme<'a>(security: &'a [Vec<Scheme>], further: &[ApiKey]) -> Result<(Place, &'a str)> {
    let is_given = |place, name: &str| {
        further.iter().filter_map(place_of).any(|given| given.0 == place && given.1.eq_ignore_ascii_case(name))
    };
    let lacking = Vec::from_iter(security.iter().map(|schemes| {
        Vec::from_iter(schemes.iter().filter_map(|scheme| match scheme {
            Scheme::ApiKey { place, name } if !is_given(*place, name) => Some((*place, name.as_str())),
            _ => None,
        }))
    }));
    let remedy = match lacking.iter().filter(|keys| !keys.is_empty()).min_by_key(|keys| keys.len()) {
        Some(keys) if keys.len() == 1 => return Ok(keys[0]),
        Some(_) => {
            "the operation needs several API keys at once; give the others as further keys, or give this one a place \
             and a name to send it alone"
        }
        None => "the operation's security scheme has no place for an API key; give the key a place and a name",
    };
    Err(Error::new(Reason::CredentialNotBound, remedy))
}

/// Adds an API key to a request. The key replaces anything that the caller sent under the same name.
pub fn add_key(parts: &mut Rendered, place: Place, name: &str, value: &str) -> Result<()> {
    let mut take_header = |name: &str| {
        let taken = parts.headers.extract_if(.., |(other, _)| other.eq_ignore_ascii_case(name));
        taken.last().unwrap_or_default().1
    };
    match place {
        Place::Header => {
            take_header(name);
            parts.headers.push((name.to_owned(), value.to_owned().into()));
        }
        Place::Cookie if value.contains(';') => {
            return Err(Error::invalid("a key that goes in a cookie", "must have no semicolon"));
        }
        Place::Cookie => {
            let cookies = with_pair(&take_header("cookie"), "; ", name, value);
            parts.headers.push(("cookie".into(), cookies));
        }
        Place::Query => {
            parts.query =
                with_pair(&parts.query, "&", &encode_component(name), &Zeroizing::new(encode_component(value)))
        }
    }
    Ok(())
}

fn with_pair(pairs: &str, separator: &str, name: &str, value: &str) -> Zeroizing<String> {
    let kept = pairs.split(separator).filter(|pair| !pair.is_empty() && pair.split('=').next() != Some(name));
    Zeroizing::new(Vec::from_iter(kept.flat_map(|pair| [pair, separator]).chain([name, "=", value])).concat())
}
