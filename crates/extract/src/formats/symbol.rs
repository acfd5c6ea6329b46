//! The Symbol font, in which `m` shows as `μ`. Office files store the code and name the font.

use crate::prose::Prose;

/// What the codes from 0x20 and from 0xA0 show. A space stands for a piece of a tall bracket or a rule.
const LOWER: &str = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_ αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const UPPER: &str = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…  ↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑           〉∫";

/// Adds the character that `font` shows for `code`. Such fonts answer both to a byte and to U+F000 plus that byte.
pub fn write(font: &str, code: u32, prose: &mut Prose) {
    let is = |name: &str| font.trim().eq_ignore_ascii_case(name);
    let shown = match if (0xf000..=0xf0ff).contains(&code) { code - 0xf000 } else { code } {
        0x100.. => char::from_u32(code),
        byte @ 0x20..0x80 if is("Symbol") => LOWER.chars().nth(byte as usize - 0x20),
        byte @ 0xa0.. if is("Symbol") => UPPER.chars().nth(byte as usize - 0xa0),
        0xfc if is("Wingdings") => Some('✓'),
        0xfb if is("Wingdings") => Some('✗'),
        0xfd | 0xfe if is("Wingdings") => Some('☒'),
        0x6f | 0xa8 if is("Wingdings") => Some('☐'),
        // Any other dingbat is a picture.
        _ if is_symbolic(font) => None,
        _ => Some(char::REPLACEMENT_CHARACTER),
    };
    prose.words(shown.unwrap_or(' ').encode_utf8(&mut [0; 4]));
}

pub fn write_all(font: &str, text: &str, prose: &mut Prose) {
    text.chars().for_each(|letter| write(font, letter.into(), prose));
}

/// Whether a font shows something other than the letters that its codes usually mean.
pub fn is_symbolic(font: &str) -> bool {
    let font = font.trim().to_ascii_lowercase();
    font == "symbol" || font.starts_with("wingdings") || font == "webdings"
}
