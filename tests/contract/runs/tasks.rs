use std::time::{Duration, SystemTime};

use custody_proto::date_time;
use custody_tests::{run::*, *};
use futures::TryStreamExt;
use pb::{OccurrenceKind::*, TaskState, list_runs_request::Scope};

/// A schedule whose last due time was the start of this year.
const YEARLY: &str = "0 0 1 1 *";
const NEW_YEAR: &str = "date_trunc('year', now(), 'UTC')";

async fn notifications(member: &Member, unread_only: bool) -> Result<Vec<pb::Notification>> {
    Ok(member.list_notifications(unread_only).try_collect().await?)
}

#[tokio::test]
async fn a_task_comes_due_once_and_its_end_notifies_its_member() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let pasted = format!("count down with {}", fake_key());
    let new = pb::Task {
        title: pasted.clone(),
        instructions: pasted.clone(),
        schedule: once(SystemTime::now()),
        ..task(chat)
    };
    let id = owner.create_task(new).await?.id;

    let [occurrence] = &room.occurrences(&id, 1).await?[..] else { panic!("one occurrence") };
    let claim = room.claim_next().await?.unwrap();
    assert!(room.claim_next().await?.is_none());
    assert_eq!((occurrence.kind(), &occurrence.run_id), (Scheduled, &run_of(&claim).id));
    assert_eq!(claim.read_context(Default::default()).await?.instructions, "count down with [REDACTED:secret]");
    claim.complete(pb::CompleteRunRequest { notification_text: pasted, ..Default::default() }).await?;

    assert_eq!(owner.get_task(&id).await?.state(), TaskState::Finished);
    let [told] = &notifications(owner, true).await?[..] else { panic!("one notification") };
    assert_eq!((told.run_state(), &*told.text), (RunState::Succeeded, "count down with [REDACTED:secret]"));
    let read = owner.mark_notification_read(&told.id).await?;
    assert!(read.read_time.is_some() && owner.mark_notification_read(&told.id).await? == read);
    assert_eq!((notifications(owner, true).await?, notifications(owner, false).await?), (vec![], vec![read]));
    assert!(!room.fleet.dump(&room.tenant.id).await?.holds(&fake_key()));
    Ok(())
}

#[tokio::test]
async fn a_cron_time_is_read_in_its_zone() -> Result<()> {
    let Room { owner, chat, .. } = &Room::shared().await?;

    let made = owner.create_task(pb::Task { schedule: cron(" 30  9 * * mon ", "asia/kolkata"), ..task(chat) }).await?;

    assert_eq!(made.schedule, cron("30 9 * * mon", "Asia/Kolkata"));
    assert_eq!(made.next_time.and_then(date_time).unwrap().format("%a %T").to_string(), "Mon 04:00:00");
    for (schedule, field) in [
        (None, "task.schedule"),
        (cron("* * * *", ""), "task.cron.expression"),
        (cron("* * * * * *", ""), "task.cron.expression"),
        (cron("61 * * * *", ""), "task.cron.expression"),
        (cron("0 0 30 2 *", ""), "task.cron.expression"),
        (cron("0 0 * * *", "Paris"), "task.cron.time_zone"),
    ] {
        assert_eq!(
            owner.create_task(pb::Task { schedule, ..task(chat) }).await.refusal().metadata("field"),
            Some(field)
        );
    }
    Ok(())
}

#[tokio::test]
async fn after_an_outage_each_due_time_has_an_occurrence_and_only_the_latest_runs() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let made = owner.create_task(pb::Task { schedule: cron(YEARLY, ""), ..task(chat) }).await?;

    fleet.make_due(&made.id, &format!("{NEW_YEAR} - interval '3 years'")).await?;

    let found = room.occurrences(&made.id, 4).await?;
    let kinds = Vec::from_iter(found.iter().map(|one| (one.kind(), one.run_id.is_empty())));
    assert_eq!(kinds, [(Missed, true), (Missed, true), (Missed, true), (Scheduled, false)]);
    assert_eq!(owner.get_task(&made.id).await?.next_time, made.next_time);
    Ok(())
}

#[tokio::test]
async fn a_due_time_that_meets_an_open_run_makes_no_second_one() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let id = run_of(&room.run_task(pb::Task { schedule: cron(YEARLY, ""), ..task(chat) }).await?).task_id;

    fleet.make_due(&id, NEW_YEAR).await?;

    assert_eq!(Vec::from_iter(room.occurrences(&id, 2).await?.iter().map(|one| one.kind())), [Overlapped, Requested]);
    assert_eq!(owner.run_task(&id).await.reason(), Reason::RunActive);
    assert_eq!(owner.list_runs(Some(Scope::TaskId(id))).try_collect::<Vec<_>>().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_task_is_paused_resumed_run_and_cancelled() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let made = owner.create_task(pb::Task { schedule: cron(YEARLY, ""), ..task(chat) }).await?;
    let id = &made.id;

    let paused = owner.pause_task(id).await?;
    assert_eq!((paused.state(), paused.next_time), (TaskState::Paused, None));
    let claim = room.claim(&owner.run_task(id).await?.run_id).await?;
    assert_eq!(owner.resume_task(id).await?, made);

    assert_eq!(owner.cancel_task(id).await?.state(), TaskState::Cancelled);
    assert_eq!(claim.member().say(chat, "late").await.reason(), Reason::ClaimLost);
    assert_eq!(room.ended(&run_of(&claim).id).await?.0, RunState::Cancelled);
    let later =
        [owner.pause_task(id).await.reason(), owner.resume_task(id).await.reason(), owner.run_task(id).await.reason()];
    assert_eq!(later, [Reason::TaskEnded; 3]);
    assert_eq!(notifications(owner, false).await?, []);
    Ok(())
}

