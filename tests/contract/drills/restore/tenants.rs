//! One tenant at a time: its backup, its restore, and its move.

use std::fs;

use custody_proto::audit::v1::Action;
use custody_tests::{
    desk::{Desk, bearer},
    library::Shelves,
    order::*,
    *,
};

use super::{assert_refused, back_up, count_of, leave_traces, restore, text};

async fn trail_verifies(fleet: &Fleet, tenant: &Tenant, epoch: u64) -> Result<()> {
    eventually("the trail is signed", async || {
        let verified = fleet.run(&["audit", "verify", "--operator", "--tenant", &tenant.name]).await.ok();
        Ok(verified.filter(|lines| lines[0]["epoch"] == epoch).map(drop))
    })
    .await
}

#[tokio::test]
async fn one_tenant_is_restored_while_the_others_are_served_and_keep_their_later_data() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let sandbox @ Sandbox { tenant, owner, .. } = &Sandbox::new(&fleet).await?;
    let other = fleet.new_tenant().await?;
    sandbox.write("file", tree::noise(1, 100_000))?;
    sandbox.save().await?;
    // A dump escapes these.
    let awkward = "tab\t line\n back\\slash \\.\n\\N";
    let chat = owner.chat(&[awkward]).await?;
    let others = leave_traces(&other.admin(), "dingo").await?;
    leave_traces(owner, "wombat").await?;
    let keys = fleet.keys(&tenant.id).await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    fleet.run(&["tenant", "backup", &tenant.name, text(folder.path())]).await?;
    assert_eq!(tree::holders(folder.path(), &["dingo".into()]), [""; 0]);
    assert_refused(restore(&fleet, folder.path(), &[]).await, "custody tenant restore");
    tenant.erase(subject("leaver")).await?;
    leave_traces(owner, "numbat").await?;
    let events = tenant.events(Default::default(), 1).await?;
    let others_keys = fleet.keys(&other.id).await?;

    let mut stop =
        fleet.hold(&format!("SELECT FROM journal.entries WHERE conversation_id = '{chat}' FOR SHARE")).await?;
    let meanwhile = async {
        stop.blocks(1).await?;
        assert_eq!(owner.members().get_self(pb::GetSelfRequest {}).await.reason(), Reason::Restoring);
        other.admin().say(&others, "meanwhile").await?;
        other.admin().searchable(&others).await?;
        other.admin().delete_conversation(&other.admin().chat(&[]).await?).await?;
        count_of(&other, Action::ConversationDelete, 1).await?;
        stop.commit().await
    };
    let command = ["tenant", "restore", &tenant.name, text(folder.path()), "--yes"];
    tokio::try_join!(fleet.run(&command), meanwhile)?;

    let dump = fleet.dump(&tenant.id).await?;
    assert!(!dump.holds("quokka") && !dump.holds("numbat"));
    assert_eq!((fleet.keys(&tenant.id).await?, fleet.keys(&other.id).await?), (keys, others_keys));
    assert_eq!(owner.texts(&chat).await?, [awkward]);
    assert_eq!(other.admin().texts(&others).await?, ["dingo", "meanwhile"]);
    sandbox.check_latest().await?;
    tenant.indexed().await?;
    assert_eq!(owner.find("wombat").await?.len(), 2);
    let now = tenant.events(Default::default(), 1).await?;
    assert!(events.iter().all(|event| now.contains(event)), "the trail has lost events");
    trail_verifies(&fleet, tenant, 1).await
}

