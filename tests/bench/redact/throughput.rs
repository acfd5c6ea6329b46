//! Throughput on texts of 4 KiB, on one thread.

use std::{hint::black_box, time::Instant};

use anyhow::{Result, ensure};
use custody_redact::Policy;

use super::{MB, presidio::Presidio};
use crate::report::{heading, median};

const TEXT_BYTES: usize = 4096;
const ROUNDS: usize = 5;
const MB_IN_A_ROUND: f64 = 20.0;

/// Joins `lines` into texts, and returns how many times as fast as Presidio Custody is with every kind.
pub fn measure(name: &str, lines: &[String], presidio: &Presidio) -> Result<f64> {
    let joined = lines.join("\n");
    let mut texts = Vec::new();
    let mut rest = joined.as_str();
    while rest.len() >= TEXT_BYTES {
        let (text, after) = rest.split_at(rest.floor_char_boundary(TEXT_BYTES));
        texts.push(text.to_owned());
        rest = after;
    }
    ensure!(!texts.is_empty(), "{name}: there is less than 4 KiB");
    let megabytes = texts.iter().map(String::len).sum::<usize>() as f64 / MB as f64;
    let seconds = |policy: &Policy| {
        let started = Instant::now();
        let passes = (MB_IN_A_ROUND / megabytes).ceil();
        for text in (0..passes as usize).flat_map(|_| &texts) {
            black_box(policy.redact(black_box(text)));
        }
        started.elapsed().as_secs_f64() / passes
    };
    let mut rounds: Vec<[f64; 3]> = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push([seconds(&Policy::all_kinds()), seconds(&Policy::default()), presidio.ask("time", &texts)?]);
    }
    let [all, secrets, theirs] = [0, 1, 2].map(|column| megabytes / median(rounds.iter().map(|round| round[column])));

    let title = format!("Throughput on {} texts of 4 KiB, median of {ROUNDS}", texts.len());
    heading(&title, &["secrets", "all kinds", "Presidio", "times"]);
    println!("{:<28}{secrets:>10.0}{all:>10.0}{theirs:>10.2}{:>10.0}", format!("{name}, MB/s"), all / theirs);
    Ok(all / theirs)
}