#[tokio::test]
async fn a_single_time_that_passed_during_a_pause_is_due_on_resuming() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let id = owner.pause_task(&owner.create_task(task(chat)).await?.id).await?.id;
    fleet.sql(&format!("UPDATE journal.tasks SET once_time = now() - interval '1 hour' WHERE id = '{id}'")).await?;
    let witness = owner.create_task(pb::Task { schedule: once(SystemTime::now()), ..task(chat) }).await?;
    room.occurrences(&witness.id, 1).await?;
    assert_eq!(room.occurrences(&id, 0).await?, []);

    owner.resume_task(&id).await?;

    assert_eq!(room.occurrences(&id, 1).await?[0].kind(), Scheduled);
    Ok(())
}

#[tokio::test]
async fn retries_wait_longer_each_time_and_are_bounded() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let retry_delay = Some(Duration::from_secs(600).try_into()?);
    let mut claim = room.run_task(pb::Task { max_attempts: 3, retry_delay, ..task(chat) }).await?;
    let id = run_of(&claim).id;

    for minutes in ["10", "20"] {
        assert_eq!(claim.fail(ErrorClass::RateLimited, true).await?.state(), RunState::Queued);
        let wait = format!(
            "SELECT round(extract(epoch FROM wait_time - now()) / 600) * 10 FROM journal.runs WHERE id = '{id}'"
        );
        assert_eq!(fleet.select(&wait).await?, [minutes]);
        assert!(room.claim_next().await?.is_none() && room.claim(&id).await.reason() == Reason::RunActive);
        assert_eq!(notifications(owner, false).await?, []);
        fleet.lapse(&id).await?;
        claim = room.claim_next().await?.unwrap();
    }
    let last = claim.fail(ErrorClass::TimedOut, true).await?;

    assert_eq!((last.state(), last.attempt_count), (RunState::Failed, 3));
    assert_eq!(
        Vec::from_iter(notifications(owner, false).await?.iter().map(|one| one.error_class())),
        [ErrorClass::TimedOut]
    );
    Ok(())
}

#[tokio::test]
async fn a_run_whose_workers_keep_dying_fails_after_its_last_attempt() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let id = run_of(&room.run_task(pb::Task { max_attempts: 2, ..task(chat) }).await?).id;

    fleet.lapse(&id).await?;
    assert_eq!(run_of(&room.claim_next().await?.unwrap()).attempt_count, 2);
    fleet.lapse(&id).await?;

    assert_eq!(room.ended(&id).await?, (RunState::Failed, ErrorClass::LeaseLapsed));
    assert!(room.claim_next().await?.is_none());
    assert_eq!(notifications(owner, false).await?[0].error_class(), ErrorClass::LeaseLapsed);
    Ok(())
}

#[tokio::test]
async fn deleting_a_task_stops_it_and_keeps_its_history() -> Result<()> {
    let room @ Room { owner, chat, fleet, .. } = &Room::shared().await?;
    let claim = room.run_task(pb::Task { schedule: cron(YEARLY, ""), ..task(chat) }).await?;
    claim.record_steps(vec![step([])]).await?;
    let run = claim.complete(Default::default()).await?;
    let scheduled = format!("SELECT next_time IS NOT NULL FROM journal.tasks WHERE id = '{}'", run.task_id);
    assert_eq!(fleet.select(&scheduled).await?, ["true"]);

    owner.delete_task(&run.task_id).await?;
    owner.delete_task(&run.task_id).await?;

    assert_eq!(fleet.select(&scheduled).await?, ["false"]);
    assert_eq!(
        [owner.get_task(&run.task_id).await.reason(), owner.run_task(&run.task_id).await.reason()],
        [Reason::TaskNotFound; 2]
    );
    assert_eq!(owner.list_tasks().try_collect::<Vec<_>>().await?, []);
    assert_eq!(room.occurrences(&run.task_id, 0).await?.len(), 1);
    assert_eq!(owner.list_steps(&run.id).try_collect::<Vec<_>>().await?.len(), 1);
    assert_eq!((notifications(owner, true).await?.len(), owner.get_run(&run.id).await?), (1, run));
    Ok(())
}

#[tokio::test]
async fn a_member_who_lost_the_conversation_gets_no_run_and_no_text_from_it() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::shared().await?;
    let guest = room.join("guest", Role::Contributor).await?;
    let id = guest.create_task(task(chat)).await?.id;
    let claim = room.claim(&guest.run_task(&id).await?.run_id).await?;
    claim.complete(pb::CompleteRunRequest { notification_text: "it is in March".into(), ..Default::default() }).await?;
    assert_eq!(notifications(&guest, false).await?[0].text, "it is in March");
    guest.run_task(&id).await?;

    owner.unshare_conversation(chat, "guest").await?;

    assert!(room.claim_next().await?.is_none());
    let told = Vec::from_iter(
        notifications(&guest, false).await?.into_iter().map(|one| (one.error_class(), one.withheld, one.text)),
    );
    assert_eq!(told, [(ErrorClass::AccessLost, false, String::new()), (ErrorClass::Unspecified, true, String::new())]);
    Ok(())
}

#[tokio::test]
async fn the_most_negative_length_of_time_is_refused() -> Result<()> {
    let room = Room::shared().await?;
    let least = Some(custody_proto::Duration { seconds: i64::MIN, nanos: 0 });
    let grant = Some(pb::Grant { lifetime: least, ..grant(&room.chat, &[]).unwrap() });
    for task in [pb::Task { retry_delay: least, ..task(&room.chat) }, pb::Task { grant, ..task(&room.chat) }] {
        assert_eq!(room.owner.create_task(task).await.reason(), Reason::FieldInvalid);
    }
    Ok(())
}
