//! The commands that look into a workspace.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use custody_client::{
    proto::sandbox_snapshot::v1::{self as pb, Change, Entry},
    snapshot::{Which, Workspace},
};
use futures::TryStreamExt;
use indicatif::HumanBytes;
use serde_json::json;

use super::{note_path, shown_bytes};
use crate::output::{Output, byte_progress, time};

pub async fn files((workspace, which): (Workspace, Which), path: &Path, output: Output) -> Result<()> {
    let record = |entry: &Entry| {
        json!({
            "path": shown_bytes(&entry.path),
            "kind": entry.kind().word(),
            "mode": format!("{:04o}", entry.mode),
            "size_bytes": entry.size,
            "modify_time": time(entry.modify_time),
            "target": (!entry.link_target.is_empty()).then(|| shown_bytes(&entry.link_target)),
        })
    };
    output.list(&["kind", "mode", "size_bytes", "modify_time", "path"], workspace.list_files(which, path), record).await
}

pub async fn diff(workspace: &Workspace, old: &str, new: Option<String>, output: Output) -> Result<()> {
    let new = workspace.get_snapshot(new.map_or(Which::Latest, Which::Id)).await?.id;
    let record = |change: &Change| {
        json!({
            "path": shown_bytes(&change.path),
            "change": change.kind().word(),
            "old_size_bytes": change.old_entry.as_ref().map(|entry| entry.size),
            "new_size_bytes": change.new_entry.as_ref().map(|entry| entry.size),
        })
    };
    output.list(&["change", "path"], workspace.compare(old, &new), record).await
}

pub async fn verify((workspace, which): (Workspace, Which), output: Output) -> Result<()> {
    let mut parts = workspace.verify(which).await?;
    let bar = byte_progress("Verifying");
    let mut id = String::new();
    let mut damaged = Vec::new();
    let mut unreadable = Vec::new();
    while let Some(part) = parts.try_next().await? {
        if let Some(snapshot) = part.snapshot {
            bar.set_length(snapshot.size_bytes as u64);
            id = snapshot.id;
        }
        bar.inc(part.checked_bytes as u64);
        damaged.extend(part.damaged_paths.iter().map(|path| shown_bytes(path)));
        unreadable.extend(part.unreadable_from_paths.iter().map(|path| shown_bytes(path)));
    }
    let checked = bar.position();
    let whole = damaged.is_empty() && unreadable.is_empty();
    drop(bar);
    damaged.iter().for_each(|path| note_path("damaged", path));
    unreadable.iter().for_each(|path| note_path("the manifest cannot be read for a run of names from", path));
    let record = json!({ "id": id, "whole": whole, "checked_bytes": checked, "damaged": damaged, "unreadable_from": unreadable });
    let verdict = if whole { "whole" } else { "damaged" };
    output.result(&record, &format!("Snapshot {id} is {verdict}; {} are sound.", HumanBytes(checked)))?;
    ensure!(
        unreadable.is_empty(),
        "the snapshot's manifest is damaged; save the files again, and delete this snapshot"
    );
    ensure!(whole, "the snapshot is damaged; saving the same files again repairs it");
    Ok(())
}

pub fn workspace(workspace: &pb::Workspace, output: Output) -> Result<()> {
    let expiry = workspace.idle_expiry.map(|time| humantime::format_duration(Duration::from_secs(time.seconds as u64)));
    let quota = workspace.quota.unwrap_or_default();
    let record = json!({
        "id": Some(&workspace.id).filter(|id| !id.is_empty()),
        "latest": workspace.latest.as_ref().map(|snapshot| &snapshot.id),
        "snapshots": workspace.snapshot_count,
        "stored_bytes": workspace.stored_bytes,
        "quota_bytes": quota.workspace_bytes,
        "snapshot_quota_bytes": quota.snapshot_bytes,
        "snapshot_quota_files": quota.snapshot_files,
        "keep_last": Some(workspace.keep_last).filter(|count| *count > 0),
        "idle_expiry": expiry.map(|time| time.to_string()),
    });
    output.table(&["snapshots", "latest", "stored_bytes", "quota_bytes", "keep_last", "idle_expiry"], &[record])
}
