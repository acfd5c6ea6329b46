use custody_client::ProjectWork;
use custody_tests::{memory::*, work::*, *};
use rpb::{CacheItemKind as Item, FetchCacheItemsRequest as Fetch, fetch_cache_items_request::Selector};

async fn texts(work: &ProjectWork, request: Fetch) -> custody_client::Result<Vec<String>> {
    Ok(work.fetch(request).await?.into_iter().map(|item| item.text).collect())
}

fn by(selector: Selector) -> Fetch {
    Fetch { selector: Some(selector), ..Default::default() }
}

#[tokio::test]
async fn two_paths_that_redact_alike_never_collide_and_no_digest_is_shared_or_returned() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project = Project::shared().await?;
    let chats = [project.owner.chat(&[]).await?, project.owner.chat(&[]).await?];
    let [work, sibling] = chats.each_ref().map(|chat| project.work().in_conversation(chat));
    let paths = ["/home/kim/notes.txt", "/home/lee/notes.txt"];
    let mut returned = vec![work.cache(file(paths[0], "stale")).await?];
    for (work, path, text) in [(&work, paths[0], "first"), (&work, paths[1], "second"), (&sibling, paths[0], "third")] {
        returned.push(work.cache(file(path, text)).await?);
        returned.extend(work.fetch(by_path(path)).await?);
    }

    assert!(returned.iter().all(|item| item.name == "[REDACTED:path]"));
    assert_eq!(
        [texts(&work, by_path(paths[0])).await?, texts(&work, by_path(paths[1])).await?],
        [["first"], ["second"]]
    );
    assert_eq!(texts(&sibling, by_path(paths[1])).await?, [""; 0]);
    assert_eq!(texts(&work, by_path("[REDACTED:path]")).await?, [""; 0]);
    let digests =
        format!("SELECT DISTINCT path_digest FROM retrieval.cache_items WHERE tenant_id = '{}'", project.tenant.id);
    let digests = fleet.select(&digests).await?;
    let dump = fleet.dump(&project.tenant.id).await?;
    assert!(digests.len() == 3 && digests.iter().all(|digest| !format!("{returned:?}").contains(digest)));
    assert!(dump.holds("second") && !dump.holds("stale") && !dump.holds("kim"));
    assert_eq!(texts(&work, by(Selector::ItemId(digests[0].clone()))).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_cache_gives_a_region_the_last_error_and_the_decisions_and_redaction_moves_no_line() -> Result<()> {
    let project = Project::shared().await?;
    let work = project.work().in_conversation(&project.owner.chat(&[]).await?);
    let key = format!("-----BEGIN {0}-----\n{1}\n{1}\n-----END {0}-----", "PRIVATE KEY", "Zq7x".repeat(16));
    let read = work
        .cache(rpb::CacheItem { first_line: 10, ..file("a.rs", &format!("ten\r\n{key}\nfifteen\nsixteen")) })
        .await?;
    let output = String::from_iter((1..=300).map(|number| format!("{number}\n")));
    for (kind, text) in [
        (Item::Error, "old"),
        (Item::Decision, "tabs"),
        (Item::Error, &output),
        (Item::ToolOutput, "fine"),
        (Item::Decision, "spaces"),
    ] {
        work.cache(cached(kind, "make", text)).await?;
    }
    let region = async |first_line, line_count| texts(&work, Fetch { first_line, line_count, ..by_path("a.rs") }).await;

    assert_eq!((read.first_line, read.last_cached_line), (10, 16));
    assert_eq!(
        [region(15, 1).await?, region(9, 2).await?, region(16, 9).await?],
        [["fifteen\n"], ["ten\r\n"], ["sixteen"]]
    );
    assert_eq!([region(1, 5).await?, region(i32::MAX, i32::MAX).await?], [[""], [""]]);
    assert_eq!(
        texts(&work, by(Selector::ItemId(read.id))).await?,
        ["ten\r\n[REDACTED:secret]\n\n\n\nfifteen\nsixteen"]
    );
    assert_eq!(texts(&work, Fetch { line_count: 2, ..by(Selector::LastError(true)) }).await?, ["299\n300\n"]);
    assert_eq!(texts(&work, by(Selector::Decisions(true))).await?, ["tabs", "spaces"]);
    assert_eq!(work.fetch(Fetch::default()).await.reason(), Reason::FieldInvalid);
    Ok(())
}

#[tokio::test]
async fn a_cache_is_one_members_and_ends_with_their_access() -> Result<()> {
    let project @ Project { owner, tenant, .. } = &Project::shared().await?;
    let chat = owner.chat_with("colleague", Role::Contributor, &[]).await?;
    let work = project.work().in_conversation(&chat);
    let colleague = project.work_of("colleague").await?.in_conversation(&chat);
    let id = colleague.cache(file("a.rs", "quokka")).await?.id;

    assert_eq!(texts(&colleague, by_path("a.rs")).await?, ["quokka"]);
    assert_eq!([texts(&work, by_path("a.rs")).await?, texts(&work, by(Selector::ItemId(id))).await?], [[""; 0]; 2]);
    let other = tenant.member("colleague").create_project("Other").await?.id;
    assert_eq!(
        texts(&tenant.member("colleague").work_on(&other).in_conversation(&chat), by_path("a.rs")).await?,
        [""; 0]
    );
    owner.unshare_conversation(&chat, "colleague").await?;
    assert_eq!(colleague.fetch(by_path("a.rs")).await.reason(), Reason::ConversationNotFound);
    owner.delete_conversation(&chat).await?;
    tenant.indexed().await?;
    assert!(!Fleet::shared().await?.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn a_full_cache_drops_its_oldest_items_and_its_decisions_last() -> Result<()> {
    let project = Project::shared().await?;
    let work = project.work().in_conversation(&project.owner.chat(&[]).await?);
    work.cache(cached(Item::Decision, "", "tabs")).await?;
    let largest = "word\n".repeat((2 << 20) / 5);
    for number in 0..17 {
        work.cache(file(&format!("{number}.txt"), &largest)).await?;
    }

    assert_eq!([work.fetch(by_path("0.txt")).await?.len(), work.fetch(by_path("1.txt")).await?.len()], [0, 1]);
    assert_eq!(texts(&work, by(Selector::Decisions(true))).await?, ["tabs"]);
    assert_eq!(work.cache(file("a", &(largest + "word\n"))).await.reason(), Reason::LimitExceeded);
    Ok(())
}
