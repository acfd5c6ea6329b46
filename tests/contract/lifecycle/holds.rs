use custody_tests::{
    memory::{Notes, State},
    order::*,
    *,
};
use futures::TryStreamExt;

#[tokio::test]
async fn a_hold_keeps_what_is_deleted_or_expired_until_its_release() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandbox @ Sandbox { tenant, owner, chat, workspace, .. } = &Sandbox::new(fleet).await?;
    let (memories, noise) = (owner.own_memories(), tree::noise(1, 4096));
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
