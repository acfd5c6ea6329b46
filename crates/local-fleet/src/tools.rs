//! PostgreSQL with pgvector, Valkey, ONNX Runtime, MinIO and Vault, pinned and installed into the cache.

use std::{
    env,
    path::{self, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::files;

const INSTALL: &str = include_str!("../../../scripts/conda-install.sh");
const PINS: [&str; 4] = ["postgresql=18.6", "pgvector=0.8.1", "valkey-server=9.1", "onnxruntime-cpp=1.24"];
const MINIO_PIN: &str = "minio-server=2025.01";
const VAULT_PIN: &str = "vault=2.0";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tools {
    prefix: PathBuf,
}

impl Tools {
    /// Installs the programs, or returns at once if they are already there. The installer's progress goes to stderr.
    pub async fn install() -> Result<Self> {
        Ok(Self { prefix: install("fleet", &PINS).await? })
    }

    /// The folder of `postgres`, `psql`, `valkey-server` and their companions.
    pub fn bin(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    /// The path of ONNX Runtime's shared library.
    pub fn onnx_runtime(&self) -> PathBuf {
        self.prefix.join(format!("lib/libonnxruntime{}", env::consts::DLL_SUFFIX))
    }
}

/// Returns the path of MinIO's program, at once if it is already installed.
pub async fn install_minio() -> Result<PathBuf> {
    Ok(install("minio", &[MINIO_PIN]).await?.join("bin/minio"))
}

/// Returns the path of Vault's program, at once if it is already installed.
pub async fn install_vault() -> Result<PathBuf> {
    Ok(install("vault", &[VAULT_PIN]).await?.join("bin/vault"))
}

/// Installs the pinned conda packages, and returns the folder that they are in.
async fn install(name: &str, pins: &[&str]) -> Result<PathBuf> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", INSTALL, "conda-install.sh", name]).args(pins).env("CUSTODY_CACHE", cache_dir()?);
    let installer = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run /bin/sh")?;
    let output = installer.wait_with_output().await?;
    ensure!(output.status.success(), "cannot install {} from conda-forge", pins.join(", "));
    let prefix = String::from_utf8(output.stdout).context("the path of the cache must be UTF-8")?;
    Ok(prefix.trim_end_matches('\n').into())
}

/// Returns the cache's folder. The install script chooses the same one when it is run by itself.
pub fn cache_dir() -> Result<PathBuf> {
    let cache = match env::var_os("CUSTODY_CACHE").filter(|value| !value.is_empty()) {
        Some(chosen) => chosen.into(),
        // Root's home folder is closed to the user that runs PostgreSQL.
        None if nix::unistd::geteuid().is_root() => "/var/cache/custody".into(),
        None => files::user_folder("XDG_CACHE_HOME", ".cache")?.join("custody"),
    };
    Ok(path::absolute(cache)?)
}
