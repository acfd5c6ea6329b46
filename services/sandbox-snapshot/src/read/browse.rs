//! Lists, a page at a time, a manifest's entries or the differences between two manifests.

use std::cmp::Ordering;

use custody_proto::sandbox_snapshot::v1::{self as pb, ChangeKind, Entry, EntryKind};
use custody_runtime::{
    Result,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::ids,
};
use custody_snapshot_format::path;

use crate::{
    Snapshots,
    manifest::Manifest,
    snapshot::{self, Choice},
};

/// Strips an entry of the fields that only a transfer needs.
pub fn outline(entry: Entry) -> Entry {
    Entry { extents: Vec::new(), stamp: 0, ..entry }
}

pub async fn list(
    service: &Snapshots,
    caller: Principal,
    request: pb::ListFilesRequest,
) -> Result<pb::ListFilesResponse> {
    let selector = request.snapshot.clone().unwrap_or_default();
    let folder = super::parse_path(&request.path)?;
    let choice = Choice::parse(&selector)?;
    let permit = service.journal.to_read_workspace(&caller, &selector.conversation_id).await?;
    let query = format!("files {} {} {choice:?} {folder:?}", permit.member, permit.resource().conversation);
    let pager = Pager::new(&service.limits, &request, &query)?;
    let choice = pager.after_path().map_or(choice, |_| Choice::Id(pager.after_id()));
    let manifest = Manifest::open(service, snapshot::get(service, &permit, choice).await?).await?;

    let mut entries = manifest.resume(&folder, pager.after_path());
    let mut rows = Vec::new();
    while rows.len() <= pager.size()
        && let Some(entry) = entries.next().await?
    {
        rows.push((Cursor::at_path(manifest.snapshot.id, &entry.path), outline(entry)));
    }
    if rows.is_empty() {
        manifest.entry(&folder).await?;
    }
    let (entries, next_page_token) = pager.page(rows);
    Ok(pb::ListFilesResponse { entries, next_page_token })
}

pub async fn compare(
    service: &Snapshots,
    caller: Principal,
    request: pb::CompareSnapshotsRequest,
) -> Result<pb::CompareSnapshotsResponse> {
    let old_id = ids::parse("old_snapshot_id", &request.old_snapshot_id)?;
    let new_id = ids::parse("new_snapshot_id", &request.new_snapshot_id)?;
    let permit = service.journal.to_read_workspace(&caller, &request.conversation_id).await?;
    let query = format!("changes {} {old_id} {new_id}", permit.member);
    let pager = Pager::new(&service.limits, &request, &query)?;
    let olds = Manifest::open(service, snapshot::get(service, &permit, Choice::Id(old_id)).await?).await?;
    let news = Manifest::open(service, snapshot::get(service, &permit, Choice::Id(new_id)).await?).await?;

    let mut olds = olds.resume(&[], pager.after_path());
    let mut news = news.resume(&[], pager.after_path());
    let mut old = olds.next().await?;
    let mut rows = Vec::new();
    let mut new = news.next().await?;
    while rows.len() <= pager.size() {
        let ordering = match (&old, &new) {
            (Some(old), Some(new)) => path::order(&old.path, &new.path),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => break,
        };
        let mut before = None;
        let mut after = None;
        if ordering.is_le() {
            before = std::mem::replace(&mut old, olds.next().await?);
        }
        if ordering.is_ge() {
            after = std::mem::replace(&mut new, news.next().await?);
        }
        rows.extend(change(before, after).map(|change| (Cursor::at_path(new_id, &change.path), change)));
    }
    let (changes, next_page_token) = pager.page(rows);
    Ok(pb::CompareSnapshotsResponse { changes, next_page_token })
}

fn change(old: Option<Entry>, new: Option<Entry>) -> Option<pb::Change> {
    fn content(entry: &Entry) -> impl PartialEq {
        (entry.kind, entry.size, &entry.extents, &entry.link_target)
    }
    fn metadata(entry: &Entry) -> impl PartialEq {
        let time = entry.modify_time.filter(|_| entry.kind() != EntryKind::Directory);
        (entry.mode, entry.user_id, entry.group_id, time)
    }
    let (path, kind) = match (&old, &new) {
        (None, Some(new)) => (&new.path, ChangeKind::Added),
        (Some(old), None) => (&old.path, ChangeKind::Removed),
        (Some(old), Some(new)) if content(old) != content(new) => (&new.path, ChangeKind::Modified),
        (Some(old), Some(new)) if metadata(old) != metadata(new) => (&new.path, ChangeKind::Metadata),
        _ => return None,
    };
    Some(pb::Change { path: path.clone(), kind: kind.into(), old_entry: old.map(outline), new_entry: new.map(outline) })
}
