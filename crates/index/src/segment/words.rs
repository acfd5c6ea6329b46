//! A segment of terms: an inverted index, with the few facts about each message that ranking and filters need.

use uuid::Uuid;

use super::Keys;
use crate::{
    Key,
    terms::{Counted, Language, Term},
};

/// A posting has the passage's place in its low bits, and above them one less than the term's frequency.
const PLACE_BITS: u32 = 16;

/// One passage, as a segment of words holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Indexed {
    pub sequence: i64,
    pub part: i32,
    pub terms: Counted,
    /// It is the default for a passage that is not of a message.
    pub said: Said<String>,
}

/// Who said a message, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Said<S> {
    pub speaker: S,
    /// In microseconds since 1970.
    pub time: i64,
    pub asks: Asks,
}

/// Whether a passage has a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Asks {
    Nothing = 0,
    Within = 1,
    AtItsEnd = 2,
}

impl Asks {
    pub fn of(text: &str) -> Self {
        const MARKS: [char; 3] = ['?', '？', '؟'];
        match (text.trim_end().ends_with(MARKS), text.contains(MARKS)) {
            (true, _) => Self::AtItsEnd,
            (_, true) => Self::Within,
            _ => Self::Nothing,
        }
    }
}

impl Indexed {
    pub(super) fn bytes(&self) -> usize {
        32 + self.said.speaker.len() + 8 * self.terms.frequencies.len()
    }
}

#[derive(prost::Message)]
pub(crate) struct Stored {
    #[prost(message, required, tag = "1")]
    keys: Keys,
    /// This list and the next four have one value for each passage.
    #[prost(uint32, repeated, tag = "2")]
    pub lengths: Vec<u32>,
    /// `Language::number`, or 0.
    #[prost(bytes = "vec", tag = "3")]
    languages: Vec<u8>,
    #[prost(int64, repeated, tag = "4")]
    times: Vec<i64>,
    /// Places in `speakers`.
    #[prost(uint32, repeated, tag = "5")]
    speaker_places: Vec<u32>,
    #[prost(bytes = "vec", tag = "6")]
    asks: Vec<u8>,
    #[prost(string, repeated, tag = "7")]
    speakers: Vec<String>,
    /// In order.
    #[prost(fixed64, repeated, tag = "8")]
    terms: Vec<u64>,
    /// How many postings each term has.
    #[prost(uint32, repeated, tag = "9")]
    counts: Vec<u32>,
    #[prost(uint32, repeated, tag = "10")]
    postings: Vec<u32>,
}

pub struct Words {
    pub(crate) stored: Stored,
    /// Where each term's postings start.
    starts: Vec<u32>,
    filter: Filter,
    pub(crate) total_length: u64,
    /// One bit for each `Language::number` that a passage has.
    pub(crate) languages: u32,
}

/// A Bloom filter of a segment's terms. A search of many small segments would otherwise spend most of its time waiting for
/// the memory of lists that lack its terms.
struct Filter([u64; 8]);

impl Filter {
    fn of(terms: &[u64]) -> Self {
        let mut words = [0; 8];
        terms.iter().copied().map(Self::place).for_each(|(at, bits)| words[at] |= bits);
        Self(words)
    }

    fn may_have(&self, term: u64) -> bool {
        let (at, bits) = Self::place(term);
        self.0[at] & bits == bits
    }

    fn place(term: u64) -> (usize, u64) {
        (term as usize % 8, 1 << ((term >> 3) % 64) | 1 << ((term >> 9) % 64))
    }
}

/// Returns the passage's place, and how often it has the term.
pub(crate) fn unpack_posting(posting: u32) -> (usize, u32) {
    (posting as usize % (1 << PLACE_BITS), (posting >> PLACE_BITS) + 1)
}

