//! A snapshot as a tar archive.

use std::{io, sync::mpsc};

use custody_archive::{Compression, Writer};
use custody_proto::sandbox_snapshot::v1 as pb;
use custody_runtime::{Error, Result, background::compute, call::caller::Principal};
use custody_snapshot_format::Piece;
use tonic::Response;

use super::{DATA_BYTES, content::Content};
use crate::{
    Snapshots,
    manifest::Manifest,
    snapshot::{self, Snapshot},
    stream::{Outgoing, Responses, respond},
};

pub async fn export(
    service: &Snapshots,
    caller: Principal,
    request: pb::ExportArchiveRequest,
) -> Result<Response<Responses<pb::ExportArchiveResponse>>> {
    let path = super::parse_path(&request.path)?;
    let compression = crate::grpc::compression(request.compression)?;
    let (permit, found) = snapshot::select(service, caller, request.snapshot).await?;
    let slot = service.transfers.take(permit.tenant, permit.member)?;
    let mut snapshot = Some(found.described.clone());
    let content = Content::tree(&Manifest::open(service, found).await?, &path, true).await?;
    Ok(respond(service, permit, slot, async move |mut out| {
        stream(content, compression, &mut out, move |data| pb::ExportArchiveResponse {
            snapshot: snapshot.take(),
            data,
        })
        .await
    }))
}

/// Streams a whole snapshot as an uncompressed archive, for a member's export.
pub async fn whole<T>(
    service: &Snapshots,
    found: Snapshot,
    out: &mut Outgoing<T>,
    wrap: fn(Vec<u8>) -> T,
) -> Result<()> {
    let content = Content::tree(&Manifest::open(service, found).await?, &super::parse_path(b"")?, true).await?;
    stream(content, Compression::Unspecified, out, wrap).await
}

async fn stream<T>(
    mut content: Content,
    compression: Compression,
    out: &mut Outgoing<T>,
    mut wrap: impl FnMut(Vec<u8>) -> T,
) -> Result<()> {
    let (sink, written) = mpsc::channel();
    let mut writing =
        Some(Writer::new(io::BufWriter::with_capacity(DATA_BYTES, Sink(sink)), compression).map_err(fault)?);
    while let Some(writer) = writing {
        let pieces = content.next_pieces().await?;
        writing = compute(move || write(writer, pieces)).await?;
        while let Ok(data) = written.try_recv() {
            out.send(wrap(data)).await?;
        }
    }
    Ok(())
}

/// Writes pieces to the archive, and returns the writer. Given `None`, it ends the archive and returns no writer.
fn write<W: io::Write>(mut writer: Writer<W>, pieces: Option<Vec<Piece>>) -> Result<Option<Writer<W>>> {
    let Some(pieces) = pieces else {
        return writer.finish().and_then(|mut output| output.flush()).map(|()| None).map_err(fault);
    };
    for piece in pieces {
        match piece {
            Piece::Entry(entry) => writer.entry(&entry),
            Piece::Data { bytes, .. } => writer.data(&bytes.ok_or_else(snapshot::damaged)?),
        }
        .map_err(fault)?;
    }
    Ok(Some(writer))
}

fn fault(_: io::Error) -> Error {
    Error::internal("an archive could not be written")
}

/// Cuts what is written into responses.
struct Sink(mpsc::Sender<Vec<u8>>);

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(DATA_BYTES)];
        // Sending fails only if the call is over, and then nobody wants the rest.
        let _ = self.0.send(taken.to_vec());
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
