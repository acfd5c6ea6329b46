use custody_tests::{
    memory::{Memory, MemoryFilter, Notes, Project, Provider, State, Verdict, from_entry, keyed, note, rpb},
    *,
};
use serde_json::json;

use super::{Bound, try_each};

/// An importance or a similarity is in thousandths.
const BOUNDS: &[Bound] = &[
    ("a title", 1024, 1025, "limits.name_bytes"),
    ("an importance", 1000, 1001, "importance must be from 0 to 1"),
    ("an importance", 0, -1, "importance must be from 0 to 1"),
    ("source memories", 128, 129, "source_memory_ids must be at most 128"),
    ("a key's labels", 64, 65, "at most 64 labels"),
    ("a key's bytes", 8192, 8193, "8 KiB in all"),
    ("searched fields", 32, 33, "searched_fields must be at most 32"),
    ("a searched field", 256, 257, "each of 1 to 256 bytes"),
    ("a ttl's days", 36_500, 36_501, "at most 36,500 days"),
    ("a ttl's days", 1, 0, "ttl must be positive"),
    ("a renewal", 1000, 1001, "limits.batch_entries"),
    ("a filter's ids", 1000, 1001, "memory_ids must be at most 1,000"),
    ("a batch", 1000, 1001, "limits.batch_entries"),
    ("a review", 1000, 1001, "limits.batch_entries"),
    ("a review", 1, 0, "memory_ids is required"),
    ("a merge", 32, 33, "from 2 to 32"),
    ("a merge", 2, 1, "from 2 to 32"),
    ("a link's similarity", 1000, 1001, "link_similarity must be from 0 to 1"),
    ("a link's similarity", 0, -1, "link_similarity must be from 0 to 1"),
    ("a duplicate's similarity", 1000, 1001, "above 0 and at most 1"),
    ("a duplicate's similarity", 1, 0, "above 0 and at most 1"),
    ("a period", 36_500, 36_501, "from 0 to 36,500 days"),
    ("a period", 0, -1, "from 0 to 36,500 days"),
    ("a clean-up", 1, 0, "from 1 to 10,000"),
    ("a report's days", 366, 367, "to 366"),
    ("a brief's budget", 100_000, 100_001, "from 200 to 100,000"),
    ("a brief's budget", 200, 199, "from 200 to 100,000"),
    ("a capability", 64, 65, "from 1 to 64 bytes"),
    ("an experience's texts", 16_384, 16_385, "limits.event_bytes"),
    ("an experience's events", 64, 65, "event_sequences must be at most 64"),
    ("a cached file", 2 << 20, (2 << 20) + 1, "limits.entry_bytes"),
    ("a cached decision", 16_384, 16_385, "limits.event_bytes"),
];

#[tokio::test]
async fn memories_and_continuity_take_each_bound_and_refuse_the_next_value() {
    try_each(BOUNDS, reach).await;
}

