//! Writes the headers of an entry in a pax archive.

use custody_snapshot_format::{Entry, EntryKind};
use tar_core::{EntryType, Header, HeaderError, NAME_MAX_LEN, PaxBuilder};

use crate::{padding, pax};

/// The member's header, after a pax header for whatever does not fit in it.
pub fn headers(entry: &Entry, stored: u64, is_sparse: bool) -> Result<Vec<u8>, HeaderError> {
    // Without `./` on every name, GNU tar sets the top folder's time before it has filled the folder.
    let named = |path: &[u8]| [b"./", path].concat();
    let mut header = Header::new_ustar();
    let mut records = PaxBuilder::new();
    let mut name = named(&entry.path);
    let (kind, link) = match entry.kind() {
        _ if !entry.hard_link_to.is_empty() => (EntryType::Link, named(&entry.hard_link_to)),
        EntryKind::Directory => (EntryType::Directory, Vec::new()),
        EntryKind::SymbolicLink => (EntryType::Symlink, entry.link_target.clone()),
        EntryKind::File | EntryKind::Unspecified => (EntryType::Regular, Vec::new()),
    };
    if kind.is_dir() && !entry.path.is_empty() {
        name.push(b'/');
    }
    if is_sparse {
        records.add("GNU.sparse.major", "1").add("GNU.sparse.minor", "0");
        records.add("GNU.sparse.name", &name).add_u64("GNU.sparse.realsize", entry.size);
        // Use a decoy name, so that a program that does not know this format cannot extract the map as if it were the
        // file.
        name = [b"./GNUSparseFile.0/", &entry.path[..]].concat();
    } else if name.len() > NAME_MAX_LEN {
        records.path(&name);
    }
    if link.len() > NAME_MAX_LEN {
        records.linkpath(&link);
    }
    header.set_entry_type(kind);
    header.set_path(&name[..name.len().min(NAME_MAX_LEN)])?;
    header.set_link_name(&link[..link.len().min(NAME_MAX_LEN)])?;
    header.set_mode(entry.mode)?;
    if header.set_uid(entry.user_id.into()).is_err() {
        records.uid(entry.user_id.into());
        header.set_uid(0)?;
    }
    if header.set_gid(entry.group_id.into()).is_err() {
        records.gid(entry.group_id.into());
        header.set_gid(0)?;
    }
    if header.set_size(stored).is_err() {
        // Use GNU's base 256, which Python reads correctly. It would mistake a sparse member's pax size for the file's
        // length.
        let mut gnu = Header::new_gnu();
        gnu.set_size(stored)?;
        header.as_old_mut().size = gnu.as_old().size;
        if !is_sparse {
            records.size(stored);
        }
    }
    let time = entry.modify_time.unwrap_or_default();
    let seconds = time.seconds.clamp(0, u32::MAX.into());
    header.set_mtime(seconds as u64)?;
    if seconds != time.seconds || time.nanos != 0 {
        records.add("mtime", pax::format_time(time));
    }
    header.set_checksum();
    Ok([&pax_header(records.as_bytes())?[..], header.as_bytes()].concat())
}

fn pax_header(records: &[u8]) -> Result<Vec<u8>, HeaderError> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let mut header = Header::new_ustar();
    let size = records.len() as u64;
    header.set_entry_type(EntryType::XHeader);
    header.set_path(b"./PaxHeader")?;
    header.set_mode(0o644)?;
    header.set_size(size)?;
    header.set_checksum();
    Ok([header.as_bytes(), records, &vec![0; padding(size) as usize]].concat())
}
