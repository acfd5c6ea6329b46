//! An archive's members as a tree.

use std::collections::BTreeSet;

use custody_snapshot_format::{Entry, EntryKind, Shape, digest, path};

use crate::{
    Error,
    error::Fault,
    runs::{Record, Runs},
};

pub struct Listing {
    /// How many FIFOs and devices were left out.
    pub skipped_count: u64,
    /// The paths of the first 100 that were left out.
    pub skipped_paths: Vec<Vec<u8>>,
    pub(crate) runs: Runs,
    /// The numbers of the members that a hard link points to.
    pub(crate) linked: BTreeSet<u64>,
}

impl Listing {
    /// Returns the entries in manifest order, top folder first. They pass `Shape`, or end with an `Error::Invalid`.
    pub fn entries(self) -> impl Iterator<Item = Result<Entry, Error>> + Send {
        let mut records = self.runs.merge().filter(|record| record.entry.kind() != EntryKind::Unspecified).peekable();
        let lone_top = records.peek().is_none().then(|| Ok(implied(b"", &Entry::default())));
        let mut tree = Tree { linked: self.linked, ..Default::default() };
        let batches = records.scan(false, move |has_failed, record| {
            let batch = (!*has_failed).then(|| tree.add(record))?;
            *has_failed = batch.is_err();
            Some(batch.map_or_else(|error| vec![Err(error)], |entries| entries.into_iter().map(Ok).collect()))
        });
        lone_top.into_iter().chain(batches.flatten())
    }
}

#[derive(Default)]
struct Tree {
    linked: BTreeSet<u64>,
    last: Option<Vec<u8>>,
    shape: Shape,
}

impl Tree {
    /// Returns the record's entry, after entries for any of its parent folders that have not appeared yet.
    fn add(&mut self, record: Record) -> Result<Vec<Entry>, Error> {
        let Record { number, origin, mut entry } = record;
        let origin = origin.unwrap_or(number);
        if self.linked.contains(&origin) {
            entry.link_group = digest(&[origin]);
        }
        let last = self.last.replace(entry.path.clone());
        let is_new = |folder: &&[u8]| last.as_ref().is_none_or(|last| !path::is_within(last, folder));
        let mut entries: Vec<_> =
            path::ancestors(&entry.path).filter(is_new).map(|folder| implied(folder, &entry)).collect();
        entries.push(entry);
        // Every other rule of `Shape` was checked as the member was read, or holds by the sorting.
        if entries.iter().any(|entry| self.shape.admit(entry).is_err()) {
            return Err(Fault::Member("lies under a file or a symbolic link; leave out one of the two").at(number));
        }
        Ok(entries)
    }
}

fn implied(folder: &[u8], first: &Entry) -> Entry {
    Entry {
        path: folder.to_vec(),
        kind: EntryKind::Directory.into(),
        mode: 0o755,
        modify_time: Some(first.modify_time.unwrap_or_default()),
        user_id: first.user_id,
        group_id: first.group_id,
        ..Default::default()
    }
}
