//! EPUB, by chapter and heading, in the order of its spine.

use std::collections::{HashMap, HashSet};

use super::{
    html,
    package::{Node, Package, attribute, resolve},
};
use crate::{
    Failure,
    prose::{Gap, Prose},
};

pub const CONTAINER: &str = "META-INF/container.xml";
const ENCRYPTION: &str = "META-INF/encryption.xml";

pub fn read(package: &Package, prose: &mut Prose) -> Result<(), Failure> {
    let root =
        references(package, CONTAINER, b"rootfile", b"full-path")?.into_iter().next().ok_or(Failure::Malformed)?;
    let (mut items, mut spine, mut titles) = (HashMap::new(), Vec::new(), HashMap::new());
    let mut classes = html::Classes::default();
    package.scan(&root, |node| match node {
        Node::Open(b"item", tag) => {
            let [id, href, media_type, properties] = [&b"id"[..], b"href", b"media-type", b"properties"]
                .map(|name| attribute(tag, name).unwrap_or_default());
            let part = resolve(&root, &href);
            if media_type == "application/x-dtbncx+xml" || properties.split(' ').any(|one| one == "nav") {
                // A book reads as well without its table of contents.
                _ = read_contents(package, &part, &mut titles);
            }
            if media_type == "text/css" {
                classes.read(&String::from_utf8_lossy(&package.bytes(&part).unwrap_or_default()));
            }
            items.insert(id, (part, media_type));
        }
        Node::Open(b"itemref", tag) => spine.extend(attribute(tag, b"idref")),
        _ => {}
    })?;
    // Many books encrypt only their fonts.
    let locked = references(package, ENCRYPTION, b"CipherReference", b"URI").unwrap_or_default();
    let locked = HashSet::<String>::from_iter(locked);
    for id in spine {
        match items.get(&id).filter(|(part, _)| package.has(part)) {
            None => prose.unread.parts += 1,
            Some((part, _)) if locked.contains(part) => return Err(Failure::Encrypted),
            Some((_, media_type)) if media_type.starts_with("image/") && !media_type.contains("svg") => {
                prose.unread.picture_pages += 1;
            }
            Some((part, _)) => {
                match titles.get(part) {
                    Some(title) => prose.section(None, title),
                    None => prose.gap(Gap::Row),
                }
                match html::decode(&package.bytes(part)?, None, prose) {
                    Ok(chapter) => html::read_styled(&chapter, html::Title::Hidden, &mut classes, prose)?,
                    Err(_) => prose.unread.parts += 1,
                }
            }
        }
    }
    Ok(())
}

/// Returns the parts that an attribute of each such element names.
fn references(package: &Package, part: &str, element: &[u8], name: &[u8]) -> Result<Vec<String>, Failure> {
    let mut found = Vec::new();
    package.scan(part, |node| match node {
        Node::Open(opened, tag) if opened == element => {
            found.extend(attribute(tag, name).map(|path| resolve("", &path)))
        }
        _ => {}
    })?;
    Ok(found)
}

/// Notes the first title that a table of contents gives each chapter. In EPUB 2 a `text` comes before the `content`
/// that it names, and in EPUB 3 a link holds the title.
fn read_contents(package: &Package, part: &str, titles: &mut HashMap<String, String>) -> Result<(), Failure> {
    let (mut title, mut link) = (String::new(), None);
    package.scan(part, |node| match node {
        Node::Open(b"text", _) => title.clear(),
        Node::Open(b"a", tag) => (title, link) = (String::new(), attribute(tag, b"href")),
        Node::Open(b"content", tag) => link = attribute(tag, b"src"),
        Node::Text(text) => title.push_str(text),
        Node::Close(b"a" | b"content") => {
            if let Some(link) = link.take() {
                titles.entry(resolve(part, &link)).or_insert(std::mem::take(&mut title));
            }
        }
        _ => {}
    })
}
