//! What came from something goes with it, wherever two features meet.

use custody_tests::{
    library::{Shelves, query},
    memory::{Memory, Notes, Project, State, from_entry, note},
    order::*,
    run::{Kind, Read, Room, Write, allow},
    work::{Cited, all, checkpoint, entry_of, logged},
    *,
};

fn told(text: &str) -> pb::CompleteRunRequest {
    pb::CompleteRunRequest { notification_text: text.into(), ..Default::default() }
}

async fn until_gone(fleet: &Fleet, tenant: &Tenant, word: &str) -> Result<()> {
    eventually("it goes", async || Ok((!fleet.dump(&tenant.id).await?.holds(word)).then_some(()))).await
}

#[tokio::test]
async fn a_notification_that_quotes_a_lost_document_stays_withheld_and_goes_with_it_or_its_owner() -> Result<()> {
    for erases_owner in [false, true] {
        let room @ Room { fleet, tenant, owner, chat, .. } = &Room::shared().await?;
        let author = tenant.member("author");
        let document = author.document("pay.txt", "the quokka's salary").await?;
        author.share_item(&document.id, library::member("owner")).await?;
        let claim = room
            .run_task(pb::Task { grant: run::grant(chat, &[allow(Kind::Library, "", &[Read])]), ..run::task(chat) })
            .await?;
        let found = claim.member().found(query("salary")).await?;
        claim.complete(told(&found[0])).await?;
        let shown = async || {
            anyhow::Ok(Vec::from_iter(
                all(owner.list_notifications(false)).await?.into_iter().map(|one| (one.text, one.withheld)),
            ))
        };
        assert_eq!(shown().await?, [("the quokka's salary".to_owned(), false)]);

        author.unshare_item(&document.id, library::member("owner")).await?;
        tenant.retain(|policy| policy.runs = days(1)).await?;
        fleet
            .sql(&format!(
                "UPDATE journal.runs SET end_time = now() - interval '2 days' WHERE tenant_id = '{}'",
                tenant.id
            ))
            .await?;
        assert_eq!(count(&tenant.clean_up().await?.done, "runs", Fate::Removed), 1);
        assert_eq!(shown().await?, [(String::new(), true)]);
        assert!(!export(owner).await?.contains("quokka"));

        tenant.erase(if erases_owner { subject("author") } else { Target::ItemId(document.id) }).await?;
        assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    }
    Ok(())
}

#[tokio::test]
async fn a_notification_or_a_summary_with_no_record_is_withheld() -> Result<()> {
    let room @ Room { fleet, tenant, owner, chat, .. } = &Room::shared().await?;
    owner.append(chat, [entry::summary("a summary", 1, 1)]).await?;
    room.run_task(run::task(chat)).await?.complete(told("a notification")).await?;
    let shown = async || {
        anyhow::Ok([all(owner.list_notifications(false)).await?.remove(0).text, owner.texts(chat).await?.remove(1)])
    };
    assert_eq!(shown().await?, ["a notification", "a summary"]);

    fleet.sql(&format!("DELETE FROM journal.origins WHERE tenant_id = '{}'", tenant.id)).await?;

    assert_eq!(shown().await?, ["", ""]);
    Ok(())
}

#[tokio::test]
async fn what_a_worker_wrote_goes_with_its_chat_an_entry_a_guest_or_a_file_that_it_read() -> Result<()> {
    for cause in ["chat", "entry", "guest", "file", "retraction"] {
        let room @ Room { fleet, tenant, owner, chat, .. } = &Room::shared().await?;
        let guest = room.join("guest", Role::Contributor).await?;
        let project = owner.create_project("Launch").await?.id;
        let file = owner.artifact("plan.txt", "a plan").await?;
        owner.attach(chat, &file).await?;
        guest.say(chat, "my pet").await?;
        let claim = room.turn(&[allow(Kind::Memories, &project, &[Read, Write])]).await?;
        let work = claim.member().work_on(&project).in_conversation(chat);
        work.memories().save(note("a wombat, from before the file was read")).await?;
        claim.member().content(&file.id).await?;
        work.memories().save(note("a quokka")).await?;
        work.log(vec![work::event(work::Kind::Decision, "a quokka")]).await?;
        work.record(work::tried("deploy", true, "a quokka")).await?;
        work.cache(work::file("a.rs", "a quokka")).await?;
        claim.member().append(chat, [entry::summary("a quokka", 1, 3)]).await?;
        claim.complete(Default::default()).await?;
        tenant.indexed().await?;
        let memories = owner.project_memories(&project);
        assert_eq!(memories.all(State::Active).await?.len(), 3);

        match cause {
            "chat" => drop(tenant.erase(conversation(chat)).await?),
            "entry" => drop(tenant.erase(entries(chat, &[3])).await?),
            "guest" => drop(tenant.erase(subject("guest")).await?),
            "file" => drop(tenant.erase(Target::ItemId(file.id)).await?),
            _ => {
                guest.append(chat, [entry::retraction(3)]).await?;
                assert_eq!(owner.texts(chat).await?[3], "");
                // A retraction hides a summary, as it does the entry.
                tenant.erase(entries(chat, &[4])).await?;
                until_gone(fleet, tenant, "quokka").await?;
            }
        }

        assert!(!fleet.dump(&tenant.id).await?.holds("quokka"), "{cause}");
        assert_eq!(memories.all(State::Active).await?.len(), usize::from(cause == "file"), "{cause}");
    }
    Ok(())
}

