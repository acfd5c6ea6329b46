//! Paths inside a snapshot: names joined by `/`, with the empty path for the top folder.
//!
//! An error completes a sentence that starts by saying which path is meant, and never quotes the path.

use std::cmp::Ordering;

pub const MOST_BYTES: usize = 4095;
const MOST_NAME_BYTES: usize = 255;
const MOST_NAMES: usize = 256;

/// The suffix of the name of a folder that holds mounts. No snapshot holds such a name.
pub const MOUNTS_SUFFIX: &str = ".custody-mounts";

pub fn is_mounted(path: &[u8]) -> bool {
    names(path).any(|name| name.ends_with(MOUNTS_SUFFIX.as_bytes()))
}

pub fn check(path: &[u8]) -> Result<(), &'static str> {
    if path.len() > MOST_BYTES {
        return Err("is longer than 4,095 bytes");
    }
    for (depth, name) in names(path).enumerate() {
        return Err(match name {
            b"" if depth == 0 => "is absolute",
            b"" | b"." => "has an empty name, or `.`",
            b".." => "has `..`",
            _ if name.contains(&0) => "has a NUL",
            _ if name.len() > MOST_NAME_BYTES => "has a name longer than 255 bytes",
            _ if depth == MOST_NAMES => "is more than 256 names deep",
            _ => continue,
        });
    }
    Ok(())
}

/// Reads a path as people and archives write it, such as `./src//lib/`.
pub fn parse(written: &[u8]) -> Result<Vec<u8>, &'static str> {
    if written.starts_with(b"/") {
        return Err("is absolute");
    }
    let path = names(written).filter(|name| !matches!(*name, b"" | b".")).collect::<Vec<_>>().join(&b'/');
    check(&path).map(|()| path)
}

pub fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/').filter(|_| !path.is_empty())
}

/// Splits a path into its folder and its name. The top folder gives two empty slices.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter().rposition(|byte| *byte == b'/').map_or((&[], path), |slash| (&path[..slash], &path[slash + 1..]))
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

/// The folders that lead to `path`, from the top.
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..path.len()).filter(|&end| end == 0 || path[end] == b'/').map(|end| &path[..end])
}

/// Whether `path` is `folder` itself, or lies under it.
pub fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}

/// Compares paths in a manifest's order: a folder, then all that it holds, by the bytes of the names.
pub fn order(one: &[u8], other: &[u8]) -> Ordering {
    let rank = |byte: &u8| if *byte == b'/' { 0 } else { *byte };
    let common = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    one.get(common).map(rank).cmp(&other.get(common).map(rank))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folders_content_sorts_before_its_longer_neighbours() {
        let sorted: [&[u8]; 7] = [b"", b"a", b"a/b", b"a/b/c", b"a-b", b"a.b", b"\xff"];
        assert!(sorted.is_sorted_by(|one, other| order(one, other).is_lt() && order(other, one).is_gt()));
        assert_eq!(sorted.map(|path| is_within(path, b"a")), [false, true, true, true, false, false, false]);
        assert_eq!(Vec::from_iter(ancestors(b"a/b/c")), sorted[..3]);
    }

    #[test]
    fn a_written_path_is_tidied_and_one_that_leaves_the_tree_is_refused() {
        assert_eq!(parse(b"./src//lib/"), Ok(b"src/lib".to_vec()));
        assert_eq!(parse(b"."), Ok(Vec::new()));
        assert_eq!(parse(b"..a/..."), Ok(b"..a/...".to_vec()));
        for path in ["/etc", "a/../b", "..", "a\0", &"n".repeat(256), &"n/".repeat(257)] {
            assert!(parse(path.as_bytes()).is_err(), "{path}");
        }
        assert!([&b"a/"[..], b"./a", b"a//b", b"/"].iter().all(|path| check(path).is_err()));
    }
}
