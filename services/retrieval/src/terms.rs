//! Splits text into the terms that keyword search matches. Passages and queries are split in the same way, so the index
//! must be rebuilt after any change to the terms of text that it could already hold.

use custody_index::terms::{WORD_BYTES, is_function_word, name_parts, spaced_runs, unspaced_words};
use custody_redact::without_markers;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Returns a query's terms. Function words are left out unless the query has no others. They are rarer in a chat than
/// in a question, so BM25 would overrate them.
pub fn query_terms(query: &str) -> Vec<String> {
    let topic: String = query.split_word_bounds().map(|word| if is_function_word(word) { " " } else { word }).collect();
    Some(terms(&topic)).filter(|terms| !terms.is_empty()).unwrap_or_else(|| terms(query))
}

pub fn terms(text: &str) -> Vec<String> {
    let text = fold(&without_markers(text));
    let stemmer = Stemmer::create(Algorithm::English);
    let stem = |word: &str| stemmer.stem(&word[..word.floor_char_boundary(WORD_BYTES)].to_lowercase()).into_owned();
    let mut terms = Vec::new();
    for word in spaced_runs(&text).flat_map(str::unicode_words) {
        terms.push(stem(word));
        let parts = name_parts(word);
        if parts != [word] {
            terms.extend(parts.into_iter().map(stem));
        }
    }
    terms.extend(unspaced_words(&text));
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
