//! A drawing device that collects a page's glyphs into lines, instead of rendering them.

use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
    font::{Glyph, GlyphRun},
    hayro_cmap::{BfString, WritingMode},
    hayro_syntax::object::Dict,
    kurbo::{Affine, BezPath, Point, Vec2},
};

use super::{
    forms::text_string,
    fractions,
    line::{self, Mark, Piece},
};
use crate::{Failure, Unread};

/// The font's size, in a glyph's own coordinates.
const EM: f64 = 1000.0;
/// An offset from the baseline of more than this many ems is a new line. A superscript is raised by less.
const LINE_GAP: f64 = 0.7;
/// The same glyphs, drawn again within this many ems, are read once.
const TWIN_GAP: f64 = 0.12;
/// A line is ended at this many glyphs, which bounds the memory that they take.
const MAX_LINE_MARKS: usize = 1 << 16;
/// A page that is mostly a picture counts as a scan if it has fewer bytes of text, such as a court's stamp.
const STAMP_BYTES: usize = 300;
/// A page without text counts as a picture if it has this many shapes. A blank page has a background or a rule.
const OUTLINED_PATHS: usize = 4;

pub struct Sheet {
    lines: Vec<Vec<Piece>>,
    line: Vec<Mark>,
    /// Where the line starts, and the way that it runs.
    origin: Point,
    direction: Vec2,
    /// While the lower figure of a fraction is drawn: its height, and that of the line.
    denominator: Option<(f64, f64)>,
    /// The position and the character codes of the last run of glyphs.
    last_run: Option<(Affine, Vec<u32>)>,
    /// How many marked sequences are open.
    depth: usize,
    actual: Option<Actual>,
    bytes: usize,
    max_bytes: usize,
    unknown_glyphs: usize,
    area: f64,
    picture_area: f64,
    paths: usize,
    /// Whether the page has invisible text, as OCR leaves over a scan.
    is_recognized: bool,
}

/// A marked sequence that states its own text, because its glyphs do not map to the letters one by one.
struct Actual {
    depth: usize,
    /// `None` once a glyph has taken it.
    text: Option<String>,
}

impl Sheet {
    pub fn new(area: f64, max_bytes: usize) -> Self {
        Self {
            lines: Vec::new(),
            line: Vec::new(),
            origin: Point::ZERO,
            direction: Vec2::ZERO,
            denominator: None,
            last_run: None,
            depth: 0,
            actual: None,
            bytes: 0,
            max_bytes,
            unknown_glyphs: 0,
            area,
            picture_area: 0.0,
            paths: 0,
            is_recognized: false,
        }
    }

    /// Returns the lines, and takes their bytes from `room`.
    pub fn finish(mut self, room: &mut usize, unread: &mut Unread) -> Result<Vec<Vec<Piece>>, Failure> {
        self.end_line();
        *room = room.checked_sub(self.bytes).ok_or(Failure::TooLarge)?;
        let is_drawn = self.picture_area > 0.0 || self.paths >= OUTLINED_PATHS;
        let is_scan = self.picture_area > self.area / 2.0 && self.bytes < STAMP_BYTES && !self.is_recognized;
        unread.picture_pages += usize::from(is_scan || self.lines.is_empty() && is_drawn);
        unread.characters += self.unknown_glyphs;
        Ok(self.lines)
    }

    fn end_line(&mut self) {
        let pieces = line::pieces(std::mem::take(&mut self.line));
        self.lines.extend((!pieces.is_empty()).then_some(pieces));
    }

