//! A restore destroys nothing that a legal hold covers, unless the operator says so.

use custody_proto::audit::v1::Action;
use custody_tests::{order::*, *};
use serde_json::json;

use super::{back_up, count_of, restore, text};

#[tokio::test]
async fn held_data_that_is_newer_than_the_backup_is_kept_in_a_copy_until_the_hold_ends() -> Result<()> {
    let (fleet, folder) = (Fleet::own().await?, tempfile::tempdir()?);
    let (tenant, unheld, place) = (fleet.new_tenant().await?, fleet.new_tenant().await?, text(folder.path()));
    let (owner, made) = (tenant.member("owner"), back_up(&fleet, folder.path(), &[]).await?);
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
