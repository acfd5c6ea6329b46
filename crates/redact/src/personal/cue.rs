//! Cues: the words around a number that say what it is. The same digits can be a phone number, an order number or a
//! time.

use super::boundary::{head, tail};
use crate::marker;

const REACH_BYTES: usize = 80;
const REACH_WORDS: usize = 7;

#[derive(Clone, Copy, Default)]
pub(super) struct Cues {
    /// A word for a telephone is near.
    pub phone: bool,
    /// A word for a telephone comes directly before the number.
    pub phone_label: bool,
    /// A word such as "call" or "office" is near, which has other uses too.
    pub calling: bool,
    pub card: bool,
    pub ssn: bool,
    pub network: bool,
    /// The number follows "at", "on", "to" or "from".
    pub preposition: bool,
    /// The number is named as a version or a section.
    pub version: bool,
    /// The number is named as something else, such as an order or a time.
    pub other: bool,
}

impl Cues {
    /// Reads the cues in the text before a number. `field`, the JSON key, counts as coming before that text.
    pub fn read(field: &str, before: &str) -> Self {
        let mut cues = Self::default();
        let line = lead_in(before);
        let field = if line.len() == before.len() && !field.contains(marker::OPENING) { field } else { "" };
        let field = tail(field, REACH_BYTES);

        // In `text = "…"` and `"message": "…"` the word names a variable, so it is no cue for a phone number.
        let is_data = line.contains('=') || line.contains("\":");
        let in_line = words_backwards(line).filter(|word| !(is_data && word.names_text()));
        let in_field = words_backwards(field).filter(|word| !word.names_text());

        let mut is_nearest = true;
        let mut previous = Word::default();
        for (distance, word) in in_line.chain(in_field).take(REACH_WORDS).enumerate() {
            cues.preposition |= distance == 0 && matches!(word.as_str(), "at" | "on" | "to" | "from");
            cues.calling |=
                previous.as_str() == "number" && matches!(word.as_str(), "my" | "her" | "his" | "our" | "your");
            cues.hear(word.as_str(), is_nearest);
            is_nearest &= matches!(word.as_str(), "number" | "num" | "no" | "nr" | "is" | "was" | "s");
            previous = word;
        }
        if !line.is_ascii() || !field.is_ascii() {
            let has = |words: &[&str]| words.iter().any(|word| line.contains(word) || field.contains(word));
            cues.phone_label |=
                has(&["電話", "电话", "手机", "手機", "携帯", "전화", "елефон", "éléphone", "eléfono", "óvil"]);
            cues.phone |= cues.phone_label;
            cues.card |= has(&["カード", "卡", "카드", "карт", "cartão"]);
        }
        cues
    }

