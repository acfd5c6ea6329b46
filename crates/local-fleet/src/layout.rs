//! Where things are in a fleet's folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{Process, Service, files};

/// `$XDG_DATA_HOME/custody/fleet`, or else `~/.local/share/custody/fleet`.
pub fn default_dir() -> Result<PathBuf> {
    Ok(files::user_folder("XDG_DATA_HOME", ".local/share")?.join("custody/fleet"))
}

/// Where the command keeps what it remembers: `$XDG_STATE_HOME/custody`, or else `~/.local/state/custody`.
pub fn state_dir() -> Result<PathBuf> {
    Ok(files::user_folder("XDG_STATE_HOME", ".local/state")?.join("custody"))
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    root: PathBuf,
}

impl Layout {
    pub fn new(dir: &Path) -> Result<Self> {
        let root = std::path::absolute(dir).context("the fleet's folder must have a name")?;
        // Its path goes into settings files and URLs.
        ensure!(root.to_str().is_some(), "the path of the fleet's folder must be UTF-8: {}", root.display());
        Ok(Self { root })
    }

    pub fn create(&self) -> Result<()> {
        let folders = ["ledger", "logs", "objects", "overrides", "run", "settings", "tls/issued"];
        folders.into_iter().try_for_each(|folder| files::create_private_folder(&self.root.join(folder)))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn record(&self) -> PathBuf {
        self.root.join("fleet.json")
    }

    pub fn lock(&self) -> PathBuf {
        self.root.join("run/lock")
    }

    pub fn tls(&self) -> PathBuf {
        self.root.join("tls")
    }

    pub fn postgres_data(&self) -> PathBuf {
        self.root.join("postgres")
    }

    pub fn objects(&self) -> PathBuf {
        self.root.join("objects")
    }

    pub fn ledger(&self) -> PathBuf {
        self.root.join("ledger")
    }

    pub fn checkpoint_keys(&self) -> PathBuf {
        self.root.join("checkpoint-keys.pem")
    }

    pub fn minio_data(&self) -> PathBuf {
        self.root.join("minio")
    }

    pub fn minio_credentials(&self) -> PathBuf {
        self.root.join("minio-credentials.toml")
    }

    pub fn minio_home(&self) -> PathBuf {
        self.root.join("settings/minio")
    }

    pub fn vault_data(&self) -> PathBuf {
        self.root.join("vault")
    }

    pub fn vault_keys(&self) -> PathBuf {
        self.root.join("vault-keys.json")
    }

    pub fn pid(&self, process: Process) -> PathBuf {
        self.root.join(format!("run/{process}.pid"))
    }

    pub fn log(&self, process: Process) -> PathBuf {
        self.root.join(format!("logs/{process}.log"))
    }

    pub fn valkey_settings(&self) -> PathBuf {
        self.root.join("settings/valkey.conf")
    }

    pub fn settings(&self, service: Service, replica: usize) -> PathBuf {
        self.root.join(format!("settings/{}.toml", Process::Service(service, replica)))
    }

    pub fn migration_settings(&self, service: Service) -> PathBuf {
        self.root.join(format!("settings/{service}-migrate.toml"))
    }

    pub fn overrides(&self, service: Service) -> PathBuf {
        self.root.join(format!("overrides/{service}.toml"))
    }
}
