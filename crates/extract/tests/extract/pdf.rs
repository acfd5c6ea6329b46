use custody_extract::{Failure, samples};

use crate::*;

#[tokio::test]
async fn each_page_with_text_is_a_section() {
    let extracted = read("REPORT.PDF", samples::pdf(&["Café (prices)\nrose by 5 €", "", "The end"])).await;
    assert_eq!(outline(&extracted), [("", "Café (prices)\nrose by 5 €"), ("", "The end")]);
    assert_eq!(extracted.sections.iter().map(|section| section.page).collect::<Vec<_>>(), [Some(1), Some(3)]);
}

#[tokio::test]
async fn words_and_lines_are_told_from_where_glyphs_fall() {
    for (operators, text) in [
        ("[(W) 80 (ide) -300 (gap)] TJ", "Wide gap"),
        ("(one) Tj (two) '", "one\ntwo"),
        ("(x) Tj 4 Ts (2) Tj", "x2"),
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
    let picture = samples::pdf_from_operators("612 0 0 792 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G ID abcd EI");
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
