use custody_extract::{Failure, samples};

use crate::*;

fn paragraph(style: &str, text: &str) -> String {
    format!(r#"<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"#)
}

#[tokio::test]
async fn a_document_is_divided_by_heading() {
    let file = samples::docx(&[("", "Preface"), ("R&D", "1 < 2"), ("Sales", "Up")]);
    assert_eq!(outline(&read("A.DOCX", file).await), [("", "Preface"), ("R&D", "R&D\n1 < 2"), ("Sales", "Sales\nUp")]);
}

#[tokio::test]
async fn a_heading_is_known_by_its_styles_name_ancestor_or_level() {
    let styles = r#"<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>
        <w:style w:styleId="Mine"><w:name w:val="Mine"/><w:basedOn w:val="berschrift1"/></w:style>
        <w:style w:styleId="Sub"><w:pPr><w:outlineLvl w:val="1"/></w:pPr></w:style>
        <w:style w:styleId="Toc"><w:basedOn w:val="berschrift1"/><w:pPr><w:outlineLvl w:val="9"/></w:pPr></w:style>
        <w:style w:styleId="Loop"><w:basedOn w:val="Loop"/></w:style>"#;
    let body = [("berschrift1", "A"), ("Sub", "B"), ("Toc", "no"), ("Loop", "no"), ("Mine", "C")];
    let body = body.map(|(style, text)| paragraph(style, text)).concat()
        + r#"<w:p><w:pPr><w:outlineLvl w:val="2"/></w:pPr><w:r><w:t>D</w:t></w:r></w:p>"#;
    assert_eq!(
        headings(&read("a.docx", samples::docx_from_xml(&body, styles, "")).await),
        ["A", "A > B", "C", "C > D"]
    );
}

#[tokio::test]
async fn tables_and_footnotes_are_read_and_deletions_are_not() {
    let cell = |text| format!("<w:tc>{}</w:tc>", paragraph("Normal", text));
    let row = |left, right| format!("<w:tr>{}{}</w:tr>", cell(left), cell(right));
    let body = format!(
        "<w:p><w:r><w:t>Pay</w:t><w:tab/></w:r><w:del><w:r><w:delText>ten</w:delText><w:br/></w:r></w:del>\
         <w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom><w:r><w:instrText>PAGE</w:instrText></w:r>\
         <w:ins><w:r><w:t>twen</w:t></w:r></w:ins><w:r><w:t>t&#121;</w:t></w:r></w:p><w:tbl>{}{}</w:tbl>",
        row("Name", "Size"),
        row("core", "2"),
    );
    let footnotes = format!("<w:footnote>{}</w:footnote>", paragraph("Normal", "Before tax"));
    assert_eq!(
        outline(&read("a.docx", samples::docx_from_xml(&body, "", &footnotes)).await),
        [("", "Pay twenty\nName\tSize\ncore\t2"), ("Footnotes", "Before tax")]
    );
}

#[tokio::test]
async fn a_document_that_cannot_be_read_says_why() {
    let container = |stream| [&b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"[..], &utf16(stream, u16::to_le_bytes)].concat();
    assert_eq!(failure("a.docx", container("EncryptedPackage")).await, Failure::Encrypted);
    assert_eq!(failure("a.docx", container("WordDocument")).await, Failure::UnknownFormat);
    assert_eq!(failure("a.docx", samples::docx(&[("", " ")])).await, Failure::NoText);
    assert_eq!(failure("a.docx", &samples::docx(&[("Cut", "short")])[..500]).await, Failure::Malformed);
    assert_eq!(failure("a.docx", samples::docx_from_xml("<w:p></w:r>", "", "")).await, Failure::Malformed);
}

#[tokio::test]
async fn a_bomb_is_too_large_whether_it_holds_text_or_markup() {
    let bomb = samples::docx_bomb(2 * CAPS.text_bytes);
    assert!(bomb.len() < CAPS.text_bytes / 50);
    assert_eq!(failure("a.docx", bomb).await, Failure::TooLarge);

    let markup = samples::docx_from_xml(&"<w:p/>".repeat(2 << 20), "", "");
    assert_eq!(read_within(Caps { text_bytes: 1000, ..CAPS }, "a.docx", markup).await, Err(Failure::TooLarge));
}
