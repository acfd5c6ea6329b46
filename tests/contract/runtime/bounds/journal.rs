use std::time::Duration;

use custody_tests::{
    library::Shelves,
    run::{Kind, Room},
    *,
};

use super::{Bound, try_each};

const DAY: i64 = 86_400;

const BOUNDS: &[Bound] = &[
    ("a display name", 1024, 1025, "limits.name_bytes"),
    ("a speaker", 1024, 1025, "limits.name_bytes"),
    ("an agent's name", 1024, 1025, "limits.name_bytes"),
    ("a model's name", 1024, 1025, "limits.name_bytes"),
    ("a tool's name", 1024, 1025, "limits.name_bytes"),
    ("a run's reference", 128, 129, "at most 128 letters"),
    ("a prompt", 262_144, 262_145, "limits.instruction_bytes"),
    ("a collection's change", 1000, 1001, "limits.batch_entries"),
    ("a turn's instructions", 262_144, 262_145, "limits.instruction_bytes"),
    ("a turn's private context", 262_144, 262_145, "limits.instruction_bytes"),
    ("a turn's attempts", 20, 21, "from 1 to 20"),
    ("a turn's attempts", 0, -1, "from 1 to 20"),
    ("a task's attempts", 20, 21, "from 1 to 20"),
    ("a retry's delay", DAY, DAY + 1, "from zero to a day"),
    ("a lease in milliseconds", 1000, 999, "at least a second"),
    ("a call's steps", 1000, 1001, "limits.batch_entries"),
    ("a call's steps", 1, 0, "at least one step"),
    ("a digest", 32, 33, "must be 32 bytes"),
    ("a digest", 32, 31, "must be 32 bytes"),
    ("a rule's name", 64, 65, "from 1 to 64 bytes"),
    ("a rule's priority", 1000, 1001, "from -1,000 to 1,000"),
    ("a rule's priority", -1000, -1001, "from -1,000 to 1,000"),
    ("a call's events", 1000, 1001, "limits.batch_entries"),
    ("a call's summaries", 1, 2, "at most one summary"),
    ("a summary's range", 1000, 1001, "1 to 1,000 sequences"),
    ("a window of retention", 36_525 * DAY, 36_525 * DAY + 1, "one second to 100 years"),
    ("a window of retention", 1, 0, "one second to 100 years"),
    ("a clean-up's count", 1_000_000, 1_000_001, "from 1 to 1,000,000"),
    ("an erasure's entries", 1, 0, "from 1 to 1,000"),
];

#[tokio::test]
async fn the_journal_takes_each_bound_and_refuses_the_next_value() {
    try_each(BOUNDS, reach).await;
}

