//! PDF, by page. Text comes in the order that it is drawn.

use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, SoftMask,
    font::{Glyph, GlyphRun},
    hayro_cmap::{BfString, WritingMode},
    hayro_syntax::{LoadPdfError, Pdf},
    interpret_page,
    kurbo::{Affine, BezPath, Point, Rect},
};
use unicode_normalization::UnicodeNormalization;

use crate::{
    Extracted, Failure,
    prose::{Gap, Prose},
};

/// The font's size, in a glyph's own coordinates.
const EM: f64 = 1000.0;
/// A gap over this is a space. It is wider than kerning, and narrower than the spaces of a tight line.
const WORD_GAP: f64 = 0.15 * EM;
/// A step backwards of more than this is a space. An accent steps back over its letter, but never this far.
const OVERLAP: f64 = 2.0 * EM;
/// An offset from the baseline of more than this is a new line. A superscript is raised by less.
const LINE_GAP: f64 = 0.7 * EM;

pub fn read(file: Vec<u8>, text_bytes: usize) -> Result<Extracted, Failure> {
    // This tries the empty password, which opens a file that has only an owner password.
    let pdf = Pdf::new(file).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Failure::Encrypted,
        LoadPdfError::Invalid => Failure::Malformed,
    })?;
    let cache = InterpreterCache::new();
    let mut prose = Prose::new(text_bytes);
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        prose.section(Some(number), "");
        let (width, height) = page.render_dimensions();
        let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
        let mut context = Context::new(Affine::IDENTITY, bounds, &cache, pdf.xref(), InterpreterSettings::default());
        interpret_page(page, &mut context, &mut Reader { prose: &mut prose, last_glyph: None, last_run: None });
        prose.check_size()?;
    }
    prose.finish()
}

/// A drawing device that collects text instead of rendering it. A PDF need not hold spaces or line ends, so they are
/// inferred from the glyphs' positions.
struct Reader<'a> {
    prose: &'a mut Prose,
    /// The last glyph's position and width.
    last_glyph: Option<(Affine, f64)>,
    /// The position and the character codes of the last run of glyphs.
    last_run: Option<(Affine, Vec<u32>)>,
}

impl Reader<'_> {
    fn gap_before(&self, place: Affine, mode: WritingMode) -> Gap {
        let Some((last, width)) = self.last_glyph else { return Gap::None };
        let step = last.inverse() * (place * Point::ZERO);
        let (ahead, aside) = match mode {
            WritingMode::Horizontal => (step.x - width, step.y),
            WritingMode::Vertical => (-step.y - EM, step.x),
        };
        if aside.abs() > LINE_GAP {
            Gap::Line
        } else if !(-OVERLAP..=WORD_GAP).contains(&ahead) {
            Gap::Space
        } else {
            Gap::None
        }
    }

    fn write(&mut self, letter: char) {
        match letter {
            // Expand ligatures such as "fi", which nobody types into a search.
            '\u{fb00}'..='\u{fb06}' => self.prose.words(&letter.nfkc().collect::<String>()),
            _ => self.prose.words(letter.encode_utf8(&mut [0; 4])),
        }
    }
}

impl<'a> Device<'a> for Reader<'_> {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        // Text that is both filled and outlined is drawn twice.
        let Some(first) = run.glyphs().first() else { return };
        let codes = run.glyphs().iter().map(|glyph| glyph.char_code()).collect();
        let this_run = Some((props.transform * first.transform(), codes));
        if this_run == self.last_run {
            return;
        }
        self.last_run = this_run;

        for glyph in run.glyphs() {
            let place = props.transform * glyph.transform();
            self.prose.gap(self.gap_before(place, run.writing_mode()));
            match glyph.as_unicode() {
                Some(BfString::Char(letter)) => self.write(letter),
                Some(BfString::String(letters)) => letters.chars().for_each(|letter| self.write(letter)),
                None => {}
            }
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            self.last_glyph = Some((place, width.map_or(EM, f64::from)));
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode) {}
    fn pop_transparency_group(&mut self) {}
}
