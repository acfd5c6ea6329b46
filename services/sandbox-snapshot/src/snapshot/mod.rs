//! Published snapshots: finding and listing them. One that has ended is never found.

pub mod delete;

use chrono::{DateTime, Utc};
use custody_proto::{sandbox_snapshot::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{ids, limits::not_negative},
    peers::journal::Read,
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{Permit, Snapshots, workspace::Workspace};

#[derive(Clone)]
pub struct Snapshot {
    pub workspace: Workspace,
    pub id: Uuid,
    pub number: i64,
    pub format: i16,
    pub root: Vec<u8>,
    pub archive_digest: Option<Vec<u8>>,
    pub described: pb::Snapshot,
}

#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Latest,
    Id(Uuid),
    AtSequence(i64),
}

impl Choice {
    pub fn parse(selector: &pb::SnapshotSelector) -> Result<Self> {
        use pb::snapshot_selector::Choice::{AtSequence, SnapshotId};
        Ok(match &selector.choice {
            None => Self::Latest,
            Some(SnapshotId(id)) => Self::Id(ids::parse("snapshot.snapshot_id", id)?),
            Some(AtSequence(sequence)) => Self::AtSequence(not_negative("snapshot.at_sequence", *sequence)?),
        })
    }
}

struct Row {
    id: Uuid,
    number: i64,
    parent_id: Option<Uuid>,
    create_time: DateTime<Utc>,
    journal_sequence: Option<i64>,
    file_count: i64,
    size_bytes: i64,
    added_bytes: i64,
    format: i16,
    root: Vec<u8>,
    archive_digest: Option<Vec<u8>>,
}

/// Authorizes a call, and finds the snapshot that it is about.
pub async fn select(
    service: &Snapshots,
    caller: Principal,
    selector: Option<pb::SnapshotSelector>,
) -> Result<(Permit<Read>, Snapshot)> {
    let selector = selector.unwrap_or_default();
    let choice = Choice::parse(&selector)?;
    let permit = service.journal.to_read_workspace(&caller, &selector.conversation_id).await?;
    let snapshot = get(service, &permit, choice).await?;
    Ok((permit, snapshot))
}

pub async fn get(service: &Snapshots, permit: &Permit<Read>, choice: Choice) -> Result<Snapshot> {
    let workspace = Workspace::find(permit).await?.ok_or_else(not_found)?;
    find(&mut workspace.begin(&service.db).await?, workspace, choice).await?.ok_or_else(not_found)
}

pub async fn find(tx: &mut Tx, workspace: Workspace, choice: Choice) -> Result<Option<Snapshot>> {
    let number = match choice {
        Choice::Latest => return Ok(up_to(tx, workspace, i64::MAX, 1).await?.pop()),
        Choice::Id(id) => {
            let number = sql::query_scalar!(
                "SELECT number FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND id = $2",
                workspace.id,
                id
            );
            number.fetch_optional(&mut **tx).await?
        }
        Choice::AtSequence(sequence) => {
            let number = sql::query_scalar!(
                "SELECT number FROM sandbox_snapshot.snapshots
                 WHERE workspace_id = $1 AND journal_sequence <= $2 AND ended IS NULL
                 ORDER BY journal_sequence DESC, number DESC LIMIT 1",
                workspace.id,
                sequence
            );
            number.fetch_optional(&mut **tx).await?
        }
    };
    let Some(number) = number else { return Ok(None) };
    Ok(up_to(tx, workspace, number, 1).await?.pop().filter(|found| found.number == number))
}

pub async fn list(
    service: &Snapshots,
    permit: &Permit<Read>,
    request: &pb::ListSnapshotsRequest,
) -> Result<pb::ListSnapshotsResponse> {
    let query = format!("snapshots {} {}", permit.member, permit.resource().conversation);
    let pager = Pager::new(&service.limits, request, &query)?;
    let Some(workspace) = Workspace::find(permit).await? else { return Ok(Default::default()) };
    let first = pager.after_number().map_or(i64::MAX, |number| number.saturating_sub(1));
    let found = up_to(&mut workspace.begin(&service.db).await?, workspace, first, pager.fetch()).await?;
    let (snapshots, next_page_token) =
        pager.page(found.into_iter().map(|found| (Cursor::at_number(found.number), found.described)));
    Ok(pb::ListSnapshotsResponse { snapshots, next_page_token })
}

/// Returns the snapshots whose number is at most `number`, latest first.
async fn up_to(tx: &mut Tx, workspace: Workspace, number: i64, most: i64) -> Result<Vec<Snapshot>> {
    let rows = sql::query_as!(
        Row,
        "SELECT id, number, parent_id, create_time, journal_sequence, file_count, size_bytes, added_bytes, format,
                root, archive_digest
         FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND number <= $2 AND ended IS NULL
         ORDER BY number DESC LIMIT $3",
        workspace.id,
        number,
        most,
    );
    let snapshot = |row: Row| Snapshot {
        workspace,
        id: row.id,
        number: row.number,
        format: row.format,
        root: row.root,
        archive_digest: row.archive_digest,
        described: pb::Snapshot {
            id: row.id.to_string(),
            parent_id: ids::text_or_empty(row.parent_id),
            create_time: Some(timestamp(row.create_time)),
            journal_sequence: row.journal_sequence,
            file_count: row.file_count,
            size_bytes: row.size_bytes,
            added_bytes: row.added_bytes,
        },
    };
    Ok(rows.fetch_all(&mut **tx).await?.into_iter().map(snapshot).collect())
}

pub fn not_found() -> Error {
    let message = "this member has no such snapshot in this conversation; it may have been deleted, or never saved";
    Error::new(Reason::SnapshotNotFound, message)
}

pub fn damaged() -> Error {
    let remedy = "verify the snapshot to see which files it affects, and restore another or save them again";
    Error::new(Reason::SnapshotDamaged, format!("the object store has lost or changed part of the snapshot; {remedy}"))
}
