use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{entry::*, library::*, run::Kind, *};
use futures::TryStreamExt;

async fn people() -> Result<(Tenant, Member, Member)> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    Ok((tenant, owner, guest))
}

#[tokio::test]
async fn every_kind_of_item_is_its_owners_alone_until_shared_and_then_only_to_read() -> Result<()> {
    let (tenant, owner, guest) = people().await?;
    let mut items = vec![owner.document("notes.txt", "notes").await?, owner.artifact("chart", "bars").await?];
    for (kind, text) in [(Kind::Prompt, "Be brief."), (Kind::Agent, "{}"), (Kind::Collection, "")] {
        items.push(owner.create_item(kind, "mine", text).await?);
    }
    for pb::Item { id, .. } in &items {
        for outsider in [&guest, &tenant.admin()] {
            assert_eq!(
                (outsider.get_item(id).await.reason(), outsider.titles(None).await?.len()),
                (Reason::ItemNotFound, 0)
            );
        }
        owner.share_item(id, member("guest")).await?;
        assert_eq!((guest.get_item(id).await?, guest.titles(None).await?.len()), (owner.get_item(id).await?, 1));
        for refusal in [
            guest.update_item(id, Some("taken"), None).await.reason(),
            guest.share_item(id, member("third")).await.reason(),
            guest.list_shares(id).try_next().await.reason(),
            guest.publish_link(id, 0).await.reason(),
            guest.delete_item(id).await.reason(),
        ] {
            assert_eq!(refusal, Reason::NotTheOwner);
        }
        assert!(owner.unshare_item(id, member("guest")).await? && !owner.unshare_item(id, member("nobody")).await?);
    }
    assert_eq!(owner.titles(None).await?.len(), 5);
    Ok(())
}

#[tokio::test]
async fn participants_get_the_attached_version_and_nothing_else_of_the_owners() -> Result<()> {
    let (_, owner, guest) = people().await?;
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let elsewhere = guest.chat(&[]).await?;
    let plan = owner.document("plan.txt", "launch in March").await?;
    let other = owner.document("other.txt", "launch budget").await?;
    owner.append(&chat, [attaching(run::resource(Kind::Document, &plan.id))]).await?;
    owner.settled(&owner.replace(&plan, "launch in May").await?).await?;
    owner.update_item(&plan.id, Some("layoffs.txt"), None).await?;

    let Some(pb::entry::Content::Message(message)) = guest.read(&chat).await?.remove(0).content else { panic!() };
    assert_eq!((message.attachments[0].revision, &message.attachments[0].digest), (1, &version(&plan).digest));
    assert_eq!(guest.get_item(&plan.id).await?.item, Some(plan.clone()));
    assert_eq!(
        (guest.content(&plan.id).await?, guest.found(query("launch")).await?),
        ("launch in March".into(), vec!["launch in March".into()])
    );
    assert_eq!(guest.content(ItemSelector::version(&plan.id, 2)).await.reason(), Reason::ItemNotFound);
    assert_eq!(guest.attach(&chat, &other).await.reason(), Reason::ItemNotFound);
    assert_eq!(guest.attach(&elsewhere, &plan).await.reason(), Reason::NotTheOwner);
    assert!(guest.titles(None).await?.is_empty());

    guest.attach(&chat, &plan).await?;
    owner.append(&chat, [retraction(1)]).await?;
    assert_eq!(
        (guest.content(&plan.id).await.reason(), guest.found(query("launch")).await?),
        (Reason::ItemNotFound, vec![])
    );
    Ok(())
}

