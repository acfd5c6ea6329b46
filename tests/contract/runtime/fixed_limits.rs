//! The limits that no setting changes, at their values and one over.

use custody_tests::{
    desk::{Desk, bearer},
    library::Shelves,
    memory::{Memory, from_entry, note},
    run::Room,
    *,
};

use super::{limits::each, pocket};

/// The fixed limits, each with its value and words of its refusal.
const LIMITS: [(&str, usize, &str); 36] = [
    ("a message's parts", 1000, "parts must be at most 1,000"),
    ("an entry's external id", 1024, "external_id must be at most 1,024 bytes"),
    ("an entry's pairs", 64, "at most 64 pairs"),
    ("an entry's metadata", 8192, "8 KiB together"),
    ("a streamed answer's external id", 1024, "external_id must be at most 1,024 bytes"),
    ("a conversation's external id", 1024, "external_id must be at most 1,024 bytes"),
    ("a conversation's pairs", 64, "at most 64 pairs"),
    ("a conversation's metadata", 8192, "8 KiB together"),
    ("the words of a title filter", 16, "at most 16 words"),
    ("a space's name", 1024, "name must be at most 1,024 bytes"),
    ("a record's key", 1024, "key must be at most 1,024 bytes"),
    ("a rating's comment", 8192, "comment must be at most 8 KiB"),
    ("a message's attachments", 32, "attachments must be at most 32"),
    ("a step's references", 32, "references must be at most 32"),
    ("an event's references", 64, "references must be at most 64"),
    ("a memory's tags", 32, "tags must be at most 32"),
    ("a tag", 128, "1 to 128 bytes"),
    ("a memory's pairs", 64, "at most 64 pairs"),
    ("a memory's metadata", 8192, "8 KiB together"),
    ("a memory's sources", 128, "source_entries must be at most 128"),
    ("a rule", 2048, "to 2 KiB"),
    ("a scope's rules", 100, "has 100 rules"),
    ("a preference's key", 128, "key must be at most 128"),
    ("an order's reference", 128, "reference must be at most 128"),
    ("an erasure's entries", 1000, "from 1 to 1,000"),
    ("a tenant's holds", 1000, "has 1,000 holds"),
    ("patterns", 32, "at most 32"),
    ("a pattern's name", 32, "1 to 32 lower-case"),
    ("allowed values", 1000, "at most 1000"),
    ("an allowed value", 1024, "1 to 1024 bytes"),
    ("roots", 32, "32"),
    ("a root", 1024, "1024"),
    ("a clean-up of memories", 10_000, "max_delete"),
    ("a token", 8192, "to 8 KiB"),
    ("a binding's paths", 64, "paths"),
    ("a binding's path", 1024, "paths"),
];