    fn hear(&mut self, word: &str, is_nearest: bool) {
        match word {
            "phone" | "phones" | "telephone" | "cellphone" | "phonenumber" | "tel" | "mobile" | "fax" | "landline"
            | "hotline" | "helpline" | "whatsapp" | "msisdn" | "telefon" | "telefono" | "telefone" | "telefoon"
            | "celular" | "mobil" | "tlf" => (self.phone, self.phone_label) = (true, self.phone_label || is_nearest),
            "call" | "calls" | "called" | "calling" | "dial" | "dialed" | "dialled" | "ring" | "rang" | "text"
            | "texts" | "texted" | "sms" | "message" | "messages" | "voicemail" | "reach" | "reached" | "contact"
            | "answer" | "answering" | "cell" => self.calling = true,
            "desk" | "office" | "home" | "work" | "direct" | "mob" | "ph" => self.calling |= is_nearest,
            "card" | "cards" | "creditcard" | "cardnumber" | "cc" | "ccn" | "pan" | "credit" | "debit" | "visa"
            | "mastercard" | "maestro" | "amex" | "diners" | "jcb" | "unionpay" | "karte" | "kreditkarte" | "carte"
            | "tarjeta" | "carta" => self.card = true,
            "ssn" | "ssns" | "social" | "itin" | "taxpayer" => self.ssn = true,
            "ip" | "ips" | "ipv" | "addr" | "address" | "host" | "server" | "client" | "dns" | "nameserver"
            | "gateway" | "proxy" | "peer" | "remote" | "inet" | "ping" | "ssh" | "curl" | "connect" | "forwarded" => {
                self.network = true;
            }
            "version" | "versions" | "ver" | "v" | "release" | "build" | "firmware" | "section" | "sections"
            | "sec" | "chapter" | "step" | "clause" | "rfc" | "oid" => self.version |= is_nearest,
            "id" | "ids" | "uid" | "pid" | "ts" | "time" | "timestamp" | "epoch" | "date" | "ms" | "ns" | "order"
            | "invoice" | "ticket" | "tracking" | "ref" | "reference" | "serial" | "sku" | "part" | "isbn" | "issn"
            | "license" | "licence" | "passport" | "account" | "zip" | "postcode" | "imei" | "seed" | "hash"
            | "size" | "bytes" | "length" | "offset" | "count" | "total" | "amount" | "price" | "max" | "min"
            | "code" => {
                self.other |= is_nearest;
            }
            _ => {}
        }
    }
}

/// Returns the text to search for cues: the end of the current line, and of the line before if that is a label or a
/// question.
fn lead_in(before: &str) -> &str {
    let mut near = tail(before, REACH_BYTES);
    if near.len() < before.len() {
        // The cut can fall inside a word or a marker, so drop that fragment.
        near = near.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "_:".contains(c));
    }
    let line = match near.rsplit_once('\n') {
        Some((earlier, _)) if earlier.trim_end().ends_with([':', '?']) => {
            &near[earlier.trim_end().rfind('\n').map_or(0, |at| at + 1)..]
        }
        Some((_, line)) => line,
        None => near,
    };
    // Skip the words of a URL's path, which do not describe the number.
    let line = line.rsplit_once(" /").map_or(line, |(_, route)| route.trim_start_matches(|c: char| c != ' '));
    // Start after the last marker. Its own name must not count, and the words before it described what it replaced.
    line.rfind(marker::OPENING).map_or(line, |at| line[at..].split_once(']').map_or("", |(_, rest)| rest))
}

/// Returns whether a phone label follows the number, as in an email's signature: `555 0100 (mobile)`.
pub(super) fn is_labelled(after: &str) -> bool {
    let label = head(after, 16).trim_start_matches([' ', '-', '(']);
    let (label, rest) = label.split_at(label.bytes().take_while(u8::is_ascii_alphabetic).count());
    let is_label =
        ["phone", "mobile", "cell", "fax", "office", "home", "work"].iter().any(|l| label.eq_ignore_ascii_case(l));
    is_label && !rest.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}

/// A word in lower case, or an empty one if it is longer than any cue.
#[derive(Default)]
struct Word {
    letters: [u8; 12],
    length: usize,
}

impl Word {
    fn new(letters: &[u8]) -> Self {
        let mut word = Self::default();
        if let Some(room) = word.letters.get_mut(..letters.len()) {
            room.copy_from_slice(letters);
            room.make_ascii_lowercase();
            word.length = letters.len();
        }
        word
    }

    fn names_text(&self) -> bool {
        matches!(self.as_str(), "text" | "texts" | "message" | "messages" | "answer")
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.letters[..self.length]).unwrap_or("")
    }
}

/// Splits at anything but a letter, and where a capital starts a word, as in `homePhone`.
fn words_backwards(text: &str) -> impl Iterator<Item = Word> {
    let parts = text.rsplit(r"\n").flat_map(|line| line.as_bytes().rsplit(|b| !b.is_ascii_alphabetic()));
    parts.flat_map(|part| part.chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase()).rev()).map(Word::new)
}
