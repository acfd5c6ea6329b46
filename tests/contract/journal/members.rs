use custody_tests::{entry::*, *};
use futures::TryStreamExt;

fn set_administrator(subject: &str, administrator: bool) -> pb::UpdateMemberRequest {
    pb::UpdateMemberRequest { subject: subject.into(), administrator: Some(administrator), ..Default::default() }
}

#[tokio::test]
async fn a_new_tenant_works_at_once_and_its_name_is_taken() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let operator = fleet.client("operator")?.operator();
    let name = uuid::Uuid::new_v4().to_string();
    let founder = fleet.client("gateway")?.member(&name, "founder")?;
    assert_eq!(founder.get_self().await.reason(), Reason::TenantNotFound);
    let request = pb::CreateTenantRequest {
        request_id: name.clone(),
        name: name.clone(),
        administrator_subject: "founder".into(),
    };

    let created = operator.tenants().create_tenant(request.clone()).await?.into_inner();

    assert!(founder.get_self().await?.administrator);
    assert_eq!(operator.tenants().create_tenant(request).await?.into_inner(), created);
    assert_eq!(operator.create_tenant(&name, "usurper").await.reason(), Reason::TenantExists);
    assert!(operator.list_tenants().try_collect::<Vec<_>>().await?.contains(&created.tenant.unwrap()));
    Ok(())
}

#[tokio::test]
async fn members_with_similar_names_see_nothing_of_each_other() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let mut chats = Vec::new();
    for subject in ["t_1", "tx1", "t_10", "T_1", "t%", "t%5F1", "té", "t 1"] {
        let member = tenant.member(subject);
        let text = format!("diary of {subject}");
        let chat = member.chat(&[&text]).await?;
        member.searchable(&chat).await?;
        chats.push((subject, member, chat, text));
    }

    for (subject, member, own, text) in &chats {
        assert_eq!(member.get_self().await?.subject, *subject);
        assert_eq!(member.find("diary").await?, [text.as_str()]);
        assert_eq!(member.list_conversations().map_ok(|chat| chat.id).try_collect::<Vec<_>>().await?, [own.as_str()]);
        for (_, _, other, _) in chats.iter().filter(|(_, _, chat, _)| chat != own) {
            assert_eq!(member.read(other).await.reason(), Reason::ConversationNotFound);
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_administrator_reads_no_content() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let admin = tenant.admin();
    let chat = owner.chat(&["a private matter"]).await?;
    owner.searchable(&chat).await?;
    assert_eq!(owner.find("private").await?.len(), 1);

    assert_eq!(admin.read(&chat).await.reason(), Reason::ConversationNotFound);
    assert_eq!(admin.share_conversation(&chat, "admin", Role::Viewer).await.reason(), Reason::ConversationNotFound);
    assert!(admin.find("private").await?.is_empty());
    assert_eq!(admin.list_members().map_ok(|member| member.subject).try_collect::<Vec<_>>().await?, ["admin", "owner"]);
    Ok(())
}

#[tokio::test]
async fn a_suspension_waits_for_the_members_write_and_then_ends_their_access() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&[]).await?;
    let mut hold = fleet.hold_chat(&chat).await?;
    let write = tokio::spawn({
        let owner = owner.clone();
        let chat = chat.clone();
        async move { owner.rename_conversation(&chat, "In time").await }
    });
    hold.blocks(1).await?;

    tokio::try_join!(tenant.set_suspended("owner", true), async {
        hold.blocks(2).await?;
        hold.commit().await
    })?;

    write.await??;
    assert_eq!(owner.append(&chat, [message("too late")]).await.reason(), Reason::MemberSuspended);
    tenant.set_suspended("owner", false).await?;
    let conversation = owner.get_conversation(&chat).await?;
    assert_eq!((conversation.title.as_str(), conversation.head), ("In time", 0));
    Ok(())
}

#[tokio::test]
async fn a_tenant_keeps_an_active_administrator() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let first = tenant.admin();
    let second = tenant.member("second");
    assert_eq!(first.update_member(set_administrator("admin", false)).await.reason(), Reason::LastAdministrator);
    first.update_member(set_administrator("second", true)).await?;

    let outcomes = tokio::join!(
        first.update_member(set_administrator("second", false)),
        second.update_member(set_administrator("admin", false))
    );

    assert_ne!(outcomes.0.is_ok(), outcomes.1.is_ok());
    assert_ne!(first.get_self().await?.administrator, second.get_self().await?.administrator);
    Ok(())
}
