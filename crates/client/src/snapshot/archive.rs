//! Saving and restoring as a tar archive.

use std::path::Path;

use custody_proto::sandbox_snapshot::v1::{self as pb, Compression};
use futures::{StreamExt, TryStreamExt};
use tokio::io::AsyncRead;

use super::{Error, SaveOptions, Which, Workspace, browse::bytes};
use crate::{Items, files};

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
        let mut sent = 0;
        let piece = |data: Vec<u8>| {
            sent += data.len() as u64;
            options.progress.report(sent, None);
            pb::ImportArchiveRequest { data, ..Default::default() }
        };
        let imported = files::send(first, archive, piece, |requests| {
            let mut stub = self.member.snapshots();
            async move { stub.import_archive(requests).await }
        });
        Ok(imported.await.map_err(|cause| Error::file("read", Path::new("the archive"), &[], cause))??.into_inner())
    }

    /// Streams a pax archive of `path`, all that it holds, and the folders that lead to it.
    pub async fn export_archive(
        &self,
        which: Which,
        path: impl AsRef<Path>,
        compression: Compression,
    ) -> crate::Result<Items<Vec<u8>>> {
        let snapshot = self.select(which);
        let path = bytes(path);
        let compression = compression.into();
        let responses =
            self.member.snapshots().export_archive(pb::ExportArchiveRequest { snapshot, path, compression }).await?;
        Ok(responses.into_inner().map_ok(|response| response.data).err_into().boxed())
    }
}
