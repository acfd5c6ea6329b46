//! The values of a form's fields, and the notes on a page, where the file leaves it to the viewer to draw them.

use hayro_interpret::hayro_syntax::{
    object::{self, Array, Dict, Name, Object},
    page::Page,
};

use super::line::Piece;
use crate::formats::lineage;

/// The flags of an annotation that is not shown, and of a field that shows only dots.
const HIDDEN: u32 = 1 << 1 | 1 << 5;
const PASSWORD: u32 = 1 << 13;
/// The characters from 0x80 in PDFDocEncoding, where it differs from Latin-1.
const FROM_0X80: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

/// Returns the texts that a viewer would show on a page, and that are not among its `lines`.
pub fn undrawn(page: &Page, catalog: &Dict, lines: &[Vec<Piece>]) -> Vec<String> {
    let Some(annotations) = page.raw().get::<Array>("Annots") else { return Vec::new() };
    let are_stale = catalog.get::<Dict>("AcroForm").and_then(|form| form.get("NeedAppearances")) == Some(true);
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let drawn = String::from_iter(lines.iter().flatten().filter(|_| are_stale).map(|piece| squeezed(&piece.text)));
    let mut texts = Vec::new();
    for annotation in annotations.filter_iter::<Dict>().filter(|one| one.get::<u32>("F").unwrap_or(0) & HIDDEN == 0) {
        let has_look = annotation.get::<Dict>("AP").is_some_and(|looks| looks.contains_key("N"));
        match annotation.get::<Name>("Subtype").as_deref() {
            Some(b"Widget") if annotation.contains_key("AS") => texts.extend(tick(annotation)),
            Some(b"Widget") if !has_look => texts.extend(values(annotation)),
            Some(b"Widget") if are_stale => {
                texts.extend(values(annotation).into_iter().filter(|value| !drawn.contains(&squeezed(value))));
            }
            Some(b"FreeText") if has_look => {}
            Some(b"FreeText" | b"Text" | b"Highlight") => texts.extend(annotation.get("Contents").map(text_string)),
            _ => {}
        }
    }
    texts
}

/// Describes a box that is ticked, by its name. The tick is a drawing, far from the box's label in the page's text.
fn tick(widget: Dict) -> Option<String> {
    let state = widget.get::<Name>("AS").filter(|state| &**state != b"Off")?;
    let name = lineage(&widget).find_map(|field| field.get("TU").or_else(|| field.get("T"))).map(text_string);
    Some(format!("☒ {}: {}", name.unwrap_or_default(), String::from_utf8_lossy(&state)))
}

fn lineage<'a>(widget: &Dict<'a>) -> impl Iterator<Item = Dict<'a>> {
    lineage::of(Some(widget.clone()), |field| field.get::<Dict>("Parent"))
}

fn values(widget: Dict) -> Vec<String> {
    if lineage(&widget).find_map(|field| field.get::<u32>("Ff")).unwrap_or(0) & PASSWORD != 0 {
        return Vec::new();
    }
    let values = match lineage(&widget).find_map(|field| field.get::<Object>("V")) {
        Some(Object::String(value)) => vec![text_string(value)],
        Some(Object::Array(values)) => values.filter_iter().map(text_string).collect(),
        _ => Vec::new(),
    };
    // A list may pair each value with the words that it shows for it.
    let options = lineage(&widget).find_map(|field| field.get::<Array>("Opt")).unwrap_or_default();
    let shown = |value: String| {
        let mut pairs = options.filter_iter::<Array>().map(|pair| Vec::from_iter(pair.filter_iter().map(text_string)));
        pairs.find(|pair| pair.first() == Some(&value)).and_then(|mut pair| pair.pop()).unwrap_or(value)
    };
    values.into_iter().map(shown).collect()
}

/// Decodes a string that is not drawn in a font: Unicode if it has a byte-order mark, and otherwise PDFDocEncoding.
pub fn text_string(string: object::String) -> String {
    let bytes = string.as_bytes();
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into(),
        None => {
            let special = |byte: u8| FROM_0X80.chars().nth(byte.checked_sub(0x80)?.into());
            bytes.iter().map(|byte| special(*byte).unwrap_or(char::from(*byte))).collect()
        }
    }
}
