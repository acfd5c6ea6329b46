//! Saving and restoring as a tar archive.

use std::{path::Path, pin::pin};

use custody_proto::sandbox_snapshot::v1::{self as pb, Compression};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::mpsc,
};

use super::{Error, SaveOptions, Which, Workspace, browse::bytes};
use crate::Items;

const PIECE_BYTES: u64 = 1 << 20;

impl Workspace {
    /// Saves a tar archive as a snapshot. It is not retried, since the archive cannot be read again.
    /// `reread` and `strict` have no meaning here.
    pub async fn import_archive(
        &self,
        archive: impl AsyncRead,
        compression: Compression,
        options: SaveOptions,
    ) -> Result<pb::ImportArchiveResponse, Error> {
        let first = pb::ImportArchiveRequest {
            header: Some(self.header(&options).await?),
            compression: compression.into(),
            excludes: options.excludes,
            data: Vec::new(),
        };
        let (sender, mut receiver) = mpsc::channel(1);
        let requests = stream::iter([first]).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
        let mut stub = self.member.snapshots();
        let mut call = pin!(stub.import_archive(requests));
        let send = async {
            let (mut archive, mut sent) = (pin!(archive), 0);
            loop {
                let mut data = Vec::new();
                let read = archive.as_mut().take(PIECE_BYTES).read_to_end(&mut data).await;
                sent += read.map_err(|cause| Error::file("read", Path::new("the archive"), &[], cause))? as u64;
                if data.is_empty()
                    || sender.send(pb::ImportArchiveRequest { data, ..Default::default() }).await.is_err()
                {
                    return Ok::<_, Error>(());
                }
                options.progress.report(sent, None);
            }
        };
        tokio::select! {
            sent = send => sent?,
            refused = &mut call => return Ok(refused?.into_inner()),
        }
        drop(sender);
        Ok(call.await?.into_inner())
    }

    /// `path`, all that it holds and the folders that lead to it, as a pax archive, piece by piece.
    pub async fn export_archive(
        &self,
        which: Which,
        path: impl AsRef<Path>,
        compression: Compression,
    ) -> crate::Result<Items<Vec<u8>>> {
        let (snapshot, path, compression) = (self.select(which), bytes(path), compression.into());
        let responses =
            self.member.snapshots().export_archive(pb::ExportArchiveRequest { snapshot, path, compression }).await?;
        Ok(responses.into_inner().map_ok(|response| response.data).err_into().boxed())
    }
}
