//! Uploads and downloads. The client's timeout does not apply: they take as long as they keep moving.

use std::{fmt, io, path::Path, pin::pin};

use custody_proto::journal::v1::{self as pb, library_service_client::LibraryServiceClient};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::mpsc,
};

use crate::{
    Error, Items, Member, MemberChannel, Result,
    call::{Backoff, call, request_id_or_new},
};

const PIECE_BYTES: u64 = 1 << 20;

/// A document or an artifact, as it arrives.
#[non_exhaustive]
pub struct Download {
    /// The item, at the version that is being downloaded.
    pub item: pb::Item,
    /// The file's bytes. They are complete, and match the version's digest, only if the stream ends with no error.
    pub data: Items<Vec<u8>>,
}

impl fmt::Debug for Download {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Download").field("id", &self.item.id).finish_non_exhaustive()
    }
}

/// Files.
impl Member {
    fn files(&self) -> LibraryServiceClient<MemberChannel> {
        LibraryServiceClient::new(self.on(&self.client.files))
    }

    /// Stores a document or an artifact, or a new version of one. It is not retried, since `data` cannot be read again.
    pub async fn upload_item(&self, mut header: pb::UploadHeader, data: impl AsyncRead) -> Result<pb::Item> {
        header.request_id = request_id_or_new(header.request_id);
        let first = pb::UploadItemRequest { header: Some(header), ..Default::default() };
        let piece = |data: Vec<u8>| pb::UploadItemRequest { header: None, last: data.is_empty(), data };
        let sent = send(first, data, piece, |requests| {
            let mut stub = self.files();
            async move { stub.upload_item(requests).await }
        });
        Ok(sent.await.map_err(unreadable)??.into_inner().item.unwrap_or_default())
    }

    /// Uploads a file through [`Member::upload_item`], with retries. A new item with no title takes the file's name.
    pub async fn upload_file(&self, mut header: pb::UploadHeader, path: impl AsRef<Path>) -> Result<pb::Item> {
        let path = path.as_ref();
        let mut backoff = Backoff::default();
        header.request_id = request_id_or_new(header.request_id);
        let name = path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, " ");
        if header.file_name.is_empty() && path.extension().is_some() {
            header.file_name.clone_from(&name);
        }
        if header.title.is_empty() && header.item_id.is_empty() {
            header.title = name;
        }
        loop {
            let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
            let described = file.metadata().await.map_err(unreadable)?;
            match self
                .upload_item(pb::UploadHeader { size_bytes: described.len() as i64, ..header.clone() }, file)
                .await
            {
                // Retry only a regular file, since a pipe cannot be read again from its start.
                Err(error) if described.is_file() => {
                    tokio::time::sleep(backoff.pause_after(&error).ok_or(error)?).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Downloads a document or an artifact. An id alone chooses the latest version.
    pub async fn download_item(&self, item: impl Into<pb::ItemSelector>) -> Result<Download> {
        let mut pieces = call!(self.files().download_item(pb::DownloadItemRequest { item: Some(item.into()) })).await?;
        let item = pieces.message().await?.and_then(|first| first.item).unwrap_or_default();
        Ok(Download { item, data: pieces.map_ok(|piece| piece.data).err_into().boxed() })
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::unusable(format!("cannot read the file: {cause}"))
}

/// Makes `call` with `first` and then `data` in pieces, of which the last is empty. If `data` fails, the call is
/// dropped before its stream ends.
pub(crate) async fn send<T: Send + 'static, F: Future>(
    first: T,
    data: impl AsyncRead,
    mut piece: impl FnMut(Vec<u8>) -> T,
    call: impl FnOnce(BoxStream<'static, T>) -> F,
) -> io::Result<F::Output> {
    let (sender, mut receiver) = mpsc::channel(1);
    let mut call =
        pin!(call(stream::iter([first]).chain(stream::poll_fn(move |context| receiver.poll_recv(context))).boxed()));
    let pump = async {
        let mut data = pin!(data);
        loop {
            let mut bytes = Vec::new();
            let is_last = data.as_mut().take(PIECE_BYTES).read_to_end(&mut bytes).await? == 0;
            if sender.send(piece(bytes)).await.is_err() || is_last {
                return io::Result::Ok(());
            }
        }
    };
    tokio::select! {
        sent = pump => sent?,
        refused = &mut call => return Ok(refused),
    }
    drop(sender);
    Ok(call.await)
}
