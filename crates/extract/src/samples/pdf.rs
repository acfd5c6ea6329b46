use encoding_rs::WINDOWS_1252;
use md5::{Digest, Md5};

/// The standard fills a password up to 32 bytes with these.
const PADDING: &[u8; 32] = b"\x28\xbf\x4e\x5e\x4e\x75\x8a\x41\x64\x00\x4e\x56\xff\xfa\x01\x08\
                             \x2e\x2e\x00\xb6\xd0\x68\x3e\x80\x2f\x0c\xa9\xfe\x64\x53\x69\x7a";
const FILE_ID: &[u8; 16] = b"custody's sample";
const PERMISSIONS: i32 = -64;

/// One page for each string, of Western European text. An empty string gives a page with no text.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    build(&pages.iter().map(|page| operators(page)).collect::<Vec<_>>(), None, &Extras::default())
}

/// Builds a PDF that opens only with a password.
pub fn encrypted_pdf() -> Vec<u8> {
    pdf_with_password("for the board only", "open sesame")
}

/// Builds a PDF with one encrypted page. If `password` is empty, it has only an owner password, and anyone can open it.
pub fn pdf_with_password(page: &str, password: &str) -> Vec<u8> {
    build(&[operators(page)], Some(Lock::new(password)), &Extras::default())
}

/// One page with this content stream, in which `/F1` is Helvetica.
pub fn pdf_from_operators(operators: &str) -> Vec<u8> {
    build(&[operators.to_owned()], None, &Extras::default())
}

/// A content stream that covers its page with a picture.
pub const SCAN: &str = "q 612 0 0 792 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G ID abcd EI Q";

#[derive(Default)]
pub struct Extras<'a> {
    /// What the font `/F2` shows for `a`, `b` and so on. Each glyph is half an em wide.
    pub letters: &'a [&'a str],
    /// More entries for each page's dictionary, and for the catalog.
    pub page: &'a str,
    pub catalog: &'a str,
}

/// One page for each content stream.
pub fn pdf_with(pages: &[&str], extras: &Extras) -> Vec<u8> {
    build(&Vec::from_iter(pages.iter().map(ToString::to_string)), None, extras)
}

fn font_of(letters: &[&str]) -> String {
    let name =
        |glyph: &&str| Vec::from_iter(glyph.chars().map(|letter| format!("uni{:04X}", u32::from(letter)))).join("_");
    let names = String::from_iter(letters.iter().map(|glyph| format!("/{}", name(glyph))));
    let widths = format!("/FirstChar 97 /LastChar {} /Widths [{}]", 96 + letters.len(), "500 ".repeat(letters.len()));
    format!("<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica {widths} /Encoding << /Differences [97 {names}] >> >>")
}

fn operators(page: &str) -> String {
    if page.is_empty() {
        return "0.5 g 72 72 468 648 re f".to_owned();
    }
    let show = |line: &str| format!("<{}> Tj T* ", hex::encode(WINDOWS_1252.encode(line).0));
    format!("BT /F1 12 Tf 14 TL 72 720 Td {}ET", page.lines().map(show).collect::<String>())
}

fn build(pages: &[String], lock: Option<Lock>, extras: &Extras) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|index| format!("{} 0 R ", 4 + 2 * index)).collect();
    let mut objects: Vec<Vec<u8>> = vec![
        format!("<< /Type /Catalog /Pages 2 0 R {} >>", extras.catalog).into(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 612 792] >>", pages.len()).into(),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".into(),
    ];
    for page in pages {
        let number = objects.len() + 2;
        let resources =
            format!("/Resources << /Font << /F1 3 0 R /F2 {} >> >> {}", font_of(extras.letters), extras.page);
        objects.push(format!("<< /Type /Page /Parent 2 0 R {resources} /Contents {number} 0 R >>").into());
        let stream = lock.as_ref().map_or_else(|| page.clone().into(), |lock| lock.encrypt(number, page.as_bytes()));
        objects
            .push([format!("<< /Length {} >>\nstream\n", stream.len()).as_bytes(), &stream, b"\nendstream"].concat());
    }
    let mut trailer = format!("/Root 1 0 R /ID [<{0}> <{0}>]", hex::encode(FILE_ID));
    if let Some(lock) = lock {
        objects.push(lock.dictionary().into());
        trailer += &format!(" /Encrypt {} 0 R", objects.len());
    }

    let size = objects.len() + 1;
    let mut file = b"%PDF-1.4\n".to_vec();
    let mut index = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), &object, b"\nendobj\n"].concat());
    }
    let ending = format!("{index}trailer\n<< /Size {size} {trailer} >>\nstartxref\n{}\n%%EOF\n", file.len());
    [file, ending.into()].concat()
}

/// The standard security handler at revision 2, which is the shortest to write: RC4 with a key of 40 bits.
struct Lock {
    owner_entry: Vec<u8>,
    key: Vec<u8>,
}

impl Lock {
    fn new(password: &str) -> Self {
        let padded = |password: &str| password.bytes().chain(*PADDING).take(32).collect::<Vec<u8>>();
        let owner_entry = rc4(&Md5::digest(padded("the owner's"))[..5], &padded(password));
        let seed = [&padded(password)[..], &owner_entry, &PERMISSIONS.to_le_bytes(), FILE_ID].concat();
        Self { owner_entry, key: Md5::digest(seed)[..5].to_vec() }
    }

    fn dictionary(&self) -> String {
        let owner = hex::encode(&self.owner_entry);
        let user = hex::encode(rc4(&self.key, PADDING));
        format!("<< /Filter /Standard /V 1 /R 2 /P {PERMISSIONS} /O <{owner}> /U <{user}> >>")
    }

    fn encrypt(&self, object: usize, data: &[u8]) -> Vec<u8> {
        let seed = [&self.key[..], &object.to_le_bytes()[..3], &[0, 0]].concat();
        rc4(&Md5::digest(seed)[..10], data)
    }
}

fn rc4(key: &[u8], data: &[u8]) -> Vec<u8> {
    let mut state: Vec<usize> = (0..256).collect();
    let mut j = 0;
    for i in 0..256 {
        j = (j + state[i] + usize::from(key[i % key.len()])) % 256;
        state.swap(i, j);
    }
    let mut i = 0;
    let mut j = 0;
    let encrypt = |byte: &u8| {
        i = (i + 1) % 256;
        j = (j + state[i]) % 256;
        state.swap(i, j);
        byte ^ state[(state[i] + state[j]) % 256] as u8
    };
    data.iter().map(encrypt).collect()
}
