use std::{collections::BTreeSet, fs, path::Path};

use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{
    library::Shelves,
    order::*,
    run::{ErrorClass, RunState},
    *,
};
use custody_trail::Checkpoint;
use futures::TryStreamExt;

/// The word is in a chat, a memory, a document and a snapshot.
async fn leave_traces(member: &Member, word: &str) -> Result<String> {
    let (chat, folder) = (member.chat(&[word]).await?, tempfile::tempdir()?);
    member.own_memories().save(memory::note(word)).await?;
    member.document("Notes", word).await?;
    fs::write(folder.path().join("file"), word)?;
    let options = custody_client::snapshot::SaveOptions::new(custody_client::snapshot::Parent::None);
    member.workspace(&chat).save(folder.path(), options).await?;
    Ok(chat)
}

async fn command(fleet: &Fleet, name: &str, folder: &Path) -> Result<()> {
    let arguments = [name, folder.to_str().unwrap(), "--yes"];
    fleet.run(&arguments[..if name == "restore" { 3 } else { 2 }]).await.map(drop)
}

#[tokio::test]
async fn after_a_backup_an_erasure_and_a_restore_no_canary_is_found_and_the_rest_is_whole() -> Result<()> {
    let (fleet, folder) = (Fleet::with(|options| options.s3 = true).await?, tempfile::tempdir()?);
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(&fleet).await?;
    sandbox.write("file", tree::noise(1, 300_000))?;
    sandbox.save().await?;
    let (big, gone) = (owner.artifact("Big", "x".repeat(5 << 20)).await?, fleet.new_tenant().await?);
    leave_traces(owner, "wombat").await?;
    let keys = fleet.keys(&tenant.id).await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    leave_traces(&gone.admin(), "quokka").await?;
    let (task, unshared) =
        (owner.create_task(run::task(chat)).await?.id, owner.chat_with("guest", Role::Viewer, &["shared"]).await?);
    let run_id = owner.run_task(&task).await?.run_id;
    let claim = owner.claim_run(&run_id, run::LEASE).await?;
    let page = pb::ListConversationsRequest { page_size: 1, ..Default::default() };
    let page_token = owner.conversations().list_conversations(page.clone()).await?.into_inner().next_page_token;

    command(&fleet, "backup", folder.path()).await?;
    tokio::try_join!(tenant.erase(subject("leaver")), gone.erase(Target::Tenant(true)))?;
    leave_traces(owner, "numbat").await?;
    owner.unshare_conversation(&unshared, "guest").await?;
    sandbox.workspace.delete_all().await?;
    fleet.stop(AUDIT).await?;
    let published =
        object_store::ObjectStoreExt::get(&sandbox.store, &format!("audit/{}/checkpoint", tenant.id).into())
            .await?
            .bytes()
            .await?;
    let published = Checkpoint::parse(str::from_utf8(&published)?).unwrap();
    command(&fleet, "restore", folder.path()).await?;

    let dump = fleet.dump(&tenant.id).await?;
    assert!(!dump.holds("quokka") && !dump.holds("leaver") && !dump.holds("numbat"));
    assert!(!fleet.dump(&gone.id).await?.holds("quokka") && fleet.keys(&gone.id).await?.is_empty());
    assert_eq!(fleet.keys(&tenant.id).await?, keys);
    sandbox.check_latest().await?;
    assert_eq!(owner.content(big.id.as_str()).await?.len(), 5 << 20);
    tenant.indexed().await?;
    assert_eq!(
        (owner.find("wombat").await?.len(), memory::Notes::find(&owner.own_memories(), "wombat").await?.len()),
        (2, 1)
    );
    assert_eq!(tenant.member("guest").texts(&unshared).await?, ["shared"], "a later revocation is lost");

    assert_eq!(claim.complete(Default::default()).await.reason(), Reason::ClaimLost);
    let halted = owner.get_run(&run_id).await?;
    assert_eq!((halted.state(), halted.error_class()), (RunState::Failed, ErrorClass::Restored));
    assert_eq!(owner.get_task(&task).await?.state(), pb::TaskState::Paused);
    let stale = owner.conversations().list_conversations(pb::ListConversationsRequest { page_token, ..page }).await;
    assert_eq!(stale.reason(), Reason::PageTokenInvalid);
    let cited =
        tenant.events(ListEventsRequest { action: Action::TrailRestore.into(), ..Default::default() }, 1).await?;
    let root = [&cited[0].resource_id, &cited[0].related_id].map(|half| half.replace('-', "")).concat();
    assert_eq!((cited[0].count as u64, root), (published.size, hex::encode(published.root.0)));
    eventually("the new epoch is signed", async || {
        let verified = fleet.run(&["audit", "verify", "--operator", "--tenant", &tenant.name]).await?.remove(0);
        Ok((verified["epoch"] == 2 && verified["restores"] == 1).then_some(()))
    })
    .await
}

