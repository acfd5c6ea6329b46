//! Streams a file's records: its top-level values, and the items of its top-level arrays. It holds one at a time.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::{Record, Size, scan::Scan};
use crate::{Cause, Error};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    ArrayStart,
    AfterItem,
    AfterComma,
    End,
}

/// After an error in one record, the next is still read. An error between records ends the file.
pub(crate) struct Records<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    place: Place,
    line: usize,
    /// The bytes before the next one on its line.
    column: usize,
    is_first: bool,
    /// A record that was refused for its size, and has yet to be passed over.
    too_large: Option<Scan>,
}

impl<R: Read> Records<R> {
    pub fn new(input: R) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let input = BufReader::with_capacity(1 << 16, decoded);
        Self { input, place: Place::Outside, line: 1, column: 0, is_first: true, too_large: None }
    }

    fn find_record(&mut self) -> Result<Option<Result<Record, Error>>, Cause> {
        if let Some(mut scan) = self.too_large.take() {
            while !self.feed(&mut scan, &mut Vec::new())? {}
        }
        loop {
            let Some(&byte) = self.fill()?.first() else {
                return if self.place == Place::Outside { Ok(None) } else { Err(Cause::CutShort) };
            };
            self.place = match (self.place, byte) {
                // Files joined end to end have a byte-order mark at the start of later lines too.
                (place, b' ' | b'\t' | b'\r' | b'\n') | (place @ Place::Outside, 0xef | 0xbb | 0xbf) => place,
                (Place::Outside, b'[') => Place::ArrayStart,
                (Place::ArrayStart | Place::AfterItem, b']') => Place::Outside,
                (Place::AfterItem, b',') => Place::AfterComma,
                (Place::Outside, _) if self.is_first && byte != b'{' => {
                    return Err(Cause::FormatBecause(Box::new(Cause::Type { what: "the file", expected: "JSON" })));
                }
                (Place::AfterItem, _) | (_, b',' | b']') => return Err(Cause::Syntax { column: self.column + 1 }),
                _ => return self.record().map(Some),
            };
            self.consume(1);
        }
    }

    fn record(&mut self) -> Result<Result<Record, Error>, Cause> {
        let (line, column, opens_array) = (self.line, self.column, self.place == Place::ArrayStart);
        let mut scan = Scan::new(self.place == Place::Outside);
        if self.place != Place::Outside {
            self.place = Place::AfterItem;
        }
        self.is_first = false;
        let mut bytes = Vec::new();
        while !self.feed(&mut scan, &mut bytes)? {
            if let Err(cause) = Size::default().add(Size { bytes: bytes.len(), values: scan.values }, "one JSON object")
            {
                self.too_large = Some(scan);
                return Ok(Err(Error { line, cause }));
            }
        }
        Ok(Record::new(bytes, scan.values, line, column, opens_array))
    }

    /// Adds more of a record to `bytes`, and returns whether the record has ended.
    fn feed(&mut self, scan: &mut Scan, bytes: &mut Vec<u8>) -> Result<bool, Cause> {
        let available = self.fill()?;
        if available.is_empty() {
            // The record's own error says that the file was cut short.
            self.place = Place::Outside;
            return Ok(true);
        }
        let end = scan.feed(available);
        let count = end.unwrap_or(available.len());
        bytes.extend_from_slice(&available[..count]);
        self.consume(count);
        Ok(end.is_some())
    }

    fn fill(&mut self) -> Result<&[u8], Cause> {
        self.input.fill_buf().map_err(|error| Cause::Read(error.kind()))
    }

    fn consume(&mut self, count: usize) {
        let bytes = &self.input.buffer()[..count];
        self.line += memchr::memchr_iter(b'\n', bytes).count();
        self.column = memchr::memrchr(b'\n', bytes).map_or(self.column + count, |newline| count - newline - 1);
        self.input.consume(count);
    }
}

impl<R: Read> Iterator for Records<R> {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.place == Place::End {
            return None;
        }
        self.find_record().unwrap_or_else(|cause| {
            self.place = Place::End;
            Some(Err(Error { line: self.line, cause }))
        })
    }
}
