//! Keeps the process's memory off the disk, and from other processes.

use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use custody_runtime::observe::diagnostics::{Check, ok, warning};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetStatus};
use nix::sys::{
    prctl,
    resource::{Resource, getrlimit, setrlimit},
};

use crate::secret::Locked;

/// The advised limit on locked memory. A few hundred secrets would use up a lower limit.
const ADVISED_LOCKED_BYTES: u64 = 8 << 20;

/// Whether the kernel now refuses writes to files. The process is confined before it has a logger, so the outcome is
/// kept here.
static OUTCOME: OnceLock<Result<bool>> = OnceLock::new();

/// Confines the calling thread, and every thread that it starts later.
pub fn process() {
    OUTCOME.get_or_init(|| {
        prctl::set_dumpable(false).context("cannot make the process undumpable")?;
        setrlimit(Resource::RLIMIT_CORE, 0, 0).context("cannot turn core files off")?;
        let (_, most) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
        setrlimit(Resource::RLIMIT_MEMLOCK, most, most)?;
        let ruleset = Ruleset::default().handle_access(AccessFs::from_write(ABI::V3))?.create()?;
        Ok(ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
    });
}

/// Fails unless secrets would be safe here.
pub fn check() -> Result<()> {
    let outcome = OUTCOME.get().context("the process was not confined")?;
    let files_barred = *outcome.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    Locked::copy(b"trial").ok().context("cannot lock memory; raise RLIMIT_MEMLOCK, which `ulimit -l` shows")?;
    let (lockable_bytes, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    if lockable_bytes < ADVISED_LOCKED_BYTES {
        tracing::warn!(lockable_bytes, "few secrets fit in locked memory; raise RLIMIT_MEMLOCK to 8 MiB");
    }
    tracing::info!(dumpable = prctl::get_dumpable()?, files_barred, "confined");
    Ok(())
}

/// Reports the weaknesses that `check` tolerates, but that an operator should know about.
pub fn examine() -> Check {
    if !matches!(OUTCOME.get(), Some(Ok(true))) {
        let remedy = "run it on a kernel with Landlock, or with a read-only root and no writable volume";
        warning("confinement", "the kernel would not stop it from writing a file", remedy)
    } else if !getrlimit(Resource::RLIMIT_MEMLOCK).is_ok_and(|(bytes, _)| bytes >= ADVISED_LOCKED_BYTES) {
        warning("confinement", "few secrets fit in locked memory", "raise RLIMIT_MEMLOCK to 8 MiB")
    } else {
        ok("confinement", "it cannot be dumped or write a file, and can lock memory")
    }
}
