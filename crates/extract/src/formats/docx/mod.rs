//! DOCX, by heading, then its footnotes and endnotes.

mod body;
mod package;
mod styles;

use memchr::memmem;

use crate::{Extracted, Failure, prose::Prose};
use package::Package;
use styles::Styles;

const OLE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

pub fn read(file: &[u8], text_bytes: usize) -> Result<Extracted, Failure> {
    if file.starts_with(OLE_SIGNATURE) {
        // An OLE container is either an encrypted DOCX or an old `.doc`. Only the `.doc` has a stream with this name.
        let stream: Vec<u8> = "WordDocument".encode_utf16().flat_map(u16::to_le_bytes).collect();
        return Err(if memmem::find(file, &stream).is_some() { Failure::UnknownFormat } else { Failure::Encrypted });
    }
    let mut package = Package::open(file, text_bytes)?;
    let main = package.related("", "officeDocument")?.ok_or(Failure::Malformed)?;
    let styles = match package.related(&main, "styles")? {
        Some(part) => Styles::read(&mut package, &part)?,
        None => Styles::default(),
    };
    let mut prose = Prose::new(text_bytes);
    body::read(&mut package, &main, &styles, &mut prose)?;
    for (kind, heading) in [("footnotes", "Footnotes"), ("endnotes", "Endnotes")] {
        if let Some(part) = package.related(&main, kind)? {
            prose.section(None, heading);
            body::read(&mut package, &part, &styles, &mut prose)?;
        }
    }
    prose.finish()
}
