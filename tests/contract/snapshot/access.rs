use custody_client::snapshot::{Parent, SaveOptions, Which};
use custody_proto::{
    audit::v1::{Action, ListEventsRequest, Outcome},
    sandbox_snapshot::v1::ReadFileRequest,
};
use custody_tests::{save::*, tree::*, *};
use futures::TryStreamExt;

#[tokio::test]
async fn nobody_else_reaches_a_workspace_or_learns_which_chunks_it_has() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let owner = &sandbox.owner;
    let chat = &sandbox.chat;
    let data = b"private";
    sandbox.write("file", data)?;
    let id = sandbox.save().await?.snapshot.id;
    assert!(!Save::begin(owner, chat, &id).await?.wants(data).await?);

    let admin = sandbox.tenant.admin();
    assert_eq!(admin.workspace(chat).get().await.reason(), Reason::ConversationNotFound);
    owner.share_conversation(chat, "guest", Role::Contributor).await?;
    owner.share_conversation(chat, "admin", Role::Viewer).await?;
    let other_chat = owner.chat(&[]).await?;

    for (member, chat) in [(&sandbox.tenant.member("guest"), chat), (&admin, chat), (owner, &other_chat)] {
        let workspace = member.workspace(chat);
        assert_eq!(workspace.get().await?.snapshot_count, 0);
        for which in [Which::Latest, Which::Id(id.clone())] {
            assert_eq!(workspace.read_file(which, "file").await.reason(), Reason::SnapshotNotFound);
        }
        assert_eq!(workspace.delete(&id).await.reason(), Reason::SnapshotNotFound);
        assert_eq!(workspace.delete_all().await?, 0);

        // To know the snapshot's id and the chunk's hash gives nothing.
        let mut save = Save::begin(member, chat, &id).await?;
        assert!(save.wants(data).await?);
        save.upload(vec![], vec![folder(""), file("stolen", data)]);
        assert_eq!(save.finish().await.reason(), Reason::ChunkMissing);
    }
    sandbox.check_latest().await
}

#[tokio::test]
async fn losing_the_conversation_ends_access_even_in_the_middle_of_a_stream() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let owner = &sandbox.owner;
    let guest = sandbox.tenant.member("guest");
    sandbox.shell("truncate -s 1T endless").await?;
    for loss in ["unshare", "leave", "delete", "suspend"] {
        let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
        let workspace = guest.workspace(&chat);
        let id = workspace.save(sandbox.folder(), SaveOptions::new(Parent::None)).await?.snapshot.id;
        let save = Save::begin(&guest, &chat, &id).await?;
        save.upload(vec![], vec![folder("")]);
        let mut request = ReadFileRequest { snapshot: sandbox.latest(), path: "endless".into() };
        request.snapshot.as_mut().unwrap().conversation_id = chat.clone();
        let mut read = guest.snapshots().read_file(request).await?.into_inner();
        read.message().await?;

        let mut reason = Reason::ConversationNotFound;
        match loss {
            "unshare" => drop(owner.unshare_conversation(&chat, "guest").await?),
            "leave" => guest.leave_conversation(&chat).await?,
            "delete" => owner.delete_conversation(&chat).await?,
            _ => reason = sandbox.tenant.set_suspended("guest", true).await.map(|()| Reason::MemberSuspended)?,
        }

        assert_eq!(workspace.get_snapshot(Which::Id(id)).await.reason(), reason, "{loss}");
        assert_eq!(save.finish().await.reason(), reason, "{loss}");
        let ended = eventually("the read is cut off", async || Ok(read.message().await.err())).await?;
        assert_eq!(custody_client::Error::from(ended).reason(), Some(reason), "{loss}");
    }
    Ok(())
}

#[tokio::test]
async fn the_trail_has_deletions_expiries_changes_of_rules_and_denials() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    for _ in 0..3 {
        sandbox.save().await?;
    }
    let resource_id = sandbox.workspace.set_rules(Some(1), None).await?.id;
    sandbox.workspace.delete_all().await?;
    sandbox.tenant.member("stranger").workspace(&sandbox.chat).get().await.refusal();

    let events = sandbox.tenant.events(ListEventsRequest { resource_id, ..Default::default() }, 3).await?;
    let mut actions: Vec<_> = events.iter().map(|event| (event.action(), event.count)).collect();
    actions.sort_by_key(|(action, _)| action.as_str_name());
    assert_eq!(actions, [(Action::SnapshotDelete, 1), (Action::SnapshotExpire, 2), (Action::WorkspaceUpdate, 0)]);
    let denials = ListEventsRequest { action: Action::WorkspaceUse.into(), ..Default::default() };
    assert_eq!(sandbox.tenant.events(denials, 1).await?[0].outcome(), Outcome::Denied);
    Ok(())
}

#[tokio::test]
async fn no_name_or_byte_of_a_file_is_in_the_database() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandbox = Sandbox::shared().await?;
    sandbox.write("quokkas/plan", noise(1, 100))?;
    let id = sandbox.save().await?.snapshot.id;
    assert_eq!(sandbox.workspace.list_files(Which::Latest, "quokkas").try_collect::<Vec<_>>().await?.len(), 2);

    let mut rows = String::new();
    for table in fleet.select("SELECT tablename FROM pg_tables WHERE schemaname = 'sandbox_snapshot'").await? {
        rows += &fleet.select(&format!("SELECT t::text FROM sandbox_snapshot.{table} t")).await?.concat();
    }
    assert!(rows.contains(&id));
    assert!(
        ["quokkas".into(), hex::encode(b"quokkas"), hex::encode(noise(1, 8))].iter().all(|text| !rows.contains(text))
    );
    Ok(())
}
