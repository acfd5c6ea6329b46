//! One administrator alone can neither probe members' content nor destroy it.

use custody_proto::retrieval::v1::RescanRequest;
use custody_tests::{
    memory::{Memory, Project, note},
    order::*,
    pb::change::Change,
    work::{all, rule},
    *,
};

use crate::redaction::{badge, change};

async fn promote(by: &Member, subject: &str, administrator: bool) -> custody_client::Result<pb::Member> {
    by.update_member(pb::UpdateMemberRequest {
        subject: subject.into(),
        administrator: Some(administrator),
        ..Default::default()
    })
    .await
}

#[tokio::test]
async fn the_second_person_is_an_operator_or_an_earlier_administrator_of_another_line() -> Result<()> {
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    let chat = tenant.member("kim").chat(&["a quokka"]).await?;
    promote(&tenant.admin(), "puppet", true).await?;
    promote(&tenant.admin(), "sibling", true).await?;
    promote(&tenant.member("puppet"), "grandchild", true).await?;
    tenant.operator.appoint_administrator(&tenant.name, "second").await?;
    let plan = async |planner| {
        tenant.settled(&tenant.member(planner).governance().plan_erasure(conversation(&chat), "").await?).await
    };
    let approve = async |approver, order: &Order| tenant.member(approver).governance().approve_order(&order.id).await;

    for (planner, approver) in
        [("admin", "admin"), ("admin", "puppet"), ("admin", "grandchild"), ("puppet", "admin"), ("puppet", "sibling")]
    {
        assert_eq!(
            approve(approver, &plan(planner).await?).await.reason(),
            Reason::SecondAdministratorRequired,
            "{planner}, {approver}"
        );
    }
    let planned = plan("admin").await?;
    tenant.operator.appoint_administrator(&tenant.name, "puppet").await?;
    assert_eq!(approve("puppet", &planned).await.reason(), Reason::SecondAdministratorRequired);
    promote(&tenant.member("second"), "sibling", false).await?;
    promote(&tenant.member("second"), "sibling", true).await?;
    assert_eq!(approve("sibling", &plan("admin").await?).await.reason(), Reason::SecondAdministratorRequired);
    assert_eq!(tenant.member("kim").texts(&chat).await?, ["a quokka"]);

    assert_eq!(tenant.settled(&approve("second", &planned).await?).await?.state(), OrderState::Complete);
    Ok(())
}

#[tokio::test]
async fn a_shorter_window_takes_two_people_and_the_trail_has_a_floor() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    let admin = tenant.admin().governance();
    let second = tenant.second_administrator().await?;
    tenant.retain(|policy| (policy.conversations, policy.deleted) = (days(90), days(30))).await?;
    let with = async |edit: fn(&mut RetentionPolicy)| {
        admin.get_retention_policy().await.map(|mut policy| (edit(&mut policy), policy).1)
    };
    let shorter: [fn(&mut RetentionPolicy); 4] = [
        |policy| policy.maximum = SECOND,
        |policy| policy.deleted = days(29),
        |policy| policy.conversations = None,
        |policy| policy.deleted = None,
    ];
    for edit in shorter {
        assert_eq!(
            admin.update_retention_policy(with(edit).await?).await.reason(),
            Reason::SecondAdministratorRequired
        );
    }
    for edit in [
        |policy: &mut RetentionPolicy| policy.audit_floor = SECOND,
        |policy: &mut RetentionPolicy| policy.audit = days(364),
    ] as [fn(&mut _); 2]
    {
        assert_eq!(
            admin.plan_change(Change::RetentionPolicy(with(edit).await?), "").await.reason(),
            Reason::FieldInvalid
        );
    }
    let outdated = admin.plan_change(Change::RetentionPolicy(with(shorter[1]).await?), "").await?;
    admin.update_retention_policy(with(|policy| policy.conversations = days(91)).await?).await?;
    assert_eq!(second.approve_order(&outdated.id).await.reason(), Reason::VersionStale);

    let asked = admin.plan_change(Change::RetentionPolicy(with(shorter[0]).await?), "TICKET-7").await?;
    assert_eq!(admin.approve_order(&asked.id).await.reason(), Reason::SecondAdministratorRequired);
    assert_eq!(admin.get_retention_policy().await?.maximum, None);
    assert_eq!(second.approve_order(&asked.id).await?.state(), OrderState::Complete);

    assert_eq!(admin.get_retention_policy().await?.maximum, SECOND);
    let events = tenant.events(Default::default(), 5).await?.len() as i64;
    let age = async |days| {
        fleet
            .sql(&format!(
                "UPDATE audit.events SET occur_time = now() - interval '{days} days' WHERE tenant_id = '{}'",
                tenant.id
            ))
            .await
    };
    age(364).await?;
    assert_eq!(count(&tenant.preview().await?.planned, "events", Fate::Removed), 0);
    age(366).await?;
    assert!(count(&tenant.preview().await?.planned, "events", Fate::Removed) >= events);
    Ok(())
}

