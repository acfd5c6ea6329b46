//! Work that fails each time it is tried.

use std::fs;

use custody_proto::{
    audit::v1::{Action, ListEventsRequest},
    retrieval::v1::WaitUntilSearchableRequest,
};
use custody_tests::{library::*, memory::*, run::Kind, *};

/// Skips the pauses between tries, until `count` of the consumer's rows have failed eight times.
async fn hurry(fleet: &Fleet, schema: &str, consumer: &str, count: usize) -> Result<()> {
    let rows = format!("{schema}.outbox WHERE consumer = '{consumer}'");
    eventually(&format!("{consumer} has failed rows"), async || {
        let waiting = format!("SELECT id FROM {rows} AND failures BETWEEN 1 AND 6 FOR UPDATE SKIP LOCKED");
        fleet
            .sql(&format!("UPDATE {schema}.outbox SET failures = 7, available_at = now() WHERE id IN ({waiting})"))
            .await?;
        Ok((fleet.select(&format!("SELECT id FROM {rows} AND failures >= 8")).await?.len() >= count).then_some(()))
    })
    .await
}

async fn wait_for(member: &Member, chat: &str) -> custody_client::Result<()> {
    let request = WaitUntilSearchableRequest { conversation_id: chat.into(), ..Default::default() };
    member.wait_until_searchable(request).await.map(drop)
}

