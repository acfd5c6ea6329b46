//! Stemming in the languages that the script alone does not tell.

use std::sync::LazyLock;

use frostem::{Algorithm, Stemmer};
use whatlang::{Detector, Lang};

use super::{Term, fold::unaccented};

/// How sure the detector must be that a text is not English. Without this, it takes many short English messages for
/// something else.
const LEAST_CONFIDENCE: f64 = 0.3;
/// Common English words that are no words of the other languages. A text in which they are frequent is not given to the
/// detector, which takes longer than all the rest of indexing it.
const ONLY_ENGLISH: [&str; 13] =
    ["the", "you", "that", "with", "this", "it", "what", "they", "your", "from", "about", "would", "there"];

/// A language's place here is stored, so a new one goes at the end.
const LANGUAGES: [(Lang, Algorithm); Language::COUNT] = [
    (Lang::Cat, Algorithm::Catalan),
    (Lang::Ces, Algorithm::Czech),
    (Lang::Dan, Algorithm::Danish),
    (Lang::Deu, Algorithm::German),
    (Lang::Fin, Algorithm::Finnish),
    (Lang::Fra, Algorithm::French),
    (Lang::Hun, Algorithm::Hungarian),
    (Lang::Ind, Algorithm::Indonesian),
    (Lang::Ita, Algorithm::Italian),
    (Lang::Nld, Algorithm::Dutch),
    (Lang::Nob, Algorithm::Norwegian),
    (Lang::Pol, Algorithm::Polish),
    (Lang::Por, Algorithm::Portuguese),
    (Lang::Ron, Algorithm::Romanian),
    (Lang::Spa, Algorithm::Spanish),
    (Lang::Swe, Algorithm::Swedish),
    (Lang::Tur, Algorithm::Turkish),
];

static DETECTOR: LazyLock<Detector> =
    LazyLock::new(|| Detector::with_allowlist(LANGUAGES.iter().map(|(lang, _)| *lang).chain([Lang::Eng]).collect()));

/// A language of the Latin script, other than English, that has a stemmer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Language(u8);

impl Language {
    pub(super) const COUNT: usize = 17;

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (1..=Self::COUNT as u8).map(Self)
    }

    /// Guesses a text's language. A wrong guess loses nothing, since each word keeps its plain term.
    pub(super) fn of(text: &str, words: &[String]) -> Option<Self> {
        let english = words.iter().filter(|word| ONLY_ENGLISH.contains(&word.as_str())).count();
        if english >= 2 && english * 10 >= words.len() {
            return None;
        }
        let found = DETECTOR.detect_lang(text)?;
        let language = Self::all().find(|language| language.row().0 == found)?;
        let against_english = Detector::with_allowlist(vec![found, Lang::Eng]).detect(text)?;
        (against_english.confidence() >= LEAST_CONFIDENCE).then_some(language)
    }

    /// Its number, which is never 0.
    pub(crate) fn number(self) -> u8 {
        self.0
    }

    pub(crate) fn numbered(number: u8) -> Option<Self> {
        Self::all().find(|language| language.0 == number)
    }

    fn row(self) -> (Lang, Algorithm) {
        LANGUAGES[usize::from(self.0) - 1]
    }

    /// Returns the term of a word's stem, which matches only in this language. Returns `None` for a number, or a word in
    /// another script.
    pub(super) fn term(self, word: &str) -> Option<Term> {
        let (lang, algorithm) = self.row();
        let is_latin = word.starts_with(|letter| matches!(letter, 'a'..='z' | 'ß'..='\u{24f}'));
        is_latin.then(|| Term::of(&format!("{} {}", lang.code(), unaccented(&Stemmer::new(algorithm).stem(word)))))
    }
}

/// Stems an unaccented Arabic word. The stemmer treats a word differently if it has the article, so that goes first.
pub fn arabic_stem(mut word: &str) -> String {
    let articles = ["ال", "وال", "بال", "كال", "فال", "لل"];
    while let Some(rest) =
        articles.iter().find_map(|one| word.strip_prefix(one)).filter(|rest| rest.chars().count() > 1)
    {
        word = rest;
    }
    Stemmer::new(Algorithm::Arabic).stem(word).into_owned()
}
