//! Searches for hundreds of words in one pass, in a time that does not grow with their number.
//!
//! The search reads four bytes at every second position, and looks them up in a table. Each word has two overlapping
//! pieces there, so one of them is read wherever the word starts. Words too short for that get a vector search.

use regex_automata::{MatchKind, util::prefilter::Prefilter};

const PIECE: usize = 4;
const HASHES: usize = 1 << 18;
const BUCKETS: usize = 2048;
/// How many pieces are looked up before a branch.
const BATCH: usize = 4;
/// English's letters and the first bytes of other scripts' letters, from the most common on.
const COMMON: &[u8] = b"\xd0\xd1\xd8\xd9\xe0\xe3 etaoinsrhldcum";

pub(super) struct Search<T> {
    words: Vec<(String, T)>,
    /// Whether some piece has each hash. Bytes take more cache than bits, and fewer than half the instructions.
    hashes: Box<[bool; HASHES]>,
    /// The pieces, by the last bits of their hashes.
    pieces: Vec<Vec<Piece>>,
    /// The first byte and the index of each short word.
    short: Vec<(u8, usize)>,
    short_search: Prefilter,
}

struct Piece {
    bytes: [u8; PIECE],
    word: usize,
    /// Where it is in its word.
    offset: usize,
    /// The word's first byte, which settles most comparisons without a look at the word.
    first: u8,
}

impl<T> Search<T> {
    /// Some word must be shorter than five bytes, and none shorter than three.
    pub fn new(words: Vec<(String, T)>) -> Self {
        let mut hashes = Box::<[bool; HASHES]>::try_from(vec![false; HASHES]).expect("it has that length");
        let mut pieces = Vec::from_iter((0..BUCKETS).map(|_| Vec::new()));
        let mut short = Vec::new();
        for (index, (word, _)) in words.iter().enumerate() {
            let rarity = |byte| COMMON.iter().position(|common| common == byte).unwrap_or(2 * COMMON.len());
            let windows = word.as_bytes().windows(PIECE + 1).enumerate();
            let Some((offset, rarest)) = windows.max_by_key(|(_, window)| window.iter().map(rarity).sum::<usize>())
            else {
                short.push((word.as_bytes()[0], index));
                continue;
            };
            for (shift, &piece) in rarest.array_windows().enumerate() {
                hashes[hash(piece)] = true;
                pieces[hash(piece) % BUCKETS].push(Piece {
                    bytes: piece,
                    word: index,
                    offset: offset + shift,
                    first: word.as_bytes()[0],
                });
            }
        }
        let mut short_words = Vec::from_iter(short.iter().map(|&(_, index)| &words[index].0));
        short_words.sort();
        short_words.dedup();
        let short_search = Prefilter::new(MatchKind::LeftmostFirst, &short_words).expect("some words are short");
        Self { words, hashes, pieces, short, short_search }
    }

    /// Reports where each word starts, in no particular order.
    pub fn find<'a>(&'a self, text: &[u8], mut report: impl FnMut(usize, &'a T)) {
        let mut check = |start: usize, index: usize| {
            let (word, meaning) = &self.words[index];
            if word.bytes().eq(text[start..].iter().copied().take(word.len())) {
                report(start, meaning);
            }
        };
        let mut at = 0;
        while at < text.len() {
            at += self.skip(&text[at..]);
            for start in (at..at + 2 * BATCH).step_by(2) {
                let Some(&bytes) = text.get(start..).and_then(<[u8]>::first_chunk) else { break };
                if self.hashes[hash(bytes)] {
                    let own = self.pieces[hash(bytes) % BUCKETS].iter().filter(|own| {
                        own.bytes == bytes && own.offset <= start && text[start - own.offset] == own.first
                    });
                    own.for_each(|piece| check(start - piece.offset, piece.word));
                }
            }
            at += 2 * BATCH;
        }
        let mut from = 0;
        while let Some(found) = self.short_search.find(text, (from..text.len()).into()) {
            let alike = self.short.iter().filter(|(first, _)| *first == text[found.start]);
            alike.for_each(|&(_, index)| check(found.start, index));
            from = found.start + 1;
        }
    }

    /// Returns the length of a start of `text` in which no piece begins at an even position.
    fn skip(&self, text: &[u8]) -> usize {
        let has_none = |batch: &&[u8; 2 * BATCH + 2]| {
            !batch.array_windows().step_by(2).fold(false, |any, &piece| any | self.hashes[hash(piece)])
        };
        let mut at = 0;
        while text[at..].first_chunk().filter(has_none).is_some() {
            at += 2 * BATCH;
        }
        at
    }
}

fn hash(piece: [u8; PIECE]) -> usize {
    (u32::from_le_bytes(piece).wrapping_mul(0x9e37_79b1) >> (u32::BITS - HASHES.ilog2())) as usize
}
