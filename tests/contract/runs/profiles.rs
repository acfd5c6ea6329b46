use custody_proto::retrieval::v1::SearchRequest;
use custody_tests::{entry::*, run::*, save::Save, *};
use futures::TryStreamExt;
use pb::AssistantProfile::{General, Standard};

/// A room whose chat is General, and the owner's standard chat.
async fn general() -> Result<(Room<'static>, String)> {
    let mut room = Room::shared().await?;
    let general = room.owner.create_conversation_with_profile("General", General).await?.id;
    room.owner.say(&general, "what is a launch window?").await?;
    let standard = std::mem::replace(&mut room.chat, general);
    Ok((room, standard))
}

#[tokio::test]
async fn a_profile_is_fixed_at_creation_and_grants_nothing() -> Result<()> {
    let Room { owner, chat, tenant, fleet, .. } = &Room::shared().await?;
    let create = async |profile: pb::AssistantProfile| {
        let request =
            pb::CreateConversationRequest { request_id: "once".into(), profile: profile.into(), ..Default::default() };
        owner.conversations().create_conversation(request).await.map(|made| made.into_inner().conversation.unwrap())
    };

    let made = create(General).await?;

    assert_eq!(create(Standard).await.reason(), Reason::RequestIdReused);
    assert_eq!(create(General).await?, made);
    assert_eq!(owner.get_conversation(&made.id).await?.profile(), General);
    assert_eq!(owner.get_conversation(chat).await?.profile(), Standard);
    assert_eq!(tenant.member("stranger").read(&made.id).await.reason(), Reason::ConversationNotFound);
    let may_change = "SELECT has_column_privilege('custody_journal', 'journal.conversations', 'profile', 'UPDATE')";
    assert_eq!(fleet.select(may_change).await?, ["false"]);
    Ok(())
}

#[tokio::test]
async fn a_general_turns_context_is_only_the_rooms_own_text() -> Result<()> {
    let (room, standard) = &general().await?;
    let system =
        pb::Message { role: pb::MessageRole::System.into(), text: "saved persona".into(), ..Default::default() };
    let system = [of(pb::entry::Content::Message(system))];
    assert_eq!(room.owner.append(&room.chat, system.clone()).await.reason(), Reason::ProfileForbids);
    room.owner.append(standard, system).await?;
    let context = async |chat: &str| {
        let instructions = "saved instructions".into();
        let private_context = "private context".into();
        let claim = room
            .start_and_claim(&room.owner, pb::StartTurnRequest { instructions, private_context, ..turn(chat, &[]) })
            .await?;
        let given = claim.read_context(Default::default()).await?;
        let history = given.history.unwrap().entries;
        anyhow::Ok(Vec::from_iter(
            [given.instructions, given.private_context].into_iter().chain(history.iter().map(text)),
        ))
    };

    assert_eq!(context(&room.chat).await?, ["", "", "what is a launch window?"]);
    assert!(!room.fleet.dump(&room.tenant.id).await?.holds("private context"));
    assert_eq!(
        context(standard).await?,
        ["saved instructions", "private context", "when is the launch?", "saved persona"]
    );
    assert!(room.fleet.dump(&room.tenant.id).await?.holds("private context"));
    Ok(())
}