#[tokio::test]
async fn a_room_and_a_link_know_only_the_title_that_an_item_was_given_to_them_with() -> Result<()> {
    let room @ run::Room { owner, chat, tenant, .. } = &run::Room::shared().await?;
    let guest = tenant.member("guest");
    let plan = owner.document("first.txt", "ship").await?;
    let chart = owner.artifact("first", "").await?;
    owner.share_conversation(chat, "guest", Role::Viewer).await?;
    let rename = async |title| {
        owner.update_item(&plan.id, Some(title), None).await?;
        owner.update_item(&chart.id, Some(title), None).await
    };
    rename("given").await?;
    owner.attach(chat, &plan).await?;
    let link = owner.publish_link(&chart.id, 0).await?;
    rename("later").await?;
    owner.attach(&owner.chat(&[]).await?, &plan).await?;
    owner.settled(&owner.replace(&plan, "ship late").await?).await?;
    let claim = room.turn(&[]).await?;

    let as_room = custody_proto::retrieval::v1::SearchRequest { room_id: chat.clone(), ..query("ship") };
    for (searcher, request) in [(&guest, query("ship")), (owner, as_room), (claim.member(), query("ship"))] {
        assert_eq!(searcher.search(request).await?.hits[0].title, "given");
    }
    for (reader, item) in
        [(&guest, (&plan.id).into()), (claim.member(), (&plan.id).into()), (&guest, ItemSelector::link(&link.key))]
    {
        let item = reader.get_item(item).await?.item.unwrap();
        assert_eq!((&*item.title, version(&item).number), ("given", 1));
    }
    assert_eq!(
        (guest.find("first").await?, owner.search(query("ship")).await?.hits.remove(0).title),
        (vec![], "later".into())
    );
    Ok(())
}

#[tokio::test]
async fn a_shared_room_keeps_the_posted_versions_of_a_deleted_artifact_and_no_deleted_document() -> Result<()> {
    let (_, owner, guest) = people().await?;
    let shared = owner.chat_with("guest", Role::Viewer, &[]).await?;
    let private = owner.chat(&[]).await?;
    let chart = owner.artifact("chart", "one").await?;
    let notes = owner.document("notes.txt", "notes").await?;
    owner.attach(&shared, &chart).await?;
    owner.attach(&shared, &notes).await?;
    owner.attach(&private, &owner.replace(&chart, "two").await?).await?;
    let link = owner.publish_link(&chart.id, 1).await?;

    owner.delete_item(&chart.id).await?;
    owner.delete_item(&notes.id).await?;

    owner.share_conversation(&private, "guest", Role::Viewer).await?;
    for reader in [&owner, &guest] {
        assert_eq!((reader.content(&chart.id).await?, reader.titles(None).await?), ("one".into(), vec![]));
        assert_eq!(
            (reader.content(&notes.id).await.reason(), reader.found(query("notes")).await?),
            (Reason::ItemNotFound, vec![])
        );
        assert_eq!(reader.content(ItemSelector::link(&link.key)).await.reason(), Reason::LinkNotFound);
    }
    assert_eq!(owner.replace(&chart, "three").await.reason(), Reason::ItemNotFound);
    owner.delete_conversation(&shared).await?;
    assert_eq!(guest.content(&chart.id).await.reason(), Reason::ItemNotFound);
    Ok(())
}

#[tokio::test]
async fn an_attachment_that_waited_behind_its_items_deletion_is_refused() -> Result<()> {
    let (_, owner, _) = people().await?;
    let chat = owner.chat_with("guest", Role::Viewer, &[]).await?;
    let chart = owner.artifact("chart", "one").await?;
    let deleting = format!("UPDATE journal.items SET delete_time = now() WHERE id = '{}'", chart.id);
    let mut deletion = Fleet::shared().await?.hold(&deleting).await?;

    let (attached, deleted) = tokio::join!(owner.attach(&chat, &chart), async {
        deletion.blocks(1).await?;
        deletion.commit().await
    });

    assert_eq!((deleted?, attached.reason(), owner.read(&chat).await?.len()), ((), Reason::ItemNotFound, 0));
    Ok(())
}

