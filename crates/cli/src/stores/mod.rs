//! The commands that use the operator's own credentials for the stores. The crate `custody_stores` does their work.

pub mod backup;
pub mod privacy;
pub mod restore;
pub mod tenant;
pub mod verify;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_local_fleet::LocalFleet;
use custody_stores::{Bars, Settings, Stores, backup::Identities};

use crate::{input::Input, output, target::Target};

const BARS: Bars = Bars { count: output::progress, bytes: output::byte_progress, spinner: output::spinner };

#[derive(Args)]
pub struct Access {
    /// A TOML file that says how to reach the stores, for a fleet that is not local
    #[arg(long, value_name = "FILE", env = "CUSTODY_STORES", global = true)]
    stores: Option<PathBuf>,
}

fn read(file: &Path) -> Result<String> {
    Input::from(file.as_os_str().to_owned()).read()
}

impl Access {
    /// Returns the stores' settings, and also the fleet if it is the local one.
    fn settings(&self, target: &Target) -> Result<(Settings, Option<LocalFleet>)> {
        if let Some(file) = &self.stores {
            return Ok((Settings::parse(&read(file)?)?, None));
        }
        let fleet = target.local_fleet_in_use().context("for a fleet that is not local, give --stores")?;
        Ok((Settings::parse(&fleet.store_settings()?)?, Some(fleet)))
    }

    /// Returns the stores' settings, or `None` if the user named none and there is no local fleet. It serves commands
    /// that need no fleet, and at most a bucket's credentials.
    fn settings_if_any(&self, target: &Target) -> Result<Option<Settings>> {
        match self.settings(target) {
            Err(_) if self.stores.is_none() => Ok(None),
            found => Ok(Some(found?.0)),
        }
    }

    fn open(&self, target: &Target) -> Result<(Stores, Option<LocalFleet>)> {
        let (settings, local) = self.settings(target)?;
        Ok((Stores::open(settings, BARS)?, local))
    }
}

#[derive(Args)]
pub struct Unlock {
    /// A file of private keys from `age-keygen`, for a backup that is encrypted; can be repeated
    #[arg(long = "identity", value_name = "FILE")]
    identities: Vec<PathBuf>,
}

impl Unlock {
    fn read(&self) -> Result<Identities> {
        let mut identities = Identities::default();
        for file in &self.identities {
            identities.add(&read(file)?).with_context(|| format!("{} is not a file of age keys", file.display()))?;
        }
        Ok(identities)
    }
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

impl Consent {
    /// Asks the user to confirm. `what` says what is about to happen, such as "this replaces…".
    fn ask(&self, what: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "{what}; give --yes");
        output::note(&format!("Note that {what}. Type `yes` to go on."));
        ensure!(
            io::stdin().lines().next().transpose()?.is_some_and(|line| line.trim() == "yes"),
            "nothing was changed"
        );
        Ok(())
    }
}
