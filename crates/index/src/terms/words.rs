//! Splits text into words.

use unicode_segmentation::UnicodeSegmentation;

use super::fold::normalized;

pub const WORD_BYTES: usize = 64;

/// Returns a text's words in small letters. A compound is there both whole and in its parts.
pub fn words(text: &str) -> Vec<String> {
    let text = normalized(text);
    let mut words = Vec::new();
    for run in spaced_runs(&text) {
        add_spaced(run, &mut |word| words.push(word[..word.floor_char_boundary(WORD_BYTES)].to_lowercase()));
    }
    words.extend(unspaced_words(&text));
    words
}

/// Returns the stretches of a text that can hold words of a script with spaces.
fn spaced_runs(text: &str) -> impl Iterator<Item = &str> {
    // Unicode's word rules join a combining mark to whatever comes before it, even a space or a NUL. Splitting at
    // whitespace and control characters first keeps those characters out of the words.
    text.split(|letter: char| letter.is_whitespace() || letter.is_control() || is_unspaced(letter))
}

/// Returns the words of a text's scripts that have no spaces. There, each letter and each pair of letters stands for a word.
fn unspaced_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|letter| !is_unspaced(letter)) {
        let letters: Vec<char> = run.chars().collect();
        words.extend(letters.windows(1).chain(letters.windows(2)).map(String::from_iter));
    }
    words
}

fn add_spaced(run: &str, add: &mut impl FnMut(&str)) {
    // The words before this one that hyphens join to it.
    let mut joined = String::new();
    let mut found = run.unicode_word_indices().peekable();
    while let Some((start, word)) = found.next() {
        let next_start = found.peek().map(|(start, _)| *start);
        let after = &run[start + word.len()..next_start.unwrap_or(run.len())];
        add(word);
        let parts = parts(word);
        if parts != [word] {
            parts.into_iter().for_each(&mut *add);
        }
        if let Some(number) = ungrouped(word) {
            add(&number);
            // The part before the decimal sign, which `parts` would give if the number were written this way.
            number.split_once(['.', ',']).into_iter().for_each(|(whole, _)| add(whole));
        }
        // C++ and C# are not C. In "page#top" the sign only divides.
        let is_suffix = |sign: &&str| after.starts_with(sign) && (next_start.is_none() || after.len() > sign.len());
        if let Some(sign) = ["++", "#"].into_iter().find(is_suffix) {
            add(&format!("{word}{sign}"));
        }
        if after == "-" && next_start.is_some() {
            joined.push_str(word);
        } else if !joined.is_empty() {
            add(&(std::mem::take(&mut joined) + word));
        }
    }
}

/// Spells a number such as `12,500` or `1.250.000,75` without the signs between its thousands.
fn ungrouped(word: &str) -> Option<String> {
    let divider = word.chars().find(|letter| !letter.is_ascii_digit()).filter(|sign| ",.'".contains(*sign))?;
    let whole = word.split(|letter: char| !letter.is_ascii_digit() && letter != divider).next()?;
    let is_grouped = whole.split(divider).skip(1).all(|group| group.len() == 3);
    is_grouped.then(|| word.replace(divider, ""))
}

/// Takes an article such as that of `l'hôtel` off its word, or else splits the word as a name.
fn parts(word: &str) -> Vec<&str> {
    if let Some((article, rest)) = word.split_once('\'')
        && ["d", "l", "qu", "un", "all", "dall", "dell", "nell", "sull"]
            .iter()
            .any(|one| one.eq_ignore_ascii_case(article))
        && !rest.is_empty()
    {
        return vec![rest];
    }
    name_parts(word)
}

/// Splits a name such as `parseHTTPHeader`, `max_retries` or `example.com` into its words.
fn name_parts(word: &str) -> Vec<&str> {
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
pub fn is_unspaced(letter: char) -> bool {
    matches!(letter,
        '\u{e01}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3041}'..='\u{30fa}' | '\u{30fc}'
        | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{20000}'..='\u{323af}')
}
