//! Redacts a document's text, and cuts its sections into passages short enough for the embedding model to read in full.

use std::{collections::HashMap, ops::Range};

use custody_extract::{Extracted, Section, Unescaped};
use custody_redact::MARKER_OPENING;
use custody_runtime::input::redaction::{Authored, Boundary, Redacted};
use uuid::Uuid;

use super::passages::{PASSAGE_BYTES, Passage, searchable, split};
use crate::embedding::Encoder;

/// A passage this short is not split further, however much length its heading adds.
const LEAST_BYTES: usize = 64;

pub struct Cut {
    /// The text is redacted before it is cut, since a secret can lie across a cut.
    text: Redacted<Authored>,
    /// The heading and the page of each section.
    sections: Vec<(Redacted<Authored>, i32)>,
    /// Each passage's section and its range in `text`.
    pieces: Vec<(usize, Range<usize>)>,
    has_escapes: bool,
    owner: Uuid,
}

impl Cut {
    pub fn new(extracted: Extracted, owner: Uuid, boundary: &Boundary<Authored>, encoder: Option<&Encoder>) -> Self {
        let text = boundary.redact(&extracted.text);
        let found = HashMap::from_iter(text.spans().map(|span| (extracted.text[span.range].trim(), span.name)));
        let mut sections = Vec::new();
        let mut pieces = Vec::new();
        for (number, Section { range, page, heading }) in extracted.sections.into_iter().enumerate() {
            let heading = boundary.redact(&without(&found, &heading));
            let fits =
                |piece: &str| encoder.is_none_or(|encoder| encoder.reads_whole(&searchable(heading.as_str(), piece)));
            let range = text.offset_of(range.start)..text.offset_of(range.end);
            if extracted.has_escapes {
                let mut plain = Unescaped::new(&text.as_str()[range.clone()]);
                let words = std::mem::take(&mut plain.text);
                cut(&words, 0..words.len(), PASSAGE_BYTES, &fits, &mut |piece| {
                    let [start, end] = [piece.start, piece.end].map(|at| range.start + plain.source_offset(at));
                    pieces.push((number, start..end));
                });
            } else {
                cut(text.as_str(), range, PASSAGE_BYTES, &fits, &mut |piece| pieces.push((number, piece)));
            }
            sections.push((heading, page.unwrap_or_default() as i32));
        }
        Self { text, sections, pieces, has_escapes: extracted.has_escapes, owner }
    }

    pub fn rules_version(&self) -> i32 {
        self.text.rules_version()
    }

    pub fn count(&self) -> usize {
        self.pieces.len()
    }

    /// Makes the passage at this position. It leaves out the document's title, which not every reader may know.
    pub fn passage(&self, at: usize) -> Passage {
        let (section, range) = &self.pieces[at];
        let (heading, page) = &self.sections[*section];
        Passage::of_document(at as i64 + 1, self.owner, heading, &self.text, range.clone(), *page, self.has_escapes)
    }
}

/// Puts a marker in place of each title or column of a heading that is among the values `found` in the text. A table's
/// first row is its heading, and there a password no longer stands beside the label that gave it away.
fn without(found: &HashMap<&str, &str>, heading: &str) -> String {
    let marked =
        |name: &str| found.get(name).map_or_else(|| name.to_owned(), |kind| format!("{MARKER_OPENING}{kind}]"));
    let columns = |title: &str| Vec::from_iter(title.split(", ").map(marked)).join(", ");
    Vec::from_iter(heading.split(" > ").map(columns)).join(" > ")
}

fn cut(
    text: &str,
    range: Range<usize>,
    most: usize,
    fits: &impl Fn(&str) -> bool,
    found: &mut impl FnMut(Range<usize>),
) {
    for piece in split(text[range].trim(), most) {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        if piece.len() <= LEAST_BYTES || fits(piece) {
            found(start..start + piece.len());
        } else {
            cut(text, start..start + piece.len(), piece.len() * 2 / 3, fits, found);
        }
    }
}

#[cfg(test)]
mod tests {
    use custody_runtime::input::redaction::Redactor;

    use super::*;
    use crate::index::passages::{DocumentPlace, Source};

    #[test]
    fn a_piece_that_does_not_fit_is_cut_again_and_no_word_is_lost() {
        let text = "会議 は 明日。 ".repeat(300);
        let mut pieces = Vec::new();
        cut(&text, 0..text.len(), PASSAGE_BYTES, &|piece| piece.chars().count() <= 100, &mut |range| {
            pieces.push(&text[range])
        });
        assert!(pieces.iter().all(|piece| piece.chars().count() <= 100) && pieces.len() < 60);
        assert_eq!(pieces.concat().replace(' ', ""), text.replace(' ', ""));
    }

    #[test]
    fn a_password_in_a_tables_first_row_is_not_in_its_heading() {
        let text = "Password\tTr0ub4dor&3\nUser\tkim".to_owned();
        let section = Section { range: 0..text.len(), page: None, heading: "Wi-Fi > Password, Tr0ub4dor&3".into() };
        let extracted = Extracted { sections: vec![section], text, ..Default::default() };
        let cut = Cut::new(extracted, Uuid::nil(), &Redactor::compile(&Default::default()).unwrap().authored, None);
        assert_eq!(cut.passage(0).label(), "Wi-Fi > Password, [REDACTED:secret]");
    }

    #[test]
    fn offsets_count_in_the_text_before_redaction() {
        let text = "password=hunter22hunter22hunter22hunter22\n\nsecond".to_owned();
        let section = |range| Section { range, page: None, heading: String::new() };
        let extracted =
            Extracted { sections: vec![section(0..43), section(43..text.len())], text, ..Default::default() };
        let cut = Cut::new(extracted, Uuid::nil(), &Redactor::compile(&Default::default()).unwrap().authored, None);
        let found = [0, 1].map(|at| cut.passage(at)).map(|passage| (passage.text().to_owned(), passage.source));
        let expected = [("password=[REDACTED:secret]", [0, 0, 41]), ("second", [0, 43, 49])];
        assert!(
            found
                == expected.map(|(text, [page, start, end])| (
                    text.to_owned(),
                    Source::Document(DocumentPlace { page, start, end })
                ))
        );
    }
}
