use custody_proto::fleet::v1 as fleet;
use custody_tests::{
    library::Shelves,
    memory::{Notes, State},
    order::*,
    *,
};
use futures::TryStreamExt;

#[tokio::test]
async fn a_hold_keeps_what_is_deleted_or_expired_until_its_release() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandbox @ Sandbox { tenant, owner, chat, workspace, .. } = &Sandbox::new(fleet).await?;
    let memories = owner.own_memories();
    let noise = tree::noise(1, 4096);
    let [memory] = memories.add(["quokka"]).await?;
    owner.say(chat, "wombat").await?;
    sandbox.write("file", &noise)?;
    sandbox.save().await?;
    let hold = tenant.admin().governance().place_hold(subject("owner"), "CASE-1").await?;

    assert!(memories.delete(&memory.id).await? && memories.all(State::Active).await?.is_empty());
    assert_eq!(memories.get(&memory.id).await.reason(), Reason::MemoryNotFound);
    workspace.delete_all().await?;
    tenant.retain(|policy| policy.maximum = SECOND).await?;
    let erasure = tenant.plan(subject("owner")).await?;
    assert_eq!(tenant.governance().approve_order(&erasure.id).await.reason(), Reason::OnHold);
    // So that everything is older than a window of one second.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let order = tenant.clean_up().await?;

    assert_eq!(["conversations", "memories"].map(|store| count(&order.done, store, Fate::Held)), [1, 1]);
    assert_eq!(count(&order.done, "events", Fate::Removed), 0);
    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("quokka") && dump.holds("wombat") && sandbox.find(&noise).await?.is_some());

    tenant.governance().release_hold(&hold.id).await?;
    sandbox.until_gone(&noise).await?;
    eventually("the memory goes", async || Ok((!fleet.dump(&tenant.id).await?.holds("quokka")).then_some(()))).await?;
    assert_eq!(Chats::texts(owner, chat).await?, ["wombat"]);
    Ok(())
}

#[tokio::test]
async fn a_receipt_names_what_a_hold_kept_and_the_release_finishes_the_erasure() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let leaver = tenant.member("leaver");
    let (held, _) = (leaver.chat(&["quokka"]).await?, leaver.chat(&["wombat"]).await?);
    let hold = tenant.governance().place_hold(conversation(&held), "").await?;

    let order = tenant.erase(subject("leaver")).await?;

    let kept = order.done.iter().find(|one| one.fate() == Fate::Held && one.store == "conversations").unwrap();
    assert!(kept.ids == [held.clone()] && order.receipt.contains(&held));
    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("quokka") && !dump.holds("wombat"));

    tenant.governance().release_hold(&hold.id).await?;
    let successor = tenant.governance().list_orders(OrderKind::Erasure).try_next().await?.unwrap();
    assert_eq!(count(&tenant.settled(&successor).await?.done, "conversations", Fate::Removed), 1);
    assert!(successor.id != order.id && !fleet.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn a_release_also_finishes_an_erasure_whose_batch_began_under_the_hold() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let (chat, _) = (tenant.admin().chat(&[]).await?, tenant.member("leaver").chat(&[]).await?);
    let hold = tenant.governance().place_hold(conversation(&chat), "").await?;
    let planned = tenant.plan(subject("leaver")).await?;
    // The test does that service's first batch in its place.
    fleet.stop(SNAPSHOTS).await?;
    let channel = fleet.config("sandbox-snapshot").channel(&fleet.url(Service::Journal, 0)?)?;
    let mut parcels = fleet::parcel_service_client::ParcelServiceClient::new(channel);
    tenant.governance().approve_order(&planned.id).await?;
    let pulled = eventually("a parcel comes", async || {
        let pulled = parcels.pull_parcel(fleet::PullParcelRequest {}).await?.into_inner();
        Ok(pulled.parcel.is_some().then_some(pulled))
    })
    .await?;
    let erasures = async || tenant.governance().list_orders(OrderKind::Erasure).try_collect::<Vec<_>>().await;

    tenant.governance().release_hold(&hold.id).await?;
    assert_eq!((pulled.held_ids, erasures().await?.len()), (vec![chat], 1));
    let kept = pb::StoreCount { store: "snapshots".into(), fate: Fate::Held.into(), count: 1, ..Default::default() };
    let lease_id = pulled.lease_id;
    let tenant_id = pulled.tenant_id;
    let parcel_id = pulled.parcel.unwrap().id;
    parcels
        .report_parcel(fleet::ReportParcelRequest {
            lease_id,
            tenant_id,
            parcel_id,
            done: true,
            counts: vec![kept],
            ..Default::default()
        })
        .await?;

    fleet.start(SNAPSHOTS).await?;
    let successor = tenant.settled(&erasures().await?[0]).await?;
    assert_eq!((successor.state(), erasures().await?.len()), (OrderState::Complete, 2));
    Ok(())
}

