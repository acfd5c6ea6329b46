//! The calls that look into a workspace, or delete from it.

use std::{os::unix::ffi::OsStrExt, path::Path, time::Duration};

use custody_proto::sandbox_snapshot::v1::{self as pb, delete_snapshots_request::Choice};
use futures::{StreamExt, TryStreamExt};

use super::{Which, Workspace};
use crate::{
    Error, Items, Result,
    call::{call, list, request_id},
};

pub(super) fn bytes(path: impl AsRef<Path>) -> Vec<u8> {
    path.as_ref().as_os_str().as_bytes().to_vec()
}

impl Workspace {
    /// Returns the workspace: what it holds, its latest snapshot, its retention settings and its quota.
    pub async fn get(&self) -> Result<pb::Workspace> {
        let member = &self.member;
        let request = pb::GetWorkspaceRequest { conversation_id: self.conversation_id.clone() };
        Ok(call!(member.snapshots().get_workspace(request)).await?.workspace.unwrap_or_default())
    }

    /// Changes how long the workspace keeps snapshots, with effect at once. `None` leaves a setting as it is, and zero
    /// removes it.
    pub async fn set_rules(&self, keep_last: Option<u32>, idle_expiry: Option<Duration>) -> Result<pb::Workspace> {
        let time = |time: Duration| time.try_into().map_err(|_| Error::unusable("the idle expiry is too long".into()));
        let request = pb::UpdateWorkspaceRequest {
            request_id: request_id(),
            conversation_id: self.conversation_id.clone(),
            keep_last: keep_last.map(|count| count.try_into().unwrap_or(i32::MAX)),
            idle_expiry: idle_expiry.map(time).transpose()?,
        };
        let member = &self.member;
        Ok(call!(member.snapshots().update_workspace(request)).await?.workspace.unwrap_or_default())
    }

    /// One snapshot.
    pub async fn get_snapshot(&self, which: Which) -> Result<pb::Snapshot> {
        let member = &self.member;
        let request = pb::GetSnapshotRequest { snapshot: self.select(which) };
        Ok(call!(member.snapshots().get_snapshot(request)).await?.snapshot.unwrap_or_default())
    }

    /// Copies a snapshot to the caller's empty workspace in another conversation, such as a fork. `sequence` is the entry
    /// there that the files go with. The client's timeout applies, so raise it for a large snapshot.
    pub async fn copy_to(&self, which: Which, conversation_id: &str, sequence: Option<i64>) -> Result<pb::Snapshot> {
        let header = pb::SaveHeader {
            request_id: request_id(),
            conversation_id: conversation_id.to_owned(),
            parent_id: String::new(),
            journal_sequence: sequence,
        };
        let request = pb::CopySnapshotRequest { snapshot: self.select(which), header: Some(header) };
        let member = &self.member;
        Ok(call!(member.snapshots().copy_snapshot(request)).await?.snapshot.unwrap_or_default())
    }

    /// Its snapshots, latest first.
    pub fn list_snapshots(&self) -> Items<pb::Snapshot> {
        let request = pb::ListSnapshotsRequest { conversation_id: self.conversation_id.clone(), ..Default::default() };
        let member = &self.member;
        list!(member.snapshots().list_snapshots(request).snapshots)
    }

    /// Lists `path` and all that it holds. The empty path is the snapshot's top folder.
    pub fn list_files(&self, which: Which, path: impl AsRef<Path>) -> Items<pb::Entry> {
        let member = &self.member;
        let snapshot = self.select(which);
        let path = bytes(path);
        let request = pb::ListFilesRequest { snapshot, path, page_size: i32::MAX, ..Default::default() };
        list!(member.snapshots().list_files(request).entries)
    }

    /// The paths that differ between two snapshots.
    pub fn compare(&self, old_id: &str, new_id: &str) -> Items<pb::Change> {
        let request = pb::CompareSnapshotsRequest {
            conversation_id: self.conversation_id.clone(),
            old_snapshot_id: old_id.to_owned(),
            new_snapshot_id: new_id.to_owned(),
            page_size: i32::MAX,
            ..Default::default()
        };
        let member = &self.member;
        list!(member.snapshots().compare_snapshots(request).changes)
    }

    /// Streams one file's bytes.
    pub async fn read_file(&self, which: Which, path: impl AsRef<Path>) -> Result<Items<Vec<u8>>> {
        let request = pb::ReadFileRequest { snapshot: self.select(which), path: bytes(path) };
        let responses = self.member.snapshots().read_file(request).await?.into_inner();
        Ok(responses.map_ok(|response| response.data).err_into().boxed())
    }

    /// Has the service read and check a whole snapshot. Each item covers a further part of it.
    pub async fn verify(&self, which: Which) -> Result<Items<pb::VerifySnapshotResponse>> {
        let request = pb::VerifySnapshotRequest { snapshot: self.select(which) };
        Ok(self.member.snapshots().verify_snapshot(request).await?.into_inner().err_into().boxed())
    }

    /// Deletes one snapshot.
    pub async fn delete(&self, id: &str) -> Result<()> {
        self.delete_chosen(Choice::SnapshotId(id.to_owned())).await.map(drop)
    }

    /// Deletes every snapshot, ends unfinished saves, and returns how many snapshots there were.
    pub async fn delete_all(&self) -> Result<i64> {
        self.delete_chosen(Choice::All(true)).await
    }

    async fn delete_chosen(&self, choice: Choice) -> Result<i64> {
        let member = &self.member;
        let conversation_id = self.conversation_id.clone();
        let request = pb::DeleteSnapshotsRequest { request_id: request_id(), conversation_id, choice: Some(choice) };
        Ok(call!(member.snapshots().delete_snapshots(request)).await?.deleted_count)
    }
}
