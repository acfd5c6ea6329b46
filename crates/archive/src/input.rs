//! The archive's bytes: decompressed, and bounded.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;
use tar_core::{HEADER_SIZE, Header};

use crate::{Compression, error::Fault, padding};

const BUFFER_BYTES: usize = 64 * 1024;
/// Limits zstd's window, since a few bytes of input can demand that much memory.
/// 8 MiB is enough for every compression level up to 19.
const MOST_WINDOW_LOG: u32 = 23;
const TOO_LONG: Fault = Fault::Archive(
    "is far longer than the quotas allow, with its headers, its padding and its excluded members; \
     leave out what is not wanted when you make it",
);

pub type Input<'a> = Bounded<Box<dyn Read + 'a>>;

impl<'a> Input<'a> {
    /// Opens the input. `most_bytes` applies both before and after decompression, since endless input can expand to
    /// nothing.
    pub fn open(source: impl Read + 'a, compression: Compression, most_bytes: u64) -> Result<Self, Fault> {
        let source = BufReader::with_capacity(BUFFER_BYTES, Bounded { inner: Source(source), left: most_bytes });
        let inner: Box<dyn Read> = match compression {
            Compression::Unspecified => Box::new(source),
            Compression::Gzip => Box::new(BufReader::with_capacity(BUFFER_BYTES, Gzip(Some(GzDecoder::new(source))))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(source)?;
                decoder.window_log_max(MOST_WINDOW_LOG)?;
                Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder))
            }
        };
        Ok(Self { inner, left: most_bytes })
    }

    pub fn block(&mut self) -> Result<Header, Fault> {
        let mut block = Header::new_old();
        self.read_exact(block.as_mut_bytes())?;
        Ok(block)
    }

    /// Skips data of this size, and its padding.
    pub fn skip(&mut self, size: u64) -> Result<(), Fault> {
        if size > self.left {
            return Err(TOO_LONG);
        }
        if io::copy(&mut self.by_ref().take(size), &mut io::sink())? < size {
            return Err(Fault::CutShort);
        }
        self.skip_padding(size)
    }

    pub fn skip_padding(&mut self, size: u64) -> Result<(), Fault> {
        Ok(self.read_exact(&mut [0; HEADER_SIZE][..padding(size) as usize])?)
    }

    /// Returns whether only zeros are left. If so it has read to the end, which makes a decompressor verify its
    /// checksum.
    pub fn only_zeros_remain(&mut self) -> Result<bool, Fault> {
        let mut buffer = [0; 16 * HEADER_SIZE];
        loop {
            match self.read(&mut buffer)? {
                0 => return Ok(true),
                count if buffer[..count].iter().any(|byte| *byte != 0) => return Ok(false),
                _ => {}
            }
        }
    }
}

pub struct Bounded<R> {
    inner: R,
    left: u64,
}

impl<R> Bounded<R> {
    pub fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.left = self.left.checked_sub(bytes as u64).ok_or(TOO_LONG)?;
        Ok(())
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.spend(count).map_err(io::Error::other)?;
        Ok(count)
    }
}

/// Marks the errors of the caller's reader, to tell them from a decompressor's.
struct Source<R>(R);

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map_err(|_| io::Error::other(Fault::Interrupted)),
            }
        }
    }
}

/// Any number of gzip members. Unlike `MultiGzDecoder`, it allows the zeros that pad a last record.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = pass_zeros(decoder.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// Skips zero bytes, and returns whether anything follows them.
fn pass_zeros(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = source.fill_buf()?;
        match bytes.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => source.consume(zeros),
        }
    }
}
