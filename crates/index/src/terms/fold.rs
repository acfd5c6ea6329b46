//! Removes the differences between spellings that people take for the same.

use unicode_normalization::UnicodeNormalization;

/// Gives full-width letters, ligatures, apostrophes, hyphens and digits one form each, and drops what is not seen.
pub fn normalized(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let usual = |letter| match letter {
        // The soft hyphen, joiners, marks of direction, and the stroke that stretches Arabic words.
        '\u{ad}' | '\u{200c}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{640}' => None,
        '’' => Some('\''),
        '\u{2010}' => Some('-'),
        '⁄' => Some('/'),
        // Arabic, Persian, Devanagari, Bengali and Thai digits.
        '\u{660}'..='\u{669}' | '\u{6f0}'..='\u{6f9}' | '\u{e50}'..='\u{e59}' => {
            char::from_digit(letter as u32 % 16, 10)
        }
        '\u{966}'..='\u{96f}' | '\u{9e6}'..='\u{9ef}' => char::from_digit(letter as u32 % 16 - 6, 10),
        _ => Some(letter),
    };
    set_apart(text).nfkc().filter_map(usual).collect()
}

/// Puts a space between a figure and a power, an index or a fraction, which would otherwise turn 10⁶ into 106 and 1½
/// into 11/2. It does the same between a word and a note's number. A unit such as m² stays whole, as people type it.
fn set_apart(text: &str) -> impl Iterator<Item = char> {
    #[derive(Clone, Copy, PartialEq)]
    enum Height {
        Level,
        Raised,
        Lowered,
        Fraction,
    }
    let (mut last, mut last_height, mut letters) = (' ', Height::Level, 0);
    text.chars().flat_map(move |letter| {
        let height = match letter {
            '¹' | '²' | '³' | '⁰' | '⁴'..='⁹' => Height::Raised,
            '₀'..='₉' => Height::Lowered,
            '¼'..='¾' | '⅐'..='⅞' => Height::Fraction,
            _ => Height::Level,
        };
        let are_figures = last.is_numeric() && letter.is_numeric();
        let is_note =
            height == Height::Raised && letters > 2 || last_height == Height::Raised && letter.is_alphabetic();
        let is_apart = height != last_height && (are_figures || is_note) || letter == '™';
        letters = if letter.is_alphabetic() { letters + 1 } else { 0 };
        (last, last_height) = (letter, height);
        is_apart.then_some(' ').into_iter().chain([letter])
    })
}

/// Spells a word in small letters as a keyboard without accents or vowel points would.
pub fn unaccented(word: &str) -> String {
    if word.is_ascii() {
        return word.to_owned();
    }
    let mut bare = String::new();
    for letter in word.nfd() {
        match letter {
            // Accents, Hebrew points, Arabic vowels and hamzas, and the dot under a Devanagari letter.
            '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}' | '\u{670}' | '\u{93c}' => {}
            'ß' => bare.push_str("ss"),
            'æ' => bare.push_str("ae"),
            'œ' => bare.push_str("oe"),
            'þ' => bare.push_str("th"),
            'ø' => bare.push('o'),
            'ł' => bare.push('l'),
            'đ' | 'ð' => bare.push('d'),
            'ħ' => bare.push('h'),
            'ı' => bare.push('i'),
            'ς' => bare.push('σ'),
            'ٱ' => bare.push('ا'),
            'ى' | 'ی' => bare.push('ي'),
            'ک' => bare.push('ك'),
            'ة' => bare.push('ه'),
            // Hindi writes a nasal vowel with either sign.
            '\u{901}' => bare.push('\u{902}'),
            _ => bare.push(letter),
        }
    }
    bare.nfc().collect()
}
