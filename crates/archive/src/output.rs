//! Compresses an archive on its way out.

use std::io::{self, Write};

use flate2::write::GzEncoder;

use crate::Compression;

const ZSTD_LEVEL: i32 = 3;

pub struct Output<W> {
    sink: W,
    encoder: Encoder,
}

/// A compressor. Each writes to a buffer rather than to the sink, because gzip's encoder writes its trailer when it is
/// dropped, which would make a failed export look complete.
enum Encoder {
    None,
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl<W: Write> Output<W> {
    pub fn new(sink: W, compression: Compression) -> io::Result<Self> {
        let encoder = match compression {
            Compression::Unspecified => Encoder::None,
            Compression::Gzip => Encoder::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::default()).into()),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
        };
        Ok(Self { sink, encoder })
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        let ready = match &mut self.encoder {
            Encoder::None => return self.sink.write_all(bytes),
            Encoder::Gzip(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut())?,
            Encoder::Zstd(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut())?,
        };
        self.sink.write_all(ready).map(|()| ready.clear())
    }

    /// Writes zeros. It allocates them all at once, since padding is never more than a few blocks.
    pub fn put_zeros(&mut self, count: u64) -> io::Result<()> {
        self.put(&vec![0; count as usize])
    }

    pub fn finish(mut self) -> io::Result<W> {
        let rest = match self.encoder {
            Encoder::None => Vec::new(),
            Encoder::Gzip(encoder) => encoder.finish()?,
            Encoder::Zstd(encoder) => encoder.finish()?,
        };
        self.sink.write_all(&rest)?;
        self.sink.flush().map(|()| self.sink)
    }
}
