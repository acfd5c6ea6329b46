//! Reads a file in each format.

mod choose;
mod code;
mod csv;
mod epub;
mod html;
mod json;
mod lineage;
mod mail;
mod markdown;
mod math;
mod notebook;
mod odf;
mod office;
mod package;
mod pdf;
mod pictures;
mod rtf;
mod sheet;
mod symbol;
mod text;

use serde::{Deserialize, Serialize};

pub use self::choose::charset;
use self::package::Package;
use crate::{
    Extracted, Failure,
    outline::Outline,
    prose::{Limits, Prose},
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Format {
    /// Plain text or JSON, if its bytes are text.
    Unknown,
    Plain,
    Markdown,
    Html,
    Code(code::Language),
    Csv,
    Tsv,
    Json,
    JsonLines,
    Notebook,
    Mail,
    Mailbox,
    Rtf,
    Pdf,
    /// A ZIP archive of XML parts, which say whether it is from Office, OpenDocument or a book.
    Package,
}

impl Format {
    pub fn read(self, file: Vec<u8>, charset: Option<&str>, limits: Limits) -> Result<Extracted, Failure> {
        if file.trim_ascii().is_empty() {
            return Err(Failure::NoText);
        }
        let mut prose = Prose::new(limits);
        match Self::by_signature(&file).unwrap_or(self) {
            Self::Pdf => pdf::read(file, &mut prose)?,
            Self::Package => match read_package(&file, &mut prose) {
                Err(Failure::Malformed) if self == Self::Unknown => return Err(Failure::UnknownFormat),
                read => read?,
            },
            Self::Rtf => rtf::read(&file, &mut prose)?,
            Self::Mail => mail::read(&file, &mut prose)?,
            Self::Mailbox => mail::read_all(&file, &mut prose)?,
            // The cap on text does not apply to markup, so only the memory cap bounds these sources.
            Self::Html => html::read(&html::decode(&file, charset, &mut prose)?, html::Title::Shown, &mut prose)?,
            Self::Notebook => {
                let (text, _) = text::decode(&file, None)?;
                return Self::Markdown.divide(notebook::to_markdown(&text)?, limits);
            }
            format => return format.read_text(&file, charset, limits),
        }
        prose.finish()
    }

    /// Reads a file that is its own text.
    fn read_text(self, file: &[u8], charset: Option<&str>, limits: Limits) -> Result<Extracted, Failure> {
        let decoded = text::decode(file, charset.and_then(text::encoding));
        if self == Self::Unknown && decoded.as_ref().map_or(true, |(text, _)| text::is_binary(file, text)) {
            return Err(Failure::UnknownFormat);
        }
        let (text, doubtful) = decoded?;
        let mut extracted = self.divide(text, limits)?;
        extracted.unread.characters = doubtful + extracted.text.matches(char::REPLACEMENT_CHARACTER).count();
        Ok(extracted)
    }

    fn divide(self, text: impl AsRef<str> + Into<String>, limits: Limits) -> Result<Extracted, Failure> {
        if text.as_ref().len() > limits.text_bytes {
            return Err(Failure::TooLarge);
        }
        let mut text = text.into();
        let blanks = pictures::blank(&mut text);
        let outline = self.outline(&text);
        let has_escapes = matches!(self, Self::Json | Self::JsonLines) || self == Self::Unknown && outline.is_some();
        // A file that does not parse is plain text.
        let mut extracted = outline.unwrap_or_default().finish(text)?;
        pictures::divide_at(&blanks, &mut extracted);
        Ok(Extracted { has_escapes, ..extracted })
    }

    fn outline(self, text: &str) -> Option<Outline> {
        match self {
            Self::Markdown => Some(markdown::outline(text)),
            Self::Code(language) => code::outline(text, language),
            Self::Csv => csv::outline(text, csv::delimiter(text)),
            Self::Tsv => csv::outline(text, b'\t'),
            // JSON Lines are often saved as `.json`.
            Self::Json | Self::Unknown if text.trim_start().starts_with(['{', '[']) => {
                json::outline(text).or_else(|| json::outline_lines(text))
            }
            Self::JsonLines => json::outline_lines(text),
            _ => None,
        }
    }
}

fn read_package(file: &[u8], prose: &mut Prose) -> Result<(), Failure> {
    let package = Package::open(file, prose.room().text_bytes)?;
    if package.has(epub::CONTAINER) {
        epub::read(&package, prose)
    } else if package.has(odf::CONTENT) || package.has(odf::ENCRYPTED) {
        odf::read(&package, prose)
    } else {
        office::read(&package, prose)
    }
}

/// Adds a file that is inside another, under its name. One that cannot be read is counted, and the rest goes on.
fn read_inner(name: &str, media_type: &str, file: Vec<u8>, prose: &mut Prose) {
    let room = prose.room();
    let Some(depth) = room.depth.checked_sub(1) else { return prose.unread.parts += 1 };
    let is_empty = file.trim_ascii().is_empty();
    match Format::of(name, media_type).read(file, charset(media_type), Limits { depth, ..room }) {
        Ok(inner) => prose.include(None, name, inner),
        Err(_) => prose.unread.parts += usize::from(!is_empty),
    }
}
