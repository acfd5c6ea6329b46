//! Works out an operation's `Accept` header from the media types that it answers with.

use serde_json::Value;

use super::{
    Reader, Version,
    body::{MEDIA_TYPES, essence, is_json},
    is_token,
};
use crate::pointer::{entries, list, resolve};

const RESPONSES: usize = 64;
const RANGES: usize = 8;
const RANGE_BYTES: usize = 128;

/// The kinds of reply, most wanted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Json,
    OtherJson,
    Other,
    Markup,
    Stream,
}

impl Kind {
    fn of(media: &str) -> Self {
        let essence = essence(media);
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| essence.ends_with(ending));
        match essence.as_str() {
            "application/json" => Self::Json,
            _ if ends_with(&["event-stream", "eventstream", "stream+json", "ndjson", "json-seq"]) => Self::Stream,
            _ if is_json(media) => Self::OtherJson,
            _ if ends_with(&["/xml", "+xml", "/html"]) => Self::Markup,
            _ => Self::Other,
        }
    }

    fn weight(self) -> &'static str {
        match self {
            Self::Json | Self::OtherJson => ";q=0.9",
            Self::Other => ";q=0.5",
            Self::Markup | Self::Stream => ";q=0.3",
        }
    }
}

impl<'a> Reader<'a> {
    /// A malformed response only goes unmentioned, since the operation can be called all the same.
    pub(super) fn accept(&mut self, operation: &'a Value) -> Option<String> {
        let declared = match self.version {
            Version::V2 => {
                let holder = if operation["produces"].is_array() { operation } else { self.root };
                list(holder, "produces").iter().take(MEDIA_TYPES).filter_map(Value::as_str).collect()
            }
            _ => self.successful_types(operation),
        };
        header(&declared).inspect(|header| self.copied += header.len())
    }

    fn successful_types(&self, operation: &'a Value) -> Vec<&'a str> {
        let responses = entries(operation, "responses").take(RESPONSES);
        let mut successes: Vec<_> = responses.filter(|(status, _)| status.starts_with('2')).map(|it| it.1).collect();
        if successes.is_empty() {
            successes.push(&operation["responses"]["default"]);
        }
        let resolved = successes.into_iter().filter_map(|response| resolve(self.root, response, "a response").ok());
        resolved.flat_map(|it| entries(it, "content")).take(MEDIA_TYPES).map(|(media, _)| media.as_str()).collect()
    }
}

fn header(declared: &[&str]) -> Option<String> {
    let mut ranges: Vec<_> = declared.iter().filter_map(|media| Some((Kind::of(media), range(media)?))).collect();
    ranges.sort_unstable();
    ranges.dedup();
    let best = ranges.first()?.0;
    // Many servers stream whenever the header names a stream, whatever its weight.
    ranges.retain(|(kind, _)| *kind != Kind::Stream || best == Kind::Stream);
    let weighted = |(kind, range): (Kind, String)| if kind == best { range } else { range + kind.weight() };
    let listed: Vec<_> = ranges.into_iter().take(RANGES).map(weighted).collect();
    Some(listed.join(", ") + ", */*;q=0.1")
}

/// Returns a media type as it can stand in the header. Its plain parameters stay, because some APIs take their version
/// from one.
fn range(media: &str) -> Option<String> {
    let is_pair = |text: &str, separator| {
        text.split_once(separator).is_some_and(|(a, b)| [a, b].iter().all(|it| !it.is_empty() && is_token(it)))
    };
    let essence = essence(media);
    if media.len() > RANGE_BYTES || !is_pair(&essence, '/') || essence.starts_with('*') {
        return None;
    }
    let is_kept = |it: &&str| is_pair(it, '=') && !it.starts_with("q=") && !it.starts_with("Q=");
    Some(media.split(';').skip(1).map(str::trim).filter(is_kept).fold(essence, |range, it| range + ";" + it))
}
