use super::{relationships, zip};

/// Builds a workbook from each sheet's attributes, such as `name="Costs"`, and what goes inside its `sheetData`.
/// `strings` goes inside `sst`, and `styles` inside `styleSheet`.
pub fn xlsx(sheets: &[(&str, &str)], strings: &str, styles: &str) -> Vec<u8> {
    let listed = |(attributes, _): &(&str, &str), part: &str| format!(r#"<sheet {attributes} r:id="{part}"/>"#);
    let whole = |(_, rows): &(&str, &str)| format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let more =
        [("sharedStrings", format!("<sst>{strings}</sst>")), ("styles", format!("<styleSheet>{styles}</styleSheet>"))];
    package("workbook", sheets, listed, whole, &more)
}

/// Builds a presentation from each slide's attributes and what goes inside it.
pub fn pptx(slides: &[(&str, &str)]) -> Vec<u8> {
    let listed = |_: &(&str, &str), part: &str| format!(r#"<p:sldId id="256" r:id="{part}"/>"#);
    package("presentation", slides, listed, |(attributes, shapes)| format!("<p:sld {attributes}>{shapes}</p:sld>"), &[])
}

/// Builds an OpenDocument file from what goes inside its automatic styles and its body.
pub fn odf(styles: &str, body: &str) -> Vec<u8> {
    let styles = format!("<office:automatic-styles>{styles}</office:automatic-styles>");
    zip(&[(
        "content.xml",
        &format!("<office:document-content>{styles}<office:body>{body}</office:body></office:document-content>"),
    )])
}

/// The parts are named backwards, so that only the list in `root` gives their order.
fn package<T>(
    root: &str,
    pages: &[T],
    listed: impl Fn(&T, &str) -> String,
    whole: impl Fn(&T) -> String,
    more: &[(&str, String)],
) -> Vec<u8> {
    let names = Vec::from_iter((0..pages.len()).rev().map(|number| format!("page{number}.xml")));
    let list = String::from_iter(pages.iter().zip(&names).map(|(page, name)| listed(page, name)));
    let links = names.iter().map(|name| ("page", name.as_str())).chain(more.iter().map(|(kind, _)| (*kind, *kind)));
    let mut parts = vec![
        ("_rels/.rels", relationships(&[("officeDocument", "/main.xml")])),
        ("main.xml", format!("<{root}>{list}</{root}>")),
        ("_rels/main.xml.rels", relationships(&Vec::from_iter(links))),
    ];
    parts.extend(names.iter().zip(pages).map(|(name, page)| (name.as_str(), whole(page))).chain(more.iter().cloned()));
    zip(&Vec::from_iter(parts.iter().map(|(name, content)| (*name, content.as_str()))))
}
