//! A checked call, and the last step that puts the secret into it.
//!
//! Each buffer that gets the secret is allocated once at its full size, since growing would leave a copy unwiped.

use std::fmt;

use percent_encoding::utf8_percent_encode;
use zeroize::Zeroizing;

use super::{
    body::{Content, Serialized},
    multipart,
    percent::{COMPONENT, encode_component, fits_header},
};
use crate::{ArgumentError, Place, plan::Filled};

/// A call whose arguments have passed every check. It holds no secret.
pub struct Prepared {
    pub(super) path: String,
    pub(super) query: Vec<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) cookies: Vec<String>,
    pub(super) body: Option<Serialized>,
    pub(super) filled: Vec<Filled>,
}

/// The parts of a request. For an MCP tool the path and query are empty, the body is the arguments as a JSON object,
/// and the only headers are `mcp-param-*`.
pub struct Rendered {
    /// The percent-encoded path. It starts with `/` and goes after the server's URL.
    pub path: String,
    /// The encoded query, without `?`. It may be empty.
    pub query: Zeroizing<String>,
    /// Names are in lower case. `accept`, `content-type` and `cookie` are here when needed.
    pub headers: Vec<(String, Zeroizing<String>)>,
    pub body: Zeroizing<Vec<u8>>,
}

impl Prepared {
    /// Returns whether the operation also takes the credential as an argument, apart from its security scheme.
    pub fn wants_secret(&self) -> bool {
        !self.filled.is_empty()
    }

    /// Renders the request, with `secret` in the arguments that take the credential. With no secret, those are left
    /// out.
    pub fn render(&self, secret: Option<&str>) -> Result<Rendered, ArgumentError> {
        let names = |place: Option<Place>| -> Vec<&str> {
            let filled = self.filled.iter().filter(|filled| filled.place == place && secret.is_some());
            filled.map(|filled| filled.name.as_str()).collect()
        };
        let secret = secret.filter(|_| self.wants_secret()).unwrap_or_default();
        if !fits_header(secret) {
            return Err(ArgumentError::invalid("the credential", "must not hold a line break or control character"));
        }
        let mut headers: Vec<_> = self.headers.iter().map(|(name, text)| (name.clone(), text.clone().into())).collect();
        for name in names(Some(Place::Header)) {
            headers.push((name.to_ascii_lowercase(), Zeroizing::new(secret.to_owned())));
        }
        let cookies = join(&self.cookies, "; ", &names(Some(Place::Cookie)), secret);
        if !cookies.is_empty() {
            headers.push(("cookie".into(), cookies));
        }
        let mut body = Zeroizing::default();
        if let Some(serialized) = &self.body {
            let content_type;
            (content_type, body) = render_body(serialized, &names(None), secret);
            if !content_type.is_empty() {
                headers.push(("content-type".into(), content_type.into()));
            }
        }
        let query = join(&self.query, "&", &names(Some(Place::Query)), secret);
        Ok(Rendered { path: self.path.clone(), query, headers, body })
    }
}

fn join(pairs: &[String], separator: &str, filled: &[&str], secret: &str) -> Zeroizing<String> {
    let mut text = Zeroizing::new(pairs.join(separator));
    text.reserve(filled.iter().map(|name| 3 * (name.len() + secret.len() + 1)).sum());
    for name in filled {
        let separator = if text.is_empty() { "" } else { separator };
        text.extend([separator, &encode_component(name), "="]);
        text.extend(utf8_percent_encode(secret, COMPONENT));
    }
    text
}

fn render_body(body: &Serialized, filled: &[&str], secret: &str) -> (String, Zeroizing<Vec<u8>>) {
    let mut content_type = body.content_type.clone();
    let mut bytes = Zeroizing::new(Vec::new());
    match &body.content {
        Content::Bytes(given) => bytes.extend(given),
        Content::Form(pairs) => bytes.extend(join(pairs, "&", filled, secret).as_bytes()),
        Content::JsonObject(object) => {
            bytes.reserve(object.len() + filled.iter().map(|name| 6 * (name.len() + secret.len() + 1)).sum::<usize>());
            bytes.extend(&object.as_bytes()[..object.len() - 1]);
            for name in filled {
                let comma: &[u8] = if bytes.len() > 1 { b"," } else { b"" };
                for (before, text) in [(comma, *name), (b":", secret)] {
                    bytes.extend(before);
                    serde_json::to_writer(&mut *bytes, text).expect("a string can be written to memory");
                }
            }
            bytes.push(b'}');
        }
        Content::Multipart(parts) => {
            let boundary = multipart::boundary(parts);
            let head = |name, media, file_name| multipart::head(&boundary, name, media, file_name);
            let secrets = filled.iter().map(|name| (head(name, None, None), secret.as_bytes()));
            let given = parts
                .iter()
                .map(|it| (head(&it.name, it.content_type.as_deref(), it.file_name.as_deref()), &it.bytes[..]));
            let framed = secrets.chain(given).collect::<Vec<_>>();
            let end = format!("--{boundary}--\r\n");
            let pieces = framed.iter().flat_map(|(head, bytes)| [head.as_bytes(), bytes, b"\r\n"]);
            *bytes = pieces.chain([end.as_bytes()]).collect::<Vec<_>>().concat();
            content_type += &format!("; boundary={boundary}");
        }
    }
    (content_type, bytes)
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}

impl fmt::Debug for Rendered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rendered").finish_non_exhaustive()
    }
}