#[tokio::test]
async fn a_link_authorizes_a_member_on_every_use_and_is_revoked_for_good() -> Result<()> {
    let (tenant, owner, guest) = people().await?;
    let (_, foreigner, _) = people().await?;
    let chart = owner.artifact("chart", "one").await?;
    let publish = pb::PublishLinkRequest { request_id: "once".into(), item_id: chart.id.clone(), version: 0 };
    let link = owner.sharing().publish_link(publish.clone()).await?.into_inner().link.unwrap();
    let open = async |who: &Member, key: &str| who.content(ItemSelector::link(key)).await;
    owner.replace(&chart, "two").await?;

    assert_eq!(
        (open(&guest, &link.key).await?, guest.content(&chart.id).await.reason()),
        ("one".into(), Reason::ItemNotFound)
    );
    assert_eq!(
        [open(&foreigner, &link.key).await.reason(), open(&guest, &link.id).await.reason()],
        [Reason::LinkNotFound; 2]
    );
    tenant.set_suspended("guest", true).await?;
    assert_eq!(open(&guest, &link.key).await.reason(), Reason::MemberSuspended);

    assert!(owner.revoke_link(&chart.id, &link.id).await?);
    assert_eq!(owner.sharing().publish_link(publish).await.reason(), Reason::LinkNotFound);
    assert_ne!(owner.publish_link(&chart.id, 1).await?.key, link.key);
    assert_eq!(open(&owner, &link.key).await.reason(), Reason::LinkNotFound);
    assert_eq!(owner.publish_link(&owner.document("a.txt", "a").await?.id, 0).await.reason(), Reason::FieldInvalid);
    tenant.events(ListEventsRequest { action: Action::ItemRead.into(), ..Default::default() }, 3).await?;
    assert!(!format!("{:?}", tenant.events(Default::default(), 1).await?).contains(&link.key));
    Ok(())
}

#[tokio::test]
async fn a_collection_shows_a_reader_nothing_that_they_could_not_see_not_even_in_its_pages() -> Result<()> {
    let (_, owner, guest) = people().await?;
    let collection = owner.create_item(Kind::Collection, "all", "").await?.id;
    let mut ids = Vec::new();
    for title in ["hidden", "open", "hidden"] {
        ids.push(owner.create_item(Kind::Prompt, title, "").await?.id);
    }
    owner.update_collection(&collection, ids.clone(), vec![]).await?;
    let within = Some(Within::CollectionId(collection.clone()));
    let theirs = guest.create_item(Kind::Prompt, "theirs", "").await?.id;
    assert_eq!(guest.titles(within.clone()).await.reason(), Reason::ItemNotFound);
    assert_eq!(owner.update_collection(&collection, vec![theirs], vec![]).await.reason(), Reason::ItemNotFound);

    owner.share_item(&collection, member("guest")).await?;
    owner.share_item(&ids[1], member("guest")).await?;

    let request = pb::ListItemsRequest { page_size: 1, within: within.clone(), ..Default::default() };
    let page = guest.library().list_items(request).await?.into_inner();
    assert_eq!((&*page.items[0].title, &*page.next_page_token), ("open", ""));
    owner.update_collection(&collection, vec![], vec![ids[1].clone()]).await?;
    assert_eq!((guest.titles(within.clone()).await?.len(), owner.titles(within).await?.len()), (0, 2));
    Ok(())
}

