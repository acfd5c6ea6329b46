//! A file named on the command line, where `-` is standard input.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tokio::io::AsyncRead;

#[derive(Clone)]
pub struct Input(Option<PathBuf>);

impl Input {
    pub fn read(&self) -> Result<String> {
        let text = self.0.as_ref().map_or_else(|| io::read_to_string(io::stdin()), fs::read_to_string);
        text.with_context(|| format!("cannot read {self}, which must exist and be saved as UTF-8"))
    }

    pub fn open_blocking(&self) -> Result<Box<dyn io::Read>> {
        Ok(match &self.0 {
            Some(path) => Box::new(fs::File::open(path).with_context(|| format!("cannot open {self}"))?),
            None => Box::new(io::stdin()),
        })
    }

    /// The file's path, unless it is standard input.
    pub fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    pub fn is_standard(&self) -> bool {
        self.0.is_none()
    }

    pub async fn open(&self) -> Result<Box<dyn AsyncRead + Unpin>> {
        Ok(match &self.0 {
            Some(path) => Box::new(tokio::fs::File::open(path).await.with_context(|| format!("cannot open {self}"))?),
            None => Box::new(tokio::io::stdin()),
        })
    }
}

impl From<std::ffi::OsString> for Input {
    fn from(argument: std::ffi::OsString) -> Self {
        Self((argument != "-").then(|| argument.into()))
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(path) => path.display().fmt(formatter),
            None => formatter.write_str("standard input"),
        }
    }
}

/// The lines that are not blank, trimmed, each with its number counted from 1.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    // Files joined end to end have a byte-order mark at the start of later lines too.
    (1..).zip(lines.map(|line| line.trim_start_matches('\u{feff}').trim())).filter(|(_, line)| !line.is_empty())
}
