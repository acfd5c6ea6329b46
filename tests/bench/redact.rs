//! Redaction beside Presidio's pattern recognizers: accuracy on labelled texts, throughput on chat, and findings in
//! source code and logs. It calls the crate, and needs no fleet.

use std::{
    collections::BTreeMap,
    env, fs,
    hint::black_box,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use custody_redact::{Kind, Policy};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

const PACKAGES: [&str; 5] =
    ["presidio-analyzer==2.2.366", "phonenumbers==9.0.46", "regex==2026.12.23", "spacy==3.8.21", "tldextract==5.4.0"];
const LEAST_ACCURACY: f64 = 0.95;
const LEAST_SPEEDUP: f64 = 150.0;
const CHAT_BYTES: usize = 4096;
const ROUNDS: usize = 5;
const MB: usize = 1_000_000;
/// So that a few generated files cannot make up the sample.
const MOST_OF_ONE_FILE: usize = 32 << 10;
const SOURCE_ENDINGS: [&str; 11] = ["rs", "c", "h", "py", "js", "go", "sh", "sql", "proto", "toml", "yml"];
const SYSTEM_LOGS: [&str; 3] = ["/var/log/dpkg.log", "/var/log/apt/term.log", "/var/log/alternatives.log"];

/// A kind's name, and the bytes where it starts and ends.
type Found = (String, usize, usize);

#[derive(Deserialize)]
struct Labelled {
    text: String,
    labels: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    kind: String,
    value: String,
}

pub fn run() -> Result<()> {
    let data = PathBuf::from(env::var_os("CUSTODY_DATA").unwrap_or_default());
    let (presidio, mut missed) = (Presidio::install()?, Vec::new());
    if is_present(&data.join("pii"), "accuracy") {
        let texts: Vec<Labelled> = read_lines(&data.join("pii/texts.jsonl"))?;
        missed.extend((accuracy(&texts, &presidio)? < LEAST_ACCURACY).then_some("accuracy"));
        throughput("the labelled texts", texts.iter().map(|labelled| labelled.text.clone()), &presidio)?;
    }
    if is_present(&data.join("locomo"), "throughput on chat") {
        let speedup = throughput("chat", chat_messages(&data.join("locomo"))?, &presidio)?;
        missed.extend((speedup < LEAST_SPEEDUP).then_some("throughput"));
    }
    code_and_logs(&presidio)?;
    ensure!(missed.is_empty(), "under their targets: {}", missed.join(", "));
    Ok(())
}

fn is_present(folder: &Path, figure: &str) -> bool {
    if !folder.is_dir() {
        println!("redact: {figure} SKIPPED, because there is no folder {}", folder.display());
    }
    folder.is_dir()
}

/// Returns the lower of Custody's precision and recall.
fn accuracy(labelled: &[Labelled], presidio: &Presidio) -> Result<f64> {
    let (policy, texts) = (Policy::all_kinds(), Vec::from_iter(labelled.iter().map(|one| one.text.clone())));
    let find = |text: &String| {
        policy.redact(text).spans().map(|span| (span.name.to_owned(), span.range.start, span.range.end)).collect()
    };
    let (ours, theirs): (Vec<Vec<Found>>, Vec<Vec<Found>>) =
        (texts.iter().map(find).collect(), presidio.ask("find", &texts)?);

    println!(
        "\nprecision and recall on {} texts\n{:<8}{:>8}{:>16}{:>16}",
        texts.len(),
        "",
        "labels",
        "Custody",
        "Presidio"
    );
    for kind in ["email", "phone", "ip", "card", "iban", "ssn", "all"] {
        let [(labels, precision, recall), (_, their_precision, their_recall)] =
            [&ours, &theirs].map(|found| score(labelled, found, |name| kind == "all" || kind == name));
        println!("{kind:<8}{labels:>8}{precision:>10.3}{recall:>6.3}{their_precision:>10.3}{their_recall:>6.3}");
    }
    let (_, precision, recall) = score(labelled, &ours, |_| true);
    Ok(precision.min(recall))
}

/// A finding is right if it overlaps a label of its kind. A label is found only if one such finding covers all of it.
fn score(labelled: &[Labelled], found: &[Vec<Found>], counts: impl Fn(&str) -> bool) -> (usize, f64, f64) {
    let (mut right, mut recalled) = (Vec::new(), Vec::new());
    for (Labelled { text, labels }, found) in labelled.iter().zip(found) {
        let is_at = |label: &Label, (kind, start, end): &Found, whole: bool| {
            let mut places = text.match_indices(&label.value).map(|(at, value)| (at, at + value.len()));
            *kind == label.kind
                && places
                    .any(|(from, to)| if whole { *start <= from && to <= *end } else { *start < to && from < *end })
        };
        let counted = found.iter().filter(|found| counts(&found.0));
        right.extend(counted.map(|found| labels.iter().any(|label| is_at(label, found, false))));
        let counted = labels.iter().filter(|label| counts(&label.kind));
        recalled.extend(counted.map(|label| found.iter().any(|found| is_at(label, found, true))));
    }
    let share = |all: &[bool]| all.iter().filter(|&&one| one).count() as f64 / all.len().max(1) as f64;
    (recalled.len(), share(&right), share(&recalled))
}

/// Joins `lines` into texts of 4 KiB, and returns how many times faster Custody is with every kind.
fn throughput(name: &str, lines: impl IntoIterator<Item = String>, presidio: &Presidio) -> Result<f64> {
    let (joined, mut texts) = (Vec::from_iter(lines).join("\n"), Vec::new());
    let mut rest = joined.as_str();
    while rest.len() >= CHAT_BYTES {
        let (text, after) = rest.split_at(rest.floor_char_boundary(CHAT_BYTES));
        texts.push(text.to_owned());
        rest = after;
    }
    ensure!(!texts.is_empty(), "{name}: there is less than 4 KiB");
    let megabytes = texts.iter().map(String::len).sum::<usize>() as f64 / MB as f64;
    let seconds = |policy: &Policy| {
        let (started, passes) = (Instant::now(), (20.0 / megabytes).ceil());
        (0..passes as usize).flat_map(|_| &texts).for_each(|text| drop(black_box(policy.redact(black_box(text)))));
        started.elapsed().as_secs_f64() / passes
    };
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push([seconds(&Policy::all_kinds()), seconds(&Policy::default()), presidio.ask("time", &texts)?]);
    }
    let [all, secrets, theirs] = [0, 1, 2].map(|column| {
        rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
        megabytes / rounds[ROUNDS / 2][column]
    });
    println!("\nMB/s on {name}, {} texts of 4 KiB", texts.len());
    println!("all kinds {all:.0}, secrets only {secrets:.0}, Presidio {theirs:.2}: {:.0} times", all / theirs);
    Ok(all / theirs)
}