#[tokio::test]
async fn only_an_administrator_puts_a_document_in_the_corpus_and_only_their_own() -> Result<()> {
    let (tenant, owner, guest) = people().await?;
    let admin = tenant.admin();
    let corpus = || Who::Corpus(true);
    let promote = async |subject: &str, administrator| {
        admin
            .update_member(pb::UpdateMemberRequest {
                subject: subject.into(),
                administrator: Some(administrator),
                ..Default::default()
            })
            .await
    };
    let handbook = owner.document("handbook.txt", "holidays").await?;
    assert_eq!(owner.share_item(&handbook.id, corpus()).await.reason(), Reason::AdministratorRequired);
    assert_eq!(admin.share_item(&handbook.id, corpus()).await.reason(), Reason::ItemNotFound);

    promote("owner", true).await?;
    owner.share_item(&handbook.id, corpus()).await?;
    assert_eq!(owner.share_item(&owner.artifact("a", "").await?.id, corpus()).await.reason(), Reason::FieldInvalid);
    promote("owner", false).await?;

    assert_eq!(
        (guest.find("holidays").await?.len(), guest.get_item(&handbook.id).await?.item.unwrap().in_corpus),
        (1, true)
    );
    assert_eq!(owner.replace(&handbook, "no holidays").await.reason(), Reason::AdministratorRequired);
    assert_eq!(guest.unshare_item(&handbook.id, corpus()).await.reason(), Reason::AdministratorRequired);
    guest.attach(&guest.chat(&[]).await?, &handbook).await?;
    assert!(admin.unshare_item(&handbook.id, corpus()).await?);
    assert_eq!(
        (guest.find("holidays").await?.len(), guest.get_item(&handbook.id).await.reason()),
        (0, Reason::ItemNotFound)
    );
    Ok(())
}

#[tokio::test]
async fn the_trail_has_each_change_to_an_item_and_never_says_who_was_given_it() -> Result<()> {
    let (tenant, owner, guest) = people().await?;
    let chart = owner.artifact("chart", "one").await?;
    let guest_id = guest.get_self().await?.id;
    owner.attach(&owner.chat(&[]).await?, &owner.replace(&chart, "two").await?).await?;
    for _ in 0..2 {
        owner.share_item(&chart.id, member("guest")).await?;
    }
    guest.content(&chart.id).await?;
    owner.unshare_item(&chart.id, member("guest")).await?;
    owner.revoke_link(&chart.id, &owner.publish_link(&chart.id, 1).await?.id).await?;
    let delete = pb::DeleteItemRequest { request_id: "once".into(), item_id: chart.id.clone() };
    for _ in 0..2 {
        owner.library().delete_item(delete.clone()).await?;
    }

    let events = tenant.events(ListEventsRequest { resource_id: chart.id, ..Default::default() }, 8).await?;

    use Action::*;
    let expected = [
        (ItemCreate, 1),
        (ItemUpdate, 2),
        (ItemAttach, 2),
        (ItemShare, 0),
        (ItemUnshare, 0),
        (LinkPublish, 1),
        (LinkRevoke, 1),
        (ItemDelete, 0),
    ];
    assert_eq!(Vec::from_iter(events.iter().map(|event| (event.action(), event.count))), expected);
    assert!(!format!("{events:?}").contains(&guest_id));
    Ok(())
}

#[tokio::test]
async fn a_share_gives_the_current_version_and_later_ones_unless_it_asks_for_the_earlier() -> Result<()> {
    let tenant = &Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.admin();
    let reader = tenant.member("reader");
    let project = owner.create_project("Launch").await?.id;
    owner.add_project_member(&project, "reader").await?;
    for who in [member("reader"), Who::ProjectId(project), Who::Corpus(true)] {
        let document = owner.document("plan.txt", "one").await?;
        owner.replace(&document, "two").await?;
        let numbers = async || {
            anyhow::Ok(Vec::from_iter(
                work::all(reader.list_versions(&document.id)).await?.iter().map(|one| one.number),
            ))
        };

        assert_eq!(owner.share_item(&document.id, who.clone()).await?.first_version, 2);
        owner.replace(&document, "three").await?;
        assert_eq!(owner.share_item(&document.id, who.clone()).await?.first_version, 2);

        assert_eq!(numbers().await?, [3, 2]);
        assert_eq!(reader.content(ItemSelector::version(&document.id, 1)).await.reason(), Reason::ItemNotFound);
        owner.share_item_with_earlier_versions(&document.id, who).await?;
        assert_eq!(numbers().await?, [3, 2, 1]);
    }
    Ok(())
}
