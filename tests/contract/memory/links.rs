use custody_tests::{memory::*, *};
use futures::TryStreamExt;

async fn reached(memories: &Memories, from: &Memory, depth: i32) -> custody_client::Result<String> {
    let related =
        memories.related(rpb::RecallRelatedMemoriesRequest { memory_id: from.id.clone(), depth, ..Default::default() });
    let mut found =
        Vec::from_iter(related.await?.into_iter().map(|one| format!("{}{}", one.depth, one.memory.unwrap().text)));
    found.sort();
    Ok(found.join(" "))
}

#[tokio::test]
async fn recall_follows_links_both_ways_to_its_depth_and_not_through_what_has_expired() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let [a, b, c, d, e] = memories.add(["a", "b", "c", "d", "e"]).await?;
    for (from, to) in [(&a, &b), (&c, &a), (&b, &c), (&c, &d), (&d, &e)] {
        memories.link(rpb::MemoryLink { r#type: LinkType::Causes.into(), ..link(from, to) }).await?;
    }

    assert_eq!([reached(&memories, &a, 1).await?, reached(&memories, &a, 0).await?], ["1b 1c", "1b 1c 2d"]);
    assert_eq!(reached(&memories, &a, 5).await?, "1b 1c 2d 3e");
    assert_eq!(reached(&memories, &a, 6).await.refusal().metadata("field"), Some("depth"));
    let asked = |limit, kind: LinkType| rpb::RecallRelatedMemoriesRequest {
        memory_id: a.id.clone(),
        limit,
        types: vec![kind.into()],
        ..Default::default()
    };
    assert_eq!(
        (
            memories.related(asked(1, LinkType::Causes)).await?.len(),
            memories.related(asked(9, LinkType::Supports)).await?.len()
        ),
        (1, 0)
    );

    memories.update(Memory { expire_time: days_ago(1.0), ..d }, &["expire_time"]).await?;
    assert_eq!(
        (reached(&memories, &a, 5).await?, memories.links(None).try_collect::<Vec<_>>().await?.len()),
        ("1b 1c".into(), 3)
    );
    assert!(!memories.unlink(link(&a, &b)).await?);
    assert!(memories.unlink(rpb::MemoryLink { r#type: LinkType::Causes.into(), ..link(&a, &b) }).await?);
    assert_eq!(reached(&memories, &a, 5).await?, "1c 2b");
    Ok(())
}

#[tokio::test]
async fn both_ends_of_a_link_are_checked_for_scope_when_it_is_made_read_followed_or_removed() -> Result<()> {
    let project @ Project { memories, .. } = &Project::shared().await?;
    let other = project.another().await?;
    let [a, b] = memories.add(["a", "b"]).await?;
    let [foreign] = other.add(["foreign"]).await?;
    memories.link(link(&a, &b)).await.and(memories.link(link(&b, &a)).await)?;

    for scope in [memories, &other] {
        for across in [link(&a, &foreign), link(&foreign, &a)] {
            assert_eq!(scope.link(across).await.reason(), Reason::MemoryNotFound);
        }
    }
    assert_eq!(memories.link(link(&a, &a)).await.reason(), Reason::FieldInvalid);
    assert_eq!(
        [other.links(Some(&a.id)).try_next().await.reason(), reached(&other, &a, 1).await.reason()],
        [Reason::MemoryNotFound; 2]
    );
    assert!(!other.unlink(link(&a, &b)).await? && other.links(None).try_next().await?.is_none());
    assert_eq!(memories.links(Some(&b.id)).try_collect::<Vec<_>>().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn similar_memories_are_linked_once_the_owner_asks_for_it_and_only_in_their_scope() -> Result<()> {
    let project @ Project { memories, tenant, .. } = &Project::shared().await?;
    let texts =
        ["The deploy failed because the disk was full.", "Lunch is at noon.", "A full disk made the deployment fail."];
    let other = project.another().await?;
    memories.configure(|settings| settings.link_similarity = 0.7).await?;
    other.add(texts).await?;

    let [disk, _, again] = memories.add(texts).await?;

    tenant.indexed().await?;
    let links: Vec<_> = memories.links(None).try_collect().await?;
    assert!(
        links.len() == 1 && links[0].similarity.is_some_and(|similarity| (0.7..1.0).contains(&similarity)),
        "{links:?}"
    );
    assert_eq!(
        (reached(memories, &disk, 1).await?, other.links(None).try_next().await?),
        (format!("1{}", again.text), None)
    );
    memories.update(Memory { text: "Cats purr.".into(), ..again }, &["text"]).await?;
    tenant.indexed().await?;
    assert_eq!(memories.links(None).try_next().await?, None);
    Ok(())
}
