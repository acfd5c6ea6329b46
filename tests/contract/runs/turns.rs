use custody_proto::audit::v1::{Action, ActorKind, ListEventsRequest};
use custody_tests::{entry::*, run::*, *};
use futures::{TryStreamExt, future::join_all};
use pb::list_runs_request::Scope;

#[tokio::test]
async fn a_worker_claims_a_turn_reads_its_context_appends_and_completes() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::shared().await?;
    let instructions = format!("be brief, {}", fake_key());
    let private_context = "lives in Lyon".to_owned();
    let run = owner.start_turn(pb::StartTurnRequest { instructions, private_context, ..turn(chat, &[]) }).await?;
    assert!(room.claim_next().await?.is_none(), "a turn is claimed only by its id");

    let claim = room.claim(&run.id).await?;
    let context = claim.read_context(Default::default()).await?;
    claim.member().say(chat, "in March").await?;
    let kept = format!("SELECT count(*) FROM journal.turn_inputs WHERE run_id = '{}'", run.id);
    assert_eq!(room.fleet.select(&kept).await?, ["1"]);
    let done = claim.complete(Default::default()).await?;

    assert_eq!((&*context.instructions, &*context.private_context), ("be brief, [REDACTED:secret]", "lives in Lyon"));
    assert_eq!(Vec::from_iter(context.history.unwrap().entries.iter().map(text)), ["when is the launch?"]);
    let answer = owner.read(chat).await?.remove(1);
    assert_eq!((answer.author_id, &answer.run_id), (owner.get_self().await?.id, &run.id));
    assert_eq!((run.state(), done.state(), done.attempt_count), (RunState::Queued, RunState::Succeeded, 1));
    assert_eq!(room.fleet.select(&kept).await?, ["0"]);
    assert_eq!(room.claim(&run.id).await.reason(), Reason::RunEnded);
    let events = tenant.events(ListEventsRequest { resource_id: run.id, ..Default::default() }, 3).await?;
    let expected = [
        (Action::RunStart, ActorKind::Member),
        (Action::RunClaim, ActorKind::Worker),
        (Action::RunComplete, ActorKind::Worker),
    ];
    assert_eq!(Vec::from_iter(events.iter().map(|event| (event.action(), event.actor_kind()))), expected);
    Ok(())
}

#[tokio::test]
async fn a_gateway_can_do_a_whole_turn_as_the_member() -> Result<()> {
    let Room { owner, chat, .. } = &Room::shared().await?;
    let claim = owner.claim_run(&owner.start_turn(turn(chat, &[])).await?.id, LEASE).await?;

    assert_eq!(claim.read_context(Default::default()).await?.history.unwrap().entries.len(), 1);
    claim.member().say(chat, "through the claim").await?;
    owner.say(chat, "as the member").await?;
    claim.renew(LEASE).await?;
    claim.record_steps(vec![step([])]).await?;

    assert_eq!(claim.complete(Default::default()).await?.state(), RunState::Succeeded);
    let by_run = Vec::from_iter(owner.read(chat).await?.iter().map(|entry| !entry.run_id.is_empty()));
    assert_eq!(by_run, [false, true, false]);
    Ok(())
}

#[tokio::test]
async fn a_conversation_has_one_active_turn() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let guest = room.join("guest", Role::Contributor).await?;

    let starts = join_all((0..10).map(|index| [owner, &guest][index % 2].start_turn(turn(chat, &[])))).await;

    let (won, lost): (Vec<_>, Vec<_>) = starts.into_iter().partition(Result::is_ok);
    assert!(lost.into_iter().all(|start| start.reason() == Reason::RunActive));
    let [Ok(first)] = &won[..] else { panic!("{} turns started", won.len()) };
    let claims = join_all((0..10).map(|_| room.claim(&first.id))).await;
    let [stalled] = &Vec::from_iter(claims.into_iter().flatten())[..] else { panic!("one claim should win") };
    assert_eq!(owner.start_turn(turn(chat, &[])).await.reason(), Reason::RunActive);

    fleet.lapse(&first.id).await?;
    let second = owner.start_turn(turn(chat, &[])).await?;
    assert_eq!(room.ended(&first.id).await?, (RunState::Failed, ErrorClass::LeaseLapsed));
    assert_eq!(stalled.member().say(chat, "late").await.reason(), Reason::ClaimLost);
    assert_eq!(guest.cancel_run(&second.id).await.reason(), Reason::RunNotFound);
    assert_eq!(owner.cancel_run(&second.id).await?.state(), RunState::Cancelled);
    guest.start_turn(turn(chat, &[])).await?;
    Ok(())
}

#[tokio::test]
async fn a_turn_is_seen_by_participants_without_its_grant_and_a_tasks_run_by_nobody_else() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let viewer = room.join("viewer", Role::Viewer).await?;
    let turn_id = run_of(&room.turn(&[]).await?).id;
    let task_run = run_of(&room.run_task(task(chat)).await?);
    let list =
        async |member: &Member, scope| member.list_runs(scope).map_ok(|run| run.id).try_collect::<Vec<_>>().await;

    assert_eq!(list(owner, None).await?, [task_run.id.clone(), turn_id.clone()]);
    assert_eq!(list(&viewer, Some(Scope::ConversationId(chat.clone()))).await?, [turn_id.as_str()]);
    assert!(owner.get_run(&turn_id).await?.grant.is_some() && viewer.get_run(&turn_id).await?.grant.is_none());
    assert_eq!(viewer.get_run(&task_run.id).await.reason(), Reason::RunNotFound);
    assert_eq!(list(&viewer, Some(Scope::TaskId(task_run.task_id))).await.reason(), Reason::TaskNotFound);
    assert_eq!(viewer.start_turn(turn(chat, &[])).await.reason(), Reason::ParticipantRoleTooLow);
    assert_eq!(room.tenant.admin().get_run(&turn_id).await.reason(), Reason::RunNotFound);

    owner.unshare_conversation(chat, "viewer").await?;
    assert_eq!(viewer.get_run(&turn_id).await.reason(), Reason::RunNotFound);
    Ok(())
}

