use custody_tests::{entry::*, memory::*, *};

fn ids(memories: &[Memory]) -> Vec<String> {
    memories.iter().map(|memory| memory.id.clone()).collect()
}

#[tokio::test]
async fn a_memory_from_anothers_words_reaches_the_project_only_when_they_and_the_chats_owner_approve() -> Result<()> {
    let project @ Project { tenant, memories, .. } = &Project::shared().await?;
    let host = project.joined_by("host").await?;
    let author = project.joined_by("author").await?;
    let saver = project.joined_by("saver").await?;
    let chat = tenant.member("host").chat_with("author", Role::Contributor, &[]).await?;
    tenant.member("host").share_conversation(&chat, "saver", Role::Viewer).await?;
    tenant.member("author").say(&chat, "we slip").await?;

    let candidate = saver.save(from_entry("launch slips", &chat, 1)).await?;

    let named = || vec![candidate.id.clone()];
    assert_eq!((candidate.state(), candidate.awaited_ids.len()), (State::Candidate, 2));
    for (published, approver) in [(0, &author), (1, &host)] {
        assert_eq!(approver.texts(State::Candidate).await?, ["launch slips"]);
        assert_eq!(
            [
                memories.find("launch").await?,
                memories.texts(State::Candidate).await?,
                memories.texts(State::Active).await?
            ],
            [[""; 0]; 3]
        );
        assert_eq!(memories.get(&candidate.id).await.reason(), Reason::MemoryNotFound);
        assert!(!memories.delete(&candidate.id).await?);
        for outsider in [memories, &saver] {
            assert_eq!(outsider.review(named(), Verdict::Approve).await.reason(), Reason::MemoryNotFound);
        }
        assert_eq!(saver.update(saver.get(&candidate.id).await?, &["text"]).await.reason(), Reason::MemoryNotFound);
        assert_eq!(
            saver.save(Memory { source_memory_ids: named(), ..note("a") }).await.reason(),
            Reason::MemoryNotFound
        );
        assert_eq!(approver.review(named(), Verdict::Approve).await?, published);
    }
    assert_eq!(memories.find("launch").await?, ["launch slips"]);
    Ok(())
}

#[tokio::test]
async fn two_private_chats_are_drawn_on_by_a_merge_and_neither_owner_sees_the_others_words_before() -> Result<()> {
    let project @ Project { tenant, memories, .. } = &Project::shared().await?;
    let mut owners = Vec::new();
    let mut cited = Vec::new();
    let saver = project.joined_by("saver").await?;
    for name in ["left", "right"] {
        owners.push(project.joined_by(name).await?);
        cited.push(from_entry(name, &tenant.member(name).chat_with("saver", Role::Viewer, &["private"]).await?, 1));
    }
    let source_entries = cited.iter().flat_map(|memory| memory.source_entries.clone()).collect();
    saver.save(Memory { source_entries, ..note("both") }).await?;

    for (owner, cited) in owners.iter().zip(cited) {
        let candidate = saver.save(cited).await?;
        assert_eq!(owner.texts(State::Candidate).await?, [candidate.text]);
        owner.review(vec![candidate.id], Verdict::Approve).await?;
    }

    saver.merge(&saver.all(State::Active).await?, "merged").await?;
    assert_eq!(memories.texts(State::Active).await?, ["merged"]);
    Ok(())
}

#[tokio::test]
async fn a_members_own_memory_of_anothers_words_is_theirs_only_while_they_may_read_those() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let host = tenant.member("host");
    let own = tenant.member("guest").own_memories();
    let chat = host.chat_with("guest", Role::Viewer, &["we slip"]).await?;
    let first = own.save(from_entry("launch slips", &chat, 1)).await?;
    own.save(Memory { source_memory_ids: vec![first.id.clone()], ..note("launch is at risk") }).await?;
    let [plain] = own.add(["launch party"]).await?;
    own.link(link(&plain, &first)).await?;
    let related =
        || own.related(rpb::RecallRelatedMemoriesRequest { memory_id: plain.id.clone(), ..Default::default() });
    assert_eq!((own.find("launch").await?.len(), related().await?.len()), (3, 1));

    host.unshare_conversation(&chat, "guest").await?;

    assert_eq!([own.find("launch").await?, own.texts(State::Active).await?], [["launch party"]; 2]);
    assert_eq!((own.get(&first.id).await.reason(), related().await?.len()), (Reason::MemoryNotFound, 0));
    assert_eq!(futures::TryStreamExt::try_next(&mut own.links(None)).await?, None);
    Ok(())
}

