//! The request headers that no caller may set.

/// Headers that the HTTP client works out for itself.
const TRANSPORT: [&str; 11] = [
    "host",
    "content-length",
    "content-type",
    "content-encoding",
    "transfer-encoding",
    "connection",
    "keep-alive",
    "accept-encoding",
    "te",
    "trailer",
    "expect",
];
/// Headers that change the request's target, or would let a reply be read in pieces too small for secrets to be
/// scrubbed from it.
const FORBIDDEN: [&str; 9] = [
    "cookie",
    "range",
    "if-range",
    "upgrade",
    "forwarded",
    "x-original-url",
    "x-rewrite-url",
    "x-method",
    "x-http-method",
];

/// Returns whether the broker or its HTTP client sets this header itself.
pub fn is_the_brokers(name: &str) -> bool {
    let name = plain(name);
    matches!(&*name, "authorization" | "dpop") || TRANSPORT.contains(&&*name)
}

/// Returns whether this header must never be set.
pub fn is_forbidden(name: &str) -> bool {
    let name = plain(name);
    FORBIDDEN.contains(&&*name)
        || name.starts_with("proxy-")
        || name.starts_with("x-forwarded-")
        || name.ends_with("method-override")
}

/// Normalizes a header's name. Some servers read `_` in it as `-`.
fn plain(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}