impl Words {
    pub(super) fn pack(passages: &[Indexed]) -> Self {
        let mut speakers = Vec::from_iter(passages.iter().map(|one| one.said.speaker.clone()));
        speakers.sort_unstable();
        speakers.dedup();
        let mut all = Vec::new();
        for (place, one) in (0..).zip(passages) {
            let posting = |frequency: u32| (frequency.clamp(1, 1 << PLACE_BITS) - 1) << PLACE_BITS | place;
            all.extend(one.terms.frequencies.iter().map(|&(term, frequency)| (term, posting(frequency))));
        }
        all.sort_by_key(|(term, _)| *term);
        let (terms, counts) = all.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0.0, run.len() as u32)).unzip();
        let each = || passages.iter();
        let stored = Stored {
            keys: Keys::new(each().map(|one| (one.sequence, one.part))),
            lengths: each().map(|one| one.terms.length).collect(),
            languages: each().map(|one| one.terms.language.map_or(0, Language::number)).collect(),
            times: each().map(|one| one.said.time).collect(),
            speaker_places: each()
                .map(|one| speakers.partition_point(|name| *name < one.said.speaker) as u32)
                .collect(),
            asks: each().map(|one| one.said.asks as u8).collect(),
            speakers,
            terms,
            counts,
            postings: all.into_iter().map(|(_, posting)| posting).collect(),
        };
        Self::open(stored).expect("its lists agree")
    }

    /// Returns `None` if the lists do not agree with each other.
    pub(super) fn open(mut stored: Stored) -> Option<Self> {
        let Stored { keys, lengths, languages, times, speaker_places, asks, speakers, terms, counts, postings } =
            &mut stored;
        let starts = super::starts(counts)?;
        let count = keys.open()?;
        let sizes = [lengths.len(), languages.len(), times.len(), speaker_places.len(), asks.len()];
        let is_whole = sizes == [count; 5]
            && counts.len() == terms.len()
            && starts.last() == Some(&(postings.len() as u32))
            && postings.iter().all(|posting| unpack_posting(*posting).0 < count)
            && speaker_places.iter().all(|place| (*place as usize) < speakers.len());
        times.shrink_to_fit();
        [&mut *lengths, speaker_places, counts, postings].into_iter().for_each(Vec::shrink_to_fit);
        terms.shrink_to_fit();
        let total_length = lengths.iter().copied().map(u64::from).sum();
        let languages = languages.iter().fold(0, |all, number| all | 1u32.wrapping_shl((*number).into()));
        let filter = Filter::of(terms);
        is_whole.then_some(Self { stored, starts, filter, total_length, languages })
    }

    pub fn unpack(&self) -> Vec<Indexed> {
        let mut passages = Vec::from_iter((0..self.keys().count()).map(|place| {
            let Key { sequence, part, .. } = self.keys().at(Uuid::nil(), place);
            let Said { speaker, time, asks } = self.said(place);
            let language = Language::numbered(self.stored.languages[place]);
            let terms = Counted { frequencies: Vec::new(), length: self.length(place), language };
            Indexed { sequence, part, terms, said: Said { speaker: speaker.to_owned(), time, asks } }
        }));
        for (at, term) in self.stored.terms.iter().enumerate() {
            for (place, frequency) in self.postings_at(at).iter().copied().map(unpack_posting) {
                passages[place].terms.frequencies.push((Term(*term), frequency));
            }
        }
        passages
    }

    pub fn keys(&self) -> &Keys {
        &self.stored.keys
    }

    pub fn length(&self, place: usize) -> u32 {
        self.stored.lengths[place]
    }

    /// Returns a passage's terms, each with how often the passage has it.
    pub fn terms_of(&self, place: usize) -> impl Iterator<Item = (Term, u32)> {
        let postings = self.stored.postings.iter().copied().map(unpack_posting).zip(0u32..);
        postings.filter(move |((of, _), _)| *of == place).map(|((_, frequency), at)| {
            (Term(self.stored.terms[self.starts.partition_point(|start| *start <= at) - 1]), frequency)
        })
    }

    pub fn said(&self, place: usize) -> Said<&str> {
        let Stored { speakers, speaker_places, times, asks, .. } = &self.stored;
        let asks = Asks::try_from(i32::from(asks[place])).unwrap_or_default();
        Said { speaker: &speakers[speaker_places[place] as usize], time: times[place], asks }
    }

    #[inline]
    pub(crate) fn postings(&self, Term(term): Term) -> &[u32] {
        if self.filter.may_have(term) { self.find(term) } else { &[] }
    }

    fn find(&self, term: u64) -> &[u32] {
        // Terms are hashes, so they are spread evenly, and a term lies close to where its value suggests.
        let terms = &self.stored.terms;
        let guess = ((u128::from(term) * terms.len() as u128) >> 64) as usize;
        let mut reach = 8;
        let near = loop {
            let near = guess.saturating_sub(reach)..terms.len().min(guess + reach);
            if (near.start == 0 || terms[near.start] <= term) && terms.get(near.end).is_none_or(|next| *next > term) {
                break near;
            }
            reach *= 4;
        };
        terms[near.clone()].binary_search(&term).map_or(&[], |at| self.postings_at(near.start + at))
    }

    fn postings_at(&self, at: usize) -> &[u32] {
        &self.stored.postings[self.starts[at] as usize..self.starts[at + 1] as usize]
    }

    pub(super) fn list_bytes(&self) -> usize {
        let Stored { speakers, terms, postings, .. } = &self.stored;
        30 * self.keys().count()
            + speakers.iter().map(|name| 48 + name.len()).sum::<usize>()
            + 16 * terms.len()
            + 4 * postings.len()
    }
}
