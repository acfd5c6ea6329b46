//! The filter by when a message was said, and by whom.

use std::ops::Range;

use custody_index::{segment::Segment, terms::folded};
use custody_proto::{date_time, retrieval::v1::SearchRequest};
use custody_runtime::{Error, Result, input::limits::require};
use foldhash::HashMap;
use uuid::Uuid;

use super::candidates::Admitted;
use crate::hot::{Reader, View};

const MOST_SPEAKERS: usize = 100;
const SPEAKER_BYTES: usize = 1024;

#[derive(Clone)]
pub struct SaidFilter {
    /// In microseconds since 1970.
    times: Range<i64>,
    /// Folded. If there are none, anybody may have said it.
    speakers: Vec<String>,
}

struct Sieve {
    filter: SaidFilter,
    /// Whether each name that has been met is one of the filter's.
    names: HashMap<String, bool>,
    admitted: HashMap<Uuid, Vec<i64>>,
}

impl SaidFilter {
    /// Returns `None` if the request has no such filter.
    pub fn parse(request: &SearchRequest) -> Result<Option<Self>> {
        let SearchRequest { start_time, end_time, speakers, .. } = request;
        if start_time.is_none() && end_time.is_none() && speakers.is_empty() {
            return Ok(None);
        }
        let micros = |field, time: Option<_>, absent| match time.map(date_time) {
            None => Ok(absent),
            Some(time) => {
                time.map(|time| time.timestamp_micros()).ok_or_else(|| Error::invalid(field, "is not a valid time"))
            }
        };
        let times = micros("start_time", *start_time, i64::MIN)?..micros("end_time", *end_time, i64::MAX)?;
        require(times.start <= times.end, "end_time", "must not be before start_time")?;
        require(speakers.len() <= MOST_SPEAKERS, "speakers", "must be at most 100")?;
        let is_name = |name: &String| !name.trim().is_empty() && name.len() <= SPEAKER_BYTES;
        require(speakers.iter().all(is_name), "speakers", "must each be 1 to 1,024 bytes, and not blank")?;
        Ok(Some(Self { times, speakers: speakers.iter().map(|name| folded(name)).collect() }))
    }

    /// `words` must cover only conversations.
    pub async fn admitted(&self, words: &View, reader: &mut Reader) -> Result<Admitted> {
        let sieve = Sieve { filter: self.clone(), names: HashMap::default(), admitted: HashMap::default() };
        Ok(Admitted::only(words.scan(reader, sieve, Sieve::add).await?.admitted))
    }
}

impl Sieve {
    fn add(&mut self, scope: Uuid, segment: &Segment) {
        let Segment::Words(words) = segment else { return };
        for (place, sequence) in words.keys().sequences().iter().enumerate() {
            let said = words.said(place);
            if self.filter.times.contains(&said.time) && self.is_wanted(said.speaker) {
                self.admitted.entry(scope).or_default().push(*sequence);
            }
        }
    }

    fn is_wanted(&mut self, name: &str) -> bool {
        let speakers = &self.filter.speakers;
        match self.names.get(name) {
            Some(is_wanted) => *is_wanted,
            None => {
                *self.names.entry(name.to_owned()).or_insert(speakers.is_empty() || speakers.contains(&folded(name)))
            }
        }
    }
}
