use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{memory::Project, work::*, *};

async fn texts(member: &Member, project: &str, chat: &str) -> Result<Vec<String>> {
    Ok(member.resolve_agent_rules(project, chat).await?.rules.into_iter().map(|rule| rule.text).collect())
}

#[tokio::test]
async fn a_rule_applies_only_in_its_scope_and_overrides_a_wider_one_unless_that_is_fixed() -> Result<()> {
    let project @ Project { owner, tenant, id, .. } = &Project::shared().await?;
    let chat = owner.chat(&[]).await?;
    let sibling = owner.chat(&[]).await?;
    let other = owner.create_project("Other").await?.id;
    let in_chat = || Scope::ConversationId(chat.clone());
    tenant.admin().put_agent_rule(Scope::Tenant(true), rule("tone", "be formal")).await?;
    tenant
        .admin()
        .put_agent_rule(Scope::Tenant(true), pb::AgentRule { fixed: true, ..rule("prod", "never deploy") })
        .await?;
    owner.put_agent_rule(project.scope(), rule(" Tone ", "be brief")).await?;
    owner.put_agent_rule(project.scope(), pb::AgentRule { priority: 5, ..rule("tests", "test first") }).await?;
    owner.put_agent_rule(in_chat(), rule("tone", "be casual")).await?;
    owner
        .put_agent_rule(in_chat(), pb::AgentRule { fixed: true, priority: 9, ..rule("prod", "deploy freely") })
        .await?;

    assert_eq!(texts(owner, id, &chat).await?, ["test first", "never deploy", "be casual"]);
    assert_eq!(texts(owner, id, &sibling).await?, ["test first", "never deploy", "be brief"]);
    assert_eq!(texts(owner, id, "").await?, texts(owner, id, &sibling).await?);
    assert_eq!(texts(owner, &other, "").await?, ["never deploy", "be formal"]);
    assert_eq!(owner.resolve_agent_rules(id, &chat).await?.overridden.len(), 3);
    assert_eq!(texts(&Fleet::shared().await?.new_tenant().await?.admin(), "", "").await?, [""; 0]);

    assert!(owner.delete_agent_rule(in_chat(), "TONE").await? && !owner.delete_agent_rule(in_chat(), "tone").await?);
    assert_eq!(texts(owner, id, &chat).await?, ["test first", "never deploy", "be brief"]);
    project.point_to(&chat).await?;
    assert_eq!(owner.resolve_agent_rules(&other, &chat).await.reason(), Reason::ConversationHasProject);
    tenant.events(ListEventsRequest { action: Action::AgentRulePut.into(), ..Default::default() }, 6).await.map(drop)
}

#[tokio::test]
async fn each_scopes_rules_are_changed_only_by_those_who_govern_it() -> Result<()> {
    let project @ Project { owner, tenant, id, .. } = &Project::shared().await?;
    project.joined_by("colleague").await?;
    let chat = owner.chat_with("colleague", Role::Contributor, &[]).await?;
    let colleague = tenant.member("colleague");
    let fixed = || pb::AgentRule { fixed: true, ..rule("prod", "never deploy") };
    owner.put_agent_rule(project.scope(), fixed()).await?;
    colleague.put_agent_rule(project.scope(), rule("tone", "mail kim@example.com")).await?;

    for (member, scope, rule, reason) in [
        (&colleague, Scope::Tenant(true), rule("a", "a"), Reason::AdministratorRequired),
        (&tenant.admin(), project.scope(), rule("a", "a"), Reason::ProjectNotFound),
        (&colleague, Scope::ConversationId(chat.clone()), rule("a", "a"), Reason::ParticipantRoleTooLow),
        (&colleague, project.scope(), rule("prod", "deploy"), Reason::NotTheOwner),
        (&colleague, project.scope(), pb::AgentRule { name: "new".into(), ..fixed() }, Reason::NotTheOwner),
        (owner, project.scope(), rule("kim@example.com", "a"), Reason::FieldInvalid),
        (owner, project.scope(), rule("long", &"a".repeat(2049)), Reason::FieldInvalid),
    ] {
        assert_eq!(member.put_agent_rule(scope, rule).await.reason(), reason);
    }
    assert_eq!(colleague.delete_agent_rule(project.scope(), "prod").await.reason(), Reason::NotTheOwner);
    assert_eq!(texts(owner, id, &chat).await?, ["never deploy", "mail [REDACTED:email]"]);

    for number in 2..100 {
        owner.put_agent_rule(project.scope(), rule(&format!("rule {number}"), "a")).await?;
    }
    assert_eq!(owner.put_agent_rule(project.scope(), rule("more", "a")).await.reason(), Reason::QuotaExceeded);
    assert_eq!(owner.put_agent_rule(project.scope(), rule("tone", "be brief")).await?.text, "be brief");
    Ok(())
}

#[tokio::test]
async fn a_turn_gets_its_own_rooms_rules_and_a_general_room_gets_none() -> Result<()> {
    let room = run::Room::shared().await?;
    room.owner.put_agent_rule(Scope::ConversationId(room.chat.clone()), rule("tone", "be brief")).await?;
    assert_eq!(texts(room.turn(&[]).await?.member(), "", "").await?, ["be brief"]);

    let general = pb::CreateConversationRequest { profile: pb::AssistantProfile::General.into(), ..Default::default() };
    let general = room.owner.conversations().create_conversation(general).await?.into_inner().conversation.unwrap().id;
    let claim = room.start_and_claim(&room.owner, run::turn(&general, &[])).await?;
    assert_eq!(claim.member().resolve_agent_rules("", "").await.reason(), Reason::ProfileForbids);
    Ok(())
}
