//! The `[service]` section of the settings, and the quotas in it.

use std::{num::NonZeroU16, time::Duration};

use anyhow::ensure;
use custody_runtime::{
    Error, Result,
    input::limits::{Limits, over_quota},
};
use serde::Deserialize;

const GIB: u64 = 1 << 30;
pub const LONGEST_TIME: Duration = Duration::from_secs(3653 * 24 * 3600);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub objects: Option<custody_objects::Settings>,
    pub quota: Quota,
    /// These two limit how long every workspace keeps its snapshots. Its member can choose a lower number, or a shorter
    /// time.
    pub keep_last: Option<i32>,
    #[serde(with = "humantime_serde")]
    pub idle_expiry: Option<Duration>,
    /// The most streams of file data that one replica serves at once.
    pub transfers: NonZeroU16,
    /// How long one message of a stream may take.
    #[serde(with = "humantime_serde")]
    pub stall_timeout: Duration,
    /// How long a save that makes no progress keeps its chunks.
    #[serde(with = "humantime_serde")]
    pub resume_window: Duration,
    /// How long a pack may hold a little garbage.
    #[serde(with = "humantime_serde")]
    pub rewrite_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            objects: None,
            quota: Quota::default(),
            keep_last: None,
            idle_expiry: None,
            transfers: const { NonZeroU16::new(32).unwrap() },
            stall_timeout: Duration::from_secs(600),
            resume_window: Duration::from_secs(3600),
            rewrite_after: Duration::from_secs(24 * 3600),
        }
    }
}

impl Settings {
    pub fn check(&self, limits: &Limits) -> anyhow::Result<()> {
        ensure!(
            limits.request_bytes >= 8 << 20,
            "limits.request_bytes must be at least 8388608, to hold a save's chunks"
        );
        ensure!(self.keep_last.is_none_or(|count| count > 0), "service.keep_last must be at least 1, or be left out");
        let times = [
            ("idle_expiry", self.idle_expiry.unwrap_or(LONGEST_TIME)),
            ("stall_timeout", self.stall_timeout),
            ("resume_window", self.resume_window),
            ("rewrite_after", self.rewrite_after),
        ];
        for (name, time) in times {
            ensure!((Duration::from_secs(1)..=LONGEST_TIME).contains(&time), "service.{name} must be from 1s to 10y");
        }
        let Quota { snapshot_files, snapshot_bytes, workspace_bytes, tenant_bytes } = self.quota;
        let quotas = [
            ("snapshot_files", snapshot_files),
            ("snapshot_bytes", snapshot_bytes),
            ("workspace_bytes", workspace_bytes),
            ("tenant_bytes", tenant_bytes.unwrap_or(1)),
        ];
        for (name, most) in quotas {
            ensure!((1..=1 << 60).contains(&most), "service.quota.{name} must be from 1 to 2^60");
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    pub snapshot_files: u64,
    /// The most bytes of file data in a snapshot, before compression.
    pub snapshot_bytes: u64,
    /// The most bytes of packs in a workspace.
    pub workspace_bytes: u64,
    pub tenant_bytes: Option<u64>,
}

impl Default for Quota {
    fn default() -> Self {
        Self { snapshot_files: 1_000_000, snapshot_bytes: 50 * GIB, workspace_bytes: 100 * GIB, tenant_bytes: None }
    }
}

impl Quota {
    pub fn check_snapshot(&self, files: u64, bytes: u64) -> Result<()> {
        if files > self.snapshot_files {
            return Err(self.too_many_files());
        }
        if bytes > self.snapshot_bytes { Err(self.too_many_bytes()) } else { Ok(()) }
    }

    pub fn too_many_files(&self) -> Error {
        over_quota("the snapshot", self.snapshot_files, "files", "exclude some", "snapshot_files")
    }

    pub fn too_many_bytes(&self) -> Error {
        over_quota("the snapshot", self.snapshot_bytes, "bytes", "exclude some files", "snapshot_bytes")
    }

    pub fn check_stored(&self, workspace: u64, tenant: u64) -> Result<()> {
        let (holder, most, setting) = match self.tenant_bytes {
            _ if workspace > self.workspace_bytes => ("the workspace", self.workspace_bytes, "workspace_bytes"),
            Some(most) if tenant > most => ("the tenant", most, "tenant_bytes"),
            _ => return Ok(()),
        };
        Err(over_quota(holder, most, "stored bytes", "delete snapshots", setting))
    }
}