/// Makes the call that uses `value` of the named bound, in a new tenant. The fleet has no model, so large batches cost
/// no embedding.
async fn reach(name: &str, value: i64) -> Result<()> {
    let project = Project::new(Fleet::shared_with_vault().await?).await?;
    let Project { owner, memories, .. } = &project;
    let size = value as usize;
    let number = value as i32;
    let share = value as f64 / 1000.0;
    let text = || "x".repeat(size);
    let notes = || Vec::from_iter((0..size).map(|at| note(&format!("note {at}"))));
    let ids = || Vec::from_iter((0..size).map(|_| run::new_id()));
    let chat = owner.chat(&["a"]).await?;
    let in_chat = project.work().in_conversation(&chat);
    let tried = work::tried("deploy", true, "");
    match name {
        "a title" => _ = memories.save(Memory { title: text(), ..note("a") }).await?,
        "an importance" => _ = memories.save(Memory { importance: Some(share), ..note("a") }).await?,
        "source memories" => {
            let source_memory_ids = memories.save_all(notes()).await?;
            memories.save(Memory { source_memory_ids, ..note("a") }).await?;
        }
        "a key's labels" => _ = memories.save(keyed(&vec!["a"; size + 1], "a")).await?,
        "a key's bytes" => _ = memories.save(keyed(&[&text()], "a")).await?,
        "searched fields" => {
            _ = memories.save(Memory { searched_fields: vec!["a".into(); size], ..keyed(&["a"], "a") }).await?
        }
        "a searched field" => _ = memories.save(Memory { searched_fields: vec![text()], ..keyed(&["a"], "a") }).await?,
        "a ttl's days" => _ = memories.save(Memory { ttl: order::days(value as _), ..keyed(&["a"], "a") }).await?,
        "a renewal" => memories.renew(ids()).await?,
        "a filter's ids" => {
            work::all(memories.list(State::Active, MemoryFilter { memory_ids: ids(), ..Default::default() })).await?;
        }
        "a batch" => _ = memories.save_all(notes()).await?,
        "a review" => {
            owner.share_conversation(&chat, "guest", Role::Viewer).await?;
            let guest = project.joined_by("guest").await?;
            let mut ids = Vec::new();
            for batch in vec![from_entry("a", &chat, 1); size].chunks(1000) {
                ids.extend(guest.save_all(batch.to_vec()).await?);
            }
            memories.review(ids, Verdict::Approve).await?;
        }
        "a merge" => {
            memories.save_all(notes()).await?;
            memories.merge(&memories.all(State::Active).await?, "").await?;
        }
        "a link's similarity" => _ = memories.configure(|settings| settings.link_similarity = share).await?,
        "a duplicate's similarity" => _ = work::all(memories.duplicates(Some(share))).await?,
        "a period" => {
            memories.configure(|settings| settings.cleanup.get_or_insert_default().grace_days = Some(number)).await?;
        }
        "a clean-up" => _ = memories.clean_up(false, Some(number)).await?,
        "a report's days" => _ = memories.recall_report(number).await?,
        "a brief's budget" => _ = project.work().brief("", number).await?,
        "a capability" => _ = project.work().record(rpb::Experience { capability: text(), ..tried }).await?,
        "an experience's texts" => {
            let attempt = "x".repeat(size - 2);
            let evidence = "a".into();
            let lesson = "b".into();
            project.work().record(rpb::Experience { attempt, evidence, lesson, ..tried }).await?;
        }
        "an experience's events" => {
            project.work().record(rpb::Experience { event_sequences: (1..=value).collect(), ..tried }).await?;
        }
        "a cached file" => _ = in_chat.cache(work::file("a", &text())).await?,
        "a cached decision" => _ = in_chat.cache(work::cached(rpb::CacheItemKind::Decision, "a", &text())).await?,
        _ => unreachable!("{name}"),
    }
    Ok(())
}

#[tokio::test]
async fn a_provider_may_have_3072_dimensions_and_no_more() {
    let bounds = [("asked for", 3072, 3073, "from 0 to 3,072"), ("given", 3072, 3073, "at most 3,072")];
    try_each(&bounds, serve).await;
}

async fn serve(name: &str, dimensions: i64) -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let provider = Provider::start(fleet, &tenant).await?;
    let answer = json!({ "data": [{ "index": 0, "embedding": vec![1.0; dimensions as usize] }] }).to_string();
    provider.api.answer(move |_| answer.clone());
    provider.serve(&tenant, if name == "given" { 0 } else { dimensions as i32 }).await?;
    Ok(())
}

#[tokio::test]
async fn a_page_of_duplicates_examines_up_to_100_memories_and_gives_five_for_each() -> Result<()> {
    let Project { owner, memories, .. } = &Project::new(Fleet::shared_with_vault().await?).await?;
    memories.clone().allowing_duplicates(true).save_all(vec![note("the same"); 110]).await?;
    for (page_size, pairs) in [(99, 495), (100, 500), (101, 500)] {
        let request = rpb::FindDuplicateMemoriesRequest { scope: memories.scope(), page_size, ..Default::default() };
        let page = owner.curation().find_duplicate_memories(request).await?.into_inner();
        assert_eq!(page.duplicates.len(), pairs, "with a page of {page_size}");
    }
    Ok(())
}
