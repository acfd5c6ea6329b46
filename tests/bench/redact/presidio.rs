//! Presidio's pattern recognizers.

use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;

use crate::python::{Python, output};

const PACKAGES: [&str; 5] =
    ["presidio-analyzer==2.2.366", "phonenumbers==9.0.46", "regex==2026.12.23", "spacy==3.8.21", "tldextract==5.4.0"];

pub struct Presidio(Python);

impl Presidio {
    pub fn install() -> Result<Self> {
        Python::with(&PACKAGES).map(Self)
    }

    pub fn install_log(&self) -> PathBuf {
        self.0.install_log()
    }

    pub fn standard_library(&self) -> Result<PathBuf> {
        let ask = "import sysconfig; print(sysconfig.get_path('stdlib'))";
        Ok(output(self.0.command().args(["-c", ask]))?.trim_end().into())
    }

    pub fn ask<T: DeserializeOwned>(&self, task: &str, texts: &[String]) -> Result<T> {
        self.0.run(include_str!("recognizers.py"), task, texts)
    }
}
