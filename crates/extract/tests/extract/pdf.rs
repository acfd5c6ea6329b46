use custody_extract::{
    Failure,
    samples::{self, Extras},
};

use crate::*;

#[tokio::test]
async fn each_page_with_text_is_a_section() {
    let extracted = read("REPORT.PDF", samples::pdf(&["Café (prices)\nrose by 5 €", "", "The end"])).await;
    assert_eq!(outline(&extracted), [("", "Café (prices)\nrose by 5 €"), ("", "The end")]);
    assert_eq!(pages(&extracted), [Some(1), Some(3)]);
}

#[tokio::test]
async fn words_and_lines_are_told_from_where_glyphs_fall() {
    for (operators, text) in [
        ("[(W) 80 (ide) -300 (gap)] TJ", "Wide gap"),
        ("(one) Tj (two) '", "one\ntwo"),
        ("(x) Tj 4 Ts (2) Tj", "x^2"),
        ("(Ghent) Tj 4 Ts /F1 7 Tf (14) Tj 0 Ts /F1 12 Tf (, CO) Tj -2 Ts /F1 7 Tf (2) Tj", "Ghent^14, CO2"),
        ("4 Ts /F1 7 Tf (3) Tj 0 Ts /F1 12 Tf (Ibid) Tj", "3 Ibid"),
        ("3 Tc (BOARD OF TRADE) Tj", "BOARD OF TRADE"),
        ("[(so) -600 (s) -250 (p) -250 (r) -250 (e) -250 (a) -250 (d) -600 (out)] TJ", "so spread out"),
        ("[(1) -300 (2) -300 (3) -300 (4) -300 (5)] TJ", "1 2 3 4 5"),
        ("[(no ro ) 278 (om)] TJ", "no room"),
        ("(Bold) Tj 0.4 0 Td (Bold) Tj", "Bold"),
        ("(3) Tj /F1 7 Tf 7 5 Td (1) Tj 0 -9 Td (4) Tj /F1 12 Tf 4 4 Td ( cups) Tj", "3 1/4 cups"),
        ("[(o) 540 (o) (k) 490 (k)] TJ", "ok"),
        (r"[(f) (\250) 440 (ur)] TJ", "für"),
        ("/Span << /ActualText (sixty) >> BDC (LX) Tj EMC ( days) Tj", "sixty days"),
        (
            "(a deliv-) Tj (ery, a delivery, a long-) ' (term plan -) ' (soon) '",
            "a delivery, a delivery, a long-term plan -\nsoon",
        ),
        ("0 1 -1 0 300 300 Tm (on its) Tj ( side) Tj T* (too) Tj", "on its side\ntoo"),
        ("2 Tr (outlined) Tj", "outlined"),
        ("3 Tr (recognized in a scan) Tj", "recognized in a scan"),
    ] {
        let file = samples::pdf_from_operators(&format!("BT /F1 12 Tf 14 TL 72 720 Td {operators} ET"));
        assert_eq!(read("a.pdf", file).await.text, text);
    }
}

#[tokio::test]
async fn a_scan_has_no_text() {
    let picture = samples::pdf_from_operators(samples::SCAN);
    assert_eq!(failure("scan.pdf", picture).await, Failure::NoText);
    assert_eq!(failure("scan.pdf", samples::pdf(&["", ""])).await, Failure::NoText);
}

#[tokio::test]
async fn only_a_users_password_keeps_a_pdf_closed() {
    assert_eq!(read("a.pdf", samples::pdf_with_password("do not print", "")).await.text, "do not print");
    assert_eq!(failure("a.pdf", samples::encrypted_pdf()).await, Failure::Encrypted);
}

#[tokio::test]
async fn what_is_not_a_pdf_is_malformed() {
    assert_eq!(failure("a.pdf", "<html>Sign in</html>").await, Failure::Malformed);
    assert_eq!(failure("a.pdf", &samples::pdf(&["cut short"])[..40]).await, Failure::Malformed);
}

#[tokio::test]
async fn arabic_and_hebrew_are_read_from_the_right() {
    for (letters, operators, shown) in [
        (&["ם", "ו", "ל", "ש", " ", "ב", "ר"][..], "(fgeabcd) Tj", "שלום רב"),
        // Drawn in the order that it is read, with steps to the left.
        (&["ש", "ל", "ו", "ם"], "[(a) 1000 (b) 1000 (c) 1000 (d)] TJ", "שלום"),
        // A number and a Latin word keep their own direction.
        (&["ת", "י", "ב", " ", "2", "5", "A", "I"], "(ghdabcdefdabc) Tj", "בית 25 בית AI"),
        // The joined forms of letters, and a ligature of two.
        (&["\u{fee1}", "\u{fefc}", "\u{feb3}"], "(abc) Tj", "سلام"),
    ] {
        let page = format!("BT /F2 12 Tf 300 720 Td {operators} ET");
        assert_eq!(text("a.pdf", samples::pdf_with(&[&page], &Extras { letters, ..Extras::default() })).await, shown);
    }
}

#[tokio::test]
async fn a_field_is_read_although_the_file_does_not_draw_it() {
    let page = r"/Annots [
        << /Subtype /Widget /V (Troms\370) >>
        << /Subtype /Widget /Parent << /V <FEFF014100F30064017A> >> >>
        << /Subtype /Widget /V (no) /Opt [[(se) (Sweden)] [(no) (Norway)]] >>
        << /Subtype /Widget /V (hidden) /F 2 >>
        << /Subtype /Widget /V (password) /Ff 8192 >>
        << /Subtype /Widget /T (Return) /AS /Yes >> << /Subtype /Widget /T (Sleeper) /AS /Off >>
        << /Subtype /Text /Contents (Check this) >>]";
    let file = samples::pdf_with(&["BT /F1 12 Tf (From:) Tj ET"], &Extras { page, ..Extras::default() });
    assert_eq!(text("a.pdf", file).await, "From:\nTromsø\nŁódź\nNorway\n☒ Return: Yes\nCheck this");
}

#[tokio::test]
async fn scanned_pages_unknown_glyphs_and_attachments_are_counted() {
    let words = "BT /F1 12 Tf (Minutes) Tj /F2 12 Tf <0102> Tj ET";
    let stamped = format!("{} BT /F1 12 Tf ({}) Tj ET", samples::SCAN, "Filed 4 May, page 3 of 9. ".repeat(6));
    let recognized = format!("{} BT /F1 12 Tf 3 Tr ({}) Tj ET", samples::SCAN, "read by OCR ".repeat(9));
    let catalog = "/Names << /EmbeddedFiles << /Names [(a.xml) << >>] >> >>";
    let file =
        samples::pdf_with(&[words, samples::SCAN, &stamped, &recognized, ""], &Extras { catalog, ..Extras::default() });
    assert_eq!(read("a.pdf", file).await.unread, Unread { picture_pages: 2, characters: 2, parts: 1, formulas: 0 });
}
