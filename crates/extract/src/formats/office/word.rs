//! DOCX, by heading, and then what stands around its body.

use super::{links::Links, word_body, word_styles::Styles};
use crate::{Failure, formats::package::Package, prose::Prose};

/// The kinds of part that follow the body, with their headings.
const AROUND: [(&str, &str); 5] = [
    ("footnotes", "Footnotes"),
    ("endnotes", "Endnotes"),
    ("comments", "Comments"),
    ("header", "Headers"),
    ("footer", "Footers"),
];

pub fn read(package: &Package, main: &str, prose: &mut Prose) -> Result<(), Failure> {
    let links = Links::of(package, main)?;
    let styles = links.parts("styles").next().map(|part| Styles::read(package, part)).transpose()?.unwrap_or_default();
    word_body::read(package, main, &styles, prose)?;
    for (kind, heading) in AROUND {
        prose.section(None, heading);
        links.parts(kind).try_for_each(|part| word_body::read(package, part, &styles, prose))?;
    }
    prose.section(None, "");
    links.read_embedded(package, prose)
}
