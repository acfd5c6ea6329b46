//! Works out where an operation is served.

use serde_json::Value;

use super::{Listed, Reader, Version};
use crate::{
    error::Fault,
    pointer::{list, text},
};

const URL_BYTES: usize = 2048;

impl Reader<'_> {
    pub(super) fn server(&mut self, listed: &Listed<'_>) -> Result<Option<String>, Fault> {
        let url = if self.version == Version::V2 {
            from_host(self.root, listed.operation)?
        } else {
            let nearest =
                [listed.operation, listed.item, self.root].into_iter().find_map(|it| list(it, "servers").first());
            nearest.map(with_defaults).transpose()?.unwrap_or_default()
        };
        self.copied += url.len();
        if url.contains(['?', '#', '\\']) || url.contains(char::is_control) {
            return Err(Fault::invalid("the server's URL has a query, fragment, backslash or control character"));
        }
        Ok(Some(url.trim().trim_end_matches('/').to_owned()).filter(|url| !url.is_empty()))
    }
}

fn from_host(root: &Value, operation: &Value) -> Result<String, Fault> {
    let host = short(text(root, "host"))?.trim_end_matches('/');
    let base = short(text(root, "basePath"))?.trim_start_matches('/');
    if host.is_empty() {
        return Ok(format!("/{base}"));
    }
    let schemes = list(if operation["schemes"].is_array() { operation } else { root }, "schemes");
    let has = |scheme: &str| schemes.iter().take(8).any(|listed| listed == scheme);
    Ok(format!("{}://{host}/{base}", if has("http") && !has("https") { "http" } else { "https" }))
}

fn with_defaults(server: &Value) -> Result<String, Fault> {
    let mut rest = short(server["url"].as_str().ok_or_else(|| Fault::invalid("the server has no `url`"))?)?;
    let mut url = String::new();
    while let Some((before, (name, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        url += before;
        let variable = &server["variables"][name];
        match variable.get("default").unwrap_or(&variable["enum"][0]) {
            Value::String(text) => url += short(text)?,
            Value::Number(number) => url += &number.to_string(),
            // A variable with no default leaves the URL unknown. The server that the source names can be used instead.
            _ => return Ok(String::new()),
        }
        short(&url)?;
        rest = after;
    }
    Ok(url + rest)
}

fn short(url: &str) -> Result<&str, Fault> {
    if url.len() > URL_BYTES { Err(Fault::invalid("the server's URL is over 2,048 bytes")) } else { Ok(url) }
}
