//! The parts that one part refers to.

use std::collections::HashMap;

use super::drawing;
use crate::{
    Failure,
    formats::{
        package::{Node, Package, attribute, resolve},
        read_inner,
    },
    prose::{Gap, Prose},
};

#[derive(Default)]
pub struct Links {
    /// The kind of each link, and the part that it names.
    all: Vec<(String, String)>,
    by_id: HashMap<String, usize>,
}

impl Links {
    /// An empty `source` is the package itself.
    pub fn of(package: &Package, source: &str) -> Result<Self, Failure> {
        let (folder, name) = source.split_at(source.rfind('/').map_or(0, |slash| slash + 1));
        let list = format!("{folder}_rels/{name}.rels");
        let mut links = Self::default();
        if package.has(&list) {
            package.scan(&list, |node| {
                let Node::Open(b"Relationship", tag) = node else { return };
                let [id, uri, target] =
                    [&b"Id"[..], b"Type", b"Target"].map(|name| attribute(tag, name).unwrap_or_default());
                let part = resolve(source, &target);
                if package.has(&part) {
                    links.by_id.insert(id, links.all.len());
                    links.all.push((uri.rsplit('/').next().unwrap_or_default().to_owned(), part));
                }
            })?;
        }
        Ok(links)
    }

    pub fn parts(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |(one, _)| one == kind).map(|(_, part)| part.as_str())
    }

    pub fn part(&self, id: &str) -> Option<&str> {
        Some(&self.all[*self.by_id.get(id)?].1)
    }

    /// Adds the text of the diagrams, charts and files that are embedded in the source.
    pub fn read_embedded(&self, package: &Package, prose: &mut Prose) -> Result<(), Failure> {
        for part in self.parts("diagramData").chain(self.parts("chart")) {
            prose.gap(Gap::Row);
            drawing::read(package, part, prose)?;
        }
        for part in ["aFChunk", "package", "oleObject"].into_iter().flat_map(|kind| self.parts(kind)) {
            match package.bytes(part) {
                Ok(file) => read_inner(part.rsplit('/').next().unwrap_or_default(), "", file, prose),
                Err(_) => prose.unread.parts += 1,
            }
        }
        prose.check_size()
    }
}