#[tokio::test]
async fn a_tenants_backup_goes_into_another_fleet_with_its_ledger_or_becomes_a_fleet() -> Result<()> {
    let (old, new) = tokio::try_join!(Fleet::own(), Fleet::own())?;
    let folder = tempfile::tempdir()?;
    let tenant = old.tenant_named("acme").await?;
    let namesake = new.tenant_named("acme").await?;
    let chat = leave_traces(&tenant.admin(), "wombat").await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    old.run(&["tenant", "backup", "acme", text(folder.path())]).await?;
    tenant.erase(subject("leaver")).await?;
    old.ledger_is_level().await?;
    let ledger = old.dir().join("ledger");
    let command = ["tenant", "restore", "acme", text(folder.path()), "--yes"];
    let renamed = ["--new-name", "acme-2"];
    let with_ledger = ["--ledger-from", text(&ledger)];

    assert_refused(new.run(&[&command[..], &with_ledger].concat()).await, "--new-name");
    assert_refused(new.run(&[&command[..], &renamed].concat()).await, "a foreign one");
    new.run(&[&command[..], &renamed, &with_ledger].concat()).await?;
    let mut arrived = new.same_tenant(&tenant)?;
    arrived.name = "acme-2".into();
    assert_eq!(arrived.admin().texts(&chat).await?, ["wombat"]);
    assert!(!new.dump(&tenant.id).await?.holds("quokka"));
    assert_eq!(namesake.admin().read(&chat).await.reason(), Reason::ConversationNotFound);
    trail_verifies(&new, &arrived, 2).await?;

    // What is taken away in the new fleet stays away too.
    arrived.admin().delete_conversation(&chat).await?;
    new.run(&[&command[..], &renamed, &with_ledger].concat()).await?;
    assert_eq!(arrived.admin().read(&chat).await.reason(), Reason::ConversationNotFound);

    restore(&new, folder.path(), &[&["--whole-fleet"], &with_ledger[..]].concat()).await?;
    assert_eq!(new.select("SELECT id FROM journal.tenants").await?, [tenant.id.as_str()]);
    assert_eq!(new.same_tenant(&tenant)?.admin().texts(&chat).await?, ["wombat"]);
    assert!(!new.dump(&tenant.id).await?.holds("quokka"));
    Ok(())
}

#[tokio::test]
async fn a_tenant_moves_with_its_trail_holds_and_erasures_and_the_old_fleet_refuses_it_for_good() -> Result<()> {
    let (old, new) =
        tokio::try_join!(Fleet::with(|options| options.vault = true), Fleet::with(|options| options.s3 = true))?;
    let desk @ Desk { tenant, owner, .. } = &Desk::new(&old).await?;
    let folder = tempfile::tempdir()?;
    let chat = leave_traces(owner, "wombat").await?;
    let other = old.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    let erasure = tenant.erase(subject("leaver")).await?;
    let hold = tenant.governance().place_hold(conversation(&chat), "CASE-1").await?;
    desk.remember(bearer("token")).await?;
    let task = owner.create_task(run::task(&chat)).await?.id;
    let claim = owner.claim_run(&owner.run_task(&task).await?.run_id, run::LEASE).await?;
    claim.complete(Default::default()).await?;
    tenant.indexed().await?;
    let keys = old.keys(&tenant.id).await?;
    let pinned = folder.path().join("checkpoint");
    let events = tenant.events(Default::default(), 1).await?;
    fs::write(&pinned, tenant.governance().get_checkpoint().await?.checkpoint)?;
    let backup = back_up(&old, &folder.path().join("backup"), &[]).await?;
    let go = async |from: &Fleet, to: &Fleet| {
        from.run(&["tenant", "move", &tenant.name, "--to", text(to.dir()), "--yes"]).await
    };

    assert_refused(go(&old, &old).await, "names this fleet");
    // A copy that fails leaves the tenant where it was.
    new.sql("ALTER TABLE journal.holds ADD CONSTRAINT trap CHECK (false)").await?;
    assert_refused(go(&old, &new).await, "the tenant has not moved");
    assert_eq!((owner.texts(&chat).await?, new.keys(&tenant.id).await?), (vec!["wombat".to_owned()], vec![]));
    new.sql("ALTER TABLE journal.holds DROP CONSTRAINT trap").await?;
    let moved = go(&old, &new).await?.remove(0);

    assert_eq!(
        (&moved["secrets_in_vault"], &moved["finished"], desk.in_vault().await?.len()),
        (&1.into(), &true.into(), 1)
    );
    assert_eq!(owner.read(&chat).await.reason(), Reason::TenantMoved);
    assert!(!old.dump(&tenant.id).await?.holds("wombat") && old.keys(&tenant.id).await?.is_empty());
    other.admin().get_self().await?;
    let arrived = new.same_tenant(tenant)?;
    let there = arrived.member("owner");
    assert_eq!((there.find("wombat").await?.len(), new.keys(&tenant.id).await?.len()), (2, keys.len()));
    assert_eq!(work::all(arrived.governance().list_holds()).await?, [hold]);
    assert_eq!(arrived.governance().get_order(&erasure.id).await?.receipt, erasure.receipt);
    new.run(&["erasure", "verify", &erasure.id]).await?;
    let fences = format!("SELECT count(DISTINCT fence) FROM journal.claims WHERE tenant_id = '{}'", tenant.id);
    there.claim_run(&there.run_task(&task).await?.run_id, run::LEASE).await?;
    assert_eq!(new.select(&fences).await?, ["2"]);
    trail_verifies(&new, &arrived, 2).await?;
    let trusted = [old.new_tenant().await?, new.new_tenant().await?];
    let mut verify = Vec::from(
        ["audit", "verify", "--operator", "--tenant", &tenant.name, "--checkpoint", text(&pinned)].map(String::from),
    );
    for signer in trusted {
        verify.extend(["--key".to_owned(), signer.governance().get_checkpoint().await?.verifier_keys.remove(0)]);
    }
    new.run(&Vec::from_iter(verify.iter().map(String::as_str))).await?;
    let now = arrived.events(Default::default(), 1).await?;
    assert!(events.iter().all(|event| now.contains(event)) && count_of(&arrived, Action::TenantMoveIn, 1).await? == 1);
    // The old fleet's backup still holds what is erased here.
    let document = there.document("Gone", "words").await?;
    assert!(arrived.erase(Target::ItemId(document.id)).await?.receipt.contains(backup["id"].as_str().unwrap()));

    restore(&old, &folder.path().join("backup"), &[]).await?;
    assert_eq!(owner.read(&chat).await.reason(), Reason::TenantMoved);
    eventually("the old copy is erased", async || Ok((!old.dump(&tenant.id).await?.holds("wombat")).then_some(())))
        .await?;
    eventually("it can move back", async || Ok(go(&new, &old).await.ok())).await?;
    assert_eq!((owner.texts(&chat).await?, desk.in_vault().await?.len()), (vec!["wombat".to_owned()], 1));
    assert_eq!(there.read(&chat).await.reason(), Reason::TenantMoved);
    Ok(())
}

