//! Splits text into the terms that keyword search matches. Passages and queries are split in the same way, so the index
//! must be rebuilt after any change to the terms of text that it could already hold.

use custody_redact::without_markers;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

const TERM_BYTES: usize = 64;

/// English words that give a question its form and say nothing of its topic.
const FUNCTION_WORDS: &str = "a an the this that these those some any each such \
    i me my myself we our ourselves you your yourself he him his himself she her herself it its itself \
    they them their themselves what which who whom whose when where why how there here \
    am is are was were be been being have has had having do does did doing would should could \
    and but or nor so if because as while than then of at by for with about from to in into on through during";

/// Returns a query's terms. Function words are left out unless the query has no others. They are rarer in a chat than
/// in a question, so BM25 would overrate them.
pub fn query_terms(query: &str) -> Vec<String> {
    let is_function_word = |word: &str| FUNCTION_WORDS.split(' ').any(|listed| listed.eq_ignore_ascii_case(word));
    let topic: String = query.split_word_bounds().map(|word| if is_function_word(word) { " " } else { word }).collect();
    Some(terms(&topic)).filter(|terms| !terms.is_empty()).unwrap_or_else(|| terms(query))
}

pub fn terms(text: &str) -> Vec<String> {
    let text = fold(&without_markers(text));
    let stemmer = Stemmer::create(Algorithm::English);
    let stem = |word: &str| stemmer.stem(&word[..word.floor_char_boundary(TERM_BYTES)].to_lowercase()).into_owned();
    let mut terms = Vec::new();
    // Unicode's word rules join a combining mark to whatever comes before it, even a space or a NUL. Splitting at
    // whitespace and control characters first keeps those characters out of the terms.
    let divides = |letter: char| letter.is_whitespace() || letter.is_control() || is_unspaced(letter);
    for word in text.split(divides).flat_map(str::unicode_words) {
        terms.push(stem(word));
        let parts = parts(word);
        if parts != [word] {
            terms.extend(parts.into_iter().map(stem));
        }
    }
    // In a script that has no spaces, each letter and each pair of letters stands for a word.
    for run in text.split(|letter| !is_unspaced(letter)) {
        let letters: Vec<char> = run.chars().collect();
        terms.extend(letters.windows(1).chain(letters.windows(2)).map(String::from_iter));
    }
    terms.retain(|term| !term.is_empty());
    terms
}

/// Normalizes full-width letters, accented letters and apostrophes.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let unaccented = text.nfkd().filter(|letter| !('\u{300}'..='\u{36f}').contains(letter));
    unaccented.nfc().map(|letter| if letter == '’' { '\'' } else { letter }).collect()
}

/// Splits a name such as `parseHTTPHeader`, `max_retries` or `example.com` into its words.
fn parts(word: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for piece in word.split(['_', '.', ':', ',', ';']).filter(|piece| !piece.is_empty()) {
        let letters = Vec::from_iter(piece.char_indices());
        let mut start = 0;
        for (index, &(at, letter)) in letters.iter().enumerate().skip(1) {
            let before = letters[index - 1].1;
            let after = letters.get(index + 1).map(|&(_, after)| after);
            let ends_capitals = before.is_uppercase() && after.is_some_and(char::is_lowercase);
            if letter.is_uppercase() && (before.is_lowercase() || ends_capitals) {
                parts.push(&piece[start..at]);
                start = at;
            }
        }
        parts.push(&piece[start..]);
    }
    parts
}

/// Whether a letter is of a script in which spaces do not separate words: Thai, Lao, Myanmar, Khmer, kana or Han.
/// Hangul counts too, since it joins particles to its words.
fn is_unspaced(letter: char) -> bool {
    matches!(letter,
        '\u{e01}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3041}'..='\u{30fa}' | '\u{30fc}'
        | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_loses_its_function_words_unless_it_has_no_others() {
        assert_eq!(query_terms("When did the build go down?"), ["build", "go", "down"]);
        assert_eq!(query_terms("The Who"), ["the", "who"]);
    }

    #[test]
    fn case_accents_width_and_endings_do_not_matter() {
        assert_eq!(terms("Café LAUNCHES, ｆｕｌｌ team’s"), terms("cafe launching full team"));
    }

    #[test]
    fn a_name_in_code_is_found_whole_and_by_its_words() {
        assert_eq!(terms("parseHTTPHeader"), ["parsehttphead", "pars", "http", "header"]);
        assert_eq!(terms("max_depth"), ["max_depth", "max", "depth"]);
    }

    #[test]
    fn text_without_spaces_gives_letters_and_pairs() {
        assert_eq!(terms("v2の会議"), ["v2", "の", "会", "議", "の会", "会議"]);
    }

    #[test]
    fn markers_and_control_characters_give_no_term() {
        assert_eq!(terms("key\0[REDACTED:secret] 🎉"), ["key"]);
    }

    #[test]
    fn a_mark_after_a_space_leaves_the_words_around_it_as_they_are() {
        assert_eq!(terms("كتاب \u{64b} جديد"), ["كتاب", "\u{64b}", "جديد"]);
        assert_eq!(terms("x \u{93f}y"), ["x", "\u{93f}", "y"]);
        assert_eq!(terms("x\0\u{93f}"), ["x", "\u{93f}"]);
    }

    #[test]
    fn a_long_word_is_cut_between_letters() {
        assert_eq!(terms(&format!("x{}", "я".repeat(5000))), [format!("x{}", "я".repeat(31))]);
    }
}
