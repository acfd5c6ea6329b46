//! The parent snapshot's entries, streamed in the order of the walk. They only let the walk skip unchanged files, so if
//! the stream fails the save goes on without them.

use std::vec;

use custody_proto::sandbox_snapshot::v1::RestoreRequest;
use custody_snapshot_format::{Entry, path};
use tokio::sync::mpsc;

use crate::snapshot::{Which, Workspace};

pub struct Previous {
    responses: mpsc::Receiver<Vec<Entry>>,
    entries: vec::IntoIter<Entry>,
}

impl Previous {
    pub fn of(workspace: &Workspace, parent_id: Option<String>) -> Self {
        let (sender, responses) = mpsc::channel(1);
        if let Some(id) = parent_id {
            let request =
                RestoreRequest { snapshot: workspace.select(Which::Id(id)), path: Vec::new(), entries_only: true };
            let mut stub = workspace.member.transfers();
            tokio::spawn(async move {
                let Ok(mut stream) = stub.restore(request).await else { return };
                while let Ok(Some(response)) = stream.get_mut().message().await
                    && sender.send(response.entries).await.is_ok()
                {}
            });
        }
        Self { responses, entries: Vec::new().into_iter() }
    }

    /// Returns the parent's entry for a path, if it has one. Each call must be for a later path than the last.
    pub fn take(&mut self, wanted: &[u8]) -> Option<Entry> {
        loop {
            match self.entries.as_slice().first().map(|next| path::order(&next.path, wanted)) {
                None => self.entries = self.responses.blocking_recv()?.into_iter(),
                Some(order) if order.is_lt() => drop(self.entries.next()),
                Some(order) => return order.is_eq().then(|| self.entries.next())?,
            }
        }
    }
}
