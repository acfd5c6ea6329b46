//! E-mail: who wrote to whom, the body as a mail program shows it, and then each attachment.

use mail_parser::{
    Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType,
    decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode},
    mailbox::mbox::MessageIterator,
};

use super::{html, read_inner, text};
use crate::{
    Failure,
    prose::{Gap, Prose},
};

/// A picture in the body that is this large is a scan or a photo, and no logo.
const PHOTO_BYTES: usize = 100 << 10;

pub fn read(file: &[u8], prose: &mut Prose) -> Result<(), Failure> {
    // The parser would take a byte-order mark for part of the first header's name.
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start();
    let message = MessageParser::new().parse(file).ok_or(Failure::Malformed)?;
    if message.headers().iter().all(|header| header.name.is_other()) {
        return Err(Failure::Malformed);
    }
    prose.section(None, message.subject().unwrap_or_default());
    write_headers(&message, prose);
    // A mail program shows the HTML where there is a choice.
    let headers_end = prose.text().len();
    write_body(&message, &message.html_body, prose);
    if prose.text().len() == headers_end && message.text_body != message.html_body {
        write_body(&message, &message.text_body, prose);
    }
    for part in message.attachments().filter(|part| !is_decoration(part)) {
        let is_recording = part.content_type().is_some_and(|kind| ["audio", "video"].contains(&kind.ctype()));
        // The parser does not undo uuencode.
        if is_recording
            || part.content_transfer_encoding().is_some_and(|name| name.to_ascii_lowercase().contains("uue"))
        {
            prose.unread.parts += 1;
            continue;
        }
        let (bytes, charset) = contents(&message, part);
        let kind = part.content_type().map(|kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()));
        let media_type = format!("{}; charset={}", kind.unwrap_or_default(), charset.unwrap_or_default());
        read_inner(part.attachment_name().unwrap_or_default(), &media_type, bytes, prose);
    }
    prose.check_size()
}

/// Reads the messages of an mbox file.
pub fn read_all(file: &[u8], prose: &mut Prose) -> Result<(), Failure> {
    if !file.trim_ascii_start().starts_with(b"From ") {
        return Err(Failure::Malformed);
    }
    for message in MessageIterator::new(file) {
        match message.map_err(|_| Failure::Malformed).and_then(|message| read(message.contents(), prose)) {
            Err(Failure::Malformed) => prose.unread.parts += 1,
            read => read?,
        }
    }
    Ok(())
}

fn write_body(message: &Message, ids: &[u32], prose: &mut Prose) {
    for part in ids.iter().filter_map(|id| message.part(*id)) {
        prose.gap(Gap::Row);
        let (bytes, charset) = contents(message, part);
        let written = match part.body {
            PartType::Html(_) => {
                html::decode(&bytes, charset, prose).and_then(|page| html::read(&page, html::Title::Hidden, prose))
            }
            PartType::Text(_) => text::decode(&bytes, charset.and_then(text::encoding)).map(|(text, doubtful)| {
                prose.unread.characters += doubtful;
                write_text(part, &text, prose);
            }),
            _ => Ok(()),
        };
        prose.unread.parts += usize::from(part.is_encoding_problem || written.is_err());
    }
}

/// Returns a part's bytes, and the encoding that it names. The parser decodes text without checking that name against
/// the bytes, so a text part is taken from the message again.
fn contents<'a>(message: &Message, part: &'a MessagePart) -> (Vec<u8>, Option<&'a str>) {
    let charset = part.content_type().and_then(|kind| kind.attribute("charset"));
    // Only the parser knows the rarest encodings, such as UTF-7.
    if !part.is_text() || charset.is_some_and(|name| text::encoding(name).is_none()) {
        return (part.contents().into(), None);
    }
    let sent = message.raw_message().get(part.offset_body as usize..part.offset_end as usize).unwrap_or_default();
    let bytes = match part.encoding {
        Encoding::None => Some(sent.into()),
        Encoding::Base64 => base64_decode(sent),
        Encoding::QuotedPrintable => quoted_printable_decode(sent),
    };
    (bytes.unwrap_or_else(|| part.contents().into()), charset)
}

fn write_headers(message: &Message, prose: &mut Prose) {
    let people = |address: Option<&Address>| {
        let named = |person: &mail_parser::Addr| match (person.name(), person.address()) {
            (Some(name), Some(address)) => format!("{name} <{address}>"),
            (name, address) => name.or(address).unwrap_or_default().to_owned(),
        };
        address.map(|address| Vec::from_iter(address.iter().map(named)).join(", "))
    };
    let headers = [
        ("From:", people(message.from())),
        ("To:", people(message.to())),
        ("Cc:", people(message.cc())),
        ("Date:", message.date().map(|date| date.to_rfc3339())),
        ("Subject:", message.subject().map(Into::into)),
    ];
    for (name, value) in headers {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            prose.words(&format!("{name} {value}"));
            prose.gap(Gap::Line);
        }
    }
}

fn write_text(part: &MessagePart, text: &str, prose: &mut Prose) {
    let mut text = text.replace("\r\n", "\n");
    // With this parameter, a space at the end of a line is no more than a sign that the line goes on, even in a word.
    if part.content_type().and_then(|kind| kind.attribute("delsp")).is_some_and(|yes| yes.eq_ignore_ascii_case("yes")) {
        text = text.replace(" \n", "");
    }
    prose.unread.characters += text.matches(char::REPLACEMENT_CHARACTER).count();
    prose.verbatim(text.trim());
}

/// Whether a part is a logo, a style sheet or a signature, which nobody would look to read.
fn is_decoration(part: &MessagePart) -> bool {
    let Some(kind) = part.content_type() else { return false };
    let is_attached = part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
    let is_referred_to = !is_attached && (part.content_id().is_some() || part.content_location().is_some());
    let subtype = kind.subtype().unwrap_or_default();
    subtype.ends_with("-signature")
        || is_referred_to && part.len() < PHOTO_BYTES && (["image", "font"].contains(&kind.ctype()) || subtype == "css")
}
