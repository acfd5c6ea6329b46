//! Writes that the journal has allowed, and whose caller is erased or suspended before they commit.

use custody_proto::{journal::v1::ShareConversationRequest, retrieval::v1::RescanRequest};
use custody_tests::{desk::*, save::*, *};
use futures::TryStreamExt;

/// Gives `id` a tombstone in one service only, as if an erasure had reached it just after the journal's last answer.
async fn bury(fleet: &Fleet, schema: &str, tenant: &Tenant, id: &str) -> Result<()> {
    fleet.sql(&format!("INSERT INTO {schema}.erased (tenant_id, id) VALUES ('{}', '{id}')", tenant.id)).await
}

#[tokio::test]
async fn the_broker_stores_and_sends_nothing_for_a_tenant_that_has_a_tombstone() -> Result<()> {
    let desk = Desk::shared().await?;
    let admin = desk.tenant.admin();
    let reserved = desk.owner.reserve_call(desk.request("createItem", None)).await?;
    let awaiting = desk.owner.reserve_call(desk.request("getItem", ONCE)).await?;

    bury(desk.fleet, "credential_broker", &desk.tenant, &desk.tenant.id).await?;

    let submitted = desk.owner.submit_credential(&receipt_id(&awaiting), &awaiting.destination, bearer("t0ken")).await;
    assert_eq!(submitted.reason(), Reason::MemberSuspended);
    assert_eq!(desk.owner.invoke_call(&reserved, NEW_ITEM).await.reason(), Reason::MemberSuspended);
    assert_eq!(admin.register_source(desk.api.source()).await.reason(), Reason::MemberSuspended);
    let binding =
        bpb::Binding { name: "late".into(), destination: "https://api.example.com".into(), ..Default::default() };
    let put = desk.tenant.operator.put_binding(&desk.tenant.name, binding, None).await;
    assert_eq!(put.reason(), Reason::TenantNotFound);
    let sources = format!("SELECT id FROM credential_broker.sources WHERE tenant_id = '{}'", desk.tenant.id);
    assert_eq!(desk.fleet.select(&sources).await?, [desk.source.id.as_str()]);
    assert!(desk.api.seen().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_workspace_does_not_change_once_its_conversation_has_a_tombstone() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandbox = Sandbox::new(fleet).await?;
    sandbox.write("file", "text")?;
    let first = sandbox.save().await?.snapshot.id;
    let save = Save::begin(&sandbox.owner, &sandbox.chat, &first).await?;
    save.upload(vec![], vec![folder("")]);

    bury(fleet, "sandbox_snapshot", &sandbox.tenant, &sandbox.chat).await?;

    assert_eq!(save.finish().await.reason(), Reason::MemberSuspended);
    assert_eq!(sandbox.workspace.set_rules(Some(1), None).await.reason(), Reason::MemberSuspended);
    assert_eq!(sandbox.snapshot_ids().await?, [first]);
    Ok(())
}

#[tokio::test]
async fn retrieval_runs_no_rescan_and_takes_no_provider_for_a_tenant_that_has_a_tombstone() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    tenant.admin().rescan(RescanRequest::default()).await?;

    bury(fleet, "retrieval", &tenant, &tenant.id).await?;

    assert_eq!(tenant.admin().rescan(RescanRequest::default()).await.reason(), Reason::MemberSuspended);
    assert_eq!(tenant.operator.set_embedding_provider(&tenant.name, None).await.reason(), Reason::TenantNotFound);
    Ok(())
}

#[tokio::test]
async fn a_member_who_is_suspended_during_the_call_enters_no_secret_and_deletes_no_snapshot() -> Result<()> {
    let fleet = Fleet::own().await?;
    let desk = Desk::new(&fleet).await?;
    let sandbox = Sandbox::new(&fleet).await?;
    let awaiting = desk.owner.reserve_call(desk.request("getItem", ONCE)).await?;
    let receipt = receipt_id(&awaiting);
    sandbox.write("file", "text")?;
    let saved = sandbox.save().await?.snapshot.id;
    // Each call reads `table` after the journal's first answer, and before its write begins.
    let hold = async |table: &str| fleet.hold(&format!("LOCK TABLE {table}")).await;

    let mut held = hold("credential_broker.approvals").await?;
    let suspend = async {
        held.blocks(1).await?;
        desk.tenant.set_suspended("owner", true).await?;
        held.commit().await
    };
    let (submitted, suspended) =
        tokio::join!(desk.owner.submit_credential(&receipt, &awaiting.destination, bearer("t0ken")), suspend);
    suspended?;
    assert_eq!(submitted.reason(), Reason::MemberSuspended);

    // The collector reads the same table, so it must be idle for the deletion to be the call that waits.
    eventually("the collector has nothing to do", async || {
        let due = fleet
            .select("SELECT workspace_id FROM sandbox_snapshot.schedule WHERE due_time < now() + interval '10 minutes'")
            .await?;
        Ok(due.is_empty().then_some(()))
    })
    .await?;
    let mut held = hold("sandbox_snapshot.workspaces").await?;
    let suspend = async {
        held.blocks(1).await?;
        sandbox.tenant.set_suspended("owner", true).await?;
        held.commit().await
    };
    let (deleted, suspended) = tokio::join!(sandbox.workspace.delete(&saved), suspend);
    suspended?;
    assert_eq!(deleted.reason(), Reason::MemberSuspended);
    sandbox.tenant.set_suspended("owner", false).await?;
    assert_eq!(sandbox.snapshot_ids().await?, [saved]);
    Ok(())
}

#[tokio::test]
async fn a_repeated_share_does_not_bring_an_erased_members_subject_back() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let request = ShareConversationRequest {
        request_id: "share".into(),
        conversation_id: owner.create_conversation("Plans").await?.id,
        subject: "leaver".into(),
        ..Default::default()
    };
    owner.conversations().share_conversation(request.clone()).await?;
    let leavers = format!("SELECT id FROM journal.members WHERE tenant_id = '{}' AND subject = 'leaver'", tenant.id);
    assert_eq!(fleet.select(&leavers).await?.len(), 1);
    tenant.erase(order::subject("leaver")).await?;

    owner.conversations().share_conversation(request).await?;

    assert_eq!(fleet.select(&leavers).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_claim_that_only_lists_its_receipts_fences_out_earlier_claims() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.create_conversation("Plans").await?.id;
    let turn = owner.start_turn(run::turn(&chat, &[])).await?;
    let claim = owner.claim_run(&turn.id, run::LEASE).await?;
    let fences = format!("SELECT lane_id FROM credential_broker.fences WHERE lane_id = '{chat}'");
    assert_eq!(fleet.select(&fences).await?, [""; 0]);

    claim.member().list_receipts(None).try_next().await?;

    assert_eq!(fleet.select(&fences).await?, [chat]);
    Ok(())
}
