use custody_client::snapshot::{Parent, SaveOptions, Which};
use custody_tests::{entry::*, run::*, save::*, *};

#[tokio::test]
async fn a_claim_reaches_only_the_granted_resources_and_effects() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let readable = owner.chat(&["launch notes"]).await?;
    let private = owner.chat(&["launch budget"]).await?;
    let document = library::Shelves::document(owner, "a.txt", "a").await?.id;
    let others = room.tenant.member("other").chat(&[]).await?;
    assert_eq!(room.turn(&[allow(Kind::Conversation, &others, &[Read])]).await.reason(), Reason::ConversationNotFound);
    let claim =
        room.turn(&[allow(Kind::Conversation, &readable, &[Read]), allow(Kind::Document, &document, &[Read])]).await?;
    let worker = claim.member();
    room.tenant.indexed().await?;

    assert_eq!(worker.texts(&readable).await?, ["launch notes"]);
    let mut found = worker.find("launch").await?;
    found.sort();
    assert_eq!(
        (found, owner.find("launch").await?.len()),
        (vec!["launch notes".into(), "when is the launch?".into()], 3)
    );
    assert_eq!(worker.check_resource(using(Kind::Artifact, &document, Read)).await.reason(), Reason::NotGranted);
    worker.append(chat, [attaching(resource(Kind::Document, &document))]).await?;
    for refusal in [
        worker.read(&private).await.reason(),
        worker.read(&others).await.reason(),
        worker.say(&readable, "a write").await.reason(),
        worker.append(chat, [retraction(1)]).await.reason(),
        worker.append(chat, [attaching(resource(Kind::Document, &new_id()))]).await.reason(),
        worker.workspace(chat).get().await.reason(),
        worker.check_resource(using(Kind::Document, &document, Write)).await.reason(),
    ] {
        assert_eq!(refusal, Reason::NotGranted);
    }
    assert_eq!((owner.read(chat).await?.len(), owner.read(&readable).await?.len()), (2, 1));
    Ok(())
}

#[tokio::test]
async fn a_grant_holds_a_resource_to_its_revision_digest_and_credential() -> Result<()> {
    let room @ Room { owner, .. } = &Room::shared().await?;
    let notes = owner.chat(&["draft one", "draft two"]).await?;
    let operation = new_id();
    let credential_id = format!("urn:uuid:{}", new_id());
    let at = |revision, byte| {
        Some(pb::Resource { revision, digest: vec![byte; 32], ..resource(Kind::Operation, &operation) })
    };
    let first_entry = Some(pb::Resource { revision: 1, ..resource(Kind::Conversation, &notes) });
    let allowances = [
        pb::Allowance {
            resource: at(3, 7),
            effects: vec![Write.into()],
            credential_id: credential_id.clone(),
            disclose: false,
        },
        pb::Allowance { resource: first_entry, effects: vec![Read.into()], ..Default::default() },
    ];
    let claim = room.turn(&allowances).await?;
    let worker = claim.member();
    owner.searchable(&notes).await?;

    let granted = pb::Use { resource: at(3, 7), effect: Write.into(), credential_id, conversation_id: String::new() };
    worker.check_resource(granted.clone()).await?;
    for (asked, reason) in [
        (pb::Use { resource: at(4, 7), ..granted.clone() }, Reason::RevisionNotGranted),
        (pb::Use { resource: at(0, 7), ..granted.clone() }, Reason::RevisionNotGranted),
        (pb::Use { resource: at(3, 8), ..granted.clone() }, Reason::RevisionNotGranted),
        (pb::Use { credential_id: new_id(), ..granted.clone() }, Reason::NotGranted),
        (pb::Use { credential_id: String::new(), ..granted }, Reason::NotGranted),
    ] {
        assert_eq!(worker.check_resource(asked).await.reason(), reason);
    }
    let window =
        worker.read_context(pb::ReadContextRequest { conversation_id: notes.clone(), ..Default::default() }).await?;
    assert_eq!(sequences(&window.entries), [1]);
    assert_eq!(
        (worker.texts(&notes).await?, worker.find("draft").await?),
        (vec!["draft one".into()], vec!["draft one".into()])
    );
    Ok(())
}

