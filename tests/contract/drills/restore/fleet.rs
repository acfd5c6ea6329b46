//! The whole fleet's restore.

use std::{collections::BTreeSet, fs};

use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{
    library::Shelves,
    order::*,
    run::{ErrorClass, RunState},
    *,
};
use custody_trail::Checkpoint;
use futures::TryStreamExt;

use super::{assert_refused, back_up, count_of, leave_traces, restore, text, tool};

#[tokio::test]
async fn after_a_backup_an_erasure_and_a_restore_no_canary_is_found_and_the_rest_is_whole() -> Result<()> {
    let fleet = Fleet::with(|options| options.s3 = true).await?;
    let folder = tempfile::tempdir()?;
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(&fleet).await?;
    sandbox.write("file", tree::noise(1, 300_000))?;
    sandbox.save().await?;
    let big = owner.artifact("Big", "x".repeat(5 << 20)).await?;
    let gone = fleet.new_tenant().await?;
    leave_traces(owner, "wombat").await?;
    let keys = fleet.keys(&tenant.id).await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    leave_traces(&gone.admin(), "quokka").await?;
    let task = owner.create_task(run::task(chat)).await?.id;
    let unshared = owner.chat_with("guest", Role::Viewer, &["shared"]).await?;
    let run_id = owner.run_task(&task).await?.run_id;
    let claim = owner.claim_run(&run_id, run::LEASE).await?;
    let page = pb::ListConversationsRequest { page_size: 1, ..Default::default() };
    let page_token = owner.conversations().list_conversations(page.clone()).await?.into_inner().next_page_token;

    back_up(&fleet, folder.path(), &[]).await?;
    let backed_up = chrono::Utc::now().to_rfc3339();
    tokio::try_join!(tenant.erase(subject("leaver")), gone.erase(Target::Tenant(true)))?;
    leave_traces(owner, "numbat").await?;
    owner.unshare_conversation(&unshared, "guest").await?;
    sandbox.workspace.delete_all().await?;
    sandbox.until_gone(&tree::noise(1, 300_000)).await?;
    fleet.stop(AUDIT).await?;
    let published =
        object_store::ObjectStoreExt::get(&sandbox.store, &format!("audit/{}/checkpoint", tenant.id).into())
            .await?
            .bytes()
            .await?;
    let published = Checkpoint::parse(str::from_utf8(&published)?).unwrap();
    restore(&fleet, folder.path(), &["--undo-deletions-after", &backed_up]).await?;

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
    assert_eq!(tenant.member("guest").read(&unshared).await.reason(), Reason::ConversationNotFound);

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
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let dump = folder.path().join("dump");
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    // Their erasures are applied again side by side.
    for (owner, guest) in [("leaver", "partner"), ("partner", "leaver")] {
        let owner = tenant.member(owner);
        owner.add_project_member(&owner.create_project("quokka").await?.id, guest).await?;
        tenant.member(guest).say(&owner.chat_with(guest, Role::Contributor, &["quokka"]).await?, "quokka").await?;
    }
    let chat = leave_traces(&tenant.admin(), "wombat").await?;
    tenant.indexed().await?;
    tool(&fleet, "pg_dump", &["--format=custom", "--file"], &dump).await?;
    tenant.erase(subject("partner")).await?;
    let erasure = tenant.settled(&tenant.governance().plan_erasure(subject("leaver"), "TICKET-7").await?).await?;
    tenant.apply(&erasure).await?;
    fleet.stop_services().await?;
    tool(&fleet, "pg_restore", &["--clean", "--single-transaction"], &dump).await?;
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
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    let keys = fleet.keys(&tenant.id).await?;
    let planned = tenant.plan(subject("leaver")).await?;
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
    tokio::try_join!(back_up(&fleet, folder.path(), &[]), meanwhile)?;

    assert_eq!(tenant.settled(&planned).await?.state(), OrderState::Complete);
    let chat = tenant.admin().chat(&["later"]).await?;
    fs::write(folder.path().join("objects").join(&keys[0]), "damaged")?;
    let refusal = restore(&fleet, folder.path(), &[]).await.unwrap_err();
    assert!(refusal.to_string().contains("has changed since the backup"), "{refusal}");
    assert_eq!(tenant.admin().texts(&chat).await?, ["later"]);
    Ok(())
}

