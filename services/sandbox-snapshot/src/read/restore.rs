//! A restore by chunks. Frames go out as they are stored, for the client to expand and check.

use custody_proto::sandbox_snapshot::v1 as pb;
use custody_runtime::{Result, call::caller::Principal};
use tonic::Response;

use super::content::{Content, Part};
use crate::{
    Snapshots,
    manifest::Manifest,
    snapshot,
    stream::{Responses, respond},
};

pub async fn restore(
    service: &Snapshots,
    caller: Principal,
    request: pb::RestoreRequest,
) -> Result<Response<Responses<pb::RestoreResponse>>> {
    let path = super::parse_path(&request.path)?;
    let (permit, found) = snapshot::select(service, caller, request.snapshot).await?;
    let slot =
        if request.entries_only { &service.listings } else { &service.transfers }.take(permit.tenant, permit.member)?;
    let mut snapshot = Some(found.described.clone());
    let mut content = Content::tree(&Manifest::open(service, found).await?, &path, !request.entries_only).await?;
    Ok(respond(service, permit, slot, async move |mut out| {
        while let Some(Part { entries, frames }) = content.next_part().await? {
            out.send(pb::RestoreResponse { snapshot: snapshot.take(), entries, frames }).await?;
        }
        Ok(())
    }))
}
