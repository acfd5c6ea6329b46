use custody_client::ProjectWork;
use custody_tests::{memory::*, order::*, work::*, *};

/// Leaves `word` in an event, a distillation, an experience, an approved belief and the cache.
async fn leave(work: &ProjectWork, word: &str) -> Result<()> {
    work.log(vec![event(Kind::Decision, word)]).await?;
    work.distill().await?;
    work.record(tried("deploy", false, word)).await?;
    work.review(&all(work.beliefs()).await?[0].id, Verdict::Approve).await?;
    Ok(work.cache(file("a.rs", word)).await.map(drop)?)
}

const STORES: [&str; 5] = ["project_events", "agent_rules", "experiences", "cache_items", "memories"];

#[tokio::test]
async fn erasing_a_member_or_a_conversation_takes_their_work_and_every_summary_and_memory_of_it() -> Result<()> {
    for is_member in [true, false] {
        let fleet = Fleet::shared().await?;
        let project @ Project { owner, tenant, memories, .. } = &Project::shared().await?;
        let leaver = tenant.member("leaver");
        let own = owner.chat(&[]).await?;
        let theirs = leaver.chat_with("owner", Role::Viewer, &[]).await?;
        let work = project.work().in_conversation(&own);
        leave(&work, "wombat").await?;
        leave(&project.work_of("leaver").await?.in_conversation(&theirs), "quokka").await?;
        let scope = if is_member { project.scope() } else { Scope::ConversationId(theirs.clone()) };
        leaver.put_agent_rule(scope, rule("pets", "quokka")).await?;
        for made in [summary("a wombat", 1, 1), summary("a quokka", 1, 2), summary("still a quokka", 4, 4)] {
            work.log(vec![made]).await?;
        }

        let order = tenant.erase(if is_member { subject("leaver") } else { conversation(&theirs) }).await?;

        for counts in [&order.planned, &order.done] {
            assert_eq!(STORES.map(|store| count(counts, store, Fate::Removed)), [3, 1, 1, 1, 2]);
        }
        assert_eq!(logged(&work).await?, ["wombat", "a wombat"]);
        assert_eq!(Notes::texts(memories, State::Active).await?, ["Decided: wombat", "wombat"]);
        assert_eq!(work.log(vec![summary("a late quokka", 1, 2)]).await.reason(), Reason::ReferenceMissing);
        let range = Some(pb::SummarizedRange { first_sequence: 1, last_sequence: 5, event_count: 2 });
        work.log(vec![Event { range, ..event(Kind::Summary, "only a wombat") }]).await?;
        assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    }
    Ok(())
}

#[tokio::test]
async fn deleting_a_project_takes_all_its_work_but_what_a_hold_keeps_until_its_release() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { owner, tenant, id, .. } = &Project::shared().await?;
    let held = tenant.member("held");
    leave(&project.work().in_conversation(&owner.chat(&[]).await?), "wombat").await?;
    leave(&project.work_of("held").await?.in_conversation(&held.chat(&[]).await?), "quokka").await?;
    owner.put_agent_rule(project.scope(), rule("one", "wombat")).await?;
    held.put_agent_rule(project.scope(), rule("two", "quokka")).await?;
    let hold = tenant.governance().place_hold(subject("held"), "").await?;
    let until_gone = async |word| {
        eventually("it goes", async || Ok((!fleet.dump(&tenant.id).await?.holds(word)).then_some(()))).await
    };

    owner.delete_project(id).await?;

    until_gone("wombat").await?;
    assert_eq!(logged(&held.work_on(id)).await.reason(), Reason::ProjectNotFound);
    let kept = fleet.tables_with(&tenant.id, &format!("quokka|{}", hex::encode(b"quokka"))).await?;
    assert!(
        kept.len() == STORES.len() && STORES.iter().all(|store| kept.iter().any(|one| one.ends_with(store))),
        "{kept:?}"
    );
    tenant.governance().release_hold(&hold.id).await?;
    until_gone("quokka").await
}

