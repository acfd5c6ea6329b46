use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use custody_client::{
    Claim,
    snapshot::{Parent, SaveOptions, Which},
};
use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{library::*, run::*, *};
use futures::TryStreamExt;
use tempfile::TempDir;

/// A turn that may search the Library and use its workspace, and a folder with `sandbox` in it.
async fn sandboxed(room: &Room<'_>) -> Result<(Claim, TempDir)> {
    let top = TempDir::new()?;
    fs::create_dir(top.path().join("sandbox"))?;
    Ok((
        room.turn(&[allow(Kind::Library, "", &[Read]), allow(Kind::Workspace, &room.chat, &[Read, Write])]).await?,
        top,
    ))
}

async fn mount((claim, top): &(Claim, TempDir), items: &[&pb::Item]) -> custody_client::Result<Vec<PathBuf>> {
    let workspace = claim.member().workspace(&run_of(claim).conversation_id);
    let files = items.iter().copied().map(choice).collect();
    Ok(refused(workspace.mount(top.path().join("sandbox"), files).await)?.into_iter().map(|file| file.path).collect())
}

#[tokio::test]
async fn a_claim_reads_what_is_granted_or_attached_and_writes_only_artifacts_that_it_may() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let granted = owner.document("a.txt", "granted").await?;
    let attached = owner.artifact("b", "attached").await?;
    let private = owner.document("c.txt", "private").await?;
    let agent = owner.create_item(Kind::Agent, "Planner", "Plan.").await?;
    owner.attach(chat, &attached).await?;
    owner.replace(&attached, "later").await?;
    let pinned = pb::Allowance {
        resource: Some(pb::Resource { revision: 1, ..resource(Kind::Document, &granted.id) }),
        ..allow(Kind::Document, "", &[Read])
    };
    let theirs = room.tenant.member("other").artifact("d", "").await?;
    assert_eq!(room.turn(&[allow(Kind::Artifact, &theirs.id, &[Read])]).await.reason(), Reason::ItemNotFound);
    let claim =
        room.turn(&[pinned, allow(Kind::Agent, &agent.id, &[Invoke]), allow(Kind::Library, "", &[Write])]).await?;
    let worker = claim.member();

    assert_eq!(
        (worker.content(&granted.id).await?, worker.get_item(&agent.id).await?.text),
        ("granted".into(), "Plan.".into())
    );
    assert_eq!(
        (worker.content(ItemSelector::version(&attached.id, 1)).await?, worker.found(query("granted private")).await?),
        ("attached".into(), vec!["granted".into()])
    );
    let made = worker.artifact("result", "one").await?;
    worker.attach(chat, &worker.replace(&made, "two").await?).await?;
    assert_eq!(owner.content(&made.id).await?, "two");
    for refusal in [
        worker.content(&private.id).await.reason(),
        worker.attach(chat, &private).await.reason(),
        worker.replace(&granted, "").await.reason(),
        worker.replace(&attached, "").await.reason(),
        worker.upload_item(header(Kind::Document, "new.txt"), &b""[..]).await.reason(),
        worker.content(ItemSelector::link(&owner.publish_link(&made.id, 0).await?.key)).await.reason(),
    ] {
        assert_eq!(refusal, Reason::NotGranted);
    }
    owner.replace(&granted, "changed").await?;
    assert_eq!(worker.content(&granted.id).await.reason(), Reason::RevisionNotGranted);
    assert_eq!(worker.content(ItemSelector::version(&attached.id, 2)).await.reason(), Reason::RevisionNotGranted);
    assert_eq!(worker.content(&attached.id).await?, "attached");
    owner.delete_item(&granted.id).await?;
    assert_eq!(worker.content(ItemSelector::version(&granted.id, 1)).await.reason(), Reason::ItemNotFound);
    Ok(())
}