/// Makes the call that uses `value` of the named bound, in a new tenant.
async fn reach(name: &str, value: i64) -> Result<()> {
    let room = Room::new(Fleet::shared_with_vault().await?).await?;
    let Room { tenant, owner, chat, .. } = &room;
    let size = value as usize;
    let number = value as i32;
    let text = || "x".repeat(size);
    let span = Some(custody_proto::Duration { seconds: value, nanos: 0 });
    let project = owner.create_project("Launch").await?.id;
    let log = owner.work_on(&project);
    let scope = work::Scope::ProjectId(project.clone());
    let events = |count: usize| vec![work::event(work::Kind::Checkpoint, "a"); count];
    let said = |speaker: String, answer: pb::Answer| {
        let role = pb::MessageRole::Assistant.into();
        let message = pb::Message { role, speaker, answer: Some(answer), ..Default::default() };
        [entry::of(pb::entry::Content::Message(message))]
    };
    match name {
        "a display name" => {
            let request = pb::UpdateSelfRequest { display_name: Some(text()), ..Default::default() };
            owner.members().update_self(request).await?;
        }
        "a speaker" => _ = owner.append(chat, said(text(), pb::Answer::default())).await?,
        "an agent's name" => {
            owner.append(chat, said(String::new(), pb::Answer { agent: text(), ..Default::default() })).await?;
        }
        "a model's name" => {
            owner.append(chat, said(String::new(), pb::Answer { model: text(), ..Default::default() })).await?;
        }
        "a tool's name" => {
            let call = pb::ToolCall { call_id: "c".into(), name: text(), arguments: "{}".into(), withheld: false };
            owner.append(chat, [entry::of(pb::entry::Content::ToolCall(call))]).await?;
        }
        "a run's reference" => {
            owner.set_presence(chat, pb::Presence { here: true, run_reference: text(), ..Default::default() }).await?;
        }
        "a prompt" => _ = owner.create_item(Kind::Prompt, "a", &text()).await?,
        "a collection's change" => {
            let collection = owner.create_item(Kind::Collection, "a", "").await?.id;
            let added = vec![owner.artifact("a", "a").await?.id];
            owner.update_collection(&collection, added, (1..size).map(|_| run::new_id()).collect()).await?;
        }
        "a turn's instructions" => {
            owner.start_turn(pb::StartTurnRequest { instructions: text(), ..run::turn(chat, &[]) }).await?;
        }
        "a turn's private context" => {
            owner.start_turn(pb::StartTurnRequest { private_context: text(), ..run::turn(chat, &[]) }).await?;
        }
        "a turn's attempts" => {
            owner.start_turn(pb::StartTurnRequest { max_attempts: number, ..run::turn(chat, &[]) }).await?;
        }
        "a task's attempts" => _ = owner.create_task(pb::Task { max_attempts: number, ..run::task(chat) }).await?,
        "a retry's delay" => _ = owner.create_task(pb::Task { retry_delay: span, ..run::task(chat) }).await?,
        "a lease in milliseconds" => {
            let turn = owner.start_turn(run::turn(chat, &[])).await?;
            owner.claim_run(&turn.id, Duration::from_millis(value as u64)).await?;
        }
        "a call's steps" => _ = room.turn(&[]).await?.record_steps(vec![run::step([]); size]).await?,
        "a digest" => tenant.admin().approve_public_search(&run::new_id(), text().as_bytes()).await?,
        "a rule's name" => _ = owner.put_agent_rule(scope, work::rule(&text(), "a")).await?,
        "a rule's priority" => {
            owner.put_agent_rule(scope, pb::AgentRule { priority: number, ..work::rule("a", "a") }).await?;
        }
        "a call's events" => _ = log.log(events(size)).await?,
        "a call's summaries" => {
            log.log(events(1)).await?;
            log.log(vec![work::summary("a", 1, 1); size]).await?;
        }
        "a summary's range" => {
            log.log(events(size - 1)).await?;
            log.log(events(1)).await?;
            log.log(vec![work::summary("a", 1, value)]).await?;
        }
        "a window of retention" => tenant.retain(|policy| policy.traces = span).await?,
        "a clean-up's count" => _ = tenant.governance().plan_clean_up(number).await?,
        "an erasure's entries" => {
            let conversation_id = chat.clone();
            let sequences = (1..=value).collect();
            let chosen = pb::ChosenEntries { conversation_id, sequences, entry_ids: Vec::new() };
            tenant.governance().plan_erasure(order::Target::Entries(chosen), "").await?;
        }
        _ => unreachable!("{name}"),
    }
    Ok(())
}

#[tokio::test]
async fn an_append_takes_as_many_distinct_attachments_as_entries() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.batch_entries = 3").await?;
    let Room { owner, chat, .. } = &Room::new(&fleet).await?;
    let mut files = Vec::new();
    for title in ["a", "b", "c", "d"] {
        files.push(run::resource(Kind::Artifact, &owner.artifact(title, title).await?.id));
    }
    let attaching = |files: &[pb::Resource]| {
        let role = pb::MessageRole::User.into();
        let attachments = files.to_vec();
        entry::of(pb::entry::Content::Message(pb::Message { role, attachments, ..Default::default() }))
    };

    owner.append(chat, [attaching(&files[..2]), attaching(&files[1..3])]).await?;
    let refusal = owner.append(chat, [attaching(&files[..2]), attaching(&files[2..])]).await.refusal();

    assert_eq!((refusal.metadata("limit"), refusal.metadata("maximum")), (Some("limits.batch_entries"), Some("3")));
    Ok(())
}
