//! Chooses a format from a file's first bytes, its media type and its name.

use super::{Format, code::Language, package::OLE_SIGNATURE};

impl Format {
    /// The media type decides if it is a known one, and otherwise the extension.
    pub fn of(name: &str, media_type: &str) -> Self {
        let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let extension = name.trim_end().rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase();
        match (by_media_type(&media_type), by_extension(&extension)) {
            // TypeScript and TSX share a media type, so the extension decides.
            (Some(Self::Code(Language::TypeScript)), Some(format @ Self::Code(Language::Tsx))) => format,
            // Systems that do not know these formats call them text or JSON.
            (Some(Self::Plain), Some(format @ (Self::Mail | Self::Mailbox | Self::Json | Self::JsonLines)))
            | (Some(Self::Plain | Self::Json), Some(format @ Self::Notebook)) => format,
            (by_media_type, by_extension) => by_media_type.or(by_extension).unwrap_or(Self::Unknown),
        }
    }

    /// Returns the format that a file's first bytes prove, whatever it is called.
    pub(super) fn by_signature(file: &[u8]) -> Option<Self> {
        let signatures = [
            (&b"%PDF-"[..], Self::Pdf),
            (b"PK\x03\x04", Self::Package),
            (OLE_SIGNATURE, Self::Package),
            (br"{\rtf", Self::Rtf),
        ];
        signatures.into_iter().find_map(|(signature, format)| file.starts_with(signature).then_some(format))
    }
}

/// Returns the encoding that a media type names.
pub fn charset(media_type: &str) -> Option<&str> {
    let mut parameters = media_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(value.trim_matches([' ', '"', '\'']))
}

fn by_media_type(media_type: &str) -> Option<Format> {
    Some(match media_type {
        "text/plain" => Format::Plain,
        "text/markdown" | "text/x-markdown" => Format::Markdown,
        "text/html" | "application/xhtml+xml" => Format::Html,
        "text/csv" | "application/csv" => Format::Csv,
        "text/tab-separated-values" => Format::Tsv,
        "application/json" | "text/json" => Format::Json,
        "application/jsonl" | "application/x-ndjson" | "application/x-jsonlines" => Format::JsonLines,
        "application/pdf" => Format::Pdf,
        "application/x-ipynb+json" => Format::Notebook,
        "message/rfc822" | "multipart/related" => Format::Mail,
        "application/mbox" => Format::Mailbox,
        "application/rtf" | "text/rtf" => Format::Rtf,
        "application/epub+zip" => Format::Package,
        other if other.starts_with("application/vnd.openxmlformats-officedocument.") => Format::Package,
        other if other.starts_with("application/vnd.oasis.opendocument.") => Format::Package,
        "text/rust" | "text/x-rust" => Format::Code(Language::Rust),
        "text/x-python" | "text/x-python-script" | "application/x-python" => Format::Code(Language::Python),
        "text/javascript" | "application/javascript" | "application/x-javascript" => Format::Code(Language::JavaScript),
        "text/typescript" | "text/x-typescript" | "application/typescript" => Format::Code(Language::TypeScript),
        "text/x-go" => Format::Code(Language::Go),
        other if other.ends_with("+json") => Format::Json,
        _ => return None,
    })
}

fn by_extension(extension: &str) -> Option<Format> {
    Some(match extension {
        "txt" | "text" => Format::Plain,
        "md" | "markdown" | "mdx" => Format::Markdown,
        "html" | "htm" | "xhtml" => Format::Html,
        "csv" => Format::Csv,
        "tsv" => Format::Tsv,
        "json" => Format::Json,
        "jsonl" | "ndjson" => Format::JsonLines,
        "pdf" => Format::Pdf,
        "ipynb" => Format::Notebook,
        "eml" | "mht" | "mhtml" => Format::Mail,
        "mbox" => Format::Mailbox,
        "rtf" => Format::Rtf,
        "docx" | "xlsx" | "pptx" | "odt" | "ods" | "odp" | "epub" => Format::Package,
        "rs" => Format::Code(Language::Rust),
        "py" | "pyi" => Format::Code(Language::Python),
        "js" | "jsx" | "mjs" | "cjs" => Format::Code(Language::JavaScript),
        "ts" | "mts" | "cts" => Format::Code(Language::TypeScript),
        "tsx" => Format::Code(Language::Tsx),
        "go" => Format::Code(Language::Go),
        _ => return None,
    })
}