#[tokio::test]
async fn a_repeat_makes_no_second_turn_claim_step_or_completion() -> Result<()> {
    let Room { owner, chat, worker, fleet, tenant } = &Room::shared().await?;
    let start = pb::StartTurnRequest { request_id: "start".into(), ..turn(chat, &[]) };
    let run = owner.start_turn(start.clone()).await?;
    assert_eq!(owner.start_turn(start.clone()).await?, run);
    let changed = pb::StartTurnRequest { max_attempts: 1, ..start };
    assert_eq!(owner.start_turn(changed).await.reason(), Reason::RequestIdReused);

    let request =
        pb::ClaimRunRequest { request_id: new_id(), tenant: tenant.name.clone(), run_id: run.id, lease: None };
    let claim = async || {
        let granted = worker.claims().claim_run(request.clone()).await?.into_inner().claim.unwrap();
        anyhow::Ok((granted.id, fleet.client("worker")?.claim(&tenant.name, &granted.token.unwrap().value)?))
    };
    let (first_id, first) = claim().await?;
    let (second_id, second) = claim().await?;
    assert_eq!(first_id, second_id);
    assert_eq!(first.renew(LEASE).await.reason(), Reason::ClaimInvalid);

    let steps = pb::RecordStepsRequest { request_id: "steps".into(), steps: vec![step([])] };
    for _ in 0..2 {
        assert_eq!(second.member().traces().record_steps(steps.clone()).await?.into_inner().last_number, 1);
    }
    let complete = pb::CompleteRunRequest { request_id: "complete".into(), ..Default::default() };
    let done = second.complete(complete.clone()).await?;
    assert_eq!((done.attempt_count, second.complete(complete).await?), (1, done));
    assert_eq!(second.complete(Default::default()).await.reason(), Reason::ClaimLost);
    assert_eq!(worker.claims().claim_run(request).await.reason(), Reason::ClaimLost);
    Ok(())
}

#[tokio::test]
async fn a_bad_turn_is_refused_with_its_field_named() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let with = |allowance| turn(chat, &[allowance]);
    let id = &new_id();
    let short_digest = pb::Resource { digest: vec![1], ..resource(Kind::Document, id) };
    let lifetime = Some(custody_proto::Duration { seconds: 8 * 24 * 3600, nanos: 0 });
    let cases = [
        (pb::StartTurnRequest { grant: None, ..turn(chat, &[]) }, "grant"),
        (pb::StartTurnRequest { max_attempts: 21, ..turn(chat, &[]) }, "max_attempts"),
        (pb::StartTurnRequest { instructions: "a ".repeat(200_000), ..turn(chat, &[]) }, "instructions"),
        (
            pb::StartTurnRequest { grant: Some(pb::Grant { lifetime, ..Default::default() }), ..turn(chat, &[]) },
            "grant.lifetime",
        ),
        (with(allow(Kind::Conversation, chat, &[Read])), "grant.allowances[1]"),
        (with(allow(Kind::Document, "plans.pdf", &[Read])), "grant.allowances[1].resource.id"),
        (with(allow(Kind::Document, id, &[])), "grant.allowances[1].effects"),
        (with(allow(Kind::Agent, id, &[Read])), "grant.allowances[1].effects"),
        (with(allow(Kind::Workspace, chat, &[Write])), "grant.allowances[1].effects"),
        (
            with(pb::Allowance { credential_id: new_id(), ..allow(Kind::Document, id, &[Read]) }),
            "grant.allowances[1].credential_id",
        ),
        (
            with(pb::Allowance { resource: Some(short_digest), ..allow(Kind::Document, id, &[Read]) }),
            "grant.allowances[1].resource.digest",
        ),
    ];
    for (request, field) in cases {
        assert_eq!(owner.start_turn(request).await.refusal().metadata("field"), Some(field));
    }
    let run = owner.start_turn(turn(chat, &[])).await?;
    for lease in [LEASE / 1000, LEASE * 2] {
        let refusal = room.worker.claim_run(&room.tenant.name, &run.id, lease).await.refusal();
        assert_eq!(refusal.metadata("field"), Some("lease"));
    }
    assert_eq!(owner.list_runs(None).try_collect::<Vec<_>>().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_removed_members_runs_hold_up_nobody_and_end_as_access_lost() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let guest = room.join("guest", Role::Contributor).await?;
    let turn_id = run_of(&room.start_and_claim(&guest, turn(chat, &[])).await?).id;
    let task_id = guest.create_task(pb::Task { max_attempts: 1, ..task(chat) }).await?.id;
    let task_run = run_of(&room.claim(&guest.run_task(&task_id).await?.run_id).await?).id;

    owner.unshare_conversation(chat, "guest").await?;

    owner.start_turn(turn(chat, &[])).await?;
    assert_eq!(room.ended(&turn_id).await?, (RunState::Failed, ErrorClass::AccessLost));
    fleet.lapse(&task_run).await?;
    let told = eventually("the run ends", async || Ok(guest.list_notifications(true).try_next().await?)).await?;
    assert_eq!(told.error_class(), ErrorClass::AccessLost);
    Ok(())
}
