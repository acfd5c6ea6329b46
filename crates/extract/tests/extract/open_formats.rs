//! OpenDocument and EPUB.

use custody_extract::samples;

use crate::*;

const STYLES: &str = r#"<style:style style:name="Up"><style:text-properties style:text-position="super 58%"/></style:style>
    <style:style style:name="Gone"><style:text-properties text:display="none"/></style:style>
    <style:style style:name="Off"><style:table-properties table:display="false"/></style:style>"#;

pub fn letter() -> Vec<u8> {
    let body = r#"<office:text><text:tracked-changes><text:p>no</text:p></text:tracked-changes>
        <text:h text:outline-level="1">Terms</text:h><text:h text:outline-level="2">Rent</text:h>
        <text:p>Ghent<text:note><text:note-citation>1</text:note-citation><text:note-body><text:p>A city</text:p></text:note-body>
        </text:note> has<text:s/>10<text:span text:style-name="Up">5</text:span><text:span text:style-name="Gone">no</text:span> homes</text:p>
        </office:text>"#;
    samples::odf(STYLES, body)
}

#[tokio::test]
async fn a_text_is_divided_by_heading_and_its_notes_follow() {
    let expected = [("Terms", "Terms"), ("Terms > Rent", "Rent\nGhent has 10^5 homes"), ("Notes", "A city")];
    assert_eq!(outline(&read("a.odt", letter()).await), expected);
}

#[tokio::test]
async fn a_text_keeps_its_symbols_and_what_is_struck_out_and_counts_a_picture_of_a_page() {
    let styles = r#"<style:style style:name="Greek"><style:text-properties style:font-name="Symbol1"/></style:style>
        <style:style style:name="Old"><style:text-properties style:text-line-through-style="solid"/></style:style>"#;
    let body = r#"<text:p><text:span text:style-name="Old">9</text:span>5 <text:span text:style-name="Greek">m</text:span>g
        <draw:frame svg:width="17cm" svg:height="240mm"><draw:image/><draw:image/></draw:frame></text:p>"#;
    let extracted = read("a.odt", samples::odf(styles, body)).await;
    assert_eq!((&*extracted.text, extracted.unread.picture_pages), ("9 5 μg", 1));
}

#[tokio::test]
async fn a_spreadsheet_repeats_the_cells_that_the_file_gives_once() {
    let cell = |count: u32, text: &str| {
        format!(
            r#"<table:table-cell table:number-columns-repeated="{count}"><text:p>{text}</text:p></table:table-cell>"#
        )
    };
    let row = |count: u32, cells: String| {
        format!(r#"<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>"#)
    };
    let rows = [
        row(1, cell(1, "a") + &cell(2, "") + &cell(1, "d")),
        row(2, cell(2, "7") + &cell(1000, "")),
        row(1_000_000, cell(9, "")),
    ];
    let hidden = format!(r#"<table:table table:style-name="Off">{}</table:table>"#, rows[0]);
    let body = format!(
        r#"<office:spreadsheet>{hidden}<table:table table:name="Stock">{}</table:table></office:spreadsheet>"#,
        rows.concat()
    );
    assert_eq!(outline(&read("a.ods", samples::odf(STYLES, &body)).await), [("Stock > a, d", "a\t\t\td\n7\t7\n7\t7")]);

    let endless =
        format!("<office:spreadsheet><table:table>{}</table:table></office:spreadsheet>", row(u32::MAX, cell(9, "x")));
    assert_eq!(failure("a.ods", samples::odf("", &endless)).await, Failure::TooLarge);
}

#[tokio::test]
async fn a_presentation_is_cited_by_slide() {
    let title = r#"<draw:frame presentation:class="title"><text:p>Plan</text:p></draw:frame>"#;
    let body = format!(
        "<office:presentation><draw:page/><draw:page>{title}<text:p>Ship</text:p></draw:page></office:presentation>"
    );
    let extracted = read("a.odp", samples::odf("", &body)).await;
    assert_eq!((outline(&extracted), pages(&extracted)), (vec![("Plan", "Plan\nShip")], vec![Some(2)]));
}

pub fn book(more: &[(&str, &str)]) -> Vec<u8> {
    let contents = r#"<package><item id="b" href="text/b%20b.xhtml"/><item id="a" href="text/a.xhtml"/>
        <item id="lost" href="lost.xhtml"/><item id="n" href="nav.xhtml" properties="nav"/>
        <itemref idref="b"/><itemref idref="a"/><itemref idref="lost"/></package>"#;
    let parts = [
        ("META-INF/container.xml", r#"<container><rootfile full-path="book/main.opf"/></container>"#),
        ("book/main.opf", contents),
        ("book/nav.xhtml", r#"<nav><a href="text/b%20b.xhtml#top">The <b>Start</b></a></nav>"#),
        ("book/text/a.xhtml", "<h1>The End</h1><p>They&nbsp;left."),
        ("book/text/b b.xhtml", "<title>no</title><p>They came."),
    ];
    samples::zip(&[&parts, more].concat())
}

#[tokio::test]
async fn a_book_is_read_in_the_order_of_its_spine() {
    let extracted = read("a.epub", book(&[])).await;
    assert_eq!(outline(&extracted), [("The Start", "They came."), ("The End", "The End\nThey left.")]);
    assert_eq!(extracted.unread, Unread { parts: 1, ..Unread::default() });
}

#[tokio::test]
async fn a_locked_file_says_so() {
    let locking = |part| book(&[("META-INF/encryption.xml", &format!(r#"<e><CipherReference URI="{part}"/></e>"#))]);
    assert_eq!(failure("a.epub", locking("book/text/a.xhtml")).await, Failure::Encrypted);
    assert_eq!(read("a.epub", locking("book/font.otf")).await.sections.len(), 2);
    let locked = samples::zip(&[("content.xml", "x"), ("META-INF/manifest.xml", "<m><manifest:encryption-data/></m>")]);
    assert_eq!(failure("a.odt", locked).await, Failure::Encrypted);
}