#[tokio::test]
async fn a_restore_that_fails_or_is_killed_leaves_the_old_data_whole() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    back_up(&fleet, folder.path(), &[]).await?;
    tenant.erase(subject("leaver")).await?;
    let chat = tenant.admin().chat(&["later"]).await?;
    let document = tenant.admin().document("Later", "later").await?;
    let keys = fleet.keys(&tenant.id).await?;
    let is_whole = async || {
        assert_eq!(tenant.admin().texts(&chat).await?, ["later"]);
        assert_eq!(tenant.admin().content(document.id.as_str()).await?, "later");
        assert_eq!(fleet.select("SELECT epoch FROM journal.installation").await?, ["1"]);
        anyhow::Ok(())
    };

    // The load stops at its first table, after it has dropped the old schemas.
    let trap = |body: &str| {
        format!(
            "CREATE OR REPLACE FUNCTION public.trap() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN IF session_user = 'postgres' THEN {body}; END IF; END $$;
             DROP EVENT TRIGGER IF EXISTS trap;
             CREATE EVENT TRIGGER trap ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION public.trap()"
        )
    };
    fleet.sql(&trap("RAISE 'trapped'")).await?;
    assert_refused(restore(&fleet, folder.path(), &[]).await, "the database is as it was");
    is_whole().await?;
    assert_eq!(fleet.keys(&tenant.id).await?, keys, "the erased member's objects are back");

    fleet.sql(&trap("PERFORM pg_advisory_xact_lock(7)")).await?;
    let mut stop = fleet.hold("SELECT pg_advisory_xact_lock(7)").await?;
    let mut command = fleet.command().args(["restore", text(folder.path()), "--yes"]).spawn()?;
    stop.blocks(1).await?;
    command.kill().await?;
    stop.commit().await?;
    fleet.sql("DROP EVENT TRIGGER trap; SELECT FROM journal.installation").await?;
    fleet.start_together(&SERVICES).await?;
    is_whole().await
}

#[tokio::test]
async fn tenants_with_nothing_to_apply_keep_nobody_waiting_and_a_search_says_that_its_index_is_being_rebuilt()
-> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let idle = fleet.new_tenant().await?;
    leave_traces(&tenant.admin(), "wombat").await?;
    let searches = async || {
        let admin = tenant.admin();
        let ask = memory::ask("wombat", memory::rpb::SearchMode::Keyword);
        let all = admin.search(library::query("wombat")).await?;
        let own = admin.own_memories().search(ask).await?;
        anyhow::Ok([(all.index_rebuilding, all.hits.len()), (own.index_rebuilding, own.hits.len())])
    };
    tenant.indexed().await?;
    assert_eq!(searches().await?, [(false, 2), (false, 1)]);
    // The backup has this, so the index cannot be rebuilt, and the idle tenant can take no order.
    fleet.poison("INSERT ON retrieval.passages", "true").await?;
    fleet.poison("INSERT ON journal.orders", &format!("NEW.tenant_id = '{}'", idle.id)).await?;
    back_up(&fleet, folder.path(), &[]).await?;
    restore(&fleet, folder.path(), &[]).await?;

    assert_eq!(searches().await?, [(true, 0), (true, 0)]);
    fleet.cure().await?;
    let rebuilt =
        eventually("the index is whole", async || Ok(Some(searches().await?).filter(|found| !found[0].0))).await?;
    assert_eq!(rebuilt, [(false, 2), (false, 1)]);
    assert_eq!(count_of(&idle, Action::TenantRestore, 1).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_database_that_has_lost_a_schema_or_its_own_row_is_replaced() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let chat = tenant.admin().chat(&["one"]).await?;
    back_up(&fleet, folder.path(), &[]).await?;

    for damage in ["DROP SCHEMA retrieval CASCADE", "DELETE FROM journal.installation", "DROP SCHEMA journal CASCADE"] {
        fleet.stop_services().await?;
        fleet.sql(damage).await?;
        restore(&fleet, folder.path(), &[]).await?;
        assert_eq!(tenant.admin().texts(&chat).await?, ["one"], "{damage}");
    }
    Ok(())
}
