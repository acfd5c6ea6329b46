//! The records of a pax header that bear on an entry.

use custody_proto::Timestamp;
use tar_core::PaxExtensions;

use crate::error::Fault;

const MALFORMED: Fault = Fault::Member("has a malformed pax header; make the archive again");
pub const OTHER_SPARSE: Fault =
    Fault::Member("is sparse in a form that is not supported; use GNU tar's `--sparse-version=1.0`, or no `--sparse`");
pub const OTHER_KIND: Fault = Fault::Member(
    "is of a kind that is not supported; make a plain archive that is not incremental, labelled or in volumes",
);
const SECOND: i128 = 1_000_000_000;

#[derive(Default)]
pub struct Pax {
    pub path: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub user_id: Option<u64>,
    pub group_id: Option<u64>,
    pub time: Option<Timestamp>,
    /// The file's length, including holes. Only a member in the sparse format 1.0 has it.
    pub sparse_size: Option<u64>,
}

impl Pax {
    pub fn parse(records: &[u8]) -> Result<Self, Fault> {
        let mut pax = Self::default();
        let mut sparse_path = None;
        let mut version = (None, None);
        let mut end = records.as_ptr();
        for record in PaxExtensions::new(records) {
            let record = record.map_err(|_| MALFORMED)?;
            let value = record.value_bytes();
            end = value.as_ptr_range().end.wrapping_add(1);
            let number = || decimal(value).ok_or(MALFORMED);
            match record.key_bytes() {
                b"GNU.dumpdir" | b"GNU.volume.filename" | b"GNU.volume.offset" => return Err(OTHER_KIND),
                _ if value.is_empty() => {}
                b"path" => pax.path = Some(value.to_vec()),
                b"linkpath" => pax.link = Some(value.to_vec()),
                b"size" => pax.size = Some(number()?),
                b"uid" => pax.user_id = Some(number()?),
                b"gid" => pax.group_id = Some(number()?),
                b"mtime" => pax.time = Some(parse_time(value).ok_or(MALFORMED)?),
                b"GNU.sparse.name" => sparse_path = Some(value.to_vec()),
                b"GNU.sparse.major" => version.0 = Some(number()?),
                b"GNU.sparse.minor" => version.1 = Some(number()?),
                b"GNU.sparse.realsize" => pax.sparse_size = Some(number()?),
                b"SCHILY.realsize" | b"SUN.holesdata" => return Err(OTHER_SPARSE),
                key if key.starts_with(b"GNU.sparse.") => return Err(OTHER_SPARSE),
                _ => {}
            }
        }
        // The iterator stops without an error at a record whose length is not a number.
        if end != records.as_ptr_range().end {
            return Err(MALFORMED);
        }
        match (version, pax.sparse_size) {
            ((None, None), None) | ((Some(1), Some(0)), Some(_)) => Ok(Self { path: sparse_path.or(pax.path), ..pax }),
            _ => Err(OTHER_SPARSE),
        }
    }
}

pub fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}

/// Parses a pax time. Its sign applies to the fraction too, whereas a `Timestamp`'s nanoseconds always count forward.
fn parse_time(text: &[u8]) -> Option<Timestamp> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let mut parts = text.splitn(2, |byte| *byte == b'.');
    let whole = decimal(parts.next()?)?;
    let fraction = parts.next().unwrap_or_default();
    if !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let digits = fraction.iter().chain(&[b'0'; 9]).take(9);
    let nanos = sign * digits.fold(i128::from(whole), |sum, digit| sum * 10 + i128::from(digit - b'0'));
    Some(Timestamp { seconds: nanos.div_euclid(SECOND).try_into().ok()?, nanos: nanos.rem_euclid(SECOND) as i32 })
}

pub fn format_time(time: Timestamp) -> String {
    let nanos = i128::from(time.seconds) * SECOND + i128::from(time.nanos);
    format!("{}{}.{:09}", if nanos < 0 { "-" } else { "" }, nanos.abs() / SECOND, nanos.abs() % SECOND)
}
