use custody_client::snapshot::{Parent, Which};
use custody_proto::sandbox_snapshot::v1::{
    Chunk, Entry, Extent, SaveHeader, SaveRequest,
    save_request::{Offer, Step},
    save_response::Step as Answer,
};
use custody_tests::{save::*, *};
use futures::{TryStreamExt, stream};

#[tokio::test]
async fn the_service_checks_every_chunk_and_entry_and_publishes_nothing_of_a_bad_save() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let good = chunk(b"data");
    let top = folder("");
    let entry = file("file", b"data");
    let short = vec![Extent { size: 3, ..entry.extents[0].clone() }];
    let cases = [
        (Chunk { frame: chunk(b"date").frame, ..good.clone() }, vec![top.clone()], Reason::FieldInvalid),
        (Chunk { size: 5, ..good.clone() }, vec![top.clone()], Reason::FieldInvalid),
        (chunk(&vec![0; (4 << 20) + 1]), vec![top.clone()], Reason::FieldInvalid),
        (good.clone(), vec![], Reason::FieldInvalid),
        (good.clone(), vec![entry.clone()], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), folder("..")], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), folder("/etc")], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), folder("b"), folder("a")], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), link("a", "/etc"), folder("a")], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), link("a", "/etc"), file("a/passwd", b"data")], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), Entry { size: 3, ..entry.clone() }], Reason::FieldInvalid),
        (good.clone(), vec![top.clone(), Entry { extents: short, ..entry.clone() }], Reason::ChunkMissing),
        (good.clone(), vec![top.clone(), file("file", b"never sent")], Reason::ChunkMissing),
    ];
    for (number, (chunk, entries, reason)) in cases.into_iter().enumerate() {
        let save = Save::begin(&sandbox.owner, &sandbox.chat, "").await?;
        save.upload(vec![chunk], entries);
        assert_eq!(save.finish().await.reason(), reason, "case {number}");
    }

    let mut save = Save::begin(&sandbox.owner, &sandbox.chat, "").await?;
    save.upload(vec![good], vec![top, entry]);
    save.wants(b"anything").await?;
    assert_eq!(sandbox.snapshot_ids().await?, [""; 0]);
    let id = save.finish().await?.id;
    assert_eq!(sandbox.snapshot_ids().await?, [id]);
    assert_eq!(sandbox.workspace.read_file(Which::Latest, "file").await?.try_concat().await?, b"data");
    Ok(())
}

#[tokio::test]
async fn each_message_of_a_stream_is_held_to_the_limits() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    for (hashes, limit) in [(vec![vec![]; 100_001], "request_items"), (vec![vec![0; 9 << 20]], "request_bytes")] {
        let header = SaveHeader { conversation_id: sandbox.chat.clone(), ..Default::default() };
        let steps = [Step::Header(header), Step::Offer(Offer { hashes })].map(|step| SaveRequest { step: Some(step) });
        let responses = sandbox.owner.transfers().save(stream::iter(steps)).await?.into_inner();

        let refusal = responses.try_collect::<Vec<_>>().await.refusal();

        assert!(refusal.reason() == Some(Reason::LimitExceeded) && refusal.to_string().contains(limit), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn a_stale_sandbox_cannot_replace_a_newer_snapshot() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let save_on = async |parent| refused(sandbox.save_with(|options| options.parent = parent).await);
    let first = save_on(Parent::None).await?.snapshot.id;
    let slow = Save::begin(&sandbox.owner, &sandbox.chat, &first).await?;
    slow.upload(vec![], vec![folder("")]);
    let second = save_on(Parent::Id(first.clone())).await?.snapshot;
    assert_eq!(second.parent_id, first);

    let refusals = [
        slow.finish().await.refusal(),
        save_on(Parent::Id(first)).await.refusal(),
        save_on(Parent::None).await.refusal(),
    ];
    for refusal in refusals {
        assert_eq!((refusal.reason(), refusal.metadata("latest")), (Some(Reason::ParentStale), Some(&*second.id)));
    }

    let racers = futures::future::join_all((0..6).map(|_| save_on(Parent::Id(second.id.clone())))).await;
    assert_eq!(racers.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(sandbox.snapshot_ids().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_repeated_save_gets_the_snapshot_that_it_made() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let header = SaveHeader { request_id: "once".into(), conversation_id: sandbox.chat.clone(), ..Default::default() };
    let (save, _) = Save::open(&sandbox.owner, header.clone()).await?;
    save.upload(vec![], vec![folder("")]);
    let snapshot = save.finish().await?;

    assert_eq!(Save::open(&sandbox.owner, header.clone()).await?.1, Answer::Saved(snapshot.clone()));
    let another = SaveHeader { parent_id: snapshot.id.clone(), ..header };
    assert_eq!(Save::open(&sandbox.owner, another).await.reason(), Reason::RequestIdReused);
    assert_eq!(sandbox.snapshot_ids().await?, [snapshot.id]);
    Ok(())
}

#[tokio::test]
async fn a_snapshot_is_found_by_the_entry_that_it_goes_with() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    sandbox.owner.append(&sandbox.chat, vec![entry::message("hello"); 6]).await?;
    let save_at = async |sequence| refused(sandbox.save_with(|options| options.journal_sequence = sequence).await);
    let mut ids = Vec::new();
    for sequence in [Some(2), Some(5), Some(5), None] {
        ids.push(save_at(sequence).await?.snapshot.id);
    }

    let at = |sequence| sandbox.workspace.get_snapshot(Which::AtSequence(sequence));
    for (sequence, expected) in [(2, 0), (4, 0), (5, 2), (6, 2)] {
        assert_eq!(at(sequence).await?.id, ids[expected], "at {sequence}");
    }
    assert_eq!(at(1).await.reason(), Reason::SnapshotNotFound);
    assert_eq!(save_at(Some(7)).await.reason(), Reason::FieldInvalid);
    Ok(())
}
