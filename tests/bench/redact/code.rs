//! Findings in 10 MB of source code and logs.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use custody_redact::{Kind, Policy};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{MB, presidio::Presidio};
use crate::report::heading;
use crate::{data::files, python::output};

/// The most bytes taken from one file, so that a few generated files cannot make up the sample.
const MOST_OF_ONE_FILE: usize = 32 << 10;
const SOURCE_ENDINGS: [&str; 11] = ["rs", "c", "h", "py", "js", "go", "sh", "sql", "proto", "toml", "yml"];
const SYSTEM_LOGS: [&str; 3] = ["/var/log/dpkg.log", "/var/log/apt/term.log", "/var/log/alternatives.log"];

/// The sample has no labels, so every finding is written out to be judged. Published code holds no live credential,
/// card or account, so each finding of those kinds counts as false, a test's made-up password too.
pub fn measure(presidio: &Presidio) -> Result<()> {
    let logs = SYSTEM_LOGS.iter().map(PathBuf::from).chain([presidio.install_log()]);
    let logs = take(logs, 2 * MB, 2 * MB);
    let python = sample(&[presidio.standard_library()?], 3 * MB)?;
    let crates = sample(&dependencies()?, 10 * MB - bytes(&logs) - bytes(&python))?;
    let [in_crates, in_python, in_logs] = [&crates, &python, &logs].map(|part| bytes(part) as f64 / MB as f64);

    let (mut report, path) = NamedTempFile::with_prefix("custody-redact-findings-")?.keep()?;
    let policy = Policy::all_kinds();
    let mut counts = BTreeMap::<Kind, usize>::new();
    for text in [crates, python, logs].iter().flatten() {
        for span in policy.redact(text).spans() {
            *counts.entry(span.kind).or_default() += 1;
            let before = &text[text.floor_char_boundary(span.range.start.saturating_sub(40))..span.range.start];
            writeln!(report, "{}\t{before:?}\t{:?}", span.kind, &text[span.range])?;
        }
    }
    let megabytes = in_crates + in_python + in_logs;
    let title =
        format!("Findings in {in_crates:.1} MB of crates, {in_python:.1} MB of Python and {in_logs:.1} MB of logs");
    heading(&title, &["count", "per MB"]);
    let print = |name: &str, count: usize| println!("{name:<28}{count:>10}{:>10.1}", count as f64 / megabytes);
    Kind::built_in().for_each(|kind| print(kind.name(), counts.get(&kind).copied().unwrap_or(0)));
    counts.retain(|kind, _| !matches!(kind, Kind::Email | Kind::Ip | Kind::Path));
    print("all but email, ip and path", counts.values().sum());
    println!("Each is listed in {}", path.display());
    Ok(())
}

/// Samples source files. They are sorted by a hash of their names, which is repeatable and favours no folder.
fn sample(folders: &[PathBuf], most: usize) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for folder in folders {
        for path in files(folder)? {
            let name = path.strip_prefix(folder.parent().unwrap_or(folder))?;
            let is_source = SOURCE_ENDINGS.iter().any(|ending| path.extension().is_some_and(|own| own == *ending));
            paths.extend(
                is_source.then(|| (*blake3::hash(name.as_os_str().as_encoded_bytes()).as_bytes(), path.clone())),
            );
        }
    }
    paths.sort();
    Ok(take(paths.into_iter().map(|(_, path)| path), MOST_OF_ONE_FILE, most))
}

/// Returns the start of each file that can be read as text, up to `most` bytes in all.
fn take(paths: impl Iterator<Item = PathBuf>, most_of_one: usize, mut most: usize) -> Vec<String> {
    let texts = paths.filter_map(|path| fs::read_to_string(path).ok());
    let starts = texts.map_while(|mut text| {
        let room = Some(most.min(most_of_one)).filter(|&room| room > 0)?;
        text.truncate(text.floor_char_boundary(room));
        most -= text.len();
        Some(text)
    });
    starts.collect()
}

fn bytes(texts: &[String]) -> usize {
    texts.iter().map(String::len).sum()
}

/// The source folders of the crates that `Cargo.lock` names.
fn dependencies() -> Result<Vec<PathBuf>> {
    let arguments = ["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"];
    let metadata: Value = serde_json::from_str(&output(Command::new(env!("CARGO")).args(arguments))?)?;
    let published =
        metadata["packages"].as_array().context("no packages")?.iter().filter(|one| !one["source"].is_null());
    Ok(published.filter_map(|one| Some(Path::new(one["manifest_path"].as_str()?).parent()?.to_owned())).collect())
}
