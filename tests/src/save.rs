//! Drives the protocol that saves a snapshot by chunks, one message at a time.

use custody_proto::{
    Timestamp,
    sandbox_snapshot::v1::{
        Chunk, Entry, EntryKind, Extent, SaveHeader, SaveRequest, SaveResponse, Snapshot,
        save_request::{Finish, Offer, Step, Upload},
        save_response::Step as Answer,
    },
};
use custody_snapshot_format::chunk;
use futures::channel::mpsc;
use tonic::{Status, Streaming};

use crate::Member;

pub struct Save {
    requests: mpsc::UnboundedSender<SaveRequest>,
    responses: Streaming<SaveResponse>,
}

impl Save {
    pub async fn begin(member: &Member, chat: &str, parent_id: &str) -> Result<Self, Status> {
        let header = SaveHeader { conversation_id: chat.into(), parent_id: parent_id.into(), ..Default::default() };
        Ok(Self::open(member, header).await?.0)
    }

    /// Opens a save, and returns it with the service's first answer.
    pub async fn open(member: &Member, header: SaveHeader) -> Result<(Self, Answer), Status> {
        let (requests, queue) = mpsc::unbounded();
        let _ = requests.unbounded_send(SaveRequest { step: Some(Step::Header(header)) });
        let mut save = Self { requests, responses: member.transfers().save(queue).await?.into_inner() };
        let first = save.answer().await?;
        Ok((save, first))
    }

    /// Asks whether the workspace lacks this chunk. By the time it answers, the service has dealt with every earlier
    /// message.
    pub async fn wants(&mut self, data: &[u8]) -> Result<bool, Status> {
        self.send(Step::Offer(Offer { hashes: vec![chunk::hash(data).into()] }));
        let Answer::Wanted(wanted) = self.answer().await? else { panic!("an offer should get `wanted`") };
        Ok(wanted.positions == [0])
    }

    pub fn upload(&self, chunks: Vec<Chunk>, entries: Vec<Entry>) {
        self.send(Step::Upload(Upload { chunks, entries }));
    }

    pub async fn finish(mut self) -> Result<Snapshot, Status> {
        self.send(Step::Finish(Finish {}));
        let Answer::Saved(snapshot) = self.answer().await? else { panic!("`finish` should get `saved`") };
        Ok(snapshot)
    }

    pub async fn answer(&mut self) -> Result<Answer, Status> {
        Ok(self.responses.message().await?.and_then(|response| response.step).expect("an answer"))
    }

    /// Sends a message. If the call has already ended, the next answer says why.
    fn send(&self, step: Step) {
        let _ = self.requests.unbounded_send(SaveRequest { step: Some(step) });
    }
}

pub fn chunk(data: &[u8]) -> Chunk {
    Chunk { hash: chunk::hash(data).into(), size: data.len() as u32, frame: chunk::compress(data) }
}

pub fn folder(path: &str) -> Entry {
    let kind = EntryKind::Directory.into();
    let modify_time = Some(Timestamp::default());
    Entry { path: path.into(), kind, mode: 0o755, modify_time, ..Default::default() }
}

pub fn link(path: &str, target: &str) -> Entry {
    Entry { kind: EntryKind::SymbolicLink.into(), link_target: target.into(), ..folder(path) }
}

/// Returns the manifest's entry for a file that consists of one chunk.
pub fn file(path: &str, data: &[u8]) -> Entry {
    let extents = vec![Extent { offset: 0, size: data.len() as u32, hash: chunk::hash(data).into() }];
    Entry { kind: EntryKind::File.into(), size: data.len() as u64, extents, ..folder(path) }
}