#[tokio::test]
async fn indexing_that_keeps_failing_delays_nothing_ends_as_failed_and_can_be_tried_again() -> Result<()> {
    let fleet = Fleet::with(|options| override_all(options, STATUS)).await?;
    let Project { tenant, owner, memories, .. } = Project::new(&fleet).await?;
    let other = fleet.new_tenant().await?.admin();
    memories.add(["a cursed memory"]).await?;
    fleet.poison("INSERT ON retrieval.passages", "position('cursed'::bytea IN NEW.text) > 0").await?;
    tenant.operator.rebuild_index(&tenant.name).await?;
    let chat = owner.chat(&["a cursed message"]).await?;
    owner.say(&chat, "a later message").await?;
    let mut stuck = Vec::new();
    for _ in 0..40 {
        stuck.push(owner.upload_item(header(Kind::Document, "stuck.txt"), &b"a cursed document"[..]).await?);
    }

    for member in [&other, &owner] {
        assert_eq!(version(&member.document("fine.txt", "sound").await?).index_state(), pb::IndexState::Indexed);
        member.searchable(&member.chat(&["sound"]).await?).await?;
    }
    let pauses = "SELECT id FROM journal.outbox WHERE failures = 3 AND available_at > now() + interval '2s' AND available_at < now() + interval '5s'";
    eventually("the pauses grow", async || Ok(fleet.select(pauses).await?.pop())).await?;
    hurry(&fleet, "journal", "documents", 40).await?;
    hurry(&fleet, "journal", "retrieval", 1).await?;
    hurry(&fleet, "retrieval", "memories", 1).await?;
    eventually("nothing is pending", async || {
        hurry(&fleet, "journal", "retrieval", 1).await?;
        Ok((tenant.operator.get_index_status(&tenant.name).await?.pending_change_count == 0).then_some(()))
    })
    .await?;

    let failed = version(&owner.settled(&stuck[0]).await?);
    assert_eq!((failed.index_state(), failed.index_failure()), (pb::IndexState::Failed, pb::IndexFailure::GivenUp));
    assert_eq!(wait_for(&owner, &chat).await.reason(), Reason::IndexFailed);
    assert_eq!(tenant.operator.get_index_status(&tenant.name).await?.failed_count, 42);
    let waited = fleet.run(&["index", "wait", "--tenant", &tenant.name]).await.unwrap_err().to_string();
    assert!(waited.contains("given up for 42") && waited.contains("custody index retry"), "{waited}");
    let report = fleet.doctor().await?;
    assert_eq!(report.failures(), ["journal lag.documents", "journal lag.retrieval", "retrieval lag.memories"]);
    assert!(report.of("journal lag.documents").starts_with("failed: 40 given up"), "{report:?}");
    let status = fleet.status_of(JOURNAL)?;
    status.reaches("custody_outbox_failed_rows", &["documents"], |rows| rows == 40.0).await?;
    assert!(!fleet.log(RETRIEVAL)?.contains("cursed"));

    fleet.cure().await?;
    assert_eq!(fleet.run(&["index", "retry", "--all-tenants"]).await?[0]["retried"], 42);
    tenant.indexed().await?;
    assert_eq!(version(&owner.settled(&stuck[0]).await?).index_state(), pb::IndexState::Indexed);
    assert_eq!(owner.find("later").await?, ["a later message"]);
    assert_eq!(memories.find("cursed").await?, ["a cursed memory"]);
    assert_eq!(fleet.doctor().await?.failures(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn vectors_that_keep_failing_end_as_failed_and_a_chat_heals_with_its_next_message() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.admin();
    let provider = Provider::start(&fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    provider.api.answer(|seen| match seen.body {
        _ if seen.body.contains("cursed") => (api::StatusCode::INTERNAL_SERVER_ERROR, String::new()),
        _ if seen.body.contains("walled") => (api::StatusCode::FORBIDDEN, String::new()),
        _ => (api::StatusCode::OK, embeddings(seen).to_string()),
    });
    let chat = owner.chat(&["a cursed message"]).await?;
    let continued = owner.chat(&["walled off"]).await?;
    let deleted = owner.chat(&["walled in"]).await?;
    owner.searchable(&owner.chat(&["sound"]).await?).await?;
    hurry(&fleet, "retrieval", "embedder", 3).await?;

    assert_eq!(wait_for(&owner, &chat).await.reason(), Reason::IndexFailed);
    assert_eq!(owner.find("cursed").await?, ["a cursed message"]);
    let status = tenant.operator.get_index_status(&tenant.name).await?;
    assert_eq!((status.failed_count, status.pending_vector_count), (3, 0));
    let counts_as_failed = async |count| {
        let has_count =
            async || Ok((tenant.operator.get_index_status(&tenant.name).await?.failed_count == count).then_some(()));
        eventually(&format!("{count} count as failed"), has_count).await
    };
    owner.delete_conversation(&deleted).await?;
    counts_as_failed(2).await?;
    provider.api.answer(|seen| embeddings(seen).to_string());
    owner.say(&continued, "and on").await?;
    counts_as_failed(1).await?;
    wait_for(&owner, &continued).await?;
    assert_eq!(tenant.operator.retry_index(&tenant.name).await?.retried_count, 1);
    wait_for(&owner, &chat).await?;

    fleet.poison("INSERT ON retrieval.passages", "true").await?;
    owner.say(&chat, "second").await?;
    hurry(&fleet, "journal", "retrieval", 1).await?;
    fleet.cure().await?;
    owner.say(&chat, "third").await?;
    wait_for(&owner, &chat).await?;
    counts_as_failed(0).await
}

#[tokio::test]
async fn a_document_whose_object_is_refused_ends_as_failed_and_is_tried_again_after_an_hour() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.admin();
    fleet.stop(RETRIEVAL).await?;
    let item = owner.upload_item(header(Kind::Document, "note.txt"), &b"ferry times"[..]).await?;
    // A link to itself can be neither read nor examined.
    let objects = fleet.dir().join("objects");
    let mut paths = tree::paths(&objects)?.into_iter().map(|path| objects.join(path));
    let object = paths.find(|path| fs::read(path).is_ok_and(|bytes| bytes == b"ferry times")).unwrap();
    fs::remove_file(&object).and(std::os::unix::fs::symlink(&object, &object))?;
    fleet.start(RETRIEVAL).await?;

    hurry(&fleet, "journal", "documents", 1).await?;
    assert_eq!(version(&owner.settled(&item).await?).index_failure(), pb::IndexFailure::GivenUp);

    fs::remove_file(&object).and(fs::write(&object, "ferry times"))?;
    fleet.sql("UPDATE journal.outbox SET due_time = due_time - interval '1 hour' WHERE consumer = 'documents'").await?;
    let is_indexed =
        async || Ok((version(&owner.settled(&item).await?).index_state() == pb::IndexState::Indexed).then_some(()));
    eventually("it is indexed", is_indexed).await
}

#[tokio::test]
async fn a_job_that_fails_in_every_round_is_shown_until_it_works_again() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, STATUS).await?;
    let status = fleet.status_of(JOURNAL)?;

    fleet.sql("ALTER FUNCTION journal.tenants_with_due_tasks RENAME TO hidden").await?;
    status.reaches("custody_job_failing_items", &["scheduler"], |items| items == 1.0).await?;
    assert!(fleet.doctor().await?.of("journal jobs").starts_with("failed: the job `scheduler` fails in every round"));

    fleet.sql("ALTER FUNCTION journal.hidden RENAME TO tenants_with_due_tasks").await?;
    status.reaches("custody_job_failing_items", &["scheduler"], |items| items == 0.0).await.map(drop)
}

