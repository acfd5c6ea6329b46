//! A virtual environment for a peer, which lasts as long as its case.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::TempDir;

pub struct Python(TempDir);

impl Python {
    pub fn with(packages: &[&str]) -> Result<Self> {
        let python = Self(TempDir::new()?);
        output(Command::new("python3").args(["-m", "venv"]).arg(python.0.path()))?;
        let install =
            ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:", "--log"];
        output(python.command().args(install).arg(python.install_log()).args(packages))?;
        Ok(python)
    }

    /// Builds Custody's Python client, and installs it with these packages.
    pub fn with_client(packages: &[&str]) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        output(Command::new("make").arg("stubs").current_dir(&root))?;
        let mut built =
            fs::read_dir(root.join("target/stubs"))?.flatten().map(|file| file.path().display().to_string());
        let wheel = built.find(|path| Path::new(path).extension().is_some_and(|it| it == "whl")).context("no wheel")?;
        Self::with(&[packages, &[wheel.as_str()]].concat())
    }

    pub fn command(&self) -> Command {
        let mut python = Command::new(self.0.path().join("bin/python"));
        python
            .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/bench/shared"))
            .env("PYTHONDONTWRITEBYTECODE", "1");
        python.env("LANGSMITH_TRACING", "false").env("LANGCHAIN_TRACING_V2", "false");
        python.env("DO_NOT_TRACK", "1").env("MEM0_TELEMETRY", "False").env("MEM0_DIR", self.0.path());
        python
    }

    pub fn install_log(&self) -> PathBuf {
        self.0.path().join("install.log")
    }

    /// Runs a Python script, which gets the task's name and a file of JSON, and prints JSON.
    pub fn run<T: DeserializeOwned>(&self, script: &str, task: &str, input: impl Serialize) -> Result<T> {
        let file = self.0.path().join("input.json");
        fs::write(&file, serde_json::to_string(&input)?)?;
        Ok(serde_json::from_str(&output(self.command().args(["-c", script, task]).arg(file))?)?)
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}: {}", program.display(), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
