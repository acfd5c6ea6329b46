//! The object store: a folder, or MinIO once the fleet has been brought up with S3.

use std::{fs, io, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use object_store::{ObjectStore, local::LocalFileSystem};
use url::Url;

use crate::{Process, Service, install_minio, launch, layout::Layout, minio, record::Record};

pub(crate) fn open(layout: &Layout, record: &Record) -> Result<Arc<dyn ObjectStore>> {
    Ok(match record.minio {
        Some(_) => Arc::new(minio::bucket(layout, record)?),
        None => Arc::new(LocalFileSystem::new_with_prefix(layout.objects())?),
    })
}

pub(crate) fn folder_url(folder: &Path) -> Result<Url> {
    // Canonicalize the path first, since a URL resolves `..` without regard to symbolic links.
    let url = folder.canonicalize().ok().and_then(|folder| Url::from_file_path(folder).ok());
    url.with_context(|| format!("cannot find {}", folder.display()))
}

/// Switches the fleet from a folder to MinIO. Returns the replicas that it stopped, which the caller must start again.
pub(crate) async fn switch_to_s3(layout: &Layout, record: &mut Record) -> Result<Vec<Process>> {
    check_folder_is_unused(layout)?;
    let program = install_minio().await?;
    let uses_objects =
        |process| matches!(process, Process::Service(Service::Journal | Service::SandboxSnapshot | Service::Audit, _));
    let stopped = launch::stop_running(layout, record, uses_objects).await?;
    // Check again, since a replica may have stored something before it stopped.
    if let Err(refusal) = check_folder_is_unused(layout) {
        launch::start(layout, record, &stopped, launch::Schemas::Leave).await?;
        return Err(refusal);
    }
    record.minio = Some(program);
    Ok(stopped)
}

fn check_folder_is_unused(layout: &Layout) -> Result<()> {
    let folder = layout.objects();
    ensure!(
        !holds_files(&folder).with_context(|| format!("cannot read {}", folder.display()))?,
        "this fleet already keeps objects in {}, and S3 would hide them; use another --dir for a fleet with S3",
        folder.display()
    );
    Ok(())
}

/// Whether the folder holds any object. Empty folders, which deleted objects leave behind, do not count. Nor do
/// checkpoints, which are published again.
fn holds_files(folder: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name() != "audit" && (!entry.file_type()?.is_dir() || holds_files(&entry.path())?) {
            return Ok(true);
        }
    }
    Ok(false)
}
