//! The tables at the head of an RTF file: the encoding of each font, and the styles that are headings.

use std::collections::HashMap;

use encoding_rs::{Encoding, WINDOWS_1252};

pub struct Tables {
    /// For text whose font names no encoding.
    pub encoding: &'static Encoding,
    pub default_font: i32,
    pub fonts: HashMap<i32, Font>,
    pub style_names: HashMap<i32, String>,
}

#[derive(Default)]
pub struct Font {
    pub name: String,
    pub encoding: Option<&'static Encoding>,
}

impl Tables {
    pub fn new() -> Self {
        Self { encoding: WINDOWS_1252, default_font: 0, fonts: HashMap::new(), style_names: HashMap::new() }
    }

    pub fn font(&self, number: Option<i32>) -> Option<&Font> {
        self.fonts.get(&number.unwrap_or(self.default_font))
    }

    pub fn heading_level(&self, style: i32) -> Option<u8> {
        let name = self.style_names.get(&style)?.to_ascii_lowercase();
        name.trim().strip_prefix("heading")?.trim_matches([' ', ';']).parse().ok()
    }
}

pub fn code_page(number: i32) -> Option<&'static Encoding> {
    codepage::to_encoding_no_replacement(number.try_into().ok()?)
}

/// Returns the encoding of a font's character set. The sets that are not listed use the document's.
pub fn character_set(number: i32) -> Option<&'static Encoding> {
    code_page(match number {
        0 | 2 => 1252,
        77 => 10000,
        128 => 932,
        129 => 949,
        134 => 936,
        136 => 950,
        161 => 1253,
        162 => 1254,
        163 => 1258,
        177 => 1255,
        178 => 1256,
        186 => 1257,
        204 => 1251,
        222 => 874,
        238 => 1250,
        _ => return None,
    })
}