#[tokio::test]
async fn an_erasure_and_an_audit_event_that_keep_failing_are_shown_and_never_given_up() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let other = fleet.new_tenant().await?;
    for one in [&tenant, &other] {
        let leaver = one.member("leaver");
        leaver.searchable(&leaver.chat(&["words"]).await?).await?;
    }
    let plan = tenant.plan(order::subject("leaver")).await?;
    fleet.poison("INSERT ON retrieval.erased", &format!("NEW.tenant_id = '{}'", tenant.id)).await?;
    let refused = format!("NEW.tenant_id = '{}' AND NEW.action = {}", tenant.id, Action::ConversationDelete as i32);
    fleet.poison("INSERT ON audit.events", &refused).await?;
    tenant.admin().delete_conversation(&tenant.admin().chat(&[]).await?).await?;

    let (erased, mended) = tokio::join!(tenant.apply(&plan), async {
        hurry(&fleet, "journal", "parcels.retrieval", 1).await?;
        hurry(&fleet, "journal", "audit", 1).await?;
        other.erase(order::subject("leaver")).await?;
        let report = fleet.doctor().await?;
        assert_eq!(report.failures(), ["journal lag.audit", "journal lag.parcels.retrieval"]);
        assert!(report.of("journal lag.audit").contains("tries again each minute"), "{report:?}");
        assert_eq!(
            fleet.select("SELECT id FROM journal.outbox WHERE available_at > now() + interval '1m'").await?,
            [""; 0]
        );
        fleet.cure().await?;
        fleet.sql("UPDATE journal.outbox SET available_at = now() WHERE failures > 0").await
    });

    mended?;
    assert_eq!(erased?.state(), pb::OrderState::Complete);
    tenant.events(ListEventsRequest { action: Action::ConversationDelete.into(), ..Default::default() }, 1).await?;
    Ok(())
}

#[tokio::test]
async fn a_task_that_cannot_be_scheduled_holds_up_no_other_and_doctor_shows_it() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, STATUS).await?;
    let room @ run::Room { owner, chat, .. } = &run::Room::new(&fleet).await?;
    let cursed = owner.create_task(run::task(chat)).await?.id;
    let sound = owner.create_task(run::task(chat)).await?.id;
    fleet.poison("INSERT ON journal.occurrences", &format!("NEW.task_id = '{cursed}'")).await?;

    fleet.sql("UPDATE journal.tasks SET next_time = now()").await?;

    room.occurrences(&sound, 1).await?;
    fleet.status_of(JOURNAL)?.reaches("custody_job_failing_items", &["scheduler"], |items| items == 1.0).await?;
    assert!(fleet.doctor().await?.of("journal jobs").starts_with("failed: the job `scheduler` keeps failing for 1"));
    fleet.cure().await?;
    room.occurrences(&cursed, 1).await?;
    fleet.until_doctor_passes().await
}

#[tokio::test]
async fn more_failing_tasks_than_the_scheduler_looks_at_hide_no_other_tenants_task() -> Result<()> {
    let fleet = Fleet::own().await?;
    let troubled = run::Room::new(&fleet).await?;
    let room = run::Room::new(&fleet).await?;
    let cursed = troubled.owner.create_task(run::task(&troubled.chat)).await?.id;
    let sound = room.owner.create_task(run::task(&room.chat)).await?.id;
    fleet.poison("INSERT ON journal.occurrences", &format!("NEW.task_id <> '{sound}'")).await?;

    let copies = format!(
        "INSERT INTO journal.tasks
         SELECT copy.* FROM journal.tasks, generate_series(1, 1010) AS n,
                jsonb_populate_record(tasks, jsonb_build_object('id', md5(n::text), 'next_time', now() - interval '1s')) AS copy
         WHERE tasks.id = '{cursed}';
         UPDATE journal.tasks SET next_time = now() WHERE id = '{sound}'"
    );
    fleet.sql(&copies).await?;

    room.occurrences(&sound, 1).await?;
    // The failing tasks are still due.
    assert!(fleet.select("SELECT journal.tenants_with_due_tasks('{}')").await?.contains(&troubled.tenant.id));
    assert_eq!(fleet.select("SELECT journal.tenants_with_expired_runs('{}')").await?, [""; 0]);
    Ok(())
}