#[tokio::test]
async fn releasing_a_hold_takes_two_people() -> Result<()> {
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    let admin = tenant.admin().governance();
    let second = tenant.second_administrator().await?;
    let hold = admin.place_hold(Target::Tenant(true), "").await?;

    assert_eq!(admin.release_hold(&hold.id).await.reason(), Reason::SecondAdministratorRequired);
    let asked = admin.plan_change(Change::ReleaseHoldId(hold.id.clone()), "").await?;
    assert_eq!(admin.approve_order(&asked.id).await.reason(), Reason::SecondAdministratorRequired);
    assert_eq!(all(admin.list_holds()).await?.len(), 1);

    assert_eq!(second.get_change(&asked.id).await?, Some(Change::ReleaseHoldId(hold.id)));
    second.approve_order(&asked.id).await?;
    assert_eq!(all(admin.list_holds()).await?, []);
    Ok(())
}

#[tokio::test]
async fn a_tenants_own_patterns_and_allowed_values_meet_stored_text_only_with_a_second_person() -> Result<()> {
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    let admin = tenant.admin();
    tenant.member("kim").chat(&["I am EMP-123456"]).await?;
    let tries = async || {
        let rescan = async |apply| admin.rescan(RescanRequest { apply, ..Default::default() }).await.map(drop);
        let tried = [all(admin.preview_journal_redaction()).await.map(drop), rescan(false).await, rescan(true).await];
        tried.map(|outcome| {
            outcome.err().map(|error| assert_eq!(error.reason(), Some(Reason::SecondAdministratorRequired))).is_none()
        })
    };
    assert_eq!(tries().await, [true; 3]);

    change(tenant, |policy| policy.allowed_values = vec!["kim@example.com".into()]).await?;
    assert_eq!(tries().await, [false; 3]);
    change(tenant, |policy| (policy.allowed_values, policy.patterns) = (Vec::new(), vec![badge()])).await?;
    assert_eq!(tries().await, [false; 3]);
    tenant.allow_scan(false).await?;
    assert_eq!(tries().await, [true, true, false]);
    tenant.allow_scan(true).await?;
    assert_eq!(tries().await, [true; 3]);

    change(tenant, |policy| policy.patterns[0].expression = "I am [A-M]".into()).await?;
    assert_eq!(tries().await, [false; 3]);
    Ok(())
}