#[tokio::test]
async fn after_a_restore_by_other_tools_nobody_is_served_until_the_erasures_are_applied_again() -> Result<()> {
    let (fleet, folder) = (Fleet::own().await?, tempfile::tempdir()?);
    let (tenant, dump) = (fleet.new_tenant().await?, folder.path().join("dump"));
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    // Their erasures are applied again side by side.
    for (owner, guest) in [("leaver", "partner"), ("partner", "leaver")] {
        let owner = tenant.member(owner);
        owner.add_project_member(&owner.create_project("quokka").await?.id, guest).await?;
        tenant.member(guest).say(&owner.chat_with(guest, Role::Contributor, &["quokka"]).await?, "quokka").await?;
    }
    let chat = leave_traces(&tenant.admin(), "wombat").await?;
    tenant.indexed().await?;
    let tool = async |name: &str, arguments: &[&str]| {
        let mut tool = tokio::process::Command::new(custody_local_fleet::Tools::install().await?.bin().join(name));
        let output =
            tool.args(["--dbname", &fleet.database_url("postgres")]).args(arguments).arg(&dump).output().await?;
        anyhow::ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    tool("pg_dump", &["--format=custom", "--file"]).await?;
    tenant.erase(subject("partner")).await?;
    let erasure = tenant.settled(&tenant.governance().plan_erasure(subject("leaver"), "TICKET-7").await?).await?;
    tenant.apply(&erasure).await?;
    for service in Service::ALL {
        fleet.stop(Process::Service(service, 0)).await?;
    }
    tool("pg_restore", &["--clean", "--single-transaction"]).await?;
    assert!(fleet.dump(&tenant.id).await?.holds("quokka"));

    fleet.start(JOURNAL).await?;
    let refusal = tenant.admin().members().get_self(pb::GetSelfRequest {}).await;
    assert_eq!(refusal.reason(), Reason::Restoring);
    assert!(fleet.doctor().await?.of("journal restore").starts_with("warning"));
    fleet.start_together(&[RETRIEVAL, SNAPSHOTS, AUDIT, BROKER]).await?;

    eventually("members are served", async || Ok(tenant.admin().texts(&chat).await.ok())).await?;
    let dump = fleet.dump(&tenant.id).await?;
    assert!(!dump.holds("quokka") && dump.holds("wombat"));
    let erasures: Vec<_> = tenant.governance().list_orders(OrderKind::Erasure).try_collect().await?;
    let replayed = BTreeSet::from_iter(erasures.iter().map(|one| (one.state(), one.id == erasure.id, &*one.reference)));
    let expected = [(OrderState::Complete, true, "TICKET-7"), (OrderState::Complete, false, "")];
    assert_eq!((erasures.len(), replayed), (2, expected.into()));
    Ok(())
}

#[tokio::test]
async fn no_object_goes_during_a_backup_and_a_damaged_backup_changes_nothing() -> Result<()> {
    let (fleet, folder) = (Fleet::own().await?, tempfile::tempdir()?);
    let tenant = fleet.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    let (keys, planned) = (fleet.keys(&tenant.id).await?, tenant.plan(subject("leaver")).await?);
    // pg_dump waits for this.
    let mut stop = fleet.hold("LOCK credential_broker.sources").await?;

    let meanwhile = async {
        stop.blocks(1).await?;
        tenant.governance().approve_order(&planned.id).await?;
        eventually("both stores have been refused", async || {
            let said = |process| {
                fs::read_to_string(fleet.log_path(process)).is_ok_and(|log| {
                    log.lines().any(|line| {
                        line.contains("a parcel failed") && line.contains(r#""reason":"STORE_UNAVAILABLE""#)
                    })
                })
            };
            Ok((said(JOURNAL) && said(SNAPSHOTS)).then_some(()))
        })
        .await?;
        assert_eq!(fleet.keys(&tenant.id).await?, keys);
        stop.commit().await
    };
    tokio::try_join!(command(&fleet, "backup", folder.path()), meanwhile)?;

    assert_eq!(tenant.settled(&planned).await?.state(), OrderState::Complete);
    let chat = tenant.admin().chat(&["later"]).await?;
    fs::write(folder.path().join("objects").join(&keys[0]), "damaged")?;
    let refusal = command(&fleet, "restore", folder.path()).await.unwrap_err();
    assert!(refusal.to_string().contains("has changed since the backup"), "{refusal}");
    assert_eq!(tenant.admin().texts(&chat).await?, ["later"]);
    Ok(())
}
