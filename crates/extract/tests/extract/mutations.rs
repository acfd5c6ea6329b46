//! Damaged files of every format. `CUSTODY_SEED` and `CUSTODY_ROUNDS` choose others, and more of them.

use std::io::{Cursor, Read};

use custody_extract::samples;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::*;

fn mutated(mut bytes: Vec<u8>, random: &mut StdRng) -> Vec<u8> {
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=bytes.len());
        let end = bytes.len().min(start + random.random_range(0..40));
        let from = random.random_range(0..=bytes.len());
        let with = match random.random_range(0..4) {
            0 => Vec::new(),
            1 => vec![random.random()],
            2 => b"99999999999".to_vec(),
            _ => bytes[from..bytes.len().min(from + 60)].to_vec(),
        };
        bytes.splice(start..end, with);
    }
    bytes
}

/// Damages a part inside an archive, since damage to the archive's own bytes rarely gets past its checksums.
fn with_a_mutated_part(file: &[u8], random: &mut StdRng) -> Option<Vec<u8>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).ok()?;
    let chosen = random.random_range(0..archive.len());
    let parts = Vec::from_iter((0..archive.len()).map(|index| {
        let (mut part, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        part.read_to_end(&mut bytes).unwrap();
        let bytes = if index == chosen { mutated(bytes, random) } else { bytes };
        (part.name().unwrap().into_owned(), String::from_utf8_lossy(&bytes).into_owned())
    }));
    Some(samples::zip(&Vec::from_iter(parts.iter().map(|(name, content)| (&**name, &**content)))))
}

#[tokio::test]
async fn no_damage_crashes_a_parser() {
    let knob = |name: &str, usual: u64| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let seed = knob("CUSTODY_SEED", 1);
    let random = &mut StdRng::seed_from_u64(seed);
    let files = [
        ("a.docx", samples::docx(&[("Terms", "Rent is due")])),
        ("a.xlsx", office::workbook()),
        ("a.pptx", office::presentation()),
        ("a.odt", open_formats::letter()),
        ("a.epub", open_formats::book(&[])),
        ("a.pdf", samples::pdf(&["A deliv-\nery", "Café"])),
        ("a.eml", mail::WITH_ATTACHMENTS.into()),
        ("a.rtf", format!(r"{}\s2 Gr\'f6\u223?e\par{{\footnote a}}\cell}}", rtf::HEAD).into()),
        ("a.html", "<h1>é<sup>2</sup></h1><table><td><math><mfrac><mi>a</mi></mfrac></math><p hidden>b".into()),
        ("a.json", r#"{"é": ["\u00e9", "data:image/png;base64,AAAA"], "b": 2}"#.into()),
    ];
    for round in 0..knob("CUSTODY_ROUNDS", 12) {
        for (name, file) in &files {
            let damaged = with_a_mutated_part(file, random).unwrap_or_else(|| mutated(file.clone(), random));
            let failure = read_within(CAPS, name, damaged).await.err();
            assert!(
                !matches!(failure, Some(Failure::Crashed | Failure::TimedOut)),
                "{name}, seed {seed}, round {round}"
            );
        }
    }
}