#[tokio::test]
async fn a_claim_that_may_have_read_what_is_gone_derives_nothing_and_the_next_claim_does() -> Result<()> {
    let room @ Room { fleet, tenant, owner, chat, .. } = &Room::shared().await?;
    let project = owner.create_project("Launch").await?.id;
    let task =
        pb::Task { grant: run::grant(chat, &[allow(Kind::Memories, &project, &[Read, Write])]), ..run::task(chat) };
    owner.say(chat, "my pet").await?;
    let stale = room.run_task(task.clone()).await?;

    tenant.erase(entries(chat, &[2])).await?;

    let work = stale.member().work_on(&project).in_conversation(chat);
    let refused = [
        work.memories().save(note("a quokka")).await.reason(),
        work.log(vec![work::event(work::Kind::Decision, "a quokka")]).await.reason(),
        work.record(work::tried("deploy", true, "a quokka")).await.reason(),
        work.cache(work::file("a.rs", "a quokka")).await.reason(),
        stale.member().append(chat, [entry::summary("a quokka", 1, 2)]).await.reason(),
    ];
    assert_eq!(refused, [Reason::SourceWithdrawn; 5]);
    stale.complete(told("a quokka")).await?;
    assert!(all(owner.list_notifications(false)).await?[0].withheld);
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));

    let fresh = room.run_task(task).await?;
    fresh.member().project_memories(&project).save(note("a wombat")).await?;
    fresh.member().append(chat, [entry::summary("a wombat", 1, 2)]).await?;
    Ok(())
}

#[tokio::test]
async fn a_memory_from_a_chat_that_was_cleaned_up_still_goes_with_its_author_the_chat_or_the_entry() -> Result<()> {
    for cause in ["author", "chat", "entry"] {
        let fleet = Fleet::shared().await?;
        let project @ Project { tenant, owner, memories, .. } = &Project::shared().await?;
        let theirs = project.joined_by("author").await?;
        let chat = owner.chat_with("author", Role::Contributor, &["hello"]).await?;
        tenant.member("author").say(&chat, "my pet").await?;
        let candidate = memories.save(from_entry("a quokka", &chat, 2)).await?;
        theirs.review(vec![candidate.id], memory::Verdict::Approve).await?;
        tenant.retain(|policy| policy.conversations = days(1)).await?;
        fleet
            .sql(&format!(
                "UPDATE journal.conversations SET update_time = now() - interval '2 days' WHERE id = '{chat}'"
            ))
            .await?;
        assert_eq!(count(&tenant.clean_up().await?.done, "conversations", Fate::Removed), 1);
        assert_eq!(Notes::texts(memories, State::Active).await?, ["a quokka"]);

        let target = match cause {
            "author" => subject("author"),
            "chat" => conversation(&chat),
            _ => entries(&chat, &[2]),
        };
        let order = tenant.erase(target).await?;

        assert_eq!(
            [&order.planned, &order.done].map(|counts| count(counts, "memories", Fate::Removed)),
            [1, 1],
            "{cause}"
        );
        assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    }
    Ok(())
}

#[tokio::test]
async fn an_event_goes_with_the_entry_the_memory_or_the_event_that_it_cites_and_takes_what_came_from_it() -> Result<()>
{
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, memories, .. } = &Project::shared().await?;
    let chat = owner.chat(&["my pet", "the weather"]).await?;
    let work = project.work();
    project.point_to(&chat).await?;
    let memory = memories.save(from_entry("a quokka", &chat, 1)).await?;
    let decision = |text, cited| work::Event { kind: work::Kind::Decision.into(), ..checkpoint(text, [cited]) };
    for cited in [entry_of(&chat, 1), Cited::MemoryId(memory.id), Cited::EventSequence(1)] {
        work.log(vec![decision("a quokka", cited)]).await?;
        work.distill().await?;
    }
    work.record(memory::rpb::Experience { event_sequences: vec![2], ..work::tried("deploy", true, "a quokka") })
        .await?;
    work.review(&all(work.beliefs()).await?[0].id, memory::Verdict::Approve).await?;
    work.log(vec![decision("a wombat", entry_of(&chat, 2))]).await?;

    tenant.erase(entries(&chat, &[1])).await?;

    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    assert_eq!(logged(&work).await?, ["a wombat"]);
    let late = memory::rpb::Experience { event_sequences: vec![1], ..work::tried("deploy", true, "a quokka") };
    assert_eq!(work.record(late).await.reason(), Reason::ReferenceMissing);
    Ok(())
}