#[tokio::test]
async fn capture_is_off_until_the_owner_turns_it_on_and_then_offers_each_later_message_once() -> Result<()> {
    let project @ Project { tenant, owner, memories, .. } = &Project::shared().await?;
    let colleague = project.joined_by("colleague").await?;
    let long = format!("Mail kim@example.com.\n\n{}", "it goes on, ".repeat(40));
    let chat = owner.chat(&[]).await?;
    let elsewhere = owner.chat(&[]).await?;
    project.point_to(&chat).await?;
    let offered = async |text: &str| {
        owner.append(&chat, [message(text), call("a", text)]).await?;
        owner.say(&elsewhere, text).await?;
        tenant.indexed().await?;
        Result::<_>::Ok(memories.all(State::Candidate).await?)
    };
    assert_eq!(offered("before").await?, []);
    assert_eq!(colleague.configure(|settings| settings.capture = true).await.reason(), Reason::NotTheOwner);
    memories.configure(|settings| settings.capture_transcripts = true).await?;
    assert_eq!(offered("still before").await?, []);

    memories.configure(|settings| (settings.capture, settings.capture_transcripts) = (true, false)).await?;
    let opening = offered(&long).await?.remove(0);
    let whole = long.replace("kim@example.com", "[REDACTED:email]");
    assert_eq!(opening.text, whole[..280]);
    memories.configure(|settings| settings.capture_transcripts = true).await?;
    let both = offered(&long).await?;
    assert_eq!((both.len(), &both[1].text, both[1].source_entries[0].sequence), (2, &whole, 7));
    assert_eq!([colleague.texts(State::Candidate).await?, colleague.find("mail").await?], [[""; 0]; 2]);

    memories.review(ids(&both[..1]), Verdict::Approve).await?;
    memories.review(ids(&both[1..]), Verdict::Reject).await?;
    project.point_to(&elsewhere).await?;
    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;
    assert_eq!((colleague.find("mail").await?, memories.texts(State::Candidate).await?), (vec![opening.text], vec![]));
    Ok(())
}

#[tokio::test]
async fn a_retraction_withdraws_all_that_came_from_the_entry_and_a_deletion_what_was_never_approved() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, memories, .. } = &Project::new(fleet).await?;
    let chat = owner.chat_with("guest", Role::Contributor, &["one", "two"]).await?;
    tenant.member("guest").say(&chat, "three").await?;
    let first = memories.save(from_entry("xylophone", &chat, 1)).await?;
    let derived = memories.save(Memory { source_memory_ids: vec![first.id.clone()], ..note("xylophones") }).await?;
    let derived = memories.supersede(&derived, note("two xylophones")).await?;
    let merged = memories.merge(&[derived, memories.add(["other"]).await?[0].clone()], "").await?;
    memories.supersede(&merged, note("xylophones, and another")).await?;
    owner.own_memories().save(from_entry("xylophone", &chat, 1)).await?;
    memories.save_all(vec![from_entry("published", &chat, 2), from_entry("zither", &chat, 3)]).await?;
    project.another().await?.add(["kept"]).await?;
    let holds = async |word| tenant.indexed().await.and(fleet.dump(&tenant.id).await).map(|dump| dump.holds(word));

    owner.append(&chat, [retraction(1)]).await?;
    assert!(!holds("xylophon").await? && holds("zither").await?);
    assert_eq!(memories.find("other").await?, ["other"]);
    assert_eq!(memories.save(from_entry("again", &chat, 1)).await.reason(), Reason::ReferenceMissing);

    owner.delete_conversation(&chat).await?;
    assert!(!holds("zither").await?);
    assert_eq!(memories.texts(State::Active).await?, ["other", "published"]);
    Ok(())
}
