use custody_proto::retrieval::v1::SearchRequest;
use custody_tests::{library::*, run::Kind, *};
use futures::TryStreamExt;

async fn pointers(reader: &Member, project: &str) -> Result<Vec<String>> {
    let mut titles: Vec<_> = reader.list_pointers(project).map_ok(|pointer| pointer.title).try_collect().await?;
    titles.sort();
    Ok(titles)
}

#[tokio::test]
async fn a_pointer_gives_no_right_and_a_grant_gives_only_a_documents_reading() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let project = owner.create_project("Launch").await?.id;
    let chat = owner.chat(&["launch talk"]).await?;
    let plan = owner.document("plan.txt", "launch plan").await?;
    let chart = owner.artifact("chart", "").await?;
    owner.document("unrelated.txt", "launch of something else").await?;
    owner.add_project_member(&project, "guest").await?;
    for pointee in
        [Pointee::ConversationId(chat.clone()), Pointee::ItemId(plan.id.clone()), Pointee::ItemId(chart.id.clone())]
    {
        owner.add_pointer(&project, pointee.clone()).await?;
        assert!(guest.add_pointer(&project, pointee).await.is_err());
    }
    owner.searchable(&chat).await?;
    let inside = SearchRequest { project_id: project.clone(), ..query("launch") };
    let grantee = Who::ProjectId(project.clone());

    assert_eq!(pointers(&owner, &project).await?, ["A chat", "chart", "plan.txt"]);
    assert_eq!(owner.found(inside.clone()).await?, ["launch plan", "launch talk"]);
    assert_eq!((pointers(&guest, &project).await?, guest.found(inside.clone()).await?), (vec![], vec![]));
    assert_eq!(
        (guest.read(&chat).await.reason(), guest.content(&plan.id).await.reason()),
        (Reason::ConversationNotFound, Reason::ItemNotFound)
    );
    guest.remove_pointer(&project, &plan.id).await?;

    owner.share_item(&plan.id, grantee.clone()).await?;

    assert_eq!(
        (pointers(&guest, &project).await?, guest.found(inside.clone()).await?),
        (vec!["plan.txt".into()], vec!["launch plan".into()])
    );
    assert_eq!(guest.titles(Some(Within::ProjectId(project))).await?, ["plan.txt"]);
    assert_eq!(guest.replace(&plan, "").await.reason(), Reason::NotTheOwner);
    for other in [chart, owner.create_item(Kind::Prompt, "prompt", "").await?] {
        assert_eq!(owner.share_item(&other.id, grantee.clone()).await.reason(), Reason::FieldInvalid);
    }
    assert_eq!(tenant.admin().found(inside).await.reason(), Reason::ProjectNotFound);
    Ok(())
}

#[tokio::test]
async fn a_conversation_has_at_most_one_project_which_only_that_projects_members_see() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let projects = [owner.create_project("A").await?.id, owner.create_project("B").await?.id];
    let point =
        async |who: &Member, project: &str| who.add_pointer(project, Pointee::ConversationId(chat.clone())).await;

    let (a, b) = tokio::join!(point(&owner, &projects[0]), point(&owner, &projects[1]));

    let (winner, loser, refusal) =
        if a.is_ok() { (&projects[0], &projects[1], b) } else { (&projects[1], &projects[0], a) };
    assert_eq!(refusal.reason(), Reason::ConversationHasProject);
    assert_eq!(
        (&owner.get_conversation(&chat).await?.project_id, &*guest.get_conversation(&chat).await?.project_id),
        (winner, "")
    );
    assert_eq!(point(&guest, &guest.create_project("C").await?.id).await.reason(), Reason::ParticipantRoleTooLow);
    owner.remove_pointer(winner, &chat).await?;
    point(&owner, loser).await?;
    assert_eq!(&owner.list_conversations().try_next().await?.unwrap().project_id, loser);
    Ok(())
}

#[tokio::test]
async fn a_member_takes_their_grants_with_them_and_deleting_a_project_leaves_its_chats() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let people = ["owner", "leaver", "guest"].map(|subject| tenant.member(subject));
    let subjects = ["leaver", "guest"];
    let [owner, leaver, guest] = &people;
    let project = owner.create_project("Launch").await?.id;
    let chat = owner.chat(&["kept"]).await?;
    owner.add_pointer(&project, Pointee::ConversationId(chat.clone())).await?;
    for subject in subjects {
        owner.add_project_member(&project, subject).await?;
    }
    for (who, title) in [(owner, "owner.txt"), (leaver, "leaver.txt")] {
        who.share_item(&who.document(title, "text").await?.id, Who::ProjectId(project.clone())).await?;
    }
    assert_eq!(guest.titles(None).await?, ["leaver.txt", "owner.txt"]);
    for refusal in [
        guest.remove_project_member(&project, "leaver").await.reason(),
        guest.add_project_member(&project, "x").await.reason(),
        guest.delete_project(&project).await.reason(),
    ] {
        assert_eq!(refusal, Reason::NotTheOwner);
    }
    assert_eq!(owner.remove_project_member(&project, "owner").await.reason(), Reason::OwnerIsFixed);

    let leave = pb::RemoveProjectMemberRequest {
        request_id: "once".into(),
        project_id: project.clone(),
        subject: "leaver".into(),
    };
    let left = leaver.projects().remove_project_member(leave.clone()).await?.into_inner();
    assert_eq!(leaver.projects().remove_project_member(leave).await?.into_inner(), left);
    assert_eq!(
        (guest.titles(None).await?, leaver.titles(None).await?),
        (vec!["owner.txt".into()], vec!["leaver.txt".into()])
    );

    owner.delete_project(&project).await?;
    assert_eq!(
        (guest.titles(None).await?.len(), owner.get_project(&project).await.reason()),
        (0, Reason::ProjectNotFound)
    );
    assert_eq!((owner.texts(&chat).await?, owner.titles(None).await?), (vec!["kept".into()], vec!["owner.txt".into()]));
    let rows = ["pointers", "shares", "project_members"]
        .map(|table| format!("SELECT 1 FROM journal.{table} WHERE tenant_id = '{}'", tenant.id));
    assert_eq!(fleet.select(&rows.join(" UNION ALL ")).await?, [""; 0]);
    Ok(())
}