#[tokio::test]
async fn a_general_room_cannot_attach_a_document_or_an_artifact() -> Result<()> {
    let (room @ Room { owner, chat, .. }, standard) = &general().await?;
    let claim = room.turn(&[]).await?;
    for kind in [Kind::Document, Kind::Artifact] {
        let entry = attaching(resource(kind, &owner.upload_item(library::header(kind, "a"), &b""[..]).await?.id));
        owner.append(standard, [entry.clone()]).await?;
        for writer in [owner, claim.member()] {
            assert_eq!(writer.append(chat, [entry.clone()]).await.reason(), Reason::ProfileForbids);
        }
    }
    assert_eq!(owner.read(chat).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_general_room_cannot_use_a_document_another_agent_a_private_tool_a_workspace_or_another_room() -> Result<()> {
    let (room @ Room { owner, chat, .. }, standard) = &general().await?;
    let id = &new_id();
    let claim = room.turn(&[]).await?;
    let upload = async |kind| owner.upload_item(library::header(kind, "a"), &b""[..]).await;
    for (kind, id, effect) in [
        (Kind::Document, &upload(Kind::Document).await?.id, Read),
        (Kind::Artifact, &upload(Kind::Artifact).await?.id, Write),
        (Kind::Agent, &owner.create_item(Kind::Agent, "a", "").await?.id, Invoke),
        (Kind::Prompt, &owner.create_item(Kind::Prompt, "a", "").await?.id, Read),
        (Kind::Library, &String::new(), Read),
        (Kind::Operation, id, Read),
        (Kind::Workspace, standard, Read),
        (Kind::Conversation, standard, Read),
        (Kind::Conversation, standard, Write),
    ] {
        let within = |chat: &str| pb::Use { conversation_id: chat.into(), ..using(kind, id, effect) };
        owner.check_resource(within(standard)).await?;
        let refusals = [
            owner.check_resource(within(chat)).await.reason(),
            claim.member().check_resource(within(standard)).await.reason(),
            owner
                .start_turn(pb::StartTurnRequest {
                    grant: Some(pb::Grant { allowances: vec![allow(kind, id, &[effect])], ..Default::default() }),
                    ..turn(chat, &[])
                })
                .await
                .reason(),
        ];
        assert_eq!(refusals, [Reason::ProfileForbids; 3], "{kind:?}");
    }
    assert_eq!(claim.member().read(standard).await.reason(), Reason::ProfileForbids);
    assert_eq!(Save::begin(owner, chat, "").await.reason(), Reason::ProfileForbids);
    Ok(())
}

#[tokio::test]
async fn a_general_room_cannot_search_elsewhere() -> Result<()> {
    let (room, standard) = &general().await?;
    let claim = room.turn(&[]).await?;
    room.tenant.indexed().await?;
    assert_eq!(room.owner.find("launch").await?.len(), 2);

    assert_eq!(claim.member().find("launch").await?, ["what is a launch window?"]);
    let elsewhere = SearchRequest { query: "launch".into(), conversation_id: standard.clone(), ..Default::default() };
    assert_eq!(claim.member().search(elsewhere).await.reason(), Reason::ProfileForbids);
    Ok(())
}

#[tokio::test]
async fn a_general_room_runs_no_task_and_is_written_by_no_other_rooms_run() -> Result<()> {
    let (Room { owner, chat, .. }, standard) = &general().await?;
    let writing = [allow(Kind::Conversation, chat, &[Write])];

    assert_eq!(owner.create_task(task(chat)).await.reason(), Reason::ProfileForbids);
    let from_outside = pb::Task { grant: grant(standard, &writing), ..task(standard) };
    assert_eq!(owner.create_task(from_outside).await.reason(), Reason::ProfileForbids);
    assert_eq!(owner.start_turn(turn(standard, &writing)).await.reason(), Reason::ProfileForbids);

    owner.start_turn(turn(standard, &[allow(Kind::Conversation, chat, &[Read])])).await?;
    assert_eq!(owner.list_tasks().try_collect::<Vec<_>>().await?, []);
    Ok(())
}

#[tokio::test]
async fn a_general_claim_covers_a_model_and_an_approved_search_only_while_it_is_granted_and_approved() -> Result<()> {
    let (room @ Room { owner, tenant, .. }, _) = &general().await?;
    let model = &new_id();
    let search = &new_id();
    let ungranted = &new_id();
    let admin = tenant.admin();
    assert_eq!(owner.approve_public_search(search, &[]).await.reason(), Reason::AdministratorRequired);
    admin.approve_public_search(search, &[7; 32]).await?;
    admin.approve_public_search(ungranted, &[]).await?;
    let claim =
        room.turn(&[allow(Kind::ModelBinding, model, &[Invoke]), allow(Kind::Operation, search, &[Read])]).await?;
    let as_approved = Some(pb::Resource { digest: vec![7; 32], ..resource(Kind::Operation, search) });
    let worker = claim.member();
    let searching = pb::Use { resource: as_approved, ..using(Kind::Operation, search, Read) };

    worker.check_resource(using(Kind::ModelBinding, model, Invoke)).await?;
    worker.check_resource(searching.clone()).await?;
    for (asked, reason) in [
        (using(Kind::ModelBinding, &new_id(), Invoke), Reason::NotGranted),
        (using(Kind::Operation, ungranted, Read), Reason::NotGranted),
        (using(Kind::Operation, search, Read), Reason::RevisionNotGranted),
        (pb::Use { effect: Write.into(), ..searching.clone() }, Reason::ProfileForbids),
        (pb::Use { credential_id: new_id(), ..searching.clone() }, Reason::ProfileForbids),
    ] {
        assert_eq!(worker.check_resource(asked).await.reason(), reason);
    }

    assert!(admin.withdraw_public_search(search).await?);
    assert_eq!(worker.check_resource(searching).await.reason(), Reason::ProfileForbids);
    let left: Vec<_> = owner.list_public_searches().map_ok(|one| one.operation_id).try_collect().await?;
    assert_eq!(left, [ungranted.as_str()]);
    Ok(())
}

#[tokio::test]
async fn an_approval_that_lands_mid_turn_withholds_the_operation_from_the_next_call() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::shared().await?;
    let operation = &new_id();
    let elsewhere = room.fleet.new_tenant().await?.admin();
    let allowed = [allow(Kind::Operation, operation, &[Read])];
    let asked = using(Kind::Operation, operation, Read);
    let turn_claim = room.turn(&allowed).await?;
    let task_claim = room.run_task(pb::Task { grant: grant(chat, &allowed), ..task(chat) }).await?;
    let callers = [turn_claim.member(), task_claim.member(), owner];
    for caller in callers {
        caller.check_resource(asked.clone()).await?;
    }

    tenant.admin().approve_public_search(operation, &[]).await?;

    for caller in callers {
        assert_eq!(caller.check_resource(asked.clone()).await.reason(), Reason::OperationWithheld);
    }
    elsewhere.check_resource(asked).await?;
    turn_claim.member().say(chat, "the turn itself goes on").await?;
    turn_claim.complete(Default::default()).await?;
    assert_eq!(room.turn(&allowed).await.reason(), Reason::OperationWithheld);
    Ok(())
}
