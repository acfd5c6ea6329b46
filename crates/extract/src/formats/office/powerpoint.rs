//! PPTX, by slide, each with its speaker's notes. A hidden slide keeps its number, and is not read.

use super::{drawing, links::Links};
use crate::{
    Failure,
    formats::package::{Node, Package, attribute},
    prose::{Gap, Prose},
};

pub fn read(package: &Package, main: &str, prose: &mut Prose) -> Result<(), Failure> {
    let links = Links::of(package, main)?;
    let mut slides = Vec::new();
    package.scan(main, |node| match node {
        // A section lists its slides again, with no link.
        Node::Open(b"sldId", tag) if tag.attributes().count() > 1 => slides.extend(attribute(tag, b"id")),
        _ => {}
    })?;
    for (number, id) in (1..).zip(slides) {
        let Some(part) = links.part(&id) else {
            prose.unread.parts += 1;
            continue;
        };
        let mut slide = Prose::new(prose.room());
        let drawing = drawing::read(package, part, &mut slide)?;
        if drawing.is_hidden {
            continue;
        }
        slide.unread.picture_pages += usize::from(drawing.has_picture && slide.text().is_empty());
        let links = Links::of(package, part)?;
        for notes in links.parts("notesSlide") {
            slide.gap(Gap::Row);
            drawing::read(package, notes, &mut slide)?;
        }
        links.read_embedded(package, &mut slide)?;
        prose.append(Some(number), &drawing.title, slide);
        prose.check_size()?;
    }
    Ok(())
}