fn chat_messages(folder: &Path) -> Result<Vec<String>> {
    let mut paths = files(folder)?;
    paths.retain(|path| path.to_string_lossy().ends_with(".messages.jsonl"));
    let messages = paths.iter().map(|path| read_lines::<Value>(path)).collect::<Result<Vec<_>>>()?;
    Ok(messages.iter().flatten().filter_map(|message| message["content"].as_str().map(String::from)).collect())
}

/// The sample has no labels, so every finding is written out to be judged. Published code holds no live credential,
/// card or account, so each finding of those kinds counts as false, a test's made-up password too.
fn code_and_logs(presidio: &Presidio) -> Result<()> {
    let logs = SYSTEM_LOGS.iter().map(PathBuf::from).chain([presidio.install_log()]);
    let logs = take(logs, 2 * MB, 2 * MB);
    let python = sample(&[presidio.standard_library()?], 3 * MB)?;
    let crates = sample(&dependencies()?, 10 * MB - bytes(&logs) - bytes(&python))?;
    let [in_crates, in_python, in_logs] = [&crates, &python, &logs].map(|part| bytes(part) as f64 / MB as f64);

    let (mut report, path) = NamedTempFile::with_prefix("custody-redact-findings-")?.keep()?;
    let (policy, mut counts) = (Policy::all_kinds(), BTreeMap::<Kind, usize>::new());
    for text in [crates, python, logs].iter().flatten() {
        for span in policy.redact(text).spans() {
            *counts.entry(span.kind).or_default() += 1;
            let before = &text[text.floor_char_boundary(span.range.start.saturating_sub(40))..span.range.start];
            writeln!(report, "{}\t{before:?}\t{:?}", span.kind, &text[span.range])?;
        }
    }
    let megabytes = in_crates + in_python + in_logs;
    println!("\nfindings in {in_crates:.1} MB of crates, {in_python:.1} MB of Python and {in_logs:.1} MB of logs");
    let print =
        |name: &str, count: usize| println!("{name:<36}{count:>8}{:>8.1} for each MB", count as f64 / megabytes);
    Kind::built_in().for_each(|kind| print(kind.name(), counts.get(&kind).copied().unwrap_or(0)));
    counts.retain(|kind, _| !matches!(kind, Kind::Email | Kind::Ip | Kind::Path));
    print("false: all but email, ip and path", counts.values().sum());
    println!("Each is listed in {}", path.display());
    Ok(())
}

/// Source files in an order that their names fix, and that favours no folder.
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

/// The starts of the files that can be read as text, up to `most` bytes together.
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

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            found.push(entry.path());
        } else if entry.file_name() != "site-packages" {
            found.extend(files(&entry.path())?);
        }
    }
    found.sort();
    Ok(found)
}

fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}: {}", program.display(), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A virtual environment that lasts as long as the case.
struct Presidio(TempDir);

impl Presidio {
    fn install() -> Result<Self> {
        let presidio = Self(TempDir::new()?);
        output(Command::new("python3").args(["-m", "venv"]).arg(presidio.0.path()))?;
        let install =
            ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:", "--log"];
        output(presidio.python().args(install).arg(presidio.install_log()).args(PACKAGES))?;
        Ok(presidio)
    }

    fn python(&self) -> Command {
        let mut python = Command::new(self.0.path().join("bin/python"));
        python.env("DO_NOT_TRACK", "1");
        python
    }

    fn install_log(&self) -> PathBuf {
        self.0.path().join("install.log")
    }

    fn standard_library(&self) -> Result<PathBuf> {
        let ask = "import sysconfig; print(sysconfig.get_path('stdlib'))";
        Ok(output(self.python().args(["-c", ask]))?.trim_end().into())
    }

    fn ask<T: DeserializeOwned>(&self, task: &str, texts: &[String]) -> Result<T> {
        let file = self.0.path().join("texts.json");
        fs::write(&file, serde_json::to_string(texts)?)?;
        let answer = output(self.python().args(["-c", include_str!("redact_presidio.py"), task]).arg(file))?;
        Ok(serde_json::from_str(&answer)?)
    }
}
