//! Reads the headers of one member, up to its data.

use std::io::Read;

use custody_proto::Timestamp;
use custody_snapshot_format::{Entry, EntryKind, path};
use tar_core::{EntryType, Header};

use crate::{
    error::Fault,
    input::Input,
    pax::{OTHER_KIND, OTHER_SPARSE, Pax},
    sparse::{self, Region},
};

const MOST_EXTENSION_BYTES: u64 = 1024 * 1024;

pub struct Member {
    /// The entry, without its extents. Its kind is unspecified for a hard link, a FIFO and a device.
    pub entry: Entry,
    /// The path that a hard link names.
    pub linked: Option<Vec<u8>>,
    /// Where in the file the data that follows belongs.
    pub regions: Vec<Region>,
}

/// What the headers before a member's own say about it.
#[derive(Default)]
struct Extensions {
    pax: Option<Pax>,
    path: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
}

impl Member {
    /// Reads the next member's headers, or returns `None` at the end marker.
    pub fn next(input: &mut Input) -> Result<Option<Self>, Fault> {
        let mut extensions = Extensions::default();
        loop {
            let header = input.block()?;
            if header.is_empty() {
                let is_owed = extensions.pax.is_some() || extensions.path.is_some() || extensions.link.is_some();
                return if !is_owed && input.block()?.is_empty() { Ok(None) } else { Err(Fault::BadHeader) };
            }
            header.verify_checksum().map_err(|_| Fault::BadHeader)?;
            let is_repeated = match header.entry_type() {
                EntryType::XGlobalHeader => Pax::parse(&extension(input, &header)?).map(|_| false)?,
                EntryType::XHeader => extensions.pax.replace(Pax::parse(&extension(input, &header)?)?).is_some(),
                EntryType::GnuLongName => extensions.path.replace(long_name(input, &header)?).is_some(),
                EntryType::GnuLongLink => extensions.link.replace(long_name(input, &header)?).is_some(),
                _ => return Self::new(input, &header, extensions).map(Some),
            };
            if is_repeated {
                return Err(Fault::BadHeader);
            }
        }
    }

    pub fn data_bytes(&self) -> u64 {
        self.regions.iter().map(|region| region.length).sum()
    }

    fn new(input: &mut Input, header: &Header, extensions: Extensions) -> Result<Self, Fault> {
        let pax = extensions.pax.unwrap_or_default();
        let fields = header.as_old();
        let written = pax.path.or(extensions.path);
        let written = written.unwrap_or_else(|| path::join(header.prefix().unwrap_or_default(), header.path_bytes()));
        let link = pax.link.or(extensions.link).unwrap_or_else(|| header.link_name_bytes().to_vec());
        let stored = pax.size.map_or_else(|| number(&fields.size), Ok)?;
        let time = pax.time.map_or_else(|| number(&fields.mtime).map(|seconds| Timestamp { seconds, nanos: 0 }), Ok)?;
        let mut entry = Entry {
            path: path::parse(&written).map_err(|problem| Fault::Path("name", problem))?,
            mode: number::<u32>(&fields.mode)? & 0o7777,
            modify_time: Some(time),
            user_id: owner(pax.user_id, &fields.uid)?,
            group_id: owner(pax.group_id, &fields.gid)?,
            ..Default::default()
        };
        let mut linked = None;
        let mut regions = Vec::new();
        // Only files have data. Some programs give a size to the other kinds, and none follows.
        match (header.entry_type(), pax.sparse_size) {
            (EntryType::Directory, None) => entry.set_kind(EntryKind::Directory),
            // The oldest format has no kind for folders.
            (EntryType::Regular, None) if written.ends_with(b"/") && stored == 0 => {
                entry.set_kind(EntryKind::Directory)
            }
            (EntryType::Regular | EntryType::Continuous, None) => {
                entry.set_kind(EntryKind::File);
                (entry.size, regions) = (stored, vec![Region { offset: 0, length: stored }]);
            }
            (EntryType::Regular, Some(size)) => {
                entry.set_kind(EntryKind::File);
                (entry.sparse, entry.size, regions) = (true, size, sparse::read_pax(input, size, stored)?);
            }
            (EntryType::GnuSparse, None) => {
                let header = header.try_as_gnu().ok_or(OTHER_SPARSE)?;
                let size = number(&header.realsize)?;
                entry.set_kind(EntryKind::File);
                (entry.sparse, entry.size, regions) = (true, size, sparse::read_gnu(input, header, size, stored)?);
            }
            (EntryType::Symlink, None) => {
                if !(1..=path::MOST_BYTES).contains(&link.len()) || link.contains(&0) {
                    return Err(Fault::Member(
                        "is a symbolic link to nothing, a NUL or over 4,095 bytes; leave it out",
                    ));
                }
                entry.set_kind(EntryKind::SymbolicLink);
                entry.link_target = link;
            }
            (EntryType::Link, None) => {
                linked = Some(path::parse(&link).map_err(|problem| Fault::Path("hard link target", problem))?);
            }
            (EntryType::Fifo | EntryType::Char | EntryType::Block, None) => {}
            _ => return Err(OTHER_KIND),
        }
        if i64::try_from(entry.size).is_err() {
            return Err(Fault::Member("is longer than any file can be; make the archive again"));
        }
        if entry.path.is_empty() && entry.kind() != EntryKind::Directory {
            return Err(Fault::Member("has the top folder's name, and is not a folder; give it a name"));
        }
        Ok(Self { entry, linked, regions })
    }
}

fn extension(input: &mut Input, header: &Header) -> Result<Vec<u8>, Fault> {
    let size = number(&header.as_old().size)?;
    if size > MOST_EXTENSION_BYTES {
        return Err(Fault::Member("has an extended header of over 1 MiB; leave out extended attributes"));
    }
    let mut bytes = vec![0; size as usize];
    input.read_exact(&mut bytes)?;
    input.skip_padding(size).map(|()| bytes)
}

fn long_name(input: &mut Input, header: &Header) -> Result<Vec<u8>, Fault> {
    let mut name = extension(input, header)?;
    while name.pop_if(|byte| *byte == 0).is_some() {}
    Ok(name)
}

fn owner(from_pax: Option<u64>, field: &[u8]) -> Result<u32, Fault> {
    let id: i128 = from_pax.map_or_else(|| number(field), |id| Ok(id.into()))?;
    id.try_into().map_err(|_| Fault::Member("has a user or group id that does not fit 32 bits; give it another owner"))
}

/// Parses a header's numeric field, in octal or in GNU's signed base 256. `tar-core` is not used for this, since it
/// wraps a value that exceeds 64 bits.
pub fn number<T: TryFrom<i128>>(field: &[u8]) -> Result<T, Fault> {
    let digits = |first: i128, rest: &[u8]| rest.iter().fold(first, |sum, byte| sum * 256 + i128::from(*byte));
    let value = match field {
        [0x80, rest @ ..] => Some(digits(0, rest)),
        [0xff, rest @ ..] => Some(digits(-1, rest)),
        _ => field
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default()
            .trim_ascii()
            .iter()
            .try_fold(0, |sum, digit| matches!(digit, b'0'..=b'7').then(|| sum * 8 + i128::from(digit - b'0'))),
    };
    value.and_then(|value| value.try_into().ok()).ok_or(Fault::BadHeader)
}
