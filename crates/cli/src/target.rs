//! Which fleet a command calls, and as whom.

use std::{env, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_client::{Claim, Client, Config, Member, Operator, Worker};
use custody_local_fleet::{ADMINISTRATORS, LocalFleet, Process, TENANT, default_dir};

const CLAIM: &str = "CUSTODY_CLAIM";
const URL_VARIABLES: [&str; 5] = [
    "CUSTODY_JOURNAL_URL",
    "CUSTODY_RETRIEVAL_URL",
    "CUSTODY_SANDBOX_SNAPSHOT_URL",
    "CUSTODY_AUDIT_URL",
    "CUSTODY_CREDENTIAL_BROKER_URL",
];

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Target {
    /// The member who acts
    #[arg(long = "as", global = true, id = "as", value_name = "MEMBER", default_value = ADMINISTRATORS[0])]
    pub subject: String,
    /// The tenant to act in [default: $CUSTODY_TENANT, or else local]
    #[arg(long, global = true, value_name = "NAME")]
    tenant: Option<String>,
    /// The local fleet's folder [default: $CUSTODY_DIR, or else ~/.local/share/custody/fleet]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

impl Target {
    pub fn tenant(&self) -> String {
        self.tenant.clone().or_else(|| variable("CUSTODY_TENANT")).unwrap_or_else(|| TENANT.to_owned())
    }

    /// Whether `--tenant` was given. `CUSTODY_TENANT` does not count.
    #[cfg(feature = "services")]
    pub fn names_a_tenant(&self) -> bool {
        self.tenant.is_some()
    }

    pub fn dir(&self) -> Result<PathBuf> {
        self.dir.clone().or_else(|| variable("CUSTODY_DIR").map(PathBuf::from)).map_or_else(default_dir, Ok)
    }

    pub fn local_fleet(&self) -> Result<LocalFleet> {
        LocalFleet::open(self.dir()?)
    }

    /// Returns the command line `custody <command>` for the same fleet's folder, to suggest to a person.
    pub fn suggest(&self, command: &str) -> String {
        match &self.dir {
            Some(dir) => format!("custody {command} --dir {}", shell_quoted(&dir.to_string_lossy())),
            None => format!("custody {command}"),
        }
    }

    /// Returns the member who acts. If `CUSTODY_CLAIM` is set, calls go through that claim, and can do only what it
    /// allows.
    pub fn member(&self) -> Result<Member> {
        if has_claim() {
            return Ok(self.claim()?.member().clone());
        }
        Ok(self.gateway()?.member(&self.tenant(), &self.subject)?)
    }

    pub fn gateway(&self) -> Result<Client> {
        self.client("gateway", Config::from_env)
    }

    /// Returns the local fleet. Fails if the environment points the command at another fleet.
    #[cfg(feature = "services")]
    pub fn local_fleet_in_use(&self) -> Result<LocalFleet> {
        let fleet = self.local_fleet()?;
        let named = variable(URL_VARIABLES[0]).filter(|_| self.dir.is_none());
        ensure!(
            named.is_none_or(|url| url == fleet.config("operator").journal_url),
            "CUSTODY_JOURNAL_URL is not the local fleet's"
        );
        Ok(fleet)
    }

    pub fn claim(&self) -> Result<Claim> {
        let token = variable(CLAIM).context("CUSTODY_CLAIM holds no token; `custody run claim` prints one")?;
        Ok(self.client("worker", Config::worker_from_env)?.claim(&self.tenant(), token.trim())?)
    }

    pub fn worker(&self) -> Result<Worker> {
        Ok(self.client("worker", Config::worker_from_env)?.worker())
    }

    pub fn operator(&self) -> Result<Operator> {
        Ok(Client::connect(&self.operator_config()?)?.operator())
    }

    pub fn operator_config(&self) -> Result<Config> {
        self.config("operator", Config::operator_from_env)
    }

    fn client(&self, identity: &str, from_env: fn() -> custody_client::Result<Config>) -> Result<Client> {
        Ok(Client::connect(&self.config(identity, from_env)?)?)
    }

    fn config(&self, identity: &str, from_env: fn() -> custody_client::Result<Config>) -> Result<Config> {
        if self.dir.is_none() && URL_VARIABLES.into_iter().any(|name| variable(name).is_some()) {
            return Ok(from_env()?);
        }
        let fleet = self.local_fleet()?;
        let serves = fleet.status().iter().any(|one| matches!(one.process, Process::Service(..)) && one.pid.is_some());
        ensure!(serves, "the fleet in {} is stopped; `{}` starts it", fleet.dir().display(), self.suggest("up"));
        Ok(fleet.config(identity))
    }
}

/// Whether `CUSTODY_CLAIM` is set. An empty value counts, so that a script whose claim failed does not go on as a
/// member.
pub fn has_claim() -> bool {
    env::var_os(CLAIM).is_some()
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Quotes the text as one word for a POSIX shell.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_cannot_end_a_quoted_word() {
        assert_eq!(shell_quoted("it's $HOME"), r"'it'\''s $HOME'");
    }
}
