//! RTF, by heading, and then its notes.

mod groups;
mod tables;

use rtf_grimoire::tokenizer::{Token, read_token};

use self::{
    groups::{Destination, Group},
    tables::Tables,
};
use super::{math::Formula, symbol};
use crate::{
    Failure,
    prose::{Gap, Prose},
};

pub fn read(file: &[u8], prose: &mut Prose) -> Result<(), Failure> {
    let mut rest = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start();
    if !rest.starts_with(br"{\rtf") {
        return Err(Failure::Malformed);
    }
    let mut reader = Reader::new(prose);
    // Some programs leave bytes after the last brace, and a file that was cut short has none.
    let mut is_whole = false;
    while !is_whole && let Ok((after, token)) = read_token(rest) {
        is_whole = token == Token::EndGroup && reader.outer.len() == 1;
        reader.take(token);
        reader.prose().check_size()?;
        rest = after;
    }
    reader.flush();
    reader.body.unread.parts += usize::from(!is_whole);
    reader.body.append(None, "Notes", reader.notes);
    Ok(())
}

struct Reader<'a> {
    body: &'a mut Prose,
    notes: Prose,
    tables: Tables,
    group: Group,
    outer: Vec<Group>,
    formula: Formula,
    /// Text that is not written yet, since one character can span several tokens. Only one of the two holds any.
    bytes: Vec<u8>,
    units: Vec<u16>,
    /// How many characters are still to be passed over after a `\u`.
    stand_ins: usize,
    /// Whether the last token was `{`, and whether it was `\*`.
    is_first: bool,
    is_optional: bool,
    /// The paragraph's heading level, until its first text opens the heading.
    level: Option<u8>,
}

impl<'a> Reader<'a> {
    fn new(body: &'a mut Prose) -> Self {
        Self {
            notes: Prose::new(body.room()),
            body,
            tables: Tables::new(),
            group: Group::FIRST,
            outer: Vec::new(),
            formula: Formula::default(),
            bytes: Vec::new(),
            units: Vec::new(),
            stand_ins: 0,
            is_first: false,
            is_optional: false,
            level: None,
        }
    }

    fn prose(&mut self) -> &mut Prose {
        if self.group.destination == Destination::Notes { &mut self.notes } else { self.body }
    }

    fn take(&mut self, token: Token) {
        match token {
            Token::Newline(_) | Token::ControlBin(_) => return,
            Token::ControlSymbol('*') => return self.is_optional = true,
            Token::StartGroup => {
                self.flush();
                self.outer.push(self.group);
                (self.group.is_math, self.is_first, self.stand_ins) = (false, true, 0);
                return;
            }
            Token::EndGroup => {
                self.flush();
                if self.group.is_math {
                    let in_notes = self.group.destination == Destination::Notes;
                    self.formula.close(if in_notes { &mut self.notes } else { self.body });
                }
                (self.group, self.stand_ins) = (self.outer.pop().unwrap_or(Group::FIRST), 0);
            }
            _ if self.group.destination == Destination::Skipped => {}
            Token::Text(bytes) => self.add_bytes(&bytes),
            Token::ControlWord { name, arg: Some(byte) } if name == "'" => self.add_bytes(&[byte as u8]),
            Token::ControlWord { name, arg: Some(unit) } if name == "u" => {
                if !self.bytes.is_empty() {
                    self.flush();
                }
                self.units.push(unit as u16);
                self.stand_ins = self.group.stand_ins;
            }
            Token::ControlWord { name, arg } if name == "uc" => self.group.format(&name, arg),
            Token::ControlWord { name, arg } => self.control(&name, arg),
            Token::ControlSymbol(sign) => self.control(sign.encode_utf8(&mut [0; 4]), None),
        }
        (self.is_first, self.is_optional) = (false, false);
    }