#[tokio::test]
async fn a_retraction_hides_the_summaries_that_could_repeat_it_and_no_other() -> Result<()> {
    let Project { tenant: _, owner, memories, .. } = &Project::shared().await?;
    let chat = owner.chat(&["one", "two", "three"]).await?;
    owner
        .append(&chat, [entry::summary("first", 1, 1), entry::summary("second", 2, 2), entry::summary("third", 3, 3)])
        .await?;
    memories.save(from_entry("from the third", &chat, 6)).await?;

    owner.append(&chat, [entry::retraction(2)]).await?;

    assert_eq!(owner.texts(&chat).await?, ["one", "", "three", "first", "", "", ""]);
    assert_eq!(memories.save(from_entry("late", &chat, 5)).await.reason(), Reason::ReferenceMissing);
    eventually("the memory goes", async || Ok(memories.all(State::Active).await?.is_empty().then_some(()))).await?;
    assert_eq!(owner.append(&chat, [entry::summary("stale", 1, 3)]).await.reason(), Reason::EarlierEntryMissing);
    owner.append(&chat, [entry::summary_at("fresh", 1, 3, 7)]).await?;
    assert_eq!(owner.texts(&chat).await?[7], "fresh");
    Ok(())
}

#[tokio::test]
async fn an_erased_entry_comes_back_by_no_import_late_result_or_stale_summary() -> Result<()> {
    let Room { fleet, tenant, owner, chat, .. } = &Room::shared().await?;
    let keyed = |key: &str, entry| pb::Entry { import_key: key.into(), ..entry };
    let import = [
        keyed("a", entry::message("a quokka")),
        keyed("b", entry::call("call", "a quokka")),
        keyed("c", entry::message("stays")),
    ];
    owner.append(chat, import.clone()).await?;
    tenant.erase(entries(chat, &[2, 3])).await?;
    fleet
        .sql(&format!("UPDATE journal.conversations SET blank_time = now() - interval '1 year' WHERE id = '{chat}'"))
        .await?;

    assert_eq!(owner.append(chat, import).await?.head, 4);
    assert_eq!(owner.append(chat, [entry::result("call", "a quokka")]).await.reason(), Reason::EarlierEntryMissing);
    assert_eq!(
        owner
            .append(chat, [keyed("d", entry::result("call", "a quokka")), keyed("e", entry::message("new"))])
            .await?
            .head,
        5
    );
    assert_eq!(owner.append(chat, [entry::summary("a quokka", 1, 4)]).await.reason(), Reason::EarlierEntryMissing);

    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    owner.append(chat, [entry::summary("of what came before", 1, 1), entry::summary_at("read again", 1, 4, 5)]).await?;
    Ok(())
}

#[tokio::test]
async fn no_text_is_in_the_planners_statistics() -> Result<()> {
    let fleet = &Fleet::own().await?;
    let Project { owner, memories, .. } = &Project::new(fleet).await?;
    let chat = owner.chat(&["a quokka"; 20]).await?;
    memories
        .save_all(vec![Memory { title: "quokka".into(), tags: vec!["quokka".into()], ..note("a quokka") }; 20])
        .await?;
    owner.searchable(&chat).await?;

    fleet.sql("ANALYZE").await?;

    assert_eq!(fleet.sampled_words().await?, [""; 0]);
    let samples = fleet.select("SELECT s FROM pg_stats s WHERE schemaname IN ('journal', 'retrieval')").await?.concat();
    assert!(samples.contains(&chat) && !samples.contains("quokka") && !samples.contains(&hex::encode("quokka")));
    Ok(())
}

#[tokio::test]
async fn what_came_from_an_earlier_version_stays_withheld_under_a_new_share_and_goes_with_its_author() -> Result<()> {
    let room @ Room { fleet, tenant, owner, chat, .. } = &Room::shared().await?;
    let author = tenant.member("author");
    let document = author.document("pay.txt", "the quokka's salary").await?;
    author.share_item(&document.id, library::member("owner")).await?;
    let allowed = [allow(Kind::Library, "", &[Read]), allow(Kind::Memories, "", &[Read, Write])];
    let claim = room.run_task(pb::Task { grant: run::grant(chat, &allowed), ..run::task(chat) }).await?;
    let found = claim.member().found(query("salary")).await?;
    claim.member().own_memories().save(memory::note(&found[0])).await?;
    claim.complete(told(&found[0])).await?;
    let shown = async || {
        let notifications = all(owner.list_notifications(false)).await?;
        let memories = owner.own_memories().all(memory::State::Active).await?;
        anyhow::Ok(
            [format!("{notifications:?}"), format!("{memories:?}"), export(owner).await?]
                .map(|text| text.contains("quokka")),
        )
    };
    assert_eq!(shown().await?, [true; 3]);

    author.unshare_item(&document.id, library::member("owner")).await?;
    author.settled(&author.replace(&document, "nothing").await?).await?;
    author.share_item(&document.id, library::member("owner")).await?;
    assert_eq!(shown().await?, [false; 3]);

    tenant.set_suspended("author", true).await?;
    assert_eq!(tenant.governance().pass_ownership("author", "owner", &[]).await?, [document.id]);
    tenant.erase(subject("author")).await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}
