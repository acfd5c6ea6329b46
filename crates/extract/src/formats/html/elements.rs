//! How a browser shows each element, without the page's style sheets.

use html5gum::StartTag;

use super::Classes;
use crate::prose::{Gap, Script};

pub fn hides(tag: &StartTag<()>) -> bool {
    match tag.name.as_slice() {
        b"script" | b"style" | b"template" | b"noscript" | b"iframe" | b"noembed" | b"noframes" | b"datalist" => true,
        // The pronunciation above a word would otherwise be read in the middle of it.
        b"rt" | b"rp" | b"rtc" => true,
        // Without a tree, we cannot tell where these end: they have no end tag, or may leave it out.
        b"area" | b"base" | b"br" | b"col" | b"embed" | b"hr" | b"img" | b"input" | b"link" | b"meta" | b"source"
        | b"track" | b"wbr" | b"param" | b"html" | b"head" | b"body" | b"caption" | b"colgroup" | b"thead"
        | b"tbody" | b"tfoot" | b"option" | b"optgroup" | b"dd" | b"dt" | b"frame" => false,
        _ => is_marked_hidden(tag),
    }
}

fn is_marked_hidden(tag: &StartTag<()>) -> bool {
    attribute(tag, "hidden").is_some_and(|value| !value.eq_ignore_ascii_case("until-found"))
        // KaTeX draws a formula a second time, beside its MathML.
        || attribute(tag, "class").is_some_and(|class| class == "katex-html")
        || has_style(tag, &["display:none", "visibility:hidden"])
}

/// Whether the start or the end of the element `name` also ends `open`, whose own end tag may be left out.
pub fn is_ended_by(open: &[u8], name: &[u8], is_start: bool) -> bool {
    let is_sibling = is_start && name == open;
    match open {
        b"rt" | b"rp" | b"rtc" => is_sibling || matches!(name, b"ruby" | b"rb") || gap(name) >= Gap::Line,
        b"p" => is_sibling || !matches!(name, b"p" | b"br") && gap(name) >= Gap::Line || heading_level(name).is_some(),
        b"li" => is_sibling || !is_start && matches!(name, b"ul" | b"ol" | b"menu"),
        b"tr" => is_sibling || !is_start && name == b"table",
        b"td" | b"th" => {
            is_start && matches!(name, b"td" | b"th") || matches!(name, b"tr") || !is_start && name == b"table"
        }
        _ => false,
    }
}

pub fn script(tag: &StartTag<()>, classes: &Classes) -> Option<Script> {
    match tag.name.as_slice() {
        b"sup" => Some(Script::Raised),
        b"sub" => Some(Script::Lowered),
        b"del" | b"s" | b"strike" => Some(Script::Struck),
        b"span" | b"a" => {
            let [class, style] = ["class", "style"].map(|name| attribute(tag, name).unwrap_or_default());
            classes.script(&class, &style)
        }
        _ => None,
    }
}

/// Returns what a form's field shows of its value.
pub fn shown_value(tag: &StartTag<()>) -> String {
    let kind = attribute(tag, "type").unwrap_or_default().to_ascii_lowercase();
    match kind.as_str() {
        _ if is_marked_hidden(tag) => String::new(),
        "hidden" | "password" | "image" | "file" => String::new(),
        "checkbox" | "radio" => if attribute(tag, "checked").is_some() { "☒" } else { "☐" }.into(),
        _ => attribute(tag, "value").unwrap_or_default(),
    }
}

/// Returns the mark of a list's option that is chosen.
pub fn choice(tag: &StartTag<()>) -> &'static str {
    if attribute(tag, "selected").is_some() { "☒ " } else { "" }
}

/// Returns how many columns and rows a cell covers.
pub fn spans(tag: &StartTag<()>) -> [usize; 2] {
    ["colspan", "rowspan"]
        .map(|name| attribute(tag, name).and_then(|count| count.trim().parse().ok()).unwrap_or(1).max(1))
}

pub fn heading_level(name: &[u8]) -> Option<u8> {
    match name {
        [b'h', digit @ b'1'..=b'6'] => Some(digit - b'0'),
        _ => None,
    }
}

pub fn gap(name: &[u8]) -> Gap {
    match name {
        b"table" | b"tr" => Gap::Row,
        b"address" | b"article" | b"aside" | b"blockquote" | b"body" | b"br" | b"caption" | b"center" | b"dd"
        | b"details" | b"dialog" | b"div" | b"dl" | b"dt" | b"fieldset" | b"figcaption" | b"figure" | b"footer"
        | b"form" | b"header" | b"hr" | b"legend" | b"li" | b"main" | b"menu" | b"nav" | b"ol" | b"option" | b"p"
        | b"pre" | b"section" | b"summary" | b"textarea" | b"title" | b"ul" | b"td" | b"th" => Gap::Line,
        b"button" | b"img" | b"input" | b"label" | b"select" | b"text" => Gap::Space,
        _ => Gap::None,
    }
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into())
}

/// Whether the element's own `style` has one of these declarations.
fn has_style(tag: &StartTag<()>, wanted: &[&str]) -> bool {
    let style = attribute(tag, "style").unwrap_or_default().replace(char::is_whitespace, "").to_ascii_lowercase();
    style.split(';').any(|declaration| wanted.contains(&declaration.trim_end_matches("!important")))
}
