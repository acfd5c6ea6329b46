//! Redaction beside Presidio's pattern recognizers: accuracy on labelled texts, throughput on chat, and findings in
//! source code and logs. It calls the crate, and needs no fleet.

mod accuracy;
mod code;
mod presidio;
mod throughput;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::{accuracy::Labelled, presidio::Presidio};
use crate::report::{Targets, heading};

const LEAST_SPEEDUP: f64 = 150.0;
const MB: usize = 1_000_000;

pub fn run() -> Result<()> {
    let data = PathBuf::from(env::var_os("CUSTODY_DATA").unwrap_or_default());
    let (presidio, mut targets) = (Presidio::install()?, Targets::default());
    if is_present(&data.join("pii"), "accuracy") {
        let labelled: Vec<Labelled> = read_lines(&data.join("pii/texts.jsonl"))?;
        accuracy::measure(&labelled, &presidio, &mut targets)?;
        throughput::measure("labelled texts", &Vec::from_iter(labelled.into_iter().map(|one| one.text)), &presidio)?;
    }
    if is_present(&data.join("locomo"), "throughput on chat") {
        let speedup = throughput::measure("chat", &chat_messages(&data.join("locomo"))?, &presidio)?;
        heading("Custody's time on chat, as a share of Presidio's", &["percent", "at most"]);
        targets.print("time on chat", &[], 100.0 / speedup, 100.0 / LEAST_SPEEDUP);
    }
    code::measure(&presidio)?;
    targets.check()
}

fn is_present(folder: &Path, figure: &str) -> bool {
    if !folder.is_dir() {
        println!("redact: {figure} SKIPPED, because there is no folder {}", folder.display());
    }
    folder.is_dir()
}

fn chat_messages(folder: &Path) -> Result<Vec<String>> {
    let mut paths = files(folder)?;
    paths.retain(|path| path.to_string_lossy().ends_with(".messages.jsonl"));
    let messages = paths.iter().map(|path| read_lines::<Value>(path)).collect::<Result<Vec<_>>>()?;
    Ok(messages.iter().flatten().filter_map(|message| message["content"].as_str().map(String::from)).collect())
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
