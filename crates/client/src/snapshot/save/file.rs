//! Reads one file: its metadata, where its data is, and whether it changed while it was read.

// The widths of `Stat`'s fields differ between platforms.
#![allow(clippy::unnecessary_cast)]

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::fd::OwnedFd,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use custody_proto::Timestamp;
use custody_snapshot_format::{
    Entry, EntryKind,
    chunk::{Cutter, Hash},
    digest,
};
use rustix::{
    fs::{self, FileType, SeekFrom, Stat},
    io::Errno,
};

/// A file with more runs of data than this has its smallest holes read as zeros.
const MOST_REGIONS: usize = 32_768;

pub fn describe(path: &[u8], kind: EntryKind, stat: &Stat) -> Entry {
    let is_linked = kind != EntryKind::Directory && stat.st_nlink > 1;
    Entry {
        path: path.to_vec(),
        kind: kind.into(),
        mode: stat.st_mode as u32 & 0o7777,
        modify_time: Some(Timestamp { seconds: stat.st_mtime as i64, nanos: stat.st_mtime_nsec as i32 }),
        user_id: stat.st_uid,
        group_id: stat.st_gid,
        link_group: if is_linked { version(stat) } else { 0 },
        ..Default::default()
    }
}

/// Returns a hash of the inode, the size and the modification time. Two names of one inode are saved as hard links only
/// if the file did not change between reading them.
fn version(stat: &Stat) -> u64 {
    digest(&[
        stat.st_dev as u64,
        stat.st_ino as u64,
        stat.st_size as u64,
        stat.st_mtime as u64,
        stat.st_mtime_nsec as u64,
    ])
}

/// Returns a hash that changes whenever the file does. It includes the change time, which a program cannot set back as
/// it can the size and the modification time.
pub fn stamp(stat: &Stat) -> u64 {
    digest(&[version(stat), stat.st_ctime as u64, stat.st_ctime_nsec as u64])
}

/// Returns whether any further change is sure to get a different change time. File system clocks move in ticks: of
/// milliseconds, or of up to two seconds where they show no fraction.
fn has_settled(stat: &Stat) -> bool {
    let tick = Duration::from_millis(if stat.st_ctime_nsec == 0 { 2100 } else { 100 });
    let changed = Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32);
    SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now.saturating_sub(changed) > tick)
}

pub struct Source {
    file: File,
    stat: Stat,
    settled: bool,
    sparse: bool,
    regions: Vec<Range<u64>>,
}

impl Source {
    /// Prepares to read a file, or returns `None` if it is not a regular file.
    pub fn new(opened: OwnedFd) -> io::Result<Option<Self>> {
        let stat = fs::fstat(&opened)?;
        let file = File::from(opened);
        if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile {
            return Ok(None);
        }
        let size = stat.st_size as u64;
        let settled = has_settled(&stat);
        let sparse = stat.st_blocks as u64 * 512 < size;
        let regions = if sparse { regions(&file, size)? } else { Vec::from_iter(Some(0..size)) };
        Ok(Some(Self { file, stat, settled, sparse, regions }))
    }

    pub fn data_bytes(&self) -> u64 {
        self.regions.iter().map(|region| region.end - region.start).sum()
    }

    /// Reads and chunks the file. Returns its entry, and whether the file stayed unchanged during the read.
    pub fn read(
        self,
        path: &[u8],
        cutter: &mut Cutter,
        mut keep: impl FnMut(Hash, &[u8]) -> io::Result<()>,
    ) -> io::Result<(Entry, bool)> {
        let size = self.stat.st_size as u64;
        let mut entry = Entry { size, sparse: self.sparse, ..describe(path, EntryKind::File, &self.stat) };
        for region in self.regions {
            if self.sparse {
                fs::seek(&self.file, SeekFrom::Start(region.start))?;
            }
            let data = (&self.file).take(region.end - region.start);
            let end = cutter.cut(data, region.start, &mut entry.extents, &mut keep)?;
            if end < region.end {
                entry.size = end;
                break;
            }
        }
        let steady = entry.size == size && stamp(&fs::fstat(&self.file)?) == stamp(&self.stat);
        if steady && self.settled {
            entry.stamp = stamp(&self.stat);
        }
        Ok((entry, steady))
    }
}

fn regions(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let mut regions = Vec::<Range<u64>>::new();
    let mut position = 0;
    let mut filled = 0;
    while position < size {
        let found = fs::seek(file, SeekFrom::Data(position))
            .and_then(|start| Ok(start..fs::seek(file, SeekFrom::Hole(start))?.clamp(start + 1, size.max(start + 1))));
        let region = match found {
            Ok(region) if region.start < size => region,
            Ok(_) | Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        position = region.end;
        if !regions.last_mut().is_some_and(|last| join(last, &region, filled)) {
            regions.push(region);
        }
        while regions.len() > MOST_REGIONS {
            filled = (filled * 2).max(4096);
            regions.dedup_by(|next, last| join(last, next, filled));
        }
    }
    Ok(regions)
}

/// Extends `last` over `next`, if the hole between them is at most `most_bytes`.
fn join(last: &mut Range<u64>, next: &Range<u64>, most_bytes: u64) -> bool {
    let near = next.start - last.end <= most_bytes;
    if near {
        last.end = next.end;
    }
    near
}
