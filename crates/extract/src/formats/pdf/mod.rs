//! PDF, by page. Lines come in the order that they are drawn.

mod forms;
mod fractions;
mod hyphens;
mod line;
mod page;
mod right_to_left;

use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings,
    hayro_syntax::{
        LoadPdfError, Pdf,
        object::{Array, Dict},
    },
    interpret_page,
    kurbo::{Affine, Rect},
};

use self::{hyphens::Vocabulary, line::Piece, page::Sheet};
use crate::{
    Failure,
    prose::{Gap, Prose},
};

pub fn read(file: Vec<u8>, prose: &mut Prose) -> Result<(), Failure> {
    // This tries the empty password, which opens a file that has only an owner password.
    let pdf = Pdf::new(file).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Failure::Encrypted,
        LoadPdfError::Invalid => Failure::Malformed,
    })?;
    let catalog = pdf.xref().get::<Dict>(pdf.xref().root_id()).unwrap_or_default();
    let cache = InterpreterCache::new();
    let mut pages = Vec::new();
    // A hyphen or a space that ends a line may be dropped, so the cap is applied exactly only when the text is written.
    let mut room = prose.room().text_bytes.saturating_mul(2);
    for page in pdf.pages().iter() {
        let (width, height) = page.render_dimensions();
        let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
        let mut context = Context::new(Affine::IDENTITY, bounds, &cache, pdf.xref(), InterpreterSettings::default());
        let mut sheet = Sheet::new(bounds.area(), room);
        interpret_page(page, &mut context, &mut sheet);
        let mut lines = sheet.finish(&mut room, &mut prose.unread)?;
        let is_damaged = page.raw().contains_key("Contents") && page.page_stream().is_none();
        prose.unread.parts += usize::from(is_damaged);
        lines.extend(forms::undrawn(page, &catalog, &lines).into_iter().map(|value| vec![Piece::plain(value)]));
        pages.push(lines);
    }
    let vocabulary = Vocabulary::of(pages.iter().flatten());
    for (number, lines) in (1..).zip(pages) {
        prose.section(Some(number), "");
        write(lines, &vocabulary, prose);
        prose.check_size()?;
    }
    prose.unread.parts += embedded_files(&catalog);
    Ok(())
}

fn write(lines: Vec<Vec<Piece>>, vocabulary: &Vocabulary, prose: &mut Prose) {
    let mut lines = lines.into_iter().peekable();
    while let Some(mut line) = lines.next() {
        let next = lines.peek().and_then(|next| next.first());
        let goes_on = line.last_mut().zip(next).is_some_and(|(last, next)| vocabulary.join(&mut last.text, &next.text));
        for Piece { gap, script, text } in line {
            prose.gap(gap);
            prose.script = script;
            prose.words(&text);
        }
        prose.gap(if goes_on { Gap::None } else { Gap::Line });
    }
}

/// Counts the attachments, and a form that only Adobe's viewer can draw. Neither is read.
fn embedded_files(catalog: &Dict) -> usize {
    let tree = catalog.get::<Dict>("Names").and_then(|names| names.get::<Dict>("EmbeddedFiles")).unwrap_or_default();
    let count = |key: &str| tree.get::<Array>(key).map_or(0, |list| list.raw_iter().count());
    count("Names") / 2 + count("Kids") + usize::from(catalog.get::<bool>("NeedsRendering") == Some(true))
}
