use custody_tests::{
    entry::{message, retraction},
    library::Shelves,
    order::{Fate, count},
    pb::Effect,
    run::{Kind, Room, allow},
    state::*,
    *,
};

fn following_entries(put: pb::StatePut) -> pb::StatePut {
    pb::StatePut { follows_entries: true, ..put }
}

#[tokio::test]
async fn every_members_state_goes_with_an_entry_that_it_could_repeat_and_a_late_write_is_refused() -> Result<()> {
    for erases in [false, true] {
        let room @ Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
        let guest = room.join("guest", Role::Viewer).await?;
        let space = &space(chat, "thread");
        owner.say(chat, "one").await?;
        guest.write_state(write(space, [following_entries(put("before", "")), put("unappended", "xylotwo")])).await?;
        owner.say(chat, "two").await?;
        let about_one = pb::StatePut { last_sequence: 1, ..following_entries(put("about one", "")) };
        let basis =
            guest.write_state(write(space, [about_one, following_entries(put("after", "xylotwo"))])).await?.basis;

        if erases {
            let plan = tenant.plan(order::entries(chat, &[2])).await?;
            assert_eq!(count(&plan.planned, "state_records", Fate::Removed), 2);
            tenant.apply(&plan).await?;
        } else {
            owner.append(chat, [retraction(2)]).await?;
        }

        assert_eq!(keys(&guest, all(space)).await?, ["about one", "before"]);
        let late = |basis| pb::WriteStateRequest { basis, ..write(space, [put("late", "")]) };
        assert_eq!(guest.write_state(late(basis)).await.reason(), Reason::SourceWithdrawn);
        assert!(!fleet.dump(&tenant.id).await?.holds("xylotwo"));
        guest.write_state(late(guest.read_state(all(space)).await?.basis)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_deleted_space_is_not_brought_back_by_a_writer_who_had_read_it() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let space = &space("", "thread");
    let on = |basis: &String| pb::WriteStateRequest { basis: basis.clone(), ..write(space, [put("k", "")]) };
    let of_nothing = owner.read_state(all(space)).await?.basis;
    owner.write_state(on(&of_nothing)).await?;
    let of_space = owner.write_state(on(&of_nothing)).await?.basis;

    owner.delete_state_space(space.clone()).await?;

    assert_eq!(owner.write_state(on(&of_space)).await.reason(), Reason::SourceWithdrawn);
    assert_eq!(keys(&owner, all(space)).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_claim_reaches_only_its_runs_conversation_and_only_while_it_is_the_latest() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let other = owner.chat(&[]).await?;
    owner.write_state(write(&space("", "thread"), [put("untied", "")])).await?;
    let claim = room.turn(&[allow(Kind::Conversation, &other, &[Effect::Read, Effect::Write])]).await?;
    let own = &space("", "thread");

    claim.member().write_state(write(own, [put("k", "")])).await?;

    assert_eq!(keys(claim.member(), all(own)).await?, ["k"]);
    assert_eq!(keys(owner, all(&space(chat, "thread"))).await?, ["k"]);
    assert_eq!(claim.member().read_state(all(&space(&other, "thread"))).await.reason(), Reason::NotGranted);
    let run = run::run_of(&claim).id;
    room.fleet.lapse(&run).await?;
    let next = room.claim(&run).await?;
    assert_eq!(claim.member().write_state(write(own, [put("late", "")])).await.reason(), Reason::ClaimLost);

    owner.append(chat, [message("oops"), retraction(1)]).await?;
    assert_eq!(next.member().write_state(write(own, [put("stale", "")])).await.reason(), Reason::SourceWithdrawn);
    Ok(())
}

#[tokio::test]
async fn a_workers_space_goes_with_anything_else_that_its_claim_could_read() -> Result<()> {
    for ending in ["erased document", "retracted entry", "unshared chat"] {
        let room @ Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
        let friend = tenant.member("friend");
        let theirs = friend.chat_with("owner", Role::Viewer, &["their words"]).await?;
        let document = owner.document("plan.txt", "the plan").await?;
        let grant =
            [allow(Kind::Conversation, &theirs, &[Effect::Read]), allow(Kind::Document, &document.id, &[Effect::Read])];
        let space = &space(chat, "thread");
        room.turn(&grant).await?.member().write_state(write(space, [put("k", "xyloquote")])).await?;
        assert_eq!(keys(owner, all(space)).await?, ["k"]);

        match ending {
            "erased document" => drop(tenant.erase(order::Target::ItemId(document.id)).await?),
            "retracted entry" => drop(friend.append(&theirs, [retraction(1)]).await?),
            _ => drop(friend.unshare_conversation(&theirs, "owner").await?),
        }

        assert_eq!(keys(owner, all(space)).await?, [""; 0], "{ending}");
        assert!(!order::export(owner).await?.contains("xyloquote"), "{ending}");
        owner.write_state(write(space, [put("afresh", "")])).await?;
        assert_eq!(keys(owner, all(space)).await?, ["afresh"], "{ending}");
        assert!(!fleet.dump(&tenant.id).await?.holds("xyloquote"), "{ending}");
    }
    Ok(())
}

#[tokio::test]
async fn a_hold_keeps_replaced_and_deleted_state_until_it_is_released() -> Result<()> {
    let Room { owner, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    let space = &space("", "thread");
    owner.write_state(write(space, [put("k", "xylofirst")])).await?;
    let hold = tenant.governance().place_hold(order::subject("owner"), "case").await?;

    owner.write_state(write(space, [put("k", "xylosecond")])).await?;
    owner.delete_state_space(space.clone()).await?;

    assert_eq!(keys(owner, all(space)).await?, [""; 0]);
    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("xylofirst") && dump.holds("xylosecond"));
    tenant.governance().release_hold(&hold.id).await?;
    eventually("the copies are gone", async || Ok((!fleet.dump(&tenant.id).await?.holds("xylo")).then_some(()))).await
}

#[tokio::test]
async fn a_clean_up_removes_idle_spaces_whole_and_an_erasure_all_of_a_members() -> Result<()> {
    let room @ Room { chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Viewer).await?;
    for (space, text) in
        [(space("", "idle"), "xyloidle"), (space("", "busy"), "xylobusy"), (space(chat, "tied"), "xylotied")]
    {
        guest.write_state(write(&space, [put("a", text), put("b", text)])).await?;
    }
    let id = &tenant.id;
    fleet.sql(&format!("UPDATE journal.state_spaces SET update_time = now() - interval '2 days' WHERE tenant_id = '{id}' AND name <> 'busy'")).await?;
    tenant.retain(|policy| policy.conversations = order::days(1)).await?;

    let cleaned = tenant.clean_up().await?;

    assert_eq!(["state_spaces", "state_records"].map(|store| count(&cleaned.done, store, Fate::Removed)), [1, 2]);
    let dump = fleet.dump(id).await?;
    assert_eq!(["xyloidle", "xylobusy", "xylotied"].map(|text| dump.holds(text)), [false, true, true]);
    let erased = tenant.erase(order::subject("guest")).await?;
    assert_eq!([&erased.planned, &erased.done].map(|counts| count(counts, "state_records", Fate::Removed)), [4, 4]);
    assert!(!fleet.dump(id).await?.holds("xylo"));
    Ok(())
}

#[tokio::test]
async fn what_a_worker_writes_after_reading_a_space_goes_with_that_spaces_sources() -> Result<()> {
    for erases in [false, true] {
        let room @ Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
        let other = owner.chat(&["one"]).await?;
        let document = owner.document("plan.txt", "the plan").await?;
        let grant =
            [allow(Kind::Conversation, &other, &[Effect::Read]), allow(Kind::Document, &document.id, &[Effect::Read])];
        let [first, second] = ["first", "second"].map(|name| space(chat, name));
        let claim = room.turn(&grant).await?;
        claim.member().write_state(write(&first, [put("k", "xyloquote")])).await?;
        claim.complete(Default::default()).await?;
        owner.say(&other, "two").await?;

        let claim = room.turn(&[allow(Kind::Memories, "", &[Effect::Read, Effect::Write])]).await?;
        let worker = claim.member();
        assert_eq!(keys(worker, all(&first)).await?, ["k"]);
        worker.write_state(write(&second, [put("k", "xyloquote")])).await?;
        worker.own_memories().save(memory::note("xyloquote")).await?;

        // No worker could read this entry.
        owner.append(&other, [retraction(2)]).await?;
        assert_eq!(keys(owner, all(&second)).await?, ["k"]);
        match erases {
            true => drop(tenant.erase(order::Target::ItemId(document.id)).await?),
            false => drop(owner.append(&other, [retraction(1)]).await?),
        }
        assert_eq!(worker.write_state(write(&first, [put("k", "xyloquote")])).await.reason(), Reason::SourceWithdrawn);
        eventually("it is gone", async || Ok((!fleet.dump(&tenant.id).await?.holds("xyloquote")).then_some(())))
            .await?;
    }
    Ok(())
}
