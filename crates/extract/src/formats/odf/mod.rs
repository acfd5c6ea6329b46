//! OpenDocument files: a text by heading, a spreadsheet by sheet and rows, and a presentation by slide.

mod body;
mod objects;
mod styles;

use self::styles::Styles;
use super::package::{Node, Package};
use crate::{Failure, prose::Prose};

pub const CONTENT: &str = "content.xml";
/// It has the styles that have names, and the pages' headers and footers.
const STYLES: &str = "styles.xml";
const MANIFEST: &str = "META-INF/manifest.xml";
/// The one part of a file that is encrypted as a whole.
pub const ENCRYPTED: &str = "encrypted-package";

pub fn read(package: &Package, prose: &mut Prose) -> Result<(), Failure> {
    let mut is_encrypted = false;
    if package.has(MANIFEST) {
        package.scan(MANIFEST, |node| is_encrypted |= matches!(node, Node::Open(b"encryption-data", _)))?;
    }
    if is_encrypted {
        return Err(Failure::Encrypted);
    }
    let mut styles = Styles::default();
    let mut margins = Prose::new(prose.room());
    if package.has(STYLES) {
        styles.read(package, STYLES)?;
        body::read(package, STYLES, &styles, &mut margins)?;
    }
    styles.read(package, CONTENT)?;
    if body::read(package, CONTENT, &styles, prose)? == body::Kind::Text {
        prose.append(None, "Headers and footers", margins);
    }
    Ok(())
}