#[tokio::test]
async fn each_fixed_limit_takes_its_value_and_refuses_one_more() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let mut faults = Vec::new();
    for (name, value, words) in LIMITS {
        faults.extend(reach(fleet, name, value).await.err().map(|error| format!("{name} at {value}: {error:#}")));
        match reach(fleet, name, value + 1).await {
            Err(error) if format!("{error:#}").contains(words) => {}
            outcome => faults.push(format!("{name} over {value}: {outcome:?}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// Makes the call that uses `size` of the named limit, in a new tenant.
async fn reach(fleet: &Fleet, name: &str, size: usize) -> Result<()> {
    let room = Room::new(fleet).await?;
    let Room { tenant, owner, chat, .. } = &room;
    let text = "x".repeat(size);
    let project = owner.create_project("Launch").await?.id;
    let governance = tenant.governance();
    // Distinct, and of letters alone.
    let words = (0..size).map(|at| String::from_iter(format!("{at:04}").bytes().map(|digit| char::from(digit + 49))));
    let paths = || Vec::from_iter(words.clone().map(|word| format!("/{word}")));
    let save = async |memory| owner.own_memories().save(memory).await;
    let rule = async |name: &str, text| {
        owner.put_agent_rule(work::Scope::ProjectId(project.clone()), work::rule(name, text)).await
    };
    let pattern = |name| pb::RedactionPattern { name, expression: "TK-[0-9]{6}".into() };
    let bind = async |paths| {
        let binding = desk::bpb::Binding { paths, ..api::Api::start(fleet).await?.binding("model") };
        anyhow::Ok(tenant.operator.put_binding(&tenant.name, binding, None).await?)
    };
    let pairs = || words.clone().map(|word| (word, "a".to_owned())).collect();
    let one_pair = || [("k".to_owned(), "x".repeat(size - 1))].into();
    let create = async |external_id, metadata| {
        owner
            .get_or_create_conversation(pb::CreateConversationRequest { external_id, metadata, ..Default::default() })
            .await
    };
    match name {
        "a message's parts" => _ = owner.append(chat, [pocket::answer(vec![pocket::text("a"); size])]).await?,
        "an entry's external id" => {
            _ = owner.append(chat, [pb::Entry { external_id: text, ..entry::message("a") }]).await?
        }
        "an entry's pairs" => _ = owner.append(chat, [pb::Entry { metadata: pairs(), ..entry::message("a") }]).await?,
        "an entry's metadata" => {
            _ = owner.append(chat, [pb::Entry { metadata: one_pair(), ..entry::message("a") }]).await?
        }
        "a streamed answer's external id" => owner.stream_answer(chat, &text, futures::stream::empty()).await?,
        "a conversation's external id" => _ = create(text, Default::default()).await?,
        "a conversation's pairs" => _ = create(String::new(), pairs()).await?,
        "a conversation's metadata" => _ = create(String::new(), one_pair()).await?,
        "the words of a title filter" => {
            let title_words = Vec::from_iter(words).join(" ");
            work::all(owner.find_conversations(pb::ListConversationsRequest { title_words, ..Default::default() }))
                .await?;
        }
        "a space's name" => {
            let space = Some(pb::StateSpace { name: text, ..pocket::space(chat) });
            owner.write_state(pb::WriteStateRequest { space, ..pocket::write(chat, [state::put("a", "a")]) }).await?;
        }
        "a record's key" => _ = owner.write_state(pocket::write(chat, [state::put(&text, "a")])).await?,
        "a rating's comment" => {
            let answer = pocket::Pocket::fill(owner, chat).await?.answer;
            owner.rate_answer(chat, answer, pb::Verdict::Bad, &text).await?;
        }
        "a message's attachments" => {
            let attachments = vec![run::resource(run::Kind::Artifact, &owner.artifact("a", "a").await?.id); size];
            let message = pb::Message { role: pb::MessageRole::User.into(), attachments, ..Default::default() };
            owner.append(chat, [entry::of(pb::entry::Content::Message(message))]).await?;
        }
        "a step's references" => {
            let pointer = run::pointer(chat, &owner.read(chat).await?[0]);
            room.turn(&[]).await?.record_steps(vec![run::step(vec![pointer; size])]).await?;
        }
        "an event's references" => {
            owner.add_pointer(&project, library::Pointee::ConversationId(chat.clone())).await?;
            owner.work_on(&project).log(vec![work::checkpoint("a", vec![work::entry_of(chat, 1); size])]).await?;
        }
        "a memory's tags" => _ = save(Memory { tags: words.collect(), ..note("a") }).await?,
        "a tag" => _ = save(Memory { tags: vec![text], ..note("a") }).await?,
        "a memory's pairs" => {
            _ = save(Memory { metadata: words.map(|word| (word, "a".into())).collect(), ..note("a") }).await?
        }
        "a memory's metadata" => {
            _ = save(Memory { metadata: [("k".into(), text[1..].into())].into(), ..note("a") }).await?
        }
        "a memory's sources" => {
            owner.append(chat, vec![entry::message("a"); size]).await?;
            let source_entries = (1..=size as i64).flat_map(|at| from_entry("a", chat, at).source_entries).collect();
            save(Memory { source_entries, ..note("a") }).await?;
        }
        "a rule" => _ = rule("a", &text).await?,
        "a scope's rules" => each(size, async |at| rule(&format!("rule {at}"), "a").await).await?,
        "a preference's key" => owner.set_preference(&text, Some("a")).await?,
        "an order's reference" => _ = governance.plan_erasure(order::conversation(chat), &text).await?,
        "an erasure's entries" => {
            owner.append(chat, vec![entry::message("a"); size - 1]).await?;
            let conversation_id = chat.clone();
            let sequences = (1..=size as i64).collect();
            let chosen = pb::ChosenEntries { conversation_id, sequences, entry_ids: Vec::new() };
            governance.plan_erasure(order::Target::Entries(chosen), "").await?;
        }
        "a tenant's holds" => {
            let first = governance.place_hold(order::conversation(chat), "").await?.id;
            let copies = format!(
                "INSERT INTO journal.holds (tenant_id, target, held_id, reference)
                 SELECT tenant_id, target, held_id, '' FROM journal.holds, generate_series(3, {size}) WHERE id = '{first}'"
            );
            fleet.sql(&copies).await?;
            governance.place_hold(order::conversation(chat), "").await?;
        }
        "patterns" => {
            _ = crate::redaction::change(tenant, |policy| policy.patterns = words.map(pattern).collect()).await?
        }
        "a pattern's name" => {
            _ = crate::redaction::change(tenant, |policy| policy.patterns = vec![pattern(text)]).await?
        }
        "allowed values" => {
            _ = crate::redaction::change(tenant, |policy| policy.allowed_values = words.collect()).await?
        }
        "an allowed value" => _ = crate::redaction::change(tenant, |policy| policy.allowed_values = vec![text]).await?,
        "roots" => _ = owner.set_project_roots(&project, paths()).await?,
        "a root" => _ = owner.set_project_roots(&project, vec![format!("/{}", &text[1..])]).await?,
        "a clean-up of memories" => _ = owner.project_memories(&project).clean_up(false, Some(size as i32)).await?,
        "a token" => _ = Desk::new(fleet).await?.remember(bearer(&text)).await?,
        "a binding's paths" => _ = bind(paths()).await?,
        "a binding's path" => _ = bind(vec![format!("/{}", &text[1..])]).await?,
        _ => unreachable!("{name}"),
    }
    Ok(())
}