#[tokio::test]
async fn a_turn_mounts_only_its_private_chats_attachments_and_its_own_search_results() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let attached = owner.artifact("../chart", "bars").await?;
    let found = owner.document("a.txt", "a heron").await?;
    let elsewhere = owner.artifact("b", "b").await?;
    owner.attach(chat, &attached).await?;
    owner.attach(&owner.chat(&[]).await?, &elsewhere).await?;
    let earlier = sandboxed(room).await?;
    assert_eq!((earlier.0.member().find("heron").await?.len(), owner.find("heron").await?.len()), (1, 1));
    earlier.0.complete(Default::default()).await?;
    let turn = sandboxed(room).await?;

    let other_digest = pb::Item { version: elsewhere.version.clone(), ..attached.clone() };
    for item in [&found, &elsewhere, &other_digest] {
        assert_eq!(mount(&turn, &[&attached, item]).await.reason(), Reason::NotMountable);
    }
    assert_eq!(fs::read_dir(turn.1.path())?.count(), 1);
    turn.0.member().find("heron").await?;
    assert_eq!(turn.0.member().content(&found.id).await.reason(), Reason::NotGranted);
    let paths = mount(&turn, &[&attached, &found]).await?;
    for (path, text) in paths.iter().zip(["bars", "a heron"]) {
        assert_eq!((fs::read_to_string(path)?, path.metadata()?.permissions().mode() & 0o222), (text.into(), 0));
        assert_eq!(path.parent(), Some(&*turn.1.path().canonicalize()?.join("sandbox.custody-mounts")));
    }

    let events =
        room.tenant.events(ListEventsRequest { action: Action::ItemMount.into(), ..Default::default() }, 2).await?;
    let mut said = Vec::from_iter(events.into_iter().map(|event| (event.resource_id, event.count, event.related_id)));
    let grant = run_of(&turn.0).grant.unwrap().id;
    said.sort_by_key(|(id, ..)| *id == found.id);
    assert_eq!(said, [(attached.id.clone(), 1, grant.clone()), (found.id.clone(), 1, grant)]);

    room.join("guest", Role::Viewer).await?;
    assert_eq!(
        [mount(&turn, &[&attached]).await.reason(), mount(&turn, &[&found]).await.reason()],
        [Reason::NotMountable; 2]
    );
    assert_eq!(mount(&earlier, &[&found]).await.reason(), Reason::ClaimLost);
    Ok(())
}

#[tokio::test]
async fn a_runs_mounts_count_together_toward_the_limits() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits = { mount_files = 2, mount_bytes = 10 }").await?;
    let room @ Room { owner, chat, .. } = &Room::new(&fleet).await?;
    let mut items = Vec::new();
    for text in ["123456", "12345", "1", ""] {
        items.push(owner.artifact("a", text).await?);
        owner.attach(chat, &items[items.len() - 1]).await?;
    }
    let turn = sandboxed(room).await?;
    for (at, limit) in
        [(0, None), (0, None), (1, Some("limits.mount_bytes")), (3, None), (2, Some("limits.mount_files"))]
    {
        assert_eq!(
            mount(&turn, &[&items[at]]).await.err().as_ref().map(|error| error.metadata("limit").unwrap()),
            limit
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_mount_follows_no_link_and_enters_no_snapshot_however_it_is_saved() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let item = owner.artifact("chart", "bars").await?;
    let turn = sandboxed(room).await?;
    let outside = TempDir::new()?;
    owner.attach(chat, &item).await?;
    let workspace = turn.0.member().workspace(chat);
    let top = turn.1.path();
    std::os::unix::fs::symlink(&outside, top.join("sandbox.custody-mounts"))?;
    assert!(workspace.mount(top.join("sandbox"), vec![choice(&item)]).await.is_err());
    fs::remove_file(top.join("sandbox.custody-mounts"))?;
    let path = mount(&turn, &[&item]).await?.remove(0);
    fs::remove_file(&path).and(std::os::unix::fs::symlink(outside.path().join("planted"), &path))?;
    mount(&turn, &[&item]).await?;
    assert_eq!((fs::read_dir(&outside)?.count(), fs::read_to_string(path)?), (0, "bars".into()));

    let mut options = SaveOptions::new(Parent::Latest);
    let archive = tree::shell(top, "tar -c .").await?;
    options.excludes = vec!["!*.custody-mounts".into()];
    let saved = workspace.save(top, options.clone()).await?.snapshot.id;
    let imported = workspace.import_archive(&archive[..], Default::default(), options).await?.snapshot.unwrap().id;
    for id in [saved, imported.clone()] {
        let paths: Vec<_> = workspace.list_files(Which::Id(id), "").map_ok(|entry| entry.path).try_collect().await?;
        assert_eq!(paths.concat(), b"sandbox");
    }
    let by_hand = save::Save::begin(owner, chat, &imported).await?;
    by_hand.upload(vec![], vec![save::folder(""), save::folder("sandbox.custody-mounts")]);
    assert_eq!(by_hand.finish().await.reason(), Reason::FieldInvalid);
    Ok(())
}

#[tokio::test]
async fn a_notification_is_withheld_once_a_document_that_its_run_found_is_lost() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let colleague = room.tenant.member("colleague");
    let salaries = colleague.document("pay.txt", "salaries").await?;
    colleague.share_item(&salaries.id, member("owner")).await?;
    let claim =
        room.run_task(pb::Task { grant: grant(chat, &[allow(Kind::Library, "", &[Read])]), ..task(chat) }).await?;
    let notification_text = claim.member().find("salaries").await?.concat();
    claim.complete(pb::CompleteRunRequest { notification_text, ..Default::default() }).await?;
    let text = async || Result::<_>::Ok(owner.list_notifications(false).try_next().await?.unwrap().text);
    assert_eq!(text().await?, "salaries");

    colleague.unshare_item(&salaries.id, member("owner")).await?;

    assert_eq!(text().await?, "");
    Ok(())
}
