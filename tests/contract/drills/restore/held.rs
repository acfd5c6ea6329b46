//! A restore destroys nothing that a legal hold covers, unless the operator says so.

use custody_proto::audit::v1::Action;
use custody_tests::{order::*, *};
use serde_json::json;

use super::{assert_refused, back_up, count_of, restore, text};

#[tokio::test]
async fn held_data_that_is_newer_than_the_backup_is_kept_in_a_copy_until_the_hold_ends() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let unheld = fleet.new_tenant().await?;
    let place = text(folder.path());
    let owner = tenant.member("owner");
    let made = back_up(&fleet, folder.path(), &[]).await?;
    let chat = owner.chat(&["evidence"]).await?;
    unheld.admin().chat(&["later"]).await?;
    let hold = tenant.governance().place_hold(Target::Tenant(true), "CASE-1").await?;

    let copies = restore(&fleet, folder.path(), &[]).await?["held_backup_ids"].take();
    let [copy] = &copies.as_array().unwrap()[..] else { panic!("{copies}") };
    assert_eq!(owner.read(&chat).await.reason(), Reason::ConversationNotFound);

    // The copy is the place's newest backup, and is restored only by its id.
    let command = ["tenant", "restore", &tenant.name, place, "--yes", "--discard-held"];
    let again = fleet.run(&command).await?.remove(0);
    assert_eq!((&again["id"], &again["held_backup_ids"]), (&made["id"], &json!([])));
    assert_eq!(count_of(&tenant, Action::TenantDiscardHeld, 1).await?, 1);
    let pruned = fleet.run(&["backup", "prune", place, "--older-than", "0s"]).await?.remove(0);
    assert_eq!(pruned["removed_ids"], json!([made["id"]]));
    fleet.run(&[&command[..], &["--backup", copy.as_str().unwrap()]].concat()).await?;
    assert_eq!(owner.texts(&chat).await?, ["evidence"]);

    tenant.governance().release_hold(&hold.id).await?;
    assert_eq!(fleet.run(&["backup", "prune", place]).await?[0]["removed_ids"], copies);
    Ok(())
}

#[tokio::test]
async fn a_hold_that_only_the_database_knows_of_outlasts_a_restore_and_so_does_its_copy() -> Result<()> {
    for is_whole_fleet in [true, false] {
        let fleet = Fleet::own().await?;
        let folder = tempfile::tempdir()?;
        let tenant = fleet.new_tenant().await?;
        let place = text(folder.path());
        back_up(&fleet, folder.path(), &[]).await?;
        let chat = tenant.admin().chat(&["evidence"]).await?;
        let hold = tenant.governance().place_hold(conversation(&chat), "CASE-1").await?;
        fleet.ledger_is_level().await?;
        let segment = "SELECT format('ledger/ledger/%s/acts/%s', ledger_id, lpad(position::text, 12, '0')) FROM journal.installation";
        let segment = fleet.dir().join(fleet.select(segment).await?.remove(0));
        tenant.admin().delete_conversation(&tenant.admin().chat(&[]).await?).await?;
        fleet.ledger_is_level().await?;
        std::fs::remove_file(segment)?;

        let command = if is_whole_fleet { &["restore"][..] } else { &["tenant", "restore", &tenant.name] };
        fleet.run(&[command, &[place, "--yes", "--accept-ledger-loss"]].concat()).await?;
        assert_eq!(work::all(tenant.governance().list_holds()).await?, [hold]);
        assert_eq!(fleet.run(&["backup", "prune", place]).await?[0]["kept"], 2);
    }
    Ok(())
}

#[tokio::test]
async fn only_its_own_fleet_removes_a_held_copy_and_only_by_name_once_the_tenant_has_moved() -> Result<()> {
    let (old, new) = tokio::try_join!(Fleet::own(), Fleet::own())?;
    let folder = tempfile::tempdir()?;
    let tenant = old.new_tenant().await?;
    let place = text(folder.path());
    back_up(&old, folder.path(), &[]).await?;
    tenant.governance().place_hold(Target::Tenant(true), "CASE-1").await?;
    let copies = old.run(&["tenant", "restore", &tenant.name, place, "--yes"]).await?[0]["held_backup_ids"].take();
    let by_name = ["backup", "prune", place, "--backup", copies[0].as_str().unwrap()];

    assert_refused(old.run(&by_name).await, "its tenant still has one");
    old.run(&["tenant", "move", &tenant.name, "--to", text(new.dir()), "--yes"]).await?;
    assert_refused(new.run(&by_name).await, "another fleet's backups");
    assert_eq!(old.run(&["backup", "prune", place]).await?[0]["kept"], 2);
    assert_eq!(old.run(&by_name).await?[0]["removed_ids"], copies);
    Ok(())
}
