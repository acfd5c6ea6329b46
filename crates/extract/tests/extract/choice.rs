//! Which format a file is read as, and what is not text.

use custody_extract::{Failure, samples};
use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};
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
    let film = b"\x89\0\xfe\x03".repeat(3 << 20);
    assert_eq!(
        read_within(Caps { memory_bytes: 24 << 20, ..CAPS }, "film.mp4", film).await,
        Err(Failure::UnknownFormat)
    );
    for bytes in [[0, 0], [0x89, 3]] {
        let outcome = read_within(Caps { text_bytes: 100, ..CAPS }, "film.mp4", bytes.repeat(5000)).await;
        assert_eq!(outcome, Err(Failure::UnknownFormat));
    }
}

#[tokio::test]
async fn a_files_first_bytes_outweigh_its_name() {
    let files = [samples::pdf(&["ship"]), samples::docx(&[("", "ship")]), br"{\rtf1 ship}".into()];
    for (file, name) in files.iter().flat_map(|file| ["upload", "a.txt", "a.doc", "a.xlsx"].map(|name| (file, name))) {
        assert_eq!(text(name, file).await, "ship", "{name}");
    }
    assert_eq!(failure("photos.zip", samples::zip(&[("a.txt", "ship")])).await, Failure::UnknownFormat);
}

#[tokio::test]
async fn text_is_read_in_the_encodings_that_windows_saves() {
    for (encoding, words) in [
        (WINDOWS_1252, "Größe;Preis\r\nPâté à l’ail;3 €\r\n"),
        (WINDOWS_1252, "We’ll ship on Monday."),
        (WINDOWS_1250, "Příliš žluťoučký kůň se lekl řeky."),
        (WINDOWS_1251, "Поставка задерживается до пятницы."),
        (SHIFT_JIS, "請求書は来週お送りします。"),
        (GBK, "发票将在下周寄出，请注意查收。"),
    ] {
        for name in ["a.txt", "a.csv", "a.md", "README"] {
            assert_eq!(text(name, encoding.encode(words).0).await, words, "{name}");
        }
    }
}

#[tokio::test]
async fn a_declared_encoding_is_used_unless_the_file_is_valid_utf8() {
    // Alone, this byte would be taken for a pound sign.
    let file = b"5 \xa3";
    let told = judge(Command::new(CHILD), CAPS, "a", r#"text/plain; Charset="ISO-8859-2""#, file).await;
    assert_eq!(told.unwrap().text, "5 Ł");
    for head in [
        "<META CHARSET=latin2>",
        r#"<!-- <meta charset="koi8-r"> --><meta http-equiv="Content-Type" content="text/html; charset=iso-8859-2">"#,
        "<?xml version='1.0' encoding='ISO-8859-2'?>",
    ] {
        assert_eq!(text("a.html", [head.as_bytes(), file].concat()).await, "5 Ł", "{head}");
        assert_eq!(text("a.html", format!("{head}5 £")).await, "5 £");
    }
}

#[tokio::test]
async fn bytes_that_are_no_character_are_counted_and_zero_bytes_are_refused() {
    let cut = read("a.log", &"déjà".as_bytes()[..5]).await;
    assert_eq!((&*cut.text, cut.unread.characters), ("déj\u{fffd}", 1));
    // Whichever way it is read, a byte that is £ in one country and Ł in another is not passed off as certain.
    let prices = read("a.csv", b"Item,Price\nTea,\xa3950\n").await;
    assert!(prices.text.contains('£') || prices.unread.characters == 1, "{prices:?}");
    let mislabelled = read("a.html", b"<meta charset=utf-8>caf\xe9 noir").await;
    assert_eq!(mislabelled.unread.characters, 1);
    for name in ["a.txt", "a.csv", "a.html"] {
        assert_eq!(failure(name, &utf16("no mark", u16::to_le_bytes)[2..]).await, Failure::NotUtf8, "{name}");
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
