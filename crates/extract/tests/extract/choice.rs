//! Which format a file is read as, and what is not text.

use custody_extract::{Failure, samples};
use tokio::process::Command;

use crate::*;

#[tokio::test]
async fn a_known_media_type_decides_and_otherwise_the_extension() {
    for (name, media_type, heading) in [
        ("notes.txt", "Text/Markdown; charset=utf-8", "Plan"),
        ("notes.md", "text/plain", ""),
        ("notes.MD", "application/octet-stream", "Plan"),
        ("notes.md", "", "Plan"),
        ("md", "", ""),
    ] {
        let extracted = judge(Command::new(CHILD), CAPS, name, media_type, b"# Plan\nship").await.unwrap();
        assert_eq!(headings(&extracted), [heading], "{name} {media_type}");
    }
    let pdf = judge(Command::new(CHILD), CAPS, "upload", "application/pdf", &samples::pdf(&["ship"])).await;
    assert_eq!(pdf.unwrap().text, "ship");
}

#[tokio::test]
async fn text_under_any_other_name_is_plain() {
    for name in ["notes.txt", "README", "Makefile", "x.log", "main.c"] {
        let extracted = read_however_saved(name, "\n  # café\n\nthé\n").await;
        assert_eq!(outline(&extracted), [("", "  # café\n\nthé")]);
    }
}

#[tokio::test]
async fn other_bytes_are_an_unknown_format_however_many() {
    assert_eq!(failure("photo.png", b"\x89PNG\r\n\x1a\n").await, Failure::UnknownFormat);
    assert_eq!(failure("backup.tar", b"name\0\0\0\0").await, Failure::UnknownFormat);
    for byte in [0, 0x89] {
        let outcome = read_within(Caps { text_bytes: 100, ..CAPS }, "film.mp4", [byte; 10_000]).await;
        assert_eq!(outcome, Err(Failure::UnknownFormat));
    }
}

#[tokio::test]
async fn text_in_another_encoding_is_refused() {
    for name in ["a.txt", "a.md", "a.html", "a.csv", "a.json", "a.py"] {
        assert_eq!(failure(name, b"caf\xe9 noir").await, Failure::NotUtf8, "{name}");
    }
}

#[tokio::test]
async fn empty_and_blank_files_have_no_text() {
    for name in ["README", "a.txt", "a.md", "a.html", "a.csv", "a.json", "a.jsonl", "a.rs"] {
        assert_eq!(failure(name, "").await, Failure::NoText, "{name}");
        assert_eq!(failure(name, "\u{feff} \r\n\t\u{a0}").await, Failure::NoText, "{name}");
    }
    assert_eq!(failure("a.pdf", "").await, Failure::NoText);
    assert_eq!(failure("a.docx", "").await, Failure::NoText);
}

#[tokio::test]
async fn text_may_reach_its_cap_and_not_pass_it() {
    let files = [
        ("a.txt", "déjà vu".into()),
        ("README", utf16("déjà vu", u16::to_le_bytes)),
        ("a.html", "<p>d&eacute;jà   vu</p>".into()),
        ("a.pdf", samples::pdf(&["déjà vu"])),
        ("a.docx", samples::docx(&[("", "déjà vu")])),
    ];
    for (name, file) in files {
        assert_eq!(read_within(Caps { text_bytes: 9, ..CAPS }, name, &file).await.unwrap().text, "déjà vu");
        assert_eq!(read_within(Caps { text_bytes: 8, ..CAPS }, name, &file).await, Err(Failure::TooLarge), "{name}");
    }
}

#[tokio::test]
async fn a_long_section_is_not_cut() {
    let text = format!("{}the last line", "an ordinary line of the log\n".repeat(110_000));
    let extracted = read("big.log", &text).await;
    assert!(outline(&extracted) == [("", text.as_str())]);
}
