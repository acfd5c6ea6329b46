use std::io::{Cursor, Write};

use quick_xml::escape::escape;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

const WORD: &str = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main""#;
const SCHEMAS: &str = "http://schemas.openxmlformats.org";
const HEADING_STYLE: &str = r#"<w:style w:type="paragraph" w:styleId="Heading1"><w:name w:val="heading 1"/></w:style>"#;

/// Each section is a heading, which may be empty, and a paragraph.
pub fn docx(sections: &[(&str, &str)]) -> Vec<u8> {
    let run = |text: &str| format!(r#"<w:r><w:t xml:space="preserve">{}</w:t></w:r>"#, escape(text));
    let section = |(heading, paragraph): &(&str, &str)| {
        format!(
            r#"<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{}</w:p><w:p>{}</w:p>"#,
            run(heading),
            run(paragraph)
        )
    };
    docx_from_xml(&sections.iter().map(section).collect::<String>(), HEADING_STYLE, "")
}

/// A small file that holds at least `expanded_bytes` of text.
pub fn docx_bomb(expanded_bytes: usize) -> Vec<u8> {
    let text = "boom".repeat(16 << 10);
    let paragraph = format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>");
    package(&paragraph, expanded_bytes.div_ceil(text.len()), "", "")
}

/// Takes what goes inside `w:body`, `w:styles` and `w:footnotes`.
pub fn docx_from_xml(body: &str, styles: &str, footnotes: &str) -> Vec<u8> {
    package(body, 1, styles, footnotes)
}

/// Builds a ZIP archive from the name and the content of each part.
pub fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    zip_of_pieces(parts.iter().map(|(name, content)| (*name, vec![*content])))
}

fn zip_of_pieces<'a>(parts: impl IntoIterator<Item = (&'a str, Vec<&'a str>)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    for (name, pieces) in parts {
        zip.start_file(name, options).expect("memory takes any write");
        pieces.iter().for_each(|piece| zip.write_all(piece.as_bytes()).expect("memory takes any write"));
    }
    zip.finish().expect("memory takes any write").into_inner()
}

fn package(body: &str, repeats: usize, styles: &str, footnotes: &str) -> Vec<u8> {
    let opening = format!("<w:document {WORD}><w:body>");
    zip_of_pieces([
        ("[Content_Types].xml", vec![&*content_types()]),
        ("_rels/.rels", vec![&relationships(&[("officeDocument", "word/document.xml")])]),
        (
            "word/_rels/document.xml.rels",
            vec![&relationships(&[("styles", "styles.xml"), ("footnotes", "footnotes.xml")])],
        ),
        ("word/styles.xml", vec![&format!("<w:styles {WORD}>{styles}</w:styles>")]),
        ("word/footnotes.xml", vec![&format!("<w:footnotes {WORD}>{footnotes}</w:footnotes>")]),
        ("word/document.xml", [vec![opening.as_str()], vec![body; repeats], vec!["</w:body></w:document>"]].concat()),
    ])
}

fn content_types() -> String {
    let office = "application/vnd.openxmlformats";
    let parts =
        [("document", "document.main"), ("styles", "styles"), ("footnotes", "footnotes")].map(|(part, kind)| {
            let media_type = format!("{office}-officedocument.wordprocessingml.{kind}+xml");
            format!(r#"<Override PartName="/word/{part}.xml" ContentType="{media_type}"/>"#)
        });
    let rels = format!(r#"<Default Extension="rels" ContentType="{office}-package.relationships+xml"/>"#);
    format!(r#"<Types xmlns="{SCHEMAS}/package/2006/content-types">{rels}{}</Types>"#, parts.concat())
}

/// Builds the list of what a part links to, from the kind and the target of each link. A link's id is its target.
pub fn relationships(targets: &[(&str, &str)]) -> String {
    let one = |(kind, target): &(&str, &str)| {
        let uri = format!("{SCHEMAS}/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationship Id="{target}" Type="{uri}" Target="{target}"/>"#)
    };
    let all: String = targets.iter().map(one).collect();
    format!(r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{all}</Relationships>"#)
}
