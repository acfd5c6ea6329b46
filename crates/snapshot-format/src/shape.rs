//! Checks that a sequence of entries forms a valid tree.

use crate::{Entry, EntryKind, chunk, path};

/// Checks entries as they come. A sequence that passes can be restored with nothing written outside its top folder:
/// each name is plain, comes once, and lies in a real folder that came before it.
#[derive(Default)]
pub struct Shape {
    /// The last path, and whether it is a folder. All its ancestors are known to be folders.
    last: Option<(Vec<u8>, bool)>,
}

impl Shape {
    /// Checks the next entry. An error completes a sentence that starts with the entry, and never quotes it.
    pub fn admit(&mut self, entry: &Entry) -> Result<(), &'static str> {
        path::check(&entry.path)?;
        if path::is_mounted(&entry.path) {
            return Err("is a folder of mounts, or lies in one");
        }
        check_fields(entry)?;
        let is_folder = entry.kind() == EntryKind::Directory;
        match &self.last {
            None if entry.path.is_empty() && is_folder => {}
            None => return Err("comes first, and is not the top folder"),
            Some((last, _)) if path::order(last, &entry.path).is_ge() => return Err("is out of order, or repeated"),
            Some((last, last_is_folder)) => {
                let (folder, _) = path::split(&entry.path);
                if !path::is_within(last, folder) || (last == folder && !last_is_folder) {
                    return Err("does not lie in a folder");
                }
            }
        }
        let (last, last_is_folder) = self.last.get_or_insert_default();
        last.clone_from(&entry.path);
        *last_is_folder = is_folder;
        Ok(())
    }
}

fn check_fields(entry: &Entry) -> Result<(), &'static str> {
    let target = &entry.link_target;
    let no_data = entry.size == 0 && entry.extents.is_empty() && !entry.sparse;
    let fits_its_kind = match entry.kind() {
        EntryKind::Unspecified => return Err("has no known kind"),
        EntryKind::File => target.is_empty() && i64::try_from(entry.size).is_ok(),
        EntryKind::Directory => no_data && target.is_empty() && entry.link_group == 0 && entry.hard_link_to.is_empty(),
        EntryKind::SymbolicLink => no_data && (1..=path::MOST_BYTES).contains(&target.len()) && !target.contains(&0),
    };
    if !fits_its_kind {
        return Err("has a size, data or link that its kind cannot have");
    }
    if entry.mode > 0o7777 || entry.modify_time.is_none_or(|time| !(0..1_000_000_000).contains(&time.nanos)) {
        return Err("has no valid mode or time");
    }
    path::check(&entry.hard_link_to)?;
    let mut end = 0;
    for extent in &entry.extents {
        let is_chunk = extent.hash.len() == 32 && (1..=chunk::MOST_BYTES).contains(&(extent.size as usize));
        let follows = extent.offset >= end;
        end = extent.offset.saturating_add(extent.size.into());
        if !is_chunk || !follows || end > entry.size {
            return Err("has an extent that is malformed, out of order or past its end");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Extent;

    /// `a/` is a folder, `a@` a link, and `a` a file.
    fn entry(name: &str) -> Entry {
        let (kind, link_target) = match name.chars().last() {
            Some('/') => (EntryKind::Directory, ""),
            Some('@') => (EntryKind::SymbolicLink, "/etc"),
            _ => (EntryKind::File, ""),
        };
        let path = name.trim_end_matches(['/', '@']).into();
        let modify_time = Some(Default::default());
        Entry { path, kind: kind.into(), link_target: link_target.into(), modify_time, ..Default::default() }
    }

    fn is_tree(entries: impl IntoIterator<Item = Entry>) -> bool {
        let mut shape = Shape::default();
        entries.into_iter().all(|entry| shape.admit(&entry).is_ok())
    }

    #[test]
    fn only_a_sorted_tree_of_real_folders_passes() {
        assert!(is_tree("/ a/ a/b/ a/b/c a/d@ a.b z/".split(' ').map(entry)));
        for names in ["a", "@", "/ /", "/ b a", "/ a a/", "/ a a/b", "/ a@ a/b", "/ a/b", "/ a/ a/b/c", "/ ../", "/ /a"]
        {
            assert!(!is_tree(names.split(' ').map(entry)), "{names}");
        }
    }

    #[test]
    fn extents_stay_in_order_and_inside_the_file() {
        let file = |offsets: &[u64]| {
            let extents = offsets.iter().map(|&offset| Extent { offset, size: 4, hash: vec![0; 32] }).collect();
            is_tree([entry("/"), Entry { size: 10, extents, ..entry("a") }])
        };
        assert!(file(&[0, 6]));
        assert_eq!([file(&[0, 3]), file(&[7]), file(&[u64::MAX])], [false; 3]);
    }
}
