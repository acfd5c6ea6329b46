use chrono::{Days, Utc};
use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{entry::*, run::Room, *};
use futures::TryStreamExt;

fn answer(input_tokens: i64) -> pb::Entry {
    let answer = Some(pb::Answer { input_tokens, output_tokens: 1, ..Default::default() });
    of(pb::entry::Content::Message(pb::Message {
        role: pb::MessageRole::Assistant.into(),
        answer,
        ..Default::default()
    }))
}

fn day(ago: u64) -> String {
    (Utc::now().date_naive() + Days::new(1) - Days::new(ago)).to_string()
}

async fn viewer(tenant: &Tenant, subject: &str, usage_viewer: bool) -> custody_client::Result<pb::Member> {
    let request =
        pb::UpdateMemberRequest { subject: subject.into(), usage_viewer: Some(usage_viewer), ..Default::default() };
    tenant.admin().update_member(request).await
}

async fn name(member: &Member, name: &str) -> Result<()> {
    member
        .members()
        .update_self(pb::UpdateSelfRequest { display_name: Some(name.into()), ..Default::default() })
        .await?;
    Ok(())
}

#[tokio::test]
async fn usage_counts_inputs_answers_and_model_calls_once_and_leaves_imports_out() -> Result<()> {
    let room @ Room { owner, chat, tenant, fleet, .. } = &Room::shared().await?;
    name(owner, "Kim").await?;
    let claim = room.turn(&[]).await?;
    claim.member().append(chat, [answer(10), message("not the member's own")]).await?;
    let call = pb::Step { input_tokens: 10, output_tokens: 1, ..run::step([]) };
    claim.record_steps(vec![call.clone(), call]).await?;
    let second = owner.chat(&["unanswered"]).await?;
    let repeated = pb::AppendEntriesRequest {
        request_id: "once".into(),
        ..append(&second, [message("answered"), answer(100), answer(100)])
    };
    owner.append_entries(repeated.clone()).await?;
    owner.append_entries(repeated).await?;
    owner.append(&owner.chat(&[]).await?, [pb::Entry { import_key: "1".into(), ..message("imported") }]).await?;
    let move_back = |days| format!("UPDATE journal.usage SET day = day - {days} WHERE conversation_id = '{second}'");
    fleet.sql(&move_back(5)).await?;
    owner.say(&second, "on another day").await?;
    owner.delete_conversation(&second).await?;
    viewer(tenant, "admin", true).await?;

    let usage = async |first| tenant.admin().list_usage(&day(first), &day(0)).try_collect::<Vec<_>>().await;

    let kim = pb::Usage {
        display_name: "Kim".into(),
        active_day_count: 2,
        conversation_count: 2,
        input_count: 4,
        completion_ratio: 0.5,
        model_call_count: 4,
        input_tokens: 220,
        output_tokens: 4,
    };
    assert_eq!(usage(30).await?, [Default::default(), kim]);
    assert_eq!((usage(2).await?[1].input_count, usage(365).await?.len()), (2, 2));
    assert_eq!(usage(366).await.reason(), Reason::LimitExceeded);
    Ok(())
}

#[tokio::test]
async fn usage_needs_its_own_role_names_nobody_but_by_display_name_and_is_audited_without_its_rows() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let subjects = ["oidc|1", "oidc|2", "oidc|3"];
    for (subject, display_name) in subjects.into_iter().zip(["=1+1", "Lee <lee@example.com>", "oidc|3"]) {
        name(&tenant.member(subject), display_name).await?;
    }
    let request = pb::ListUsageRequest { first_day: day(1), last_day: day(0), page_size: 3, ..Default::default() };
    let page = async |who: Member| who.usage().list_usage(request.clone()).await;
    assert_eq!(page(tenant.admin()).await.reason(), Reason::UsageViewerRequired);
    assert_eq!(page(tenant.member("oidc|1")).await.reason(), Reason::AdministratorRequired);
    assert_eq!(viewer(&tenant, "oidc|1", true).await.reason(), Reason::FieldInvalid);

    viewer(&tenant, "admin", true).await?;

    let first = page(tenant.admin()).await?.into_inner();
    // The query's digest, and a count.
    assert_eq!((first.usages.len(), first.next_page_token.len()), (3, 24));
    let csv = fleet.command().args(["usage", "--csv", "--tenant", &tenant.name]).output().await?.stdout;
    let mut names = Vec::from_iter(str::from_utf8(&csv)?.lines().skip(1).map(|row| row.split(',').next().unwrap()));
    names.sort();
    assert_eq!(names, [r#""""#, r#""""#, r#""'=1+1""#, r#""Lee <[REDACTED:email]>""#]);
    let events = tenant.events(ListEventsRequest { action: Action::UsageRead.into(), ..Default::default() }, 4).await?;
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| (event.count, &event.resource_id))),
        [0, 0, 3, 4].map(|rows| (rows, &tenant.id))
    );

    let role = |administrator| pb::UpdateMemberRequest {
        subject: "oidc|1".into(),
        administrator: Some(administrator),
        ..Default::default()
    };
    assert!(
        tenant
            .admin()
            .update_member(pb::UpdateMemberRequest { usage_viewer: Some(true), ..role(true) })
            .await?
            .usage_viewer
    );
    tenant.admin().update_member(role(false)).await?;
    assert!(!tenant.admin().update_member(role(true)).await?.usage_viewer);
    Ok(())
}

#[tokio::test]
async fn preferences_and_compression_statistics_are_invisible_to_all_others() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits = { member_preferences = 2, page_items = 1 }").await?;
    let room @ Room { owner, tenant, .. } = &Room::new(&fleet).await?;
    for (key, value) in
        [("theme", Some("dark")), ("gone", Some("")), ("gone", None), ("Theme", Some("\0")), ("theme", Some("light"))]
    {
        owner.set_preference(key, value).await?;
    }
    assert_eq!(owner.set_preference("third", Some("")).await.reason(), Reason::QuotaExceeded);
    owner.report_compression(900, 100).await?;
    fleet.sql("UPDATE journal.compressions SET day = day - 3").await?;
    owner.report_compression(50, 5).await?;
    owner.report_compression(50, 5).await?;
    let all = async |who: &Member| {
        let preferences: Vec<_> =
            who.list_preferences().map_ok(|one| format!("{}={}", one.key, one.value)).try_collect().await?;
        let days =
            who.list_compression_days().map_ok(|day| (day.compression_count, day.tokens_before, day.tokens_after));
        Ok::<_, custody_client::Error>((preferences, days.try_collect::<Vec<_>>().await?))
    };

    assert_eq!(all(owner).await?, (vec!["Theme=\0".into(), "theme=light".into()], vec![(2, 100, 10), (1, 900, 100)]));
    viewer(tenant, "admin", true).await?;
    assert_eq!(all(&tenant.admin()).await?, (vec![], vec![]));
    assert_eq!(all(room.turn(&[]).await?.member()).await.reason(), Reason::RoleNotAdmitted);
    let by_owner = ListEventsRequest { actor_id: owner.get_self().await?.id, ..Default::default() };
    let actions = Vec::from_iter(tenant.events(by_owner, 2).await?.iter().map(|event| event.action()));
    assert_eq!(actions, [Action::ConversationCreate, Action::RunStart]);
    Ok(())
}