    fn control(&mut self, word: &str, number: Option<i32>) {
        self.flush();
        let is_stand_in = std::mem::take(&mut self.stand_ins) > 0;
        if let Some(destination) = groups::destination(word, self.is_optional && !self.formula.is_open()) {
            self.group.destination = destination;
            return self.notes.gap(Gap::Line);
        }
        // An equation's words are the names of the elements in a DOCX, after an `m`.
        if self.is_first && (word == "moMath" || self.formula.is_open() && word.starts_with('m')) {
            self.group.is_math = true;
            return self.formula.open(if word == "mr" { "r" } else { &word[1..] });
        }
        self.group.format(word, number);
        let (number, font) = (number.unwrap_or(0), self.group.font.unwrap_or(0));
        match (self.group.destination, word) {
            (_, "ansicpg") => self.tables.encoding = tables::code_page(number).unwrap_or(self.tables.encoding),
            (_, "mac") => self.tables.encoding = encoding_rs::MACINTOSH,
            (_, "deff") => self.tables.default_font = number,
            (Destination::Fonts, "fcharset") => {
                self.tables.fonts.entry(font).or_default().encoding = tables::character_set(number)
            }
            (Destination::Fonts, "cpg") => {
                self.tables.fonts.entry(font).or_default().encoding = tables::code_page(number)
            }
            (Destination::Body, "pard") => self.level = None,
            (Destination::Body, "s") => self.level = self.tables.heading_level(number),
            (Destination::Body, "outlinelevel") => self.level = (0..9).contains(&number).then(|| number as u8 + 1),
            (Destination::Body | Destination::Notes, _) => self.lay_out(word, is_stand_in),
            _ => {}
        }
    }

    fn lay_out(&mut self, word: &str, is_stand_in: bool) {
        match word {
            "par" | "\n" | "\r" | "sect" | "page" => {
                self.prose().close_heading();
                self.prose().gap(Gap::Line);
            }
            "line" | "column" => self.prose().gap(Gap::Line),
            "row" | "nestrow" => self.prose().gap(Gap::Row),
            "cell" | "nestcell" => self.prose().end_cell(),
            "chftn" => self.prose().gap(Gap::Apart),
            "object" => self.prose().unread.parts += 1,
            _ => groups::character(word).filter(|_| !is_stand_in).into_iter().for_each(|text| self.write(text)),
        }
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        let passed = self.stand_ins.min(bytes.len());
        self.stand_ins -= passed;
        if passed < bytes.len() && !self.units.is_empty() {
            self.flush();
        }
        self.bytes.extend(&bytes[passed..]);
    }

    fn flush(&mut self) {
        if self.bytes.is_empty() && self.units.is_empty() {
            return;
        }
        let font = self.tables.font(self.group.font);
        let symbolic =
            font.map(|font| font.name.trim_end_matches(';').to_owned()).filter(|name| symbol::is_symbolic(name));
        let encoding = font.and_then(|font| font.encoding).unwrap_or(self.tables.encoding);
        let (bytes, units) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.units));
        let text = String::from_utf16_lossy(&units) + &encoding.decode_without_bom_handling(&bytes).0;
        match (self.group.destination, symbolic) {
            (Destination::Fonts, _) => self.tables.fonts.entry(self.group.font.unwrap_or(0)).or_default().name += &text,
            (Destination::Styles, _) => *self.tables.style_names.entry(self.group.style).or_default() += &text,
            (Destination::Body | Destination::Notes, Some(font)) if !self.group.is_hidden && !self.group.is_deleted => {
                let codes = units.into_iter().map(u32::from).chain(bytes.into_iter().map(u32::from));
                codes.for_each(|code| symbol::write(&font, code, self.prose()));
            }
            (Destination::Body | Destination::Notes, _) => self.write(&text),
            _ => {}
        }
    }

    fn write(&mut self, text: &str) {
        if self.group.is_hidden || self.group.is_deleted {
            return;
        }
        if self.formula.is_open() {
            return self.formula.text(text);
        }
        if let Some(level) = self.level.take_if(|_| self.group.destination == Destination::Body) {
            self.body.open_heading(level);
        }
        self.prose().script = self.group.script;
        self.prose().words(text);
    }
}
