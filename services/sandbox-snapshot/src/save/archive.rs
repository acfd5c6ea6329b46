//! A save from a tar archive. A thread reads the archive and cuts its files into chunks, as a client does in a chunked
//! save.

use std::{io, mem};

use custody_archive::{Error as ArchiveError, Listing, ReadOptions};
use custody_proto::sandbox_snapshot::v1 as pb;
use custody_runtime::{Error, Reason, Result, background::compute, call::caller::Principal};
use custody_snapshot_format::{Entry, Excludes, Recent, chunk::Hash};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream, Fuse},
};
use prost::Message;
use tokio::sync::mpsc;
use tonic::Streaming;

use super::{Header, Save};
use crate::{Snapshots, read, settings::Quota, snapshot::Snapshot};

const BATCH_BYTES: usize = 2 << 20;
const BATCH_ITEMS: usize = 4096;

type Response = pb::ImportArchiveResponse;

enum Batch {
    Chunks(Vec<(Hash, Vec<u8>)>),
    Entries(Vec<Entry>),
}

pub async fn import(
    service: &Snapshots,
    caller: Principal,
    mut requests: Streaming<pb::ImportArchiveRequest>,
) -> Result<Response> {
    let mut first = service.patience.open(&mut requests).await?;
    let data = mem::take(&mut first.data);
    let options = options(service, crate::grpc::compression(first.compression)?, &first.excludes)?;
    let header = Header::authorize(service, caller, "ImportArchive", first.header.as_ref(), &first).await?;
    let _slot = service.transfers.take(header.permit.tenant, header.permit.member)?;
    let rest = stream::try_unfold((service.patience.clone(), requests), |(patience, mut requests)| async {
        let Some(mut request) = patience.receive(&mut requests).await? else { return Ok(None) };
        let data = mem::take(&mut request.data);
        if request != Default::default() {
            return Err(Error::invalid("data", "must be the only field of every message after the first"));
        }
        Ok(Some((data, (patience, requests))))
    });
    let mut upload = Upload::new(stream::iter([Ok(data)]).chain(rest).boxed());
    if let Some(earlier) = header.earlier(service).await? {
        return upload.repeats(earlier).await;
    }
    match run(service, header.clone(), options, &mut upload).await {
        // The newer snapshot may have come from an earlier sending of this same request, which was still running.
        Err(error) if error.reason() == Reason::ParentStale => {
            upload.repeats(header.earlier(service).await?.ok_or(error)?).await
        }
        outcome => outcome,
    }
}

/// Saves a copy of a snapshot. Workspaces share no data, so the snapshot is exported and imported again.
pub async fn copy(
    service: &Snapshots,
    caller: Principal,
    request: pb::CopySnapshotRequest,
) -> Result<Option<pb::Snapshot>> {
    let header = Header::authorize(service, caller.clone(), "CopySnapshot", request.header.as_ref(), &request).await?;
    if let Some(earlier) = header.earlier(service).await? {
        return Ok(Some(earlier.described));
    }
    let export = pb::ExportArchiveRequest { snapshot: request.snapshot, ..Default::default() };
    let exported = read::export::export(service, caller, export).await?.into_inner();
    let mut upload =
        Upload::new(exported.map_ok(|response| response.data).map_err(|status| Error::of_stream(&status)).boxed());
    match run(service, header.clone(), options(service, pb::Compression::Unspecified, &[])?, &mut upload).await {
        Err(error) if error.reason() == Reason::ParentStale => {
            Ok(Some(header.earlier(service).await?.ok_or(error)?.described))
        }
        outcome => Ok(outcome?.snapshot),
    }
}

fn options(service: &Snapshots, compression: pb::Compression, excludes: &[String]) -> Result<ReadOptions> {
    Ok(ReadOptions {
        compression,
        excludes: Excludes::new(excludes).map_err(|problem| Error::invalid("excludes", problem))?,
        most_files: service.settings.quota.snapshot_files,
        most_bytes: service.settings.quota.snapshot_bytes,
    })
}

async fn run(service: &Snapshots, header: Header, options: ReadOptions, upload: &mut Upload) -> Result<Response> {
    let mut save = Save::begin(service, header).await?;
    let outcome = pass(&mut save, options, upload).await;
    if let Err(error) = &outcome {
        save.give_up(error).await;
    }
    outcome
}

