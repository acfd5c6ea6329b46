//! Cutting data into chunks, naming them, and compressing them.

use std::{
    cell::RefCell,
    io::{self, Read},
};

use fastcdc::v2020::FastCDC;
use zstd::bulk::{Compressor, Decompressor};

use crate::Extent;

pub type Hash = [u8; 32];

const LEAST_BYTES: usize = 256 * 1024;
const USUAL_BYTES: usize = 1024 * 1024;
pub const MOST_BYTES: usize = 4 * 1024 * 1024;
/// On a Python environment, level 3 takes a fifth longer to store 3.5% less.
const LEVEL: i32 = 2;

thread_local! {
    // Making a context costs more than compressing a small file.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(LEVEL).expect("a valid level"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn hash(data: &[u8]) -> Hash {
    blake3::hash(data).into()
}

pub fn compress(data: &[u8]) -> Vec<u8> {
    COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(data)).expect("the buffer has room for any input")
}

/// Decompresses a chunk. Returns `None` unless `frame` is one zstd frame that gives exactly `size` bytes with this
/// hash.
pub fn expand(frame: &[u8], size: u32, expected: &[u8]) -> Option<Vec<u8>> {
    if zstd::zstd_safe::find_frame_compressed_size(frame) != Ok(frame.len()) {
        return None;
    }
    let data = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(frame, size as usize)).ok()?;
    (data.len() == size as usize && hash(&data) == expected).then_some(data)
}

/// Content-defined chunking, so that an insertion changes only the chunks around it.
#[derive(Default)]
pub struct Cutter {
    buffer: Vec<u8>,
}

impl Cutter {
    /// Reads `source` to its end as the part of a file that starts at `offset`. Each chunk goes to
    /// `keep`, and its place to `extents`. Returns the offset of the end.
    pub fn cut<E: From<io::Error>>(
        &mut self,
        mut source: impl Read,
        mut offset: u64,
        extents: &mut Vec<Extent>,
        mut keep: impl FnMut(Hash, &[u8]) -> Result<(), E>,
    ) -> Result<u64, E> {
        const BUFFER_BYTES: usize = 2 * MOST_BYTES;
        self.buffer.clear();
        self.buffer.reserve(BUFFER_BYTES);
        loop {
            let room = BUFFER_BYTES - self.buffer.len();
            let ended = source.by_ref().take(room as u64).read_to_end(&mut self.buffer)? < room;
            let cuts = FastCDC::new(&self.buffer, LEAST_BYTES, USUAL_BYTES, MOST_BYTES);
            let mut start = 0;
            // A cut is final only if the search for it could see as far as the largest chunk.
            while self.buffer.len() - start >= if ended { 1 } else { MOST_BYTES } {
                let (_, end) = cuts.cut(start, self.buffer.len() - start);
                let data = &self.buffer[start..end];
                let hash = hash(data);
                keep(hash, data)?;
                extents.push(Extent { offset, size: data.len() as u32, hash: hash.to_vec() });
                (offset, start) = (offset + data.len() as u64, end);
            }
            if ended {
                return Ok(offset);
            }
            self.buffer.drain(..start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        bytes
    }

    fn extents(data: &[u8]) -> Vec<Extent> {
        let mut extents = Vec::new();
        let mut joined = Vec::new();
        let end = Cutter::default().cut(data, 0, &mut extents, |_, chunk| io::Write::write_all(&mut joined, chunk));
        assert!(end.unwrap() == data.len() as u64 && joined == data);
        extents
    }

    #[test]
    fn cuts_do_not_depend_on_the_buffer_and_survive_an_insertion() {
        let data = noise(20 << 20);
        let before = extents(&data);
        let after = extents(&[b"inserted", &data[..]].concat());
        let whole = FastCDC::new(&data, LEAST_BYTES, USUAL_BYTES, MOST_BYTES).map(|chunk| chunk.length as u32);
        assert!(before.iter().map(|extent| extent.size).eq(whole));
        assert_eq!(after.iter().filter(|new| before.iter().all(|old| old.hash != new.hash)).count(), 1);
        assert_eq!(extents(&[]), []);
    }

    #[test]
    fn only_the_chunk_itself_expands() {
        let hash = hash(b"some data");
        let data = b"some data".to_vec();
        let frame = compress(&data);
        assert_eq!(expand(&frame, 9, &hash), Some(data));
        assert_eq!([8, 10].map(|size| expand(&frame, size, &hash)), [None, None]);
        assert_eq!(expand(&compress(b"some date"), 9, &hash), None);
        assert_eq!(expand(&[frame, compress(b"")].concat(), 9, &hash), None);
        assert_eq!(expand(&[], 9, &hash), None);
    }
}