#[tokio::test]
async fn a_move_that_stops_at_the_switch_is_served_by_one_fleet_at_most_and_can_be_finished() -> Result<()> {
    let (old, new) = tokio::try_join!(Fleet::own(), Fleet::own())?;
    let tenant = old.new_tenant().await?;
    let chat = leave_traces(&tenant.admin(), "wombat").await?;
    let arrived = new.same_tenant(&tenant)?;
    let command = ["tenant", "move", &tenant.name, "--to", text(new.dir()), "--yes"];

    // The new fleet has committed, and the old one is not told.
    old.poison("INSERT ON journal.outbox", "NEW.consumer = 'restores'").await?;
    assert_refused(old.run(&command).await, "run this again");
    assert_eq!(tenant.admin().members().get_self(pb::GetSelfRequest {}).await.reason(), Reason::Restoring);
    eventually("the new fleet serves it", async || Ok(arrived.admin().say(&chat, "new").await.ok())).await?;

    old.cure().await?;
    old.run(&command).await?;
    assert_eq!(tenant.admin().read(&chat).await.reason(), Reason::TenantMoved);
    assert_eq!(arrived.admin().texts(&chat).await?, ["wombat", "new"]);
    Ok(())
}

#[tokio::test]
async fn a_tenants_restore_says_that_it_waits_for_a_service_which_is_away() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let chat = tenant.admin().chat(&["one"]).await?;
    back_up(&fleet, folder.path(), &[]).await?;
    fleet.stop(SNAPSHOTS).await?;

    assert_eq!(
        fleet.run(&["tenant", "restore", &tenant.name, text(folder.path()), "--yes"]).await?[0]["served"],
        false
    );
    fleet.start(SNAPSHOTS).await?;
    assert_eq!(eventually("it is served", async || Ok(tenant.admin().texts(&chat).await.ok())).await?, ["one"]);
    Ok(())
}
