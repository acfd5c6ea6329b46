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

fn run(properties: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>")
}

#[tokio::test]
async fn a_run_is_raised_hidden_or_a_symbol_by_its_own_properties_or_its_style() {
    let styles = r#"<w:style w:styleId="Up"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>
        <w:style w:styleId="Gone"><w:rPr><w:vanish/></w:rPr></w:style>
        <w:style w:styleId="Answer"><w:basedOn w:val="Gone"/></w:style>"#;
    let plain = |text| run("", text);
    for (runs, shown) in [
        ([plain("2"), run(r#"<w:vertAlign w:val="superscript"/>"#, "8"), plain("ways")], "2^8 ways"),
        ([plain("2"), run(r#"<w:position w:val="8"/>"#, "8"), plain("")], "2^8"),
        ([run("<w:strike/>", "30"), plain("2"), run(r#"<w:strike w:val="0"/>"#, "5")], "30 25"),
        ([plain("Ghent"), run(r#"<w:rStyle w:val="Up"/>"#, "4"), plain(".")], "Ghent^4."),
        ([plain("yes"), run("<w:vanish/>", "no"), run(r#"<w:vanish w:val="0"/>"#, " too")], "yes too"),
        (
            [
                plain("yes"),
                run(r#"<w:rStyle w:val="Answer"/>"#, "no"),
                run("<w:rPrChange><w:vanish/></w:rPrChange>", "!"),
            ],
            "yes!",
        ),
        (
            [
                r#"<w:pPr><w:pStyle w:val="Gone"/></w:pPr>"#.into(),
                plain("no"),
                run(r#"<w:vanish w:val="false"/>"#, "yes"),
            ],
            "yes",
        ),
        (["<w:pPr><w:rPr><w:vanish/></w:rPr></w:pPr>".into(), plain("only the mark"), plain("")], "only the mark"),
        ([plain("5 "), r#"<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>"#.into(), plain("g")], "5 μg"),
        ([plain("9 k"), run(r#"<w:rFonts w:ascii="Symbol"/>"#, "W±"), plain("1")], "9 kΩ±1"),
    ] {
        assert_eq!(
            text("a.docx", samples::docx_from_xml(&format!("<w:p>{}</w:p>", runs.concat()), styles, "")).await,
            shown
        );
    }
}

#[tokio::test]
async fn an_equation_is_written_on_one_line() {
    let part = |name: &str, text: &str| format!("<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>");
    let of = |name: &str, parts: [String; 2]| format!("<m:{name}>{}</m:{name}>", parts.concat());
    for (equation, shown) in [
        (of("f", [part("num", "3"), part("den", "4")]), "2 3/4 cups"),
        (of("f", [part("num", "a+b"), part("den", "c")]), "2(a+b)/c cups"),
        (of("sSup", [part("e", "10"), part("sup", "-3")]), "2 10^-3 cups"),
        (of("rad", ["<m:deg/>".into(), part("e", "5")]), "2√5 cups"),
        (of("d", [r#"<m:dPr><m:begChr m:val="["/></m:dPr>"#.into(), part("e", "x")]), "2[x) cups"),
    ] {
        let body = format!("<w:p>{}<m:oMath>{equation}</m:oMath>{}</w:p>", run("", "2"), run("", " cups"));
        assert_eq!(text("a.docx", samples::docx_from_xml(&body, "", "")).await, shown);
    }
}

#[tokio::test]
async fn a_forms_choices_and_what_stands_around_the_body_are_read() {
    let field = |data: &str| format!("<w:r><w:fldChar><w:ffData>{data}</w:ffData></w:fldChar></w:r>");
    let list =
        field(r#"<w:ddList><w:result w:val="1"/><w:listEntry w:val="Bus"/><w:listEntry w:val="Train"/></w:ddList>"#);
    let tick = field(r#"<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>"#);
    let links = [("header", "h.xml"), ("comments", "../c.xml"), ("aFChunk", "more.html"), ("oleObject", "o.bin")];
    let file = samples::zip(&[
        ("_rels/.rels", &samples::relationships(&[("officeDocument", "word/main.xml")])),
        ("word/main.xml", &format!("<w:document><w:p>{list}{tick}</w:p></w:document>")),
        ("word/_rels/main.xml.rels", &samples::relationships(&links)),
        ("word/H.xml", &format!("<w:hdr>{}</w:hdr>", paragraph("Normal", "Draft"))),
        ("c.xml", &format!("<w:comments>{}</w:comments>", paragraph("Normal", "Too dear"))),
        ("word/more.html", "<p>Pasted"),
        ("word/o.bin", "\0\0"),
    ]);
    let extracted = read("a.docx", file).await;
    assert_eq!(
        outline(&extracted),
        [("", "Train☒"), ("Comments", "Too dear"), ("Headers", "Draft"), ("more.html", "Pasted")]
    );
    assert_eq!(extracted.unread, Unread { parts: 1, ..Unread::default() });
}

#[tokio::test]
async fn a_merged_cell_keeps_its_columns_and_a_picture_of_a_page_is_counted() {
    let cell = |span: u8, text| format!(r#"<w:tc><w:gridSpan w:val="{span}"/>{}</w:tc>"#, paragraph("Normal", text));
    let picture = |height: u32| format!(r#"<w:drawing><wp:extent cx="5500000" cy="{height}"/><pic:pic/></w:drawing>"#);
    let body = format!("<w:tr>{}{}</w:tr>{}{}", cell(2, "Total"), cell(1, "7"), picture(7_700_000), picture(3_000_000));
    let extracted = read("a.docx", samples::docx_from_xml(&body, "", "")).await;
    assert_eq!((&*extracted.text, extracted.unread.picture_pages), ("Total\t\t7", 1));
}