async fn pass(save: &mut Save, options: ReadOptions, upload: &mut Upload) -> Result<Response> {
    let (to_reader, pieces) = mpsc::channel(1);
    let (from_reader, mut batches) = mpsc::channel(1);
    let quota = save.service.settings.quota;
    let read = compute(move || {
        let input = Input { pieces, current: io::Cursor::default() };
        read(input, &options, &from_reader).map_err(|error| refusal(&quota, error))
    });
    let supply = async {
        while let Some(data) = upload.next().await?
            && to_reader.send(data).await.is_ok()
        {}
        drop(to_reader);
        Ok(())
    };
    let store = async {
        while let Some(batch) = batches.recv().await {
            match batch {
                Batch::Chunks(chunks) => save.add_chunks(save.seal_missing(chunks).await?).await?,
                Batch::Entries(entries) => save.add_entries(entries).await?,
            }
        }
        Ok(())
    };
    let (skipped, (), ()) = tokio::try_join!(read, supply, store)?;
    let snapshot = save.finish(Some(upload.digest.finalize().into())).await?;
    Ok(Response { snapshot: Some(snapshot.described), ..skipped })
}

/// Reads the archive, on a thread of its own, and sends on its chunks and then its entries. Returns what it skipped.
fn read(input: Input, options: &ReadOptions, out: &mpsc::Sender<Batch>) -> Result<Response, ArchiveError> {
    let send = |batch| out.blocking_send(batch).map_err(|_| ArchiveError::Interrupted);
    let mut recent = Recent::default();
    let mut chunks = Vec::new();
    let mut bytes = 0;
    let mut listing: Listing = custody_archive::read(input, options, |hash, data| {
        chunks.extend(recent.insert(hash).then(|| (hash, data.to_vec())));
        bytes += data.len();
        if bytes >= BATCH_BYTES || chunks.len() >= BATCH_ITEMS {
            bytes = 0;
            send(Batch::Chunks(mem::take(&mut chunks))).map_err(io::Error::other)?;
        }
        Ok(())
    })?;
    send(Batch::Chunks(chunks))?;

    let skipped_count = listing.skipped_count as i64;
    let skipped_paths = mem::take(&mut listing.skipped_paths);
    let mut entries = Vec::new();
    let mut bytes = 0;
    for entry in listing.entries() {
        let entry = entry?;
        bytes += entry.encoded_len();
        entries.push(entry);
        if bytes >= BATCH_BYTES || entries.len() >= BATCH_ITEMS {
            bytes = 0;
            send(Batch::Entries(mem::take(&mut entries)))?;
        }
    }
    send(Batch::Entries(entries))?;
    Ok(Response { snapshot: None, skipped_count, skipped_paths })
}

fn refusal(quota: &Quota, error: ArchiveError) -> Error {
    match error {
        ArchiveError::Invalid(message) => Error::new(Reason::ArchiveInvalid, message),
        ArchiveError::TooManyFiles => quota.too_many_files(),
        ArchiveError::TooManyBytes => quota.too_many_bytes(),
        // The call has already failed with another error, so no caller sees this one.
        ArchiveError::Interrupted => Error::new(Reason::StreamStalled, "the import was interrupted"),
    }
}

/// The archive's bytes as they arrive, with the digest of those so far.
struct Upload {
    pieces: Fuse<BoxStream<'static, Result<Vec<u8>>>>,
    digest: blake3::Hasher,
}

impl Upload {
    fn new(pieces: BoxStream<'static, Result<Vec<u8>>>) -> Self {
        Self { pieces: pieces.fuse(), digest: blake3::Hasher::new() }
    }

    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.pieces.try_next().await?.inspect(|data| _ = self.digest.update(data)))
    }

    /// Answers a repeated request. It reads the rest of the upload, to check that it is the archive which made
    /// `earlier`.
    async fn repeats(mut self, earlier: Snapshot) -> Result<Response> {
        while self.next().await?.is_some() {}
        if earlier.archive_digest.as_deref() != Some(self.digest.finalize().as_bytes()) {
            let remedy = "this request_id came earlier with another archive; give each new request a new id";
            return Err(Error::new(Reason::RequestIdReused, remedy));
        }
        Ok(Response { snapshot: Some(earlier.described), ..Default::default() })
    }
}

/// The upload, as the thread that parses the archive reads it. If the call breaks off, that thread's result is never
/// used.
struct Input {
    pieces: mpsc::Receiver<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
}

impl io::Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Some(data) = self.pieces.blocking_recv() else { return Ok(0) };
            self.current = io::Cursor::new(data);
        }
        self.current.read(buffer)
    }
}
