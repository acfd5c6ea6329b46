//! Writes entries as a pax archive.

use std::{
    collections::VecDeque,
    io::{self, Write},
};

use custody_snapshot_format::{Entry, EntryKind, Shape};

use crate::{
    BLOCK_BYTES, Compression,
    headers::headers,
    output::Output,
    padding,
    sparse::{self, Region},
};

/// Writes an archive. Dropping it writes no end marker and no trailer, so a failed export never looks complete.
pub struct Writer<W: Write> {
    output: Output<W>,
    shape: Shape,
    /// For each chunk that the last file still needs, the zeros before it and its size.
    owed: VecDeque<(u64, u32)>,
    /// The zeros to write after the last of those chunks.
    last_zeros: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(output: W, compression: Compression) -> io::Result<Self> {
        Ok(Self {
            output: Output::new(output, compression)?,
            shape: Shape::default(),
            owed: VecDeque::new(),
            last_zeros: 0,
        })
    }

    /// Writes an entry's headers. Entries must come in manifest order. After a file's entry, call `data` once for each
    /// of its extents, in order, with the decompressed chunk.
    pub fn entry(&mut self, entry: &Entry) -> io::Result<()> {
        self.end_member()?;
        self.shape.admit(entry).map_err(|problem| misuse(&format!("an entry {problem}")))?;
        let has_data = entry.kind() == EntryKind::File && entry.hard_link_to.is_empty();
        let regions = sparse::regions_of(entry);
        let stored: u64 = regions.iter().map(|region| region.length).sum();
        let map = if has_data && stored < entry.size { sparse::format_pax(&regions, entry.size) } else { Vec::new() };
        if !has_data && stored > 0 {
            return Err(misuse("a hard link has extents"));
        }
        self.output.put(&headers(entry, map.len() as u64 + stored, !map.is_empty()).map_err(io::Error::other)?)?;
        self.output.put(&map)?;
        self.expect(entry, &regions);
        self.last_zeros += padding(stored);
        Ok(())
    }

    pub fn data(&mut self, chunk: &[u8]) -> io::Result<()> {
        let next = self.owed.pop_front_if(|(_, size)| *size as usize == chunk.len());
        let (zeros, _) = next.ok_or_else(|| misuse("a chunk does not match the next extent"))?;
        self.output.put_zeros(zeros)?;
        self.output.put(chunk)
    }

    /// Writes the end marker and the compressor's trailer.
    pub fn finish(mut self) -> io::Result<W> {
        self.end_member()?;
        self.output.put_zeros(2 * BLOCK_BYTES)?;
        self.output.finish()
    }

    /// Queues the chunks that the file needs, with zeros to fill the parts of the regions that no extent covers.
    fn expect(&mut self, entry: &Entry, regions: &[Region]) {
        let mut extents = entry.extents.iter().peekable();
        let mut zeros = 0;
        for region in regions {
            let mut at = region.offset;
            let end = region.offset + region.length;
            while let Some(extent) = extents.next_if(|extent| extent.offset < end) {
                self.owed.push_back((zeros + extent.offset - at, extent.size));
                (zeros, at) = (0, extent.offset + u64::from(extent.size));
            }
            zeros += end - at;
        }
        self.last_zeros = zeros;
    }

    fn end_member(&mut self) -> io::Result<()> {
        if !self.owed.is_empty() {
            return Err(misuse("a file did not get all its chunks"));
        }
        self.output.put_zeros(std::mem::take(&mut self.last_zeros))
    }
}

fn misuse(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}
