//! Reads a DOCX's zip archive of XML parts. A part is parsed as it is decompressed, and is never held whole.

use std::io::{BufReader, Cursor, Read};

use quick_xml::{
    Reader, XmlVersion,
    escape::unescape,
    events::{BytesStart, Event},
};
use zip::{ZipArchive, result::ZipError};

use crate::Failure;

/// Heavily formatted tables come near this many bytes of markup for each of text.
const MARKUP_PER_TEXT_BYTE: u64 = 64;
/// Room for styles and drawings, however low the cap on text is.
const SPARE_BYTES: u64 = 8 << 20;

/// An XML event. Names come without their namespace's prefix.
pub enum Node<'a> {
    Open(&'a [u8], &'a BytesStart<'a>),
    Close(&'a [u8]),
    Text(&'a str),
}

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    max_node_bytes: u64,
    max_part_bytes: u64,
}

impl<'a> Package<'a> {
    pub fn open(file: &'a [u8], text_bytes: usize) -> Result<Self, Failure> {
        Ok(Self {
            archive: ZipArchive::new(Cursor::new(file)).map_err(malformed)?,
            max_node_bytes: (text_bytes as u64).saturating_add(SPARE_BYTES),
            max_part_bytes: (text_bytes as u64).saturating_mul(MARKUP_PER_TEXT_BYTE).saturating_add(SPARE_BYTES),
        })
    }

    /// The part of this kind that `source` refers to. An empty `source` is the package itself.
    pub fn related(&mut self, source: &str, kind: &str) -> Result<Option<String>, Failure> {
        let (folder, name) = source.split_at(source.rfind('/').map_or(0, |slash| slash + 1));
        let list = format!("{folder}_rels/{name}.rels");
        if self.archive.index_for_name(&list).is_none() {
            return Ok(None);
        }
        let mut target = None;
        self.walk(&list, |node| {
            if let Node::Open(b"Relationship", tag) = node
                && attribute(tag, b"Type").is_some_and(|uri| uri.rsplit('/').next() == Some(kind))
            {
                target = attribute(tag, b"Target");
            }
            Ok(())
        })?;
        let part =
            target.map(|target| target.strip_prefix('/').map_or_else(|| format!("{folder}{target}"), Into::into));
        Ok(part.filter(|part| self.archive.index_for_name(part).is_some()))
    }

    pub fn walk(&mut self, part: &str, mut visit: impl FnMut(Node) -> Result<(), Failure>) -> Result<(), Failure> {
        let part = self.archive.by_name(part).map_err(|error| match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Failure::Encrypted,
            _ => Failure::Malformed,
        })?;
        if part.size() > self.max_part_bytes {
            return Err(Failure::TooLarge);
        }
        let mut reader = Reader::from_reader(BufReader::new(part).take(0));
        reader.config_mut().expand_empty_elements = true;
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            reader.get_mut().set_limit(self.max_node_bytes);
            let event = reader.read_event_into(&mut buffer);
            // Check the real size too, since the size that the archive states may be false.
            if reader.get_ref().limit() == 0 || reader.buffer_position() > self.max_part_bytes {
                return Err(Failure::TooLarge);
            }
            match event.map_err(malformed)? {
                Event::Start(tag) => visit(Node::Open(tag.local_name().as_ref(), &tag))?,
                Event::End(tag) => visit(Node::Close(tag.local_name().as_ref()))?,
                Event::Text(text) => visit(Node::Text(&text.decode().map_err(malformed)?))?,
                Event::CData(text) => visit(Node::Text(&text.decode().map_err(malformed)?))?,
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", name.decode().map_err(malformed)?);
                    visit(Node::Text(&unescape(&reference).map_err(malformed)?))?;
                }
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }
}

pub fn attribute(tag: &BytesStart, name: &[u8]) -> Option<String> {
    let mut attributes = tag.attributes();
    let found =
        attributes.with_checks(false).map_while(Result::ok).find(|one| one.key.local_name().as_ref() == name)?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

fn malformed<E>(_: E) -> Failure {
    Failure::Malformed
}
