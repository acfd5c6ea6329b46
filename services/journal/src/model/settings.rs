//! The `[service]` section of the settings.

use std::{num::NonZeroU16, time::Duration};

use anyhow::ensure;
use serde::Deserialize;

use super::valkey;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Without Valkey, a watch learns of another replica's appends only by polling, and there is no presence.
    pub valkey: Option<valkey::Settings>,
    /// How often a watch polls PostgreSQL while Valkey is connected, in case a wake-up was lost.
    #[serde(with = "humantime_serde")]
    pub watch_poll: Duration,
    pub presence: Lifetimes,
    pub objects: Option<custody_objects::Settings>,
    /// The object store for the restore ledger, if it is not `objects`.
    pub ledger: Option<custody_objects::Settings>,
    /// A second store that gets a copy of the ledger.
    pub ledger_mirror: Option<custody_objects::Settings>,
    /// How many uploads and downloads one replica serves at once.
    pub transfers: NonZeroU16,
    /// How long one message of an upload, a download or a streamed answer may take.
    #[serde(with = "humantime_serde")]
    pub stall_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            valkey: None,
            watch_poll: Duration::from_secs(10),
            presence: Lifetimes::default(),
            objects: None,
            ledger: None,
            ledger_mirror: None,
            transfers: const { NonZeroU16::new(32).unwrap() },
            stall_timeout: Duration::from_secs(600),
        }
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<()> {
        let Lifetimes { here, typing, run } = self.presence;
        for (name, time) in [
            ("stall_timeout", self.stall_timeout),
            ("watch_poll", self.watch_poll),
            ("presence.here", here),
            ("presence.typing", typing),
            ("presence.run", run),
        ] {
            ensure!((1..=24 * 3600).contains(&time.as_secs()), "service.{name} must be from 1s to 24h");
        }
        Ok(())
    }
}

/// How long each presence state lasts before it expires.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lifetimes {
    #[serde(with = "humantime_serde")]
    pub here: Duration,
    #[serde(with = "humantime_serde")]
    pub typing: Duration,
    #[serde(with = "humantime_serde")]
    pub run: Duration,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self { here: Duration::from_secs(60), typing: Duration::from_secs(10), run: Duration::from_secs(600) }
    }
}