#[tokio::test]
async fn a_tenants_rule_outlasts_its_author_and_erasing_an_entry_empties_its_conversations_cache() -> Result<()> {
    let project @ Project { owner, tenant, .. } = &Project::shared().await?;
    let promoted =
        pb::UpdateMemberRequest { subject: "leaver".into(), administrator: Some(true), ..Default::default() };
    tenant.admin().update_member(promoted).await?;
    tenant.member("leaver").put_agent_rule(Scope::Tenant(true), rule("prod", "never deploy")).await?;
    let chat = owner.chat(&["quokka"]).await?;
    let work = project.work().in_conversation(&chat);
    work.cache(file("a.rs", "quokka")).await?;

    tenant.erase(subject("leaver")).await?;
    let words = ["erasure", "plan", "--chat", &chat, "--entries", "1", "--tenant"];
    let tenant = &tenant.name;
    let planned = Fleet::shared().await?.run(&[&words[..], &[tenant]].concat()).await?;
    project.tenant.apply(&Order { id: planned[0]["id"].as_str().unwrap().into(), ..Default::default() }).await?;

    assert_eq!(owner.resolve_agent_rules("", "").await?.rules.len(), 1);
    assert_eq!(work.fetch(by_path("a.rs")).await?, []);
    Ok(())
}

#[tokio::test]
async fn what_an_erased_member_had_replaced_stands_again_and_a_belief_that_another_supports_waits_again() -> Result<()>
{
    let project @ Project { tenant, .. } = &Project::shared().await?;
    let work = project.work();
    let leaver = project.work_of("leaver").await?;
    work.log(vec![event(Kind::Goal, "ship"), event(Kind::WorkItem, "docs")]).await?;
    leaver
        .log(vec![update(Kind::Goal, 1, Status::Open, "ship soon"), update(Kind::WorkItem, 2, Status::Open, "more")])
        .await?;
    work.log(vec![update(Kind::WorkItem, 2, Status::Done, "")]).await?;
    for one in [&work, &leaver] {
        one.record(tried("deploy", false, "drain first")).await?;
    }
    work.review(&all(work.beliefs()).await?[0].id, Verdict::Approve).await?;
    assert_eq!(all(work.beliefs()).await?, []);

    tenant.erase(subject("leaver")).await?;

    let state = work.state().await?.state.unwrap();
    let beliefs = all(work.beliefs()).await?;
    assert_eq!((words(&state.goals), state.work_items.len()), (vec!["ship".into()], 0));
    assert_eq!((&*beliefs[0].text, beliefs[0].support_count), ("drain first", 1));
    assert_ne!(work.review(&beliefs[0].id, Verdict::Approve).await?, "");
    Ok(())
}

#[tokio::test]
async fn newer_redaction_rules_reach_experiences_and_caches() -> Result<()> {
    let project @ Project { tenant, owner, .. } = &Project::shared().await?;
    let work = project.work().in_conversation(&owner.chat(&[]).await?);
    work.record(tried("deploy", false, "ask EMP-222222")).await?;
    for (path, text) in [("a", "EMP-333333"), ("b", "plain")] {
        work.cache(file(path, text)).await?;
    }
    crate::redaction::change(tenant, |policy| policy.patterns.push(crate::redaction::badge())).await?;
    tenant.allow_scan(true).await?;
    let rescan = async |apply| tenant.admin().rescan(rpb::RescanRequest { apply, ..Default::default() }).await;

    assert_eq!(rescan(false).await?.finding_counts["badge"], 2);
    assert_eq!((rescan(true).await?.memory_count, rescan(false).await?.memory_count), (2, 0));

    assert_eq!(all(work.beliefs()).await?[0].text, "ask [REDACTED:badge]");
    assert_eq!([work.fetch(by_path("a")).await?.len(), work.fetch(by_path("b")).await?.len()], [0, 1]);
    assert!(!Fleet::shared().await?.dump(&tenant.id).await?.holds("EMP-222222"));
    Ok(())
}