#[tokio::test]
async fn a_claim_saves_and_restores_its_members_own_workspace() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let guest = room.join("guest", Role::Contributor).await?;
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("notes"), "kept")?;
    let claim = room.start_and_claim(&guest, turn(chat, &[allow(Kind::Workspace, chat, &[Read, Write])])).await?;

    let saved = claim.member().workspace(chat).save(folder.path(), SaveOptions::new(Parent::Latest)).await?.snapshot;
    claim.complete(Default::default()).await?;

    assert_eq!(guest.workspace(chat).get_snapshot(Which::Latest).await?.id, saved.id);
    assert_eq!(owner.workspace(chat).get_snapshot(Which::Latest).await.reason(), Reason::SnapshotNotFound);
    let reader = room.start_and_claim(&guest, turn(chat, &[allow(Kind::Workspace, chat, &[Read])])).await?;
    let target = tempfile::tempdir()?;
    reader.member().workspace(chat).restore(Which::Latest, target.path(), Default::default()).await?;
    assert_eq!(std::fs::read(target.path().join("notes"))?, b"kept");
    assert_eq!(Save::begin(reader.member(), chat, &saved.id).await.reason(), Reason::NotGranted);
    Ok(())
}

#[tokio::test]
async fn a_token_is_refused_after_its_deadline_or_once_its_member_has_lost_access() -> Result<()> {
    for loss in ["deadline", "cancellation", "removal", "demotion", "suspension", "deletion"] {
        let room @ Room { owner, chat, tenant, fleet, .. } = &Room::shared().await?;
        let guest = room.join("guest", Role::Contributor).await?;
        let claim = room.start_and_claim(&guest, turn(chat, &[allow(Kind::Workspace, chat, &[Read])])).await?;
        let worker = claim.member();
        let run_id = run_of(&claim).id;
        let uses = async || {
            [
                worker.say(chat, "an answer").await.map(drop),
                worker.read(chat).await.map(drop),
                worker
                    .search(custody_proto::retrieval::v1::SearchRequest {
                        query: "launch".into(),
                        ..Default::default()
                    })
                    .await
                    .map(drop),
                worker.workspace(chat).get().await.map(drop),
                claim.read_context(Default::default()).await.map(drop),
                claim.record_steps(vec![step([])]).await.map(drop),
                claim.renew(LEASE).await.map(drop),
            ]
        };
        uses().await.into_iter().collect::<Result<(), _>>()?;

        let expected = match loss {
            "deadline" => fleet.pass_deadline(&run_id).await.map(|()| Reason::ClaimLost)?,
            "cancellation" => guest.cancel_run(&run_id).await.map(|_| Reason::ClaimLost)?,
            "removal" => owner.unshare_conversation(chat, "guest").await.map(|_| Reason::ConversationNotFound)?,
            "demotion" => room.join("guest", Role::Viewer).await.map(|_| Reason::ParticipantRoleTooLow)?,
            "suspension" => tenant.set_suspended("guest", true).await.map(|()| Reason::MemberSuspended)?,
            _ => owner.delete_conversation(chat).await.map(|_| Reason::ConversationNotFound)?,
        };

        assert_eq!(uses().await.map(Refusal::reason), [expected; 7], "{loss}");
        assert_eq!(claim.complete(Default::default()).await.reason(), expected, "{loss}");
        fleet.lapse(&run_id).await?;
        assert_eq!(room.claim(&run_id).await.reason(), Reason::RunEnded, "{loss}");
    }
    Ok(())
}

