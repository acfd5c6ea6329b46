//! Restores of a fleet that has gone back in time before.

use std::fs;

use custody_tests::{order::*, *};

use super::{assert_refused, back_up, leave_traces, restore, text};

const ACCEPT: &str = "--accept-ledger-loss";

#[tokio::test]
async fn a_backup_is_refused_if_a_member_in_it_may_have_been_made_again_and_suspended() -> Result<()> {
    let fleet = Fleet::own().await?;
    let [older, newer] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let tenant = fleet.new_tenant().await?;
    back_up(&fleet, older.path(), &[]).await?;
    let chat = tenant.member("late").chat(&["one"]).await?;
    back_up(&fleet, newer.path(), &[]).await?;

    // With nothing changed in between, the operator can try one backup and then the other.
    restore(&fleet, older.path(), &[]).await?;
    restore(&fleet, newer.path(), &[]).await?;
    assert_eq!(tenant.member("late").texts(&chat).await?, ["one"]);
    // The member has the backup's id again.
    tenant.set_suspended("late", true).await?;
    restore(&fleet, newer.path(), &[]).await?;
    assert_eq!(tenant.member("late").get_self().await.reason(), Reason::MemberSuspended);

    restore(&fleet, older.path(), &[]).await?;
    tenant.member("late").get_self().await?;
    tenant.set_suspended("late", true).await?;
    assert_refused(restore(&fleet, newer.path(), &[]).await, "may have other ids");
    assert!(restore(&fleet, newer.path(), &[ACCEPT]).await?["ledger_loss"].is_string());
    Ok(())
}

#[tokio::test]
async fn a_backup_with_a_lost_part_of_the_ledger_still_gets_the_acts_that_took_its_numbers() -> Result<()> {
    let fleet = Fleet::own().await?;
    let [older, newer] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.admin();
    let mut chats = Vec::new();
    for _ in 0..4 {
        chats.push(owner.chat(&["one"]).await?);
    }
    let delete = async |chat: &String| {
        owner.delete_conversation(chat).await?;
        fleet.ledger_is_level().await
    };
    fleet.ledger_is_level().await?;
    back_up(&fleet, older.path(), &[]).await?;
    for chat in &chats[1..] {
        delete(chat).await?;
    }
    back_up(&fleet, newer.path(), &[]).await?;
    // The machine is lost, and only the older backup is at hand.
    fleet.stop_services().await?;
    fs::remove_dir_all(fleet.dir().join("ledger/ledger"))?;
    fleet.sql("UPDATE journal.installation SET ledger_id = NULL, position = 0").await?;
    restore(&fleet, older.path(), &[ACCEPT]).await?;
    delete(&chats[0]).await?;

    assert_refused(back_up(&fleet, newer.path(), &[]).await, "that the fleet has lost");
    assert_refused(
        restore(&fleet, older.path(), &["--ledger-from", text(newer.path())]).await,
        "under the same numbers",
    );
    assert_refused(restore(&fleet, newer.path(), &[]).await, "once went on without");
    restore(&fleet, newer.path(), &[ACCEPT]).await?;
    for chat in &chats {
        assert_eq!(owner.read(chat).await.reason(), Reason::ConversationNotFound);
    }
    Ok(())
}

#[tokio::test]
async fn an_erasure_that_a_restore_finished_is_not_stopped_by_a_later_hold() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    let planned = tenant.plan(subject("leaver")).await?;
    let approver = tenant.governance();
    back_up(&fleet, folder.path(), &[]).await?;
    fleet.stop(RETRIEVAL).await?;
    approver.approve_order(&planned.id).await?;
    restore(&fleet, folder.path(), &[]).await?;
    assert_eq!(tenant.settled(&planned).await?.state(), OrderState::Complete);

    approver.place_hold(Target::Tenant(true), "CASE-1").await?;
    restore(&fleet, folder.path(), &[]).await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn another_fleets_older_acts_do_not_undo_this_fleets_later_ones() -> Result<()> {
    let (old, new) = tokio::try_join!(Fleet::own(), Fleet::own())?;
    let [theirs, ours] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let tenant = old.new_tenant().await?;
    tenant.member("suspect").get_self().await?;
    old.run(&["tenant", "backup", &tenant.name, text(theirs.path())]).await?;
    for suspended in [true, false] {
        tenant.set_suspended("suspect", suspended).await?;
    }
    old.ledger_is_level().await?;
    let ledger = old.dir().join("ledger");
    let arrived = new.same_tenant(&tenant)?;
    let bring_in = ["tenant", "restore", &tenant.name, text(theirs.path()), "--yes", "--ledger-from", text(&ledger)];
    new.run(&bring_in).await?;
    new.ledger_is_level().await?;
    back_up(&new, ours.path(), &[]).await?;

    arrived.set_suspended("suspect", true).await?;
    new.ledger_is_level().await?;
    new.run(&bring_in).await?;
    assert_eq!(arrived.member("suspect").get_self().await.reason(), Reason::MemberSuspended);
    restore(&new, ours.path(), &[ACCEPT]).await?;
    assert_eq!(arrived.member("suspect").get_self().await.reason(), Reason::MemberSuspended);
    Ok(())
}

#[tokio::test]
async fn a_backup_from_before_a_move_never_serves_what_was_taken_away_in_the_other_fleet() -> Result<()> {
    let (home, away) = tokio::try_join!(Fleet::own(), Fleet::own())?;
    let [before, after] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let tenant = home.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Viewer, &["one"]).await?;
    let go = async |from: &Fleet, to: &Fleet| {
        from.run(&["tenant", "move", &tenant.name, "--to", text(to.dir()), "--yes"]).await
    };
    let restore_tenant = async |place| home.run(&["tenant", "restore", &tenant.name, text(place), "--yes"]).await;
    back_up(&home, before.path(), &[]).await?;

    go(&home, &away).await?;
    away.same_tenant(&tenant)?.member("owner").unshare_conversation(&chat, "guest").await?;
    assert_refused(restore_tenant(before.path()).await, "moved to another fleet after this backup");
    go(&away, &home).await?;
    home.run(&["tenant", "backup", &tenant.name, text(after.path())]).await?;
    assert_refused(restore_tenant(before.path()).await, "moved to another fleet after this backup");
    restore(&home, before.path(), &[]).await?;
    assert_eq!(guest.read(&chat).await.reason(), Reason::TenantNotFound);

    eventually("the old copy is erased", async || Ok(restore_tenant(after.path()).await.ok())).await?;
    assert_eq!(owner.texts(&chat).await?, ["one"]);
    assert_eq!(guest.read(&chat).await.reason(), Reason::ConversationNotFound);
    Ok(())
}

#[tokio::test]
async fn what_was_done_in_a_new_database_does_not_stand_in_the_way_of_the_lost_ones_backup() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let chat = tenant.admin().chat(&["one"]).await?;
    back_up(&fleet, folder.path(), &[]).await?;
    fleet.down().await?;
    fs::remove_dir_all(fleet.dir().join("postgres"))?;
    fleet.run(&["up", "--no-model"]).await?;
    let other = eventually("the new database is open", async || Ok(fleet.new_tenant().await.ok())).await?;
    other.member("suspect").get_self().await?;
    other.set_suspended("suspect", true).await?;

    assert!(restore(&fleet, folder.path(), &[]).await?["ledger_loss"].is_null());
    assert_eq!(tenant.admin().texts(&chat).await?, ["one"]);
    Ok(())
}
