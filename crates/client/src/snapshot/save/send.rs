//! One attempt at a save: the walk, the offers, the compression and the uploads all run at once.

use std::io::ErrorKind;

use custody_proto::sandbox_snapshot::v1::{
    Chunk, SaveHeader, SaveRequest, SaveResponse, Snapshot,
    save_request::{Finish, Offer, Overflow, Step, Upload},
    save_response::Step as Answer,
};
use custody_snapshot_format::chunk;
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::Streaming;

use super::{
    Job, NoteKind, Saved,
    batch::{Batch, Batcher},
    previous::Previous,
    walk,
};
use crate::snapshot::{Error, Workspace, on_thread, workers};

const OFFERS_AHEAD: usize = 4;

/// Makes one attempt at a save. It fills in `saved` as it goes, since an attempt that fails at the very end may still
/// have been published.
pub async fn attempt(workspace: &Workspace, header: &SaveHeader, job: &Job, saved: &mut Saved) -> Result<(), Error> {
    let top = walk::open(&job.top)?;
    let (steps, mut queued) = mpsc::channel(1);
    let requests = stream::iter([Step::Header(header.clone())])
        .chain(stream::poll_fn(move |context| queued.poll_recv(context)))
        .map(|step| SaveRequest { step: Some(step) });
    let mut responses = workspace.member.transfers().save(requests).await?.into_inner();
    let begun = match answer(&mut responses).await? {
        Answer::Begun(begun) => begun,
        Answer::Saved(snapshot) => {
            saved.snapshot = snapshot;
            return Ok(());
        }
        Answer::Wanted(_) => return Err(Error::out_of_step()),
    };

    let parent = (begun.parent_is_whole && !job.options.reread).then(|| header.parent_id.clone());
    let previous = Previous::of(workspace, parent);
    let (batcher, batches) = mpsc::channel(1);
    let walk_job = job.clone();
    let (answers, mut wanted) = mpsc::unbounded_channel();
    let walk = on_thread(move || walk::walk(&walk_job, top, previous, Batcher::new(batcher), begun.max_bytes as u64));
    let send = async {
        let (walked, sent_bytes) = match tokio::try_join!(walk, upload(batches, &mut wanted, &steps)) {
            // The folder is over the quota. Tell the service, which frees what it has received and returns the error.
            Err(Error::File { cause, .. }) if cause.kind() == ErrorKind::QuotaExceeded => {
                send(&steps, Step::Overflow(Overflow {})).await;
                return Ok(());
            }
            outcome => outcome?,
        };
        *saved = Saved { sent_bytes, ..walked };
        let unsteady: Vec<_> = saved.notes.iter().filter(|note| note.kind != NoteKind::Skipped).cloned().collect();
        if job.options.strict && !unsteady.is_empty() {
            return Err(Error::Unsteady(unsteady));
        }
        send(&steps, Step::Finish(Finish {})).await;
        Ok(())
    };
    let (snapshot, ()) = tokio::try_join!(listen(&mut responses, &answers), send)?;
    saved.snapshot = snapshot;
    Ok(())
}

async fn answer(responses: &mut Streaming<SaveResponse>) -> Result<Answer, Error> {
    responses.message().await?.and_then(|response| response.step).ok_or_else(Error::out_of_step)
}

async fn listen(
    responses: &mut Streaming<SaveResponse>,
    answers: &mpsc::UnboundedSender<Vec<u32>>,
) -> Result<Snapshot, Error> {
    loop {
        match answer(responses).await? {
            Answer::Wanted(wanted) => answers.send(wanted.positions).map_err(|_| Error::out_of_step())?,
            Answer::Saved(snapshot) => return Ok(snapshot),
            Answer::Begun(_) => return Err(Error::out_of_step()),
        }
    }
}

/// Sends one step. If the call has ended this never returns, so that the error comes from `listen`, which has the
/// cause.
async fn send(steps: &mpsc::Sender<Step>, step: Step) {
    if steps.send(step).await.is_err() {
        std::future::pending::<()>().await;
    }
}

/// Offers each batch, and compresses and uploads the chunks that the service wants. Returns the bytes sent.
async fn upload(
    mut batches: mpsc::Receiver<Batch>,
    wanted: &mut mpsc::UnboundedReceiver<Vec<u32>>,
    steps: &mpsc::Sender<Step>,
) -> Result<u64, Error> {
    let (to_compress, mut offered) = mpsc::channel(OFFERS_AHEAD);
    let (to_upload, mut compressing) = mpsc::channel(workers());
    let offer = async move {
        while let Some(batch) = batches.recv().await {
            send(steps, Step::Offer(Offer { hashes: batch.chunks.iter().map(|(hash, _)| hash.to_vec()).collect() }))
                .await;
            to_compress.send(batch).await.map_err(|_| Error::out_of_step())?;
        }
        Ok::<_, Error>(())
    };
    let compress = async move {
        while let Some(batch) = offered.recv().await {
            let positions = wanted.recv().await.ok_or_else(Error::out_of_step)?;
            let room = to_upload.reserve().await.map_err(|_| Error::out_of_step())?;
            room.send(on_thread(move || compress(batch, &positions)));
        }
        Ok(())
    };
    let upload = async move {
        let mut sent_bytes = 0;
        while let Some(compressed) = compressing.recv().await {
            let upload: Upload = compressed.await.ok_or_else(Error::out_of_step)?;
            sent_bytes += upload.chunks.iter().map(|chunk| chunk.frame.len() as u64).sum::<u64>();
            send(steps, Step::Upload(upload)).await;
        }
        Ok(sent_bytes)
    };
    Ok(tokio::try_join!(offer, compress, upload)?.2)
}

fn compress(Batch { chunks, entries }: Batch, positions: &[u32]) -> Option<Upload> {
    let compress = |&position: &u32| {
        let (hash, data) = chunks.get(position as usize)?;
        Some(Chunk { hash: hash.to_vec(), size: data.len() as u32, frame: chunk::compress(data) })
    };
    Some(Upload { chunks: positions.iter().map(compress).collect::<Option<_>>()?, entries })
}
