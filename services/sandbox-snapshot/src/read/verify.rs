//! Reads a whole snapshot, and names what cannot be restored.

use custody_proto::sandbox_snapshot::v1 as pb;
use custody_runtime::{Reason, Result, call::caller::Principal};
use custody_snapshot_format::Piece;
use tonic::Response;

use super::content::Content;
use crate::{
    Snapshots,
    manifest::Manifest,
    snapshot,
    stream::{Responses, respond},
};

/// This many paths of the greatest length still fit in a response that generated clients accept.
const PATHS_AT_ONCE: usize = 500;

pub async fn verify(
    service: &Snapshots,
    caller: Principal,
    request: pb::VerifySnapshotRequest,
) -> Result<Response<Responses<pb::VerifySnapshotResponse>>> {
    let (permit, found) = snapshot::select(service, caller, request.snapshot).await?;
    let slot = service.transfers.take(permit.tenant, permit.member)?;
    let first = pb::VerifySnapshotResponse { snapshot: Some(found.described.clone()), ..Default::default() };
    let manifest = match Manifest::open(service, found).await {
        Err(error) if error.reason() == Reason::SnapshotDamaged => None,
        opened => Some(opened?),
    };
    Ok(respond(service, permit, slot, async move |mut out| {
        let Some(manifest) = manifest else {
            return out.send(pb::VerifySnapshotResponse { unreadable_from_paths: vec![Vec::new()], ..first }).await;
        };
        out.send(first).await?;
        let mut content = Content::within(&manifest, &[]);
        content.entries.unreadable_from = Some(Vec::new());
        // The path of the file that is being checked. It is taken when damage is reported, so each file is reported
        // once.
        let mut current = None;
        while let Some(pieces) = content.next_pieces().await? {
            let mut response = pb::VerifySnapshotResponse::default();
            for piece in pieces {
                match piece {
                    Piece::Entry(entry) => current = Some(entry.path),
                    Piece::Data { bytes: Some(bytes), .. } => response.checked_bytes += bytes.len() as i64,
                    Piece::Data { bytes: None, .. } => response.damaged_paths.extend(current.take()),
                }
            }
            out.send(response).await?;
        }
        for paths in content.entries.unreadable_from.unwrap_or_default().chunks(PATHS_AT_ONCE) {
            out.send(pb::VerifySnapshotResponse { unreadable_from_paths: paths.to_vec(), ..Default::default() })
                .await?;
        }
        Ok(())
    }))
}
