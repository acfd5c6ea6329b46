//! Reads a ZIP archive of XML parts. A part is parsed as it is decompressed, and is never held whole.

use std::{
    cell::Cell,
    collections::HashMap,
    io::{BufReader, Cursor, Read},
};

use memchr::memmem;
use percent_encoding::percent_decode_str;
use quick_xml::{
    Reader, XmlVersion,
    escape::unescape,
    events::{BytesStart, Event},
};
use zip::{ZipArchive, result::ZipError};

use crate::Failure;

/// Starts an old Office file, or a new one that is encrypted.
pub const OLE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
/// Heavily formatted tables come near this many bytes of markup for each of text.
const MARKUP_PER_TEXT_BYTE: u64 = 64;
/// Room for styles and drawings, however low the cap on text is.
const SPARE_BYTES: u64 = 8 << 20;

/// An XML event. Names come without their namespace's prefix.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Open(&'a [u8], &'a BytesStart<'a>),
    Close(&'a [u8]),
    Text(&'a str),
}

/// What a walk does after a node.
#[derive(PartialEq)]
pub enum Next {
    Go,
    /// Leaves out the rest of the innermost element that is open, up to its `Close`.
    Skip,
}

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// The index of each part, by its name in small letters. Programs differ in how they spell a reference to one.
    parts: HashMap<String, usize>,
    max_node_bytes: u64,
    /// How many more bytes may be decompressed, over all parts.
    room: Cell<u64>,
}

impl<'a> Package<'a> {
    pub fn open(file: &'a [u8], text_bytes: usize) -> Result<Self, Failure> {
        if file.starts_with(OLE_SIGNATURE) {
            let stream: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
            return Err(if memmem::find(file, &stream).is_some() {
                Failure::Encrypted
            } else {
                Failure::UnknownFormat
            });
        }
        let archive = ZipArchive::new(Cursor::new(file)).map_err(malformed)?;
        let names = archive.file_names().enumerate().filter_map(|(index, name)| Some((key(&name.ok()?), index)));
        Ok(Self {
            parts: names.collect(),
            archive,
            max_node_bytes: (text_bytes as u64).saturating_add(SPARE_BYTES),
            room: (text_bytes as u64).saturating_mul(MARKUP_PER_TEXT_BYTE).saturating_add(SPARE_BYTES).into(),
        })
    }

    pub fn has(&self, part: &str) -> bool {
        self.parts.contains_key(&key(part))
    }

    /// Returns a whole part, such as a chapter or an embedded file.
    pub fn bytes(&self, part: &str) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        self.with_part(part, |part| part.take(self.max_node_bytes).read_to_end(&mut bytes).map_err(malformed))?;
        if bytes.len() as u64 == self.max_node_bytes {
            return Err(Failure::TooLarge);
        }
        self.spend(bytes.len() as u64).map(|()| bytes)
    }

    /// Visits each node of a part, and cannot fail of itself.
    pub fn scan(&self, part: &str, mut visit: impl FnMut(Node)) -> Result<(), Failure> {
        self.walk(part, |node| {
            visit(node);
            Ok(Next::Go)
        })
    }

    pub fn walk(&self, part: &str, mut visit: impl FnMut(Node) -> Result<Next, Failure>) -> Result<(), Failure> {
        let mut depth = 0usize;
        // The depth of the element that is being skipped.
        let mut skipped = None;
        let mut pass = |node: Node| {
            depth += usize::from(matches!(node, Node::Open(..)));
            if let Node::Close(_) = node {
                skipped = skipped.filter(|skipped| *skipped < depth);
                depth = depth.saturating_sub(1);
            }
            if skipped.is_none() && visit(node)? == Next::Skip {
                skipped = Some(depth);
            }
            Ok(())
        };
        self.with_part(part, |part| self.parse(part, &mut pass))?;
        // The part was cut short.
        if depth > 0 { Err(Failure::Malformed) } else { Ok(()) }
    }

    fn parse(&self, part: &mut dyn Read, visit: &mut dyn FnMut(Node) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut reader = Reader::from_reader(BufReader::new(part).take(0));
        reader.config_mut().expand_empty_elements = true;
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            reader.get_mut().set_limit(self.max_node_bytes);
            let event = reader.read_event_into(&mut buffer);
            // Count the real size too, since the size that the archive states may be false.
            let left = reader.get_ref().limit();
            self.spend(if left == 0 { u64::MAX } else { self.max_node_bytes - left })?;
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

    fn with_part<T>(&self, part: &str, read: impl FnOnce(&mut dyn Read) -> Result<T, Failure>) -> Result<T, Failure> {
        // A clone shares the archive's directory, and lets one part be read in the middle of another.
        let mut archive = self.archive.clone();
        let index = *self.parts.get(&key(part)).ok_or(Failure::Malformed)?;
        let mut part = archive.by_index(index).map_err(|error| match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Failure::Encrypted,
            _ => Failure::Malformed,
        })?;
        if part.size() > self.room.get() { Err(Failure::TooLarge) } else { read(&mut part) }
    }

    fn spend(&self, bytes: u64) -> Result<(), Failure> {
        self.room.set(self.room.get().checked_sub(bytes).ok_or(Failure::TooLarge)?);
        Ok(())
    }
}

fn key(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().replace('\\', "/").to_lowercase()
}

/// Returns the part that a reference in the part `source` names.
pub fn resolve(source: &str, reference: &str) -> String {
    let reference = reference.split('#').next().unwrap_or_default();
    let folder = source.rsplit_once('/').filter(|_| !reference.starts_with('/')).map_or("", |(folder, _)| folder);
    let mut path = Vec::new();
    for step in folder.split('/').chain(reference.split('/')) {
        match step {
            "" | "." => {}
            ".." => _ = path.pop(),
            name => path.push(name),
        }
    }
    path.join("/")
}

pub fn attribute(tag: &BytesStart, name: &[u8]) -> Option<String> {
    let mut attributes = tag.attributes();
    let named = attributes.with_checks(false).map_while(Result::ok).filter(|one| one.key.local_name().as_ref() == name);
    // A slide has both `id` and `r:id`, and the one with a prefix is wanted.
    let found = named.max_by_key(|one| one.key.prefix().is_some())?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

pub fn number<T: std::str::FromStr>(tag: &BytesStart, name: &[u8]) -> Option<T> {
    attribute(tag, name)?.trim().parse().ok()
}

pub fn flag(tag: &BytesStart, name: &[u8]) -> Option<bool> {
    attribute(tag, name).map(|value| !["0", "false", "off"].contains(&value.as_str()))
}

fn malformed<E>(_: E) -> Failure {
    Failure::Malformed
}
