//! A segment packs the terms, or the vectors, of some passages of one scope. It never changes: a write makes a new one.

mod keys;
mod vectors;
pub(crate) mod words;

use prost::Message;

pub use self::{
    keys::Keys,
    vectors::{Embedded, Vectors},
    words::{Asks, Indexed, Said, Words},
};

const MOST_PASSAGES: usize = 2048;
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Words,
    Vectors,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Words, Self::Vectors];

    pub fn name(self) -> &'static str {
        match self {
            Self::Words => "words",
            Self::Vectors => "vectors",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

pub enum Segment {
    Words(Words),
    Vectors(Vectors),
}

impl Segment {
    pub fn of_words(mut passages: Vec<Indexed>) -> Vec<Self> {
        passages.sort_by_key(|one| (one.sequence, one.part));
        divide(&passages, Indexed::bytes).map(|some| Self::Words(Words::pack(some))).collect()
    }

    /// The vectors must all be of one size.
    pub fn of_vectors(model: &str, mut passages: Vec<Embedded>) -> Vec<Self> {
        passages.sort_by_key(|one| (one.sequence, one.part));
        divide(&passages, Embedded::bytes).map(|some| Self::Vectors(Vectors::pack(model, some))).collect()
    }

    /// Packs the passages of these segments again, as densely as it can, with only the sequences that `keeps` accepts.
    pub fn merge(segments: &[Self], keeps: impl Fn(i64) -> bool) -> Vec<Self> {
        let mut indexed = Vec::new();
        let mut embedded = std::collections::BTreeMap::<_, Vec<_>>::new();
        for segment in segments {
            match segment {
                Self::Words(words) => indexed.extend(words.unpack().into_iter().filter(|one| keeps(one.sequence))),
                Self::Vectors(vectors) => {
                    let kept = vectors.unpack().into_iter().filter(|one| keeps(one.sequence));
                    embedded.entry((vectors.model(), vectors.size())).or_default().extend(kept);
                }
            }
        }
        let vectors = embedded.into_iter().flat_map(|((model, _), passages)| Self::of_vectors(model, passages));
        Self::of_words(indexed).into_iter().chain(vectors).collect()
    }

    /// Returns `None` if the bytes are not a whole segment of that kind.
    pub fn decode(kind: Kind, bytes: &[u8]) -> Option<Self> {
        match kind {
            Kind::Words => Words::open(Message::decode(bytes).ok()?).map(Self::Words),
            Kind::Vectors => Vectors::open(Message::decode(bytes).ok()?).map(Self::Vectors),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Words(words) => words.stored.encode_to_vec(),
            Self::Vectors(vectors) => vectors.stored.encode_to_vec(),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Words(_) => Kind::Words,
            Self::Vectors(_) => Kind::Vectors,
        }
    }

    pub fn keys(&self) -> &Keys {
        match self {
            Self::Words(words) => words.keys(),
            Self::Vectors(vectors) => vectors.keys(),
        }
    }

    /// The length of `encode`'s bytes.
    pub fn stored_bytes(&self) -> usize {
        match self {
            Self::Words(words) => words.stored.encoded_len(),
            Self::Vectors(vectors) => vectors.stored.encoded_len(),
        }
    }

    /// The memory that it takes once it is decoded.
    pub fn memory_bytes(&self) -> usize {
        // The allocator's own share of a dozen lists.
        const OVERHEAD: usize = 256;
        let lists = match self {
            Self::Words(words) => words.list_bytes(),
            Self::Vectors(vectors) => vectors.list_bytes(),
        };
        size_of::<Self>() + OVERHEAD + lists
    }
}

/// Divides passages into runs that each fit in a segment.
fn divide<T>(mut rest: &[T], bytes: fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fits = |one: &&T| {
            total += bytes(one);
            total <= MOST_BYTES
        };
        rest.split_off(..rest.iter().take(MOST_PASSAGES).take_while(fits).count().max(1))
    })
}

/// Returns where each run starts, given the runs' lengths, and then where the last one ends.
fn starts(lengths: &[u32]) -> Option<Vec<u32>> {
    let mut starts = Vec::with_capacity(lengths.len() + 1);
    let mut start = 0u32;
    for length in lengths.iter().chain(&[0]) {
        starts.push(start);
        start = start.checked_add(*length)?;
    }
    Some(starts)
}
