//! Turns text into the terms that keyword search matches.
//!
//! Every word has a plain term, which depends on that word alone, so a word is always found as it was written. A passage
//! in one of the other languages of the Latin script also has each word's stem in that language. A query is too short to
//! tell its language, so each of its words is looked up by its plain term and by its stem in each language searched.
//!
//! Terms are stored, so any change to the terms of some text needs a migration that packs every scope again.

mod fold;
mod language;
mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use custody_redact::without_markers;
use frostem::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

use self::{
    fold::unaccented,
    words::{WORD_BYTES, words},
};

pub use self::language::Language;

/// English words that give a question its form and say nothing of its topic.
const FUNCTION_WORDS: &str = "a an the this that these those some any each such \
    i me my myself we our ourselves you your yourself he him his himself she her herself it its itself \
    they them their themselves what which who whom whose when where why how there here \
    am is are was were be been being have has had having do does did doing would should could \
    and but or nor so if because as while than then of at by for with about from to in into on through during";

/// The hash by which the index knows a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub(crate) u64);

impl Term {
    fn of(text: &str) -> Self {
        Self(u64::from_le_bytes(blake3::hash(text.as_bytes()).as_bytes().as_chunks().0[0]))
    }

    /// Returns the plain term of one word in small letters.
    pub fn of_word(word: &str) -> Self {
        Self::of(&plain(word))
    }

    /// Whether it is not the term of an English function word.
    pub fn is_of_a_topic(self) -> bool {
        static TERMS: LazyLock<BTreeSet<Term>> =
            LazyLock::new(|| FUNCTION_WORDS.split(' ').map(Term::of_word).collect());
        !TERMS.contains(&self)
    }

    /// The bytes that a stored segment has if one of its passages has the term.
    pub fn as_stored(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }
}

/// The terms of a passage.
#[derive(Clone, Debug, PartialEq)]
pub struct Counted {
    /// How often each term occurs, in the order of the terms.
    pub frequencies: Vec<(Term, u32)>,
    /// The number of words.
    pub length: u32,
    pub language: Option<Language>,
}

impl Counted {
    pub fn of(text: &str) -> Self {
        let text = without_markers(text);
        let words = words(&text);
        let language = Language::of(&text, &words);
        let mut frequencies = BTreeMap::new();
        for word in &words {
            for term in language.and_then(|language| language.term(word)).into_iter().chain([Term::of_word(word)]) {
                *frequencies.entry(term).or_default() += 1;
            }
        }
        Self { frequencies: Vec::from_iter(frequencies), length: words.len() as u32, language }
    }
}

/// One word of a query.
pub struct Asked {
    word: String,
    plain: Term,
    /// Its stem in each language, made when a passage of that language is first met.
    stems: [OnceLock<Option<Term>>; Language::COUNT],
}

impl Asked {
    /// Asks for one term alone, with no stems.
    pub fn of_term(plain: Term) -> Self {
        Self { word: String::new(), plain, stems: std::array::from_fn(|_| None.into()) }
    }

    pub fn plain(&self) -> Term {
        self.plain
    }

    /// Returns the word's stems in some languages. `languages` has one bit for the number of each.
    pub(crate) fn stems(&self, languages: u32) -> impl Iterator<Item = Term> {
        let wanted = Language::all().zip(&self.stems).filter(move |(one, _)| languages >> one.number() & 1 == 1);
        wanted.filter_map(|(language, stem)| *stem.get_or_init(|| language.term(&self.word)))
    }
}

/// Returns a query's distinct words. Function words are left out unless the query has no others. They are rarer in a
/// chat than in a question, so BM25 would overrate them.
pub fn query_terms(query: &str) -> Vec<Asked> {
    let mut words = words(&without_markers(query));
    if !words.iter().all(|word| is_function_word(word)) {
        words.retain(|word| !is_function_word(word));
    }
    let distinct = BTreeMap::from_iter(words.into_iter().map(|word| (Term::of_word(&word), word)));
    distinct.into_iter().map(|(plain, word)| Asked { word, plain, stems: Default::default() }).collect()
}

/// Returns the distinct words of a text that say something of its topic, each with its place and its plain term.
pub fn topic_words(text: &str) -> Vec<(Range<usize>, Term)> {
    let mut found = Vec::<(Range<usize>, Term)>::new();
    for (start, written) in text.unicode_word_indices() {
        let word = fold::normalized(written).to_lowercase();
        let term = Term::of_word(&word[..word.floor_char_boundary(WORD_BYTES)]);
        let is_new = found.iter().all(|(_, earlier)| *earlier != term);
        if is_new && !is_function_word(word.split('\'').next().unwrap_or_default()) {
            found.push((start..start + written.len(), term));
        }
    }
    found
}

fn is_function_word(word: &str) -> bool {
    FUNCTION_WORDS.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Returns the plain term of each word of a text.
pub fn terms(text: &str) -> Vec<Term> {
    words(&without_markers(text)).iter().map(|word| Term::of_word(word)).collect()
}

/// Returns a name as it is compared with others: with no regard to case, accents or spacing.
pub fn folded(name: &str) -> String {
    Vec::from_iter(unaccented(&fold::normalized(name).to_lowercase()).split_whitespace()).join(" ")
}

/// Stems a word in the commonest language of its script, and takes off its accents.
fn plain(word: &str) -> String {
    let stem = |algorithm, word: &str| Stemmer::new(algorithm).stem(word).into_owned();
    let term = match word.chars().next().unwrap_or_default() {
        letter if words::is_unspaced(letter) => word.to_owned(),
        '\u{370}'..='\u{3ff}' | '\u{1f00}'..='\u{1fff}' => stem(Algorithm::Greek, &unaccented(word)),
        // The Russian stemmer needs the mark of й.
        '\u{400}'..='\u{4ff}' => unaccented(&stem(Algorithm::Russian, word)),
        '\u{531}'..='\u{587}' => stem(Algorithm::Armenian, word),
        '\u{600}'..='\u{6ff}' => language::arabic_stem(&unaccented(word)),
        '\u{900}'..='\u{97f}' => stem(Algorithm::Hindi, &unaccented(word)),
        '\u{b80}'..='\u{bff}' => stem(Algorithm::Tamil, word),
        _ => stem(Algorithm::English, &unaccented(word)),
    };
    if term.is_empty() { word.to_owned() } else { term }
}

#[cfg(test)]
mod tests;
