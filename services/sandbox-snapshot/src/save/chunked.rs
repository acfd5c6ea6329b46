//! A save by a client that cuts its files into chunks itself. The service verifies everything that the client sends.

use custody_proto::sandbox_snapshot::v1::{
    self as pb,
    save_request::{Step, Upload},
    save_response::{Begun, Step as Answer, Wanted},
};
use custody_runtime::{Error, Reason, Result, background::compute, call::caller::Principal};
use tonic::{Response, Streaming};

use super::{Header, Save};
use crate::{
    Snapshots,
    pack::Sealed,
    snapshot::Snapshot,
    stream::{Outgoing, Responses, respond},
};

type Requests = Streaming<pb::SaveRequest>;

pub async fn save(
    service: &Snapshots,
    caller: Principal,
    mut requests: Requests,
) -> Result<Response<Responses<pb::SaveResponse>>> {
    let first = service.patience.open(&mut requests).await?;
    let header = if let Some(Step::Header(header)) = &first.step { Some(header) } else { None };
    let header = Header::authorize(service, caller, "Save", header, &first).await?;
    let slot = service.transfers.take(header.permit.tenant, header.permit.member)?;
    let owned = service.clone();
    Ok(respond(service, header.permit.clone(), slot, async move |mut out| {
        let snapshot = match run(&owned, &header, &mut requests, &mut out).await {
            // The newer snapshot may have come from an earlier sending of this same request, which was still running.
            Err(error) if error.reason() == Reason::ParentStale => header.earlier(&owned).await?.ok_or(error)?,
            outcome => outcome?,
        };
        out.send(answer(Answer::Saved(snapshot.described))).await
    }))
}

async fn run(
    service: &Snapshots,
    header: &Header,
    requests: &mut Requests,
    out: &mut Outgoing<pb::SaveResponse>,
) -> Result<Snapshot> {
    if let Some(earlier) = header.earlier(service).await? {
        return Ok(earlier);
    }
    let mut save = Save::begin(service, header.clone()).await?;
    let outcome = converse(&mut save, requests, out).await;
    if let Err(error) = &outcome {
        save.give_up(error).await;
    }
    outcome
}

async fn converse(save: &mut Save, requests: &mut Requests, out: &mut Outgoing<pb::SaveResponse>) -> Result<Snapshot> {
    let max_bytes = save.service.settings.quota.snapshot_bytes as i64;
    out.send(answer(Answer::Begun(Begun { parent_is_whole: save.lease.parent_is_whole, max_bytes }))).await?;
    loop {
        let ended = || Error::new(Reason::RequestMalformed, "the stream ended before `finish`, so nothing was saved");
        match save.service.patience.receive(requests).await?.ok_or_else(ended)?.step {
            Some(Step::Offer(offer)) => {
                let positions = save.lease.offer(&offer.hashes).await?;
                out.send(answer(Answer::Wanted(Wanted { positions }))).await?;
            }
            Some(Step::Upload(Upload { chunks, entries })) => {
                save.add_chunks(compute(move || verify(chunks)).await?).await?;
                save.add_entries(entries).await?;
            }
            Some(Step::Finish(_)) => return save.finish(None).await,
            Some(Step::Overflow(_)) => return Err(save.service.settings.quota.too_many_bytes()),
            Some(Step::Header(_)) | None => {
                return Err(Error::invalid("step", "must be an offer, an upload or `finish`, after the header"));
            }
        }
    }
}

fn verify(chunks: Vec<pb::Chunk>) -> Result<Vec<Sealed>> {
    // A compressed frame of a few bytes can expand to 4 MiB, so the size of a message does not bound this work.
    const MOST_BYTES: u64 = 64 << 20;
    if chunks.iter().map(|chunk| u64::from(chunk.size)).sum::<u64>() > MOST_BYTES {
        return Err(Error::invalid("upload.chunks", "must come to at most 64 MiB when expanded"));
    }
    let verify = |(position, pb::Chunk { hash, size, frame })| {
        let problem = "is not one zstd frame of that size and hash, from 1 byte to 4 MiB";
        Sealed::verify(hash, size, frame).ok_or_else(|| Error::invalid(format!("upload.chunks[{position}]"), problem))
    };
    chunks.into_iter().enumerate().map(verify).collect()
}

fn answer(step: Answer) -> pb::SaveResponse {
    pb::SaveResponse { step: Some(step) }
}
