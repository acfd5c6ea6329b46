//! Every format and every failure, through a real child process.

mod choice;
mod code;
mod data;
mod docx;
mod isolation;
mod mail;
mod markup;
mod mutations;
mod office;
mod open_formats;
mod pdf;
mod rtf;

use std::time::Duration;

use custody_extract::{Caps, Extracted, Failure, Unread, extract};
use tokio::process::Command;

const CHILD: &str = env!("CARGO_BIN_EXE_custody-extract-child");
const CAPS: Caps = Caps { time: Duration::from_secs(120), memory_bytes: 256 << 20, text_bytes: 4 << 20 };

async fn judge(child: Command, caps: Caps, name: &str, media_type: &str, file: &[u8]) -> Result<Extracted, Failure> {
    // An odd size, so that characters straddle pieces.
    let pieces = futures::stream::iter(file.chunks(4099).map(|piece| Ok(piece.to_vec())));
    extract(child, caps, name, media_type, pieces).await.expect("the file is judged")
}

async fn read_within(caps: Caps, name: &str, file: impl AsRef<[u8]>) -> Result<Extracted, Failure> {
    judge(Command::new(CHILD), caps, name, "", file.as_ref()).await
}

async fn read(name: &str, file: impl AsRef<[u8]>) -> Extracted {
    read_within(CAPS, name, file).await.expect("the file has text")
}

async fn failure(name: &str, file: impl AsRef<[u8]>) -> Failure {
    read_within(CAPS, name, file).await.expect_err("the file fails")
}

/// Each section's heading and text.
fn outline(extracted: &Extracted) -> Vec<(&str, &str)> {
    extracted.sections.iter().map(|section| (&*section.heading, &extracted.text[section.range.clone()])).collect()
}

/// The text of a file that is read in full.
async fn text(name: &str, file: impl AsRef<[u8]>) -> String {
    let extracted = read(name, file).await;
    assert_eq!(extracted.unread, Unread::default(), "{}", extracted.text);
    extracted.text
}

fn pages(extracted: &Extracted) -> Vec<Option<u32>> {
    extracted.sections.iter().map(|section| section.page).collect()
}

fn headings(extracted: &Extracted) -> Vec<&str> {
    extracted.sections.iter().map(|section| &*section.heading).collect()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

/// Reads a text file, and checks that its text is unchanged and its sections are the same however it is saved.
async fn read_however_saved(name: &str, text: &str) -> Extracted {
    let clean = read(name, text).await;
    assert_eq!(clean.text, text);
    for file in [format!("\u{feff}{text}").into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        assert_eq!(read(&name.to_uppercase(), file).await, clean);
    }
    for line_end in ["\r\n", "\r"] {
        let saved = read(name, text.replace('\n', line_end)).await;
        assert_eq!(saved.text, text.replace('\n', line_end));
        assert_eq!(headings(&saved), headings(&clean), "{line_end:?}");
        for ((_, saved), (_, clean)) in outline(&saved).into_iter().zip(outline(&clean)) {
            assert_eq!(saved, clean.replace('\n', line_end));
        }
    }
    clean
}
