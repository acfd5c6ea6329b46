//! Markdown, by heading.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::text::with_line_feeds;
use crate::outline::Outline;

pub fn outline(text: &str) -> Outline {
    let text = with_line_feeds(text);
    // Without the metadata option, the `---` that closes front matter would be read as a heading's underline.
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_HEADING_ATTRIBUTES;
    let mut outline = Outline::default();
    let mut title: Option<String> = None;
    let mut depth = 0;
    for (event, range) in Parser::new_ext(&text, options).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                // A heading in a quotation or a list is not the document's own.
                if depth == 0 && matches!(tag, Tag::Heading { .. }) {
                    title = Some(String::new());
                }
                depth += 1;
            }
            Event::End(tag) => {
                depth -= 1;
                if let TagEnd::Heading(level) = tag
                    && let Some(title) = title.take()
                {
                    outline.heading(range.start, level as u8, &title);
                }
            }
            Event::Text(words) | Event::Code(words) => title.iter_mut().for_each(|title| title.push_str(&words)),
            Event::SoftBreak | Event::HardBreak => title.iter_mut().for_each(|title| title.push(' ')),
            _ => {}
        }
    }
    outline
}
