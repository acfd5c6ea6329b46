//! Presidio's pattern recognizers, in a virtual environment that lasts as long as the case.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::output;

const PACKAGES: [&str; 5] =
    ["presidio-analyzer==2.2.366", "phonenumbers==9.0.46", "regex==2026.12.23", "spacy==3.8.21", "tldextract==5.4.0"];

pub struct Presidio(TempDir);

impl Presidio {
    pub fn install() -> Result<Self> {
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

    pub fn install_log(&self) -> PathBuf {
        self.0.path().join("install.log")
    }

    pub fn standard_library(&self) -> Result<PathBuf> {
        let ask = "import sysconfig; print(sysconfig.get_path('stdlib'))";
        Ok(output(self.python().args(["-c", ask]))?.trim_end().into())
    }

    pub fn ask<T: DeserializeOwned>(&self, task: &str, texts: &[String]) -> Result<T> {
        let file = self.0.path().join("texts.json");
        fs::write(&file, serde_json::to_string(texts)?)?;
        let answer = output(self.python().args(["-c", include_str!("recognizers.py"), task]).arg(file))?;
        Ok(serde_json::from_str(&answer)?)
    }
}