#[tokio::test]
async fn a_held_conversation_keeps_a_leavers_runs_and_the_documents_that_have_left_it() -> Result<()> {
    let room @ run::Room { fleet, tenant, owner, chat, .. } = &run::Room::shared().await?;
    let (leaver, other) =
        (room.join("leaver", Role::Contributor).await?, owner.chat_with("leaver", Role::Contributor, &[]).await?);
    for chat in [chat, &other] {
        let claim = room.start_and_claim(&leaver, run::turn(chat, &[])).await?;
        claim.record_steps(vec![run::step([])]).await?;
        claim.complete(Default::default()).await?;
    }
    let deleted = owner.document("One", "a numbat").await?;
    let retracted = owner.document("Two", "a bilby").await?;
    owner.attach(chat, &deleted).await?;
    let sequence = owner.attach(chat, &retracted).await?;
    let hold = tenant.governance().place_hold(conversation(chat), "").await?;

    owner.delete_item(&deleted.id).await?;
    owner.append(chat, [entry::retraction(sequence)]).await?;
    let order = tenant.erase(subject("leaver")).await?;

    for store in ["runs", "steps"] {
        assert_eq!([Fate::Removed, Fate::Held].map(|fate| count(&order.done, store, fate)), [1, 1], "{store}");
    }
    let mut plans = Vec::new();
    for item in [deleted, retracted] {
        let planned = plans.push_mut(tenant.plan(Target::ItemId(item.id)).await?);
        assert_eq!(tenant.governance().approve_order(&planned.id).await.reason(), Reason::OnHold);
    }

    tenant.governance().release_hold(&hold.id).await?;
    let successor = tenant.governance().list_orders(OrderKind::Erasure).try_next().await?.unwrap();
    assert_eq!(count(&tenant.settled(&successor).await?.done, "runs", Fate::Removed), 1);
    for planned in &plans {
        tenant.apply(planned).await?;
    }
    assert!(fleet.keys(&tenant.id).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_hold_on_a_member_keeps_all_of_a_room_that_they_posted_in() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let leaver = tenant.member("leaver");
    let witness = tenant.member("witness");
    let room = leaver.chat_with("witness", Role::Contributor, &["a quokka"]).await?;
    witness.say(&room, "I saw it").await?;
    let hold = tenant.governance().place_hold(subject("witness"), "").await?;

    let chosen = pb::ChosenEntries { conversation_id: room.clone(), sequences: vec![1], ..Default::default() };
    let planned = tenant.plan(Target::Entries(chosen)).await?;
    assert_eq!(tenant.governance().approve_order(&planned.id).await.reason(), Reason::OnHold);
    let order = tenant.erase(subject("leaver")).await?;

    assert_eq!(["conversations", "entries"].map(|store| count(&order.done, store, Fate::Held)), [1, 1]);
    assert_eq!(Chats::texts(&witness, &room).await?, ["a quokka", "I saw it"]);

    tenant.governance().release_hold(&hold.id).await?;
    tenant.settled(&tenant.governance().list_orders(OrderKind::Erasure).try_next().await?.unwrap()).await?;
    assert_eq!(Chats::texts(&witness, &room).await?, ["", "I saw it"]);
    assert_eq!(witness.get_conversation(&room).await?.owner_id, witness.get_self().await?.id);
    Ok(())
}