#[tokio::test]
async fn a_hold_keeps_earlier_wordings_until_its_release() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, memories, id } = &Project::shared().await?;
    let chat = owner.create_conversation("old-title").await?.id;
    let item = owner.create_item(run::Kind::Prompt, "old-name", "").await?.id;
    let edited = memories.save(note("old-memory")).await?;
    let work = project.work().in_conversation(&chat);
    memories.save(note("EMP-000001")).await?;
    work.record(work::tried("deploy", true, "EMP-000002")).await?;
    work.cache(work::file("b.rs", "EMP-000003")).await?;
    work.cache(work::file("a.rs", "old-file")).await?;
    owner.set_preference("pet", Some("old-preference")).await?;
    owner.put_agent_rule(project.scope(), rule("pets", "old-rule")).await?;
    owner.rename_project(id, "old-project").await?;
    let hold = tenant.governance().place_hold(subject("owner"), "").await?;

    owner.rename_conversation(&chat, "new").await?;
    owner.update_item(&item, Some("new"), None).await?;
    memories.update(Memory { text: "new".into(), ..edited }, &["text"]).await?;
    work.cache(work::file("a.rs", "new")).await?;
    owner.set_preference("pet", None).await?;
    owner.put_agent_rule(project.scope(), rule("pets", "new")).await?;
    owner.rename_project(id, "new").await?;
    change(tenant, |policy| policy.patterns = vec![badge()]).await?;
    tenant.allow_scan(true).await?;
    assert_eq!(tenant.admin().rescan(RescanRequest { apply: true, ..Default::default() }).await?.memory_count, 3);

    let words = [
        "old-title",
        "old-name",
        "old-memory",
        "old-file",
        "old-preference",
        "old-rule",
        "old-project",
        "EMP-000001",
        "EMP-000002",
        "EMP-000003",
    ];
    let stored = async || fleet.dump(&tenant.id).await.map(|dump| words.map(|word| dump.holds(word)));
    assert_eq!(stored().await?, [true; 10]);
    let exported = export(owner).await?;
    // A version keeps the name that its item had.
    assert_eq!(Vec::from_iter(words.into_iter().filter(|word| exported.contains(word))), ["old-name"]);
    tenant.governance().release_hold(&hold.id).await?;
    eventually("they go", async || Ok((stored().await? == words.map(|word| word == "old-name")).then_some(()))).await
}

#[tokio::test]
async fn two_erasures_at_once_leave_an_administrator_and_an_operator_can_appoint_one() -> Result<()> {
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    tenant.second_administrator().await?;
    let plans = [tenant.plan(subject("admin")).await?, tenant.plan(subject("second")).await?];
    let operator = tenant.governance();

    let (one, other) = tokio::join!(operator.approve_order(&plans[0].id), operator.approve_order(&plans[1].id));

    let (survivor, approved, refused) = if one.is_ok() { ("second", one, other) } else { ("admin", other, one) };
    assert_eq!(refused.reason(), Reason::LastAdministrator);
    assert_eq!(promote(&tenant.member(survivor), survivor, false).await.reason(), Reason::LastAdministrator);
    tenant.settled(&approved?).await?;
    assert!(tenant.operator.appoint_administrator(&tenant.name, "new").await?.administrator);
    tenant.erase(subject(survivor)).await?;
    assert_eq!(all(tenant.member("new").list_members()).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_order_remembers_who_promoted_its_planner_after_the_planner_is_erased() -> Result<()> {
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    let chat = tenant.member("kim").chat(&["a quokka"]).await?;
    promote(&tenant.admin(), "puppet", true).await?;
    let planned =
        tenant.settled(&tenant.member("puppet").governance().plan_erasure(conversation(&chat), "").await?).await?;

    tenant.erase(subject("puppet")).await?;

    assert_eq!(
        tenant.admin().governance().approve_order(&planned.id).await.reason(),
        Reason::SecondAdministratorRequired
    );
    Ok(())
}

#[tokio::test]
async fn a_new_pattern_does_not_reach_the_fields_that_an_update_leaves_alone() -> Result<()> {
    let Project { tenant, memories, .. } = &Project::shared().await?;
    let memory = memories.save(note("badge EMP-420017")).await?;
    change(tenant, |policy| policy.patterns = vec![badge()]).await?;

    let updated = memories.update(Memory { title: "EMP-420017".into(), ..memory }, &["title"]).await?;

    assert_eq!([updated.title, updated.text], ["[REDACTED:badge]", "badge EMP-420017"]);
    Ok(())
}
