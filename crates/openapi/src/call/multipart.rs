//! Frames the parts of a `multipart/form-data` body.

pub(super) struct Part {
    pub name: String,
    pub content_type: Option<String>,
    /// Set for a file. It needs no escaping.
    pub file_name: Option<String>,
    pub bytes: Vec<u8>,
}

/// Returns the boundary. It is a hash of the parts, so that no part can be made to contain it.
pub(super) fn boundary(parts: &[Part]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher
            .update(part.name.as_bytes())
            .update(part.file_name.as_deref().unwrap_or_default().as_bytes())
            .update(&part.bytes);
    }
    hasher.finalize().to_hex()[..48].to_owned()
}

/// Returns the boundary line and the headers that come before a part's bytes.
pub(super) fn head(boundary: &str, name: &str, content_type: Option<&str>, file_name: Option<&str>) -> String {
    let name = name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A");
    let filename = file_name.map(|name| format!("; filename=\"{name}\"")).unwrap_or_default();
    let content_type = content_type.map(|media| format!("Content-Type: {media}\r\n")).unwrap_or_default();
    format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"{filename}\r\n{content_type}\r\n")
}
