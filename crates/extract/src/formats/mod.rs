//! Reads a file in each format.

mod choose;
mod code;
mod csv;
mod docx;
mod html;
mod json;
mod markdown;
mod pdf;
mod text;

use serde::{Deserialize, Serialize};

use crate::{Extracted, Failure, outline::Outline};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Format {
    /// Plain text, if its bytes are text.
    Unknown,
    Plain,
    Markdown,
    Html,
    Code(code::Language),
    Csv,
    Tsv,
    Json,
    JsonLines,
    Pdf,
    Docx,
}

impl Format {
    pub fn read(self, file: Vec<u8>, text_bytes: usize) -> Result<Extracted, Failure> {
        if file.trim_ascii().is_empty() {
            return Err(Failure::NoText);
        }
        let text = match self {
            Self::Pdf => return pdf::read(file, text_bytes),
            Self::Docx => return docx::read(&file, text_bytes),
            // The cap on text does not apply to markup, so only the memory cap bounds the HTML source.
            Self::Html => return html::read(&text::decode(file, usize::MAX)?, text_bytes),
            Self::Unknown => text::decode_if_text(file, text_bytes)?,
            _ => text::decode(file, text_bytes)?,
        };
        // A file that does not parse is plain text.
        self.outline(&text).unwrap_or_default().finish(text)
    }

    fn outline(self, text: &str) -> Option<Outline> {
        match self {
            Self::Markdown => Some(markdown::outline(text)),
            Self::Code(language) => code::outline(text, language),
            Self::Csv => csv::outline(text, csv::delimiter(text)),
            Self::Tsv => csv::outline(text, b'\t'),
            // JSON Lines are often saved as `.json`.
            Self::Json if text.trim_start().starts_with(['{', '[']) => {
                json::outline(text).or_else(|| json::outline_lines(text))
            }
            Self::JsonLines => json::outline_lines(text),
            Self::Unknown | Self::Plain | Self::Json | Self::Html | Self::Pdf | Self::Docx => None,
        }
    }
}
