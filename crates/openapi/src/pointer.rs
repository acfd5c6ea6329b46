//! Follows `$ref`s within the document.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    OmitCode,
    error::{Fault, quoted},
};

const CHAIN: usize = 32;
const REFERENCE_BYTES: usize = 2048;

/// The decoded pointer of a reference, and what it points to.
pub(crate) fn target<'a>(root: &'a Value, reference: &'a Value) -> Result<(Cow<'a, str>, &'a Value), Fault> {
    let reference = reference.as_str().filter(|reference| reference.len() <= REFERENCE_BYTES);
    let reference = reference.ok_or_else(|| Fault::invalid("a `$ref` is not a string of at most 2,048 bytes"))?;
    let Some(fragment) = reference.strip_prefix('#') else {
        // Quote only the file's name, since a URL's user and query can hold a credential.
        let file = reference.split(['?', '#']).next().and_then(|url| url.rsplit(['/', '@']).next());
        let reason = format!("a `$ref` points to another file, {}, which is not fetched", quoted(file.unwrap_or("")));
        return Err(Fault { code: OmitCode::RemoteReference, reason });
    };
    let pointer = percent_decode_str(fragment).decode_utf8_lossy();
    if !pointer.starts_with('/') {
        return Err(Fault::unsupported(format!("the `$ref` {} is not a JSON pointer to a part", quoted(reference))));
    }
    match root.pointer(&pointer) {
        Some(target) => Ok((pointer, target)),
        None => Err(Fault::invalid(format!("the `$ref` {} points to nothing", quoted(reference)))),
    }
}

/// The object at the end of a chain of references.
pub(crate) fn resolve<'a>(root: &'a Value, mut value: &'a Value, what: &str) -> Result<&'a Value, Fault> {
    for _ in 0..CHAIN {
        match value.get("$ref") {
            Some(reference) => value = target(root, reference)?.1,
            None if value.is_object() => return Ok(value),
            None => return Err(Fault::invalid(format!("{what} is not an object"))),
        }
    }
    Err(Fault::invalid(format!("{what} is a loop of `$ref`s, or a chain of more than {CHAIN}")))
}

pub(crate) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

pub(crate) fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object[key].as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    object[key].as_object().into_iter().flatten()
}

pub(crate) fn flag(object: &Value, key: &str) -> bool {
    object[key] == true || object[key] == "true"
}
