//! One file's bytes.

use custody_proto::sandbox_snapshot::v1::{self as pb, EntryKind};
use custody_runtime::{Error, Reason, Result, call::caller::Principal};
use custody_snapshot_format::Piece;
use tonic::Response;

use super::{DATA_BYTES, browse::outline, content::Content};
use crate::{
    Snapshots,
    manifest::Manifest,
    snapshot,
    stream::{Outgoing, Responses, respond},
};

pub async fn read(
    service: &Snapshots,
    caller: Principal,
    request: pb::ReadFileRequest,
) -> Result<Response<Responses<pb::ReadFileResponse>>> {
    let path = super::parse_path(&request.path)?;
    let (permit, found) = snapshot::select(service, caller, request.snapshot).await?;
    let slot = service.transfers.take(permit.tenant, permit.member)?;
    let manifest = Manifest::open(service, found).await?;
    let entry = outline(manifest.entry(&path).await?);
    if entry.kind() != EntryKind::File {
        return Err(Error::new(Reason::NotAFile, "the path is a folder or a symbolic link; list it, or restore it"));
    }
    let mut content = Content::within(&manifest, &path);
    Ok(respond(service, permit, slot, async move |mut out| {
        let size = entry.size;
        let mut sent = 0;
        out.send(pb::ReadFileResponse { entry: Some(entry), data: Vec::new() }).await?;
        while let Some(pieces) = content.next_pieces().await? {
            for piece in pieces {
                let Piece::Data { offset, bytes } = piece else { continue };
                let bytes = bytes.ok_or_else(snapshot::damaged)?;
                send_zeros(&mut out, offset - sent).await?;
                for data in bytes.chunks(DATA_BYTES) {
                    out.send(pb::ReadFileResponse { entry: None, data: data.to_vec() }).await?;
                }
                sent = offset + bytes.len() as u64;
            }
        }
        send_zeros(&mut out, size - sent).await
    }))
}

async fn send_zeros(out: &mut Outgoing<pb::ReadFileResponse>, mut count: u64) -> Result<()> {
    while count > 0 {
        let data = vec![0; count.min(DATA_BYTES as u64) as usize];
        count -= data.len() as u64;
        out.send(pb::ReadFileResponse { entry: None, data }).await?;
    }
    Ok(())
}