    /// Adds a glyph, whose `place` maps its own coordinates to the page's. With no `text`, it widens the last one.
    fn add(&mut self, text: Option<String>, place: Affine, width: f64, mode: WritingMode) {
        let start = place * Point::ZERO;
        let (ahead, up) = (place * Point::new(EM, 0.0) - start, place * Point::new(0.0, EM) - start);
        let (ahead, up, width) = match mode {
            WritingMode::Horizontal => (ahead, up, width / EM),
            WritingMode::Vertical => (-up, ahead, 1.0),
        };
        let direction = ahead.normalize();
        let size = direction.cross(up).abs();
        let placed = |sheet: &Self, text| {
            let (x, y) = (sheet.direction.dot(start - sheet.origin), sheet.direction.cross(start - sheet.origin));
            Mark { text, start: x, end: x + width * ahead.hypot(), y: y * direction.cross(up).signum(), size }
        };
        let has_text = text.is_some();
        let mut mark = placed(self, text.unwrap_or_default());
        let is_level = |(y, _): &(f64, f64)| (mark.y - y).abs() < 0.1 * size;
        self.denominator =
            fractions::numerator(&mut self.line, &mark).map(|y| (mark.y, y)).or(self.denominator.filter(is_level));
        if let Some(((_, y), last)) = self.denominator.zip(self.line.last()) {
            (mark.y, mark.size) = (y, last.size);
        }
        let is_beside = |last: &Mark| (mark.y - last.y).abs() <= LINE_GAP * size.max(last.size);
        let goes_on = self.line.last().is_some_and(is_beside) && direction.dot(self.direction) > 0.9;
        if !goes_on || self.line.len() == MAX_LINE_MARKS {
            self.end_line();
            (self.origin, self.direction, self.denominator) = (start, direction, None);
            mark = placed(self, mark.text);
        }
        if has_text {
            self.bytes += mark.text.len().max(1);
            self.line.push(mark);
        } else if let Some(last) = self.line.last_mut() {
            (last.start, last.end) = (last.start.min(mark.start), last.end.max(mark.end));
        }
    }

    fn letters(&mut self, glyph: &Glyph) -> String {
        match glyph.as_unicode() {
            // Some fonts map their hyphen to the soft one, although it is drawn.
            Some(BfString::Char('\u{ad}')) => "-".into(),
            Some(BfString::Char(letter)) => letter.into(),
            Some(BfString::String(letters)) => letters,
            None => {
                self.unknown_glyphs += 1;
                // The fonts of bitmaps that TeX makes name no letters, but their codes are mostly Latin-1.
                let guess = char::from_u32(glyph.char_code()).filter(|letter| matches!(letter, ' '..='~' | 'À'..='ÿ'));
                guess.filter(|_| matches!(glyph, Glyph::Type3(_))).map(String::from).unwrap_or_default()
            }
        }
    }
}

impl<'a> Device<'a> for Sheet {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        self.is_recognized |= matches!(mode, DrawMode::Invisible);
        let Some(first) = run.glyphs().first().filter(|_| self.bytes <= self.max_bytes) else { return };
        let place = props.transform * first.transform();
        let codes = Vec::from_iter(run.glyphs().iter().map(|glyph| glyph.char_code()));
        // Text that is both filled and outlined is drawn twice, and so is text that is made bold or given a shadow.
        let is_near = |last: &Affine| (last.inverse() * (place * Point::ZERO)).to_vec2().hypot() < TWIN_GAP * EM;
        if self.last_run.as_ref().is_some_and(|(last, same)| *same == codes && is_near(last)) {
            return;
        }
        self.last_run = Some((place, codes));

        for glyph in run.glyphs() {
            let text = match &mut self.actual {
                Some(actual) => actual.text.take(),
                None => Some(self.letters(glyph)),
            };
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            self.add(text, props.transform * glyph.transform(), width.map_or(EM, f64::from), run.writing_mode());
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        self.depth += 1;
        if self.actual.is_none() {
            let text = properties.and_then(|properties| properties.get("ActualText")).map(text_string);
            self.actual = text.map(|text| Actual { depth: self.depth, text: Some(text) });
        }
    }

    fn end_marked_content(&mut self) {
        self.actual.take_if(|actual| actual.depth == self.depth);
        self.depth = self.depth.saturating_sub(1);
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.picture_area += props.transform.determinant().abs() * pixels;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.paths += 1;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}
    fn pop_transparency_group(&mut self) {}
}
