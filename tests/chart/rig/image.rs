//! The Dockerfile's targets, as folders.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use custody_local_fleet::Tools;
use tokio::process::Command;

use super::{
    helm::SERVICES,
    tools::{run, source},
};

pub struct Image {
    /// The arguments with which bubblewrap makes the root.
    pub root: Vec<OsString>,
    pub entrypoint: Vec<String>,
}

/// Each stage of the Dockerfile, with its entrypoint.
pub fn stages() -> Result<HashMap<String, Vec<String>>> {
    let mut stages = HashMap::new();
    for stage in fs::read_to_string(source("Dockerfile"))?.split("\nFROM ").skip(1) {
        let (_, name) = stage.lines().next().and_then(|line| line.split_once(" AS ")).context("a stage has no name")?;
        let entrypoint = stage.lines().find_map(|line| line.strip_prefix("ENTRYPOINT ")).unwrap_or("[]");
        stages.insert(name.into(), serde_json::from_str(entrypoint)?);
    }
    Ok(stages)
}

/// The target that makes an image such as `custody-journal:0.1.0`.
pub fn target_of(image: &str) -> Option<&str> {
    image.rsplit('/').next()?.strip_prefix("custody-")?.strip_suffix(concat!(":", env!("CARGO_PKG_VERSION")))
}

/// Returns the image of each target, made from the tests' builds of the programs.
pub async fn build_all(folder: &Path) -> Result<HashMap<String, Image>> {
    let programs = folder.join("programs");
    let mut stages = stages()?;
    let mut images = HashMap::new();
    fs::create_dir_all(&programs)?;
    symlink(custody_tests::program(), programs.join("custody"))?;
    for service in SERVICES {
        symlink(custody_tests::service_program(service), programs.join(format!("custody-{service}")))?;
    }
    for target in SERVICES.into_iter().chain(["cli", "evaluation"]) {
        let files = folder.join(target);
        run(Command::new(source("scripts/image-root.sh")).arg(target).arg(&programs).arg(&files)).await?;
        let entrypoint = stages.remove(target).with_context(|| format!("the Dockerfile has no {target}"))?;
        let root = if SERVICES.contains(&target) {
            vec!["--bind".into(), files.into(), "/".into()]
        } else {
            over_this_system(&files, target == "evaluation").await?
        };
        images.insert(target.into(), Image { root, entrypoint });
    }
    Ok(images)
}

/// This machine's shell and libraries stand in for Debian's.
async fn over_this_system(files: &Path, with_cache: bool) -> Result<Vec<OsString>> {
    fs::write(files.join("passwd"), "custody:x:65532:65532::/tmp:/bin/sh\n")?;
    let mut binds: Vec<[PathBuf; 2]> = ["/usr", "/bin", "/lib", "/lib64"].map(|path| [path.into(), path.into()]).into();
    binds.extend([[files.join("usr/local"), "/usr/local".into()], [files.join("passwd"), "/etc/passwd".into()]]);
    if with_cache {
        let programs = Tools::install().await?.bin();
        let cache = programs.ancestors().nth(2).context("no cache")?;
        binds.push([cache.into(), cache.into()]);
    }
    Ok(binds.into_iter().flat_map(|[from, to]| ["--ro-bind-try".into(), from.into(), to.into()]).collect())
}
