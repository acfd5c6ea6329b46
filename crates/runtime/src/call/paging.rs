//! Pages bounded by count and by bytes, with tokens that work only for their own query and epoch.
//!
//! A token gives no access: it holds a position, and each page is authorized afresh.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{DateTime, Utc};
use custody_proto::Paged;
use prost::Message;
use uuid::Uuid;

use crate::{
    Error, Reason, Result,
    input::{
        ids,
        limits::{Limits, not_negative},
    },
};

const DEFAULT_SIZE: usize = 100;

/// The sort key of the last item sent. Each list fills the fields that it sorts by.
#[derive(Clone, Message)]
pub struct Cursor {
    #[prost(int64, tag = "1")]
    pub number: i64,
    #[prost(string, tag = "2")]
    pub key: String,
    #[prost(bytes, tag = "3")]
    pub path: Vec<u8>,
    /// Which part of the list the item is in, if the list goes through several tables one after another.
    #[prost(int32, tag = "4")]
    pub section: i32,
}

impl Cursor {
    pub fn at_number(number: i64) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn at_key(key: impl ToString) -> Self {
        Self { key: key.to_string(), ..Self::default() }
    }

    pub fn at_time(time: DateTime<Utc>, id: Uuid) -> Self {
        Self { number: time.timestamp_micros(), ..Self::at_key(id) }
    }

    /// Makes a cursor at a path within the thing that `id` names, such as a snapshot.
    pub fn at_path(id: Uuid, path: &[u8]) -> Self {
        Self { path: path.to_vec(), ..Self::at_key(id) }
    }
}

/// A page's items, and the token for the next page. The token is empty after the last page.
pub type Page<T> = (Vec<T>, String);

pub struct Pager {
    query: Uuid,
    size: usize,
    bytes: usize,
    cursor: Option<Cursor>,
}

impl Pager {
    /// Reads a request's page size and token. `query` describes the list, who reads it, and every filter. A token works
    /// only with the same description.
    pub fn new(limits: &Limits, request: &impl Paged, query: &str) -> Result<Self> {
        Self::of_fields(limits, request.page_size(), request.page_token(), query)
    }

    /// Makes a pager for a request whose fields have other names than `page_size` and `page_token`.
    pub fn of_fields(limits: &Limits, page_size: i32, page_token: &str, query: &str) -> Result<Self> {
        let size = match not_negative("page_size", page_size)? {
            0 => DEFAULT_SIZE,
            size => size as usize,
        };
        let query = ids::hashed(&[query.as_bytes(), &crate::store::epoch::number().to_le_bytes()]);
        let cursor = (!page_token.is_empty()).then(|| decode(query, page_token).ok_or_else(invalid)).transpose()?;
        Ok(Self { query, size: size.min(limits.page_items), bytes: limits.page_bytes, cursor })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Returns the SQL `LIMIT`: one more than a page, to learn whether another page follows.
    pub fn fetch(&self) -> i64 {
        self.size as i64 + 1
    }

    pub fn after_number(&self) -> Option<i64> {
        self.cursor.as_ref().map(|cursor| cursor.number)
    }

    pub fn after_section(&self) -> Option<i32> {
        self.cursor.as_ref().map(|cursor| cursor.section)
    }

    pub fn after_key(&self) -> &str {
        self.cursor.as_ref().map_or("", |cursor| &cursor.key)
    }

    pub fn after_path(&self) -> Option<&[u8]> {
        self.cursor.as_ref().map(|cursor| &cursor.path[..])
    }

    /// Returns the id in the cursor. On the first page it is nil, which sorts before every other.
    pub fn after_id(&self) -> Uuid {
        Uuid::try_parse(self.after_key()).unwrap_or_default()
    }

    /// Returns the time in the cursor, for a list that is newest first. On the first page it is later than any row's.
    pub fn before_time(&self) -> Result<DateTime<Utc>> {
        let Some(micros) = self.after_number() else { return Ok(DateTime::<Utc>::MAX_UTC) };
        DateTime::from_timestamp_micros(micros).filter(|time| time.timestamp() >= 0).ok_or_else(invalid)
    }

    /// Takes a page from the front of `rows`, and makes the next token if any row is left.
    /// A page always holds its first item, whatever its size.
    pub fn page<T: Message>(&self, rows: impl IntoIterator<Item = (Cursor, T)>) -> Page<T> {
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut last = None;
        for (cursor, item) in rows {
            bytes += item.encoded_len();
            if let Some(last) = &last
                && (items.len() == self.size || bytes > self.bytes)
            {
                return (items, self.token(last));
            }
            items.push(item);
            last = Some(cursor);
        }
        (items, String::new())
    }

    /// Makes a page of rows that convert to the list's items. `cursor` gives a row's place in the list.
    pub fn page_of<R: Into<T>, T: Message>(&self, rows: Vec<R>, cursor: impl Fn(&R) -> Cursor) -> Page<T> {
        self.page(rows.into_iter().map(|row| (cursor(&row), row.into())))
    }

    pub fn token(&self, cursor: &Cursor) -> String {
        BASE64_URL_SAFE_NO_PAD.encode([self.query.as_bytes(), &cursor.encode_to_vec()[..]].concat())
    }
}

fn decode(query: Uuid, token: &str) -> Option<Cursor> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
    Cursor::decode(bytes.strip_prefix(query.as_bytes())?).ok().filter(|cursor| !cursor.key.contains('\0'))
}

fn invalid() -> Error {
    let remedy = "the page token is not from this query; repeat the request that returned it, or start with none";
    Error::new(Reason::PageTokenInvalid, remedy)
}