#[tokio::test]
async fn an_append_that_waited_while_a_later_claim_came_is_refused() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let stalled = room.turn(&[]).await?;
    let mut hold = fleet.hold_chat(chat).await?;

    let take_over = async {
        hold.blocks(1).await?;
        fleet.lapse(&run_of(&stalled).id).await?;
        let later = room.claim(&run_of(&stalled).id).await?;
        hold.commit().await?;
        anyhow::Ok(later)
    };
    let (late, later) = tokio::join!(stalled.member().say(chat, "late"), take_over);

    assert_eq!(late.reason(), Reason::ClaimLost);
    later?.member().say(chat, "in time").await?;
    assert_eq!(owner.texts(chat).await?, ["when is the launch?", "in time"]);
    Ok(())
}

#[tokio::test]
async fn a_save_that_the_journal_has_allowed_is_fenced_out_by_a_later_claim() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let stalled = room.turn(&[allow(Kind::Workspace, chat, &[Read, Write])]).await?;
    let save = Save::begin(stalled.member(), chat, "").await?;
    save.upload(vec![], vec![folder("")]);
    let fence = async || {
        anyhow::Ok(
            fleet.select(&format!("SELECT number FROM sandbox_snapshot.fences WHERE lane_id = '{chat}'")).await?[0]
                .parse::<i64>()?,
        )
    };

    // What a later claim's first call does, timed to land after the journal's last answer to the save.
    let mut hold =
        fleet.hold(&format!("UPDATE sandbox_snapshot.fences SET number = number + 1 WHERE lane_id = '{chat}'")).await?;
    let (late, raised) = tokio::join!(save.finish(), async { hold.blocks(1).await.and(hold.commit().await) });

    raised?;
    assert_eq!(late.reason(), Reason::ClaimLost);
    assert_eq!(owner.workspace(chat).get_snapshot(Which::Latest).await.reason(), Reason::SnapshotNotFound);
    fleet.sql(&format!("UPDATE sandbox_snapshot.fences SET number = number - 1 WHERE lane_id = '{chat}'")).await?;
    let before = fence().await?;
    fleet.lapse(&run_of(&stalled).id).await?;
    room.claim(&run_of(&stalled).id).await?.member().workspace(chat).get().await?;
    assert!(fence().await? > before);
    Ok(())
}

#[tokio::test]
async fn a_renewal_moves_the_lease_and_never_past_the_deadline() -> Result<()> {
    let room @ Room { owner, chat, fleet, tenant, worker } = &Room::shared().await?;
    let mut request = turn(chat, &[]);
    request.grant.as_mut().unwrap().lifetime = Some((LEASE / 2).try_into()?);
    let run = owner.start_turn(request).await?;
    let claim = worker.claim_run(&tenant.name, &run.id, LEASE / 8).await?;

    assert!(claim.renew(LEASE / 4).await?.seconds > claim.granted().lease_expire_time.unwrap().seconds + 100);
    assert_eq!(Some(claim.renew(LEASE).await?), run.deadline_time);
    fleet.pass_deadline(&run.id).await?;
    assert_eq!(room.ended(&run.id).await?, (RunState::Failed, ErrorClass::DeadlinePassed));
    Ok(())
}

#[tokio::test]
async fn an_append_elsewhere_that_waited_while_the_member_lost_the_runs_room_is_refused() -> Result<()> {
    let room @ Room { chat, fleet, .. } = &Room::shared().await?;
    let guest = room.join("guest", Role::Contributor).await?;
    let elsewhere = guest.chat(&[]).await?;
    let claim = room.start_and_claim(&guest, turn(chat, &[allow(Kind::Conversation, &elsewhere, &[Write])])).await?;
    claim.member().say(&elsewhere, "in time").await?;
    let revoke = format!(
        "SELECT FROM journal.conversations WHERE id = '{chat}' FOR UPDATE;
         DELETE FROM journal.grants WHERE conversation_id = '{chat}' AND member_id = '{}'",
        run_of(&claim).member_id
    );
    let mut hold = fleet.hold(&revoke).await?;

    let (late, revoked) =
        tokio::join!(claim.member().say(&elsewhere, "late"), async { hold.blocks(1).await.and(hold.commit().await) });

    revoked?;
    assert_eq!(late.reason(), Reason::ConversationNotFound);
    assert_eq!(guest.texts(&elsewhere).await?, ["in time"]);
    Ok(())
}
