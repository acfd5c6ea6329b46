//! Relates a file's bytes, extension and media type.

use infer::MatcherType;

pub(super) const OCTETS: &str = "application/octet-stream";

/// Extensions and media types. Where either has several rows, the first is used.
const KNOWN: &[(&str, &str)] = &[
    ("txt", "text/plain"),
    ("csv", "text/csv"),
    ("tsv", "text/tab-separated-values"),
    ("md", "text/markdown"),
    ("html", "text/html"),
    ("ics", "text/calendar"),
    ("vtt", "text/vtt"),
    ("json", "application/json"),
    ("jsonl", "application/jsonl"),
    ("ndjson", "application/x-ndjson"),
    ("xml", "application/xml"),
    ("xml", "text/xml"),
    ("yaml", "application/yaml"),
    ("yml", "application/yaml"),
    ("eml", "message/rfc822"),
    ("pdf", "application/pdf"),
    ("zip", "application/zip"),
    ("gz", "application/gzip"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("svg", "image/svg+xml"),
    ("mp3", "audio/mpeg"),
    ("mp3", "audio/mp3"),
    ("m4a", "audio/mp4"),
    ("wav", "audio/wav"),
    ("wav", "audio/x-wav"),
    ("flac", "audio/flac"),
    ("ogg", "audio/ogg"),
    ("mp4", "video/mp4"),
    ("webm", "video/webm"),
    ("webm", "audio/webm"),
];

#[derive(Clone, Copy)]
pub(super) struct FileType {
    pub extension: &'static str,
    pub media: &'static str,
}

impl FileType {
    pub fn of_media(media: &str) -> Option<Self> {
        let essence = media.split(';').next().unwrap_or_default().trim();
        Self::find(|it| it.media.eq_ignore_ascii_case(essence))
    }

    pub fn of_name(name: &str) -> Option<Self> {
        Self::of_extension(name.rsplit_once('.')?.1)
    }

    pub fn of_bytes(bytes: &[u8]) -> Option<Self> {
        let found = infer::get(bytes)?;
        // Programs and bitmaps are known by two letters, with which a text may also start.
        let is_doubtful = found.matcher_type() == MatcherType::App || found.extension() == "bmp";
        if is_doubtful && !bytes.contains(&0) {
            return None;
        }
        // An Opus file is an Ogg file, and more APIs know it by that name.
        let extension = if found.extension() == "opus" { "ogg" } else { found.extension() };
        Self::of_extension(extension).or(Some(Self { extension, media: found.mime_type() }))
    }

    /// Returns whether files of other types look like this one, as a spreadsheet looks like a ZIP archive.
    pub fn is_container(self) -> bool {
        matches!(self.extension, "zip" | "xml" | "html")
    }

    fn of_extension(extension: &str) -> Option<Self> {
        Self::find(|it| it.extension.eq_ignore_ascii_case(extension))
    }

    fn find(wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        KNOWN.iter().map(|&(extension, media)| Self { extension, media }).find(wanted)
    }
}
