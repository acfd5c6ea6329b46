//! The maps that say where a sparse member's data belongs.

use std::io::Read;

use custody_snapshot_format::Entry;
use tar_core::GnuHeader;
pub use tar_core::SparseEntry as Region;

use crate::{BLOCK_BYTES, error::Fault, input::Input, member::number, pax};

const MOST_REGIONS: usize = 65_536;
const MALFORMED: Fault = Fault::Member("has a sparse map that does not match its data; make the archive again");
const TOO_MANY: Fault = Fault::Member("has more than 65,536 sparse regions; make the archive without `--sparse`");

/// Checks regions as they come, and keeps those that have data.
#[derive(Default)]
struct Map {
    regions: Vec<Region>,
    end: u64,
    count: usize,
}

impl Map {
    fn add(&mut self, offset: u64, length: u64) -> Result<(), Fault> {
        self.end = offset.checked_add(length).filter(|_| offset >= self.end).ok_or(MALFORMED)?;
        self.regions.extend((length > 0).then_some(Region { offset, length }));
        self.count += 1;
        // An empty region may mark each end of the file.
        if self.regions.len() > MOST_REGIONS || self.count > MOST_REGIONS + 2 { Err(TOO_MANY) } else { Ok(()) }
    }

    fn finish(self, size: u64, stored: u64) -> Result<Vec<Region>, Fault> {
        let fits = self.end <= size && self.regions.iter().map(|region| region.length).sum::<u64>() == stored;
        if fits { Ok(self.regions) } else { Err(MALFORMED) }
    }
}

/// GNU's form: four regions in the header, and 21 in each block that extends it.
pub fn read_gnu(input: &mut Input, header: &GnuHeader, size: u64, stored: u64) -> Result<Vec<Region>, Fault> {
    const FIELD_BYTES: usize = 12;
    const FLAG_AT: usize = 21 * 2 * FIELD_BYTES;
    let mut map = Map::default();
    for slot in header.sparse.iter().take_while(|slot| !slot.is_empty()) {
        map.add(number(&slot.offset)?, number(&slot.numbytes)?)?;
    }
    let mut is_extended = header.isextended != [0];
    while is_extended {
        let block = input.block()?;
        for slot in block.as_bytes()[..FLAG_AT].chunks(2 * FIELD_BYTES).take_while(|slot| slot[FIELD_BYTES] != 0) {
            map.add(number(&slot[..FIELD_BYTES])?, number(&slot[FIELD_BYTES..])?)?;
        }
        is_extended = block.as_bytes()[FLAG_AT] != 0;
    }
    map.finish(size, stored)
}

/// The pax form 1.0: the data starts with lines that give a count, then each offset and length.
pub fn read_pax(input: &mut Input, size: u64, stored: u64) -> Result<Vec<Region>, Fault> {
    let mut map = Map::default();
    let mut map_bytes = 0_u64;
    let mut line = || {
        let mut digits = [0; 21];
        for at in 0..digits.len() {
            input.read_exact(&mut digits[at..=at])?;
            map_bytes += 1;
            if digits[at] == b'\n' {
                return pax::decimal(&digits[..at]).ok_or(MALFORMED);
            }
        }
        Err(MALFORMED)
    };
    for _ in 0..line()? {
        map.add(line()?, line()?)?;
    }
    input.skip_padding(map_bytes)?;
    map.finish(size, stored.checked_sub(map_bytes.next_multiple_of(BLOCK_BYTES)).ok_or(MALFORMED)?)
}

/// Returns the regions that hold a file's extents, widened to whole blocks. GNU tar starts each region at a new block
/// of the archive and Python does not, so they agree only on regions of whole blocks.
pub fn regions_of(entry: &Entry) -> Vec<Region> {
    let mut regions: Vec<Region> = Vec::new();
    for extent in &entry.extents {
        let offset = extent.offset - extent.offset % BLOCK_BYTES;
        let end = (extent.offset + u64::from(extent.size)).next_multiple_of(BLOCK_BYTES).min(entry.size);
        match regions.last_mut() {
            Some(last) if offset <= last.offset + last.length => last.length = end - last.offset,
            _ => regions.push(Region { offset, length: end - offset }),
        }
    }
    regions
}

/// Formats a sparse map in the pax format, with its padding. A last, empty region makes GNU tar restore a hole at the
/// end.
pub fn format_pax(regions: &[Region], size: u64) -> Vec<u8> {
    let lines: String = regions.iter().map(|region| format!("{}\n{}\n", region.offset, region.length)).collect();
    let mut map = format!("{}\n{lines}{size}\n0\n", regions.len() + 1).into_bytes();
    map.resize(map.len().next_multiple_of(BLOCK_BYTES as usize), 0);
    map
}
