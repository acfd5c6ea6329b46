use custody_local_fleet::Workload;
use custody_tests::*;
use serde_json::json;

#[tokio::test]
async fn the_inventory_has_each_tenants_own_counts_and_nothing_else() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let desk = desk::Desk::new(fleet).await?;
    let empty = fleet.new_tenant().await?;
    let owner = &desk.owner;
    let folder = tempfile::tempdir()?;
    let chat = owner.chat(&["one", "two"]).await?;
    owner.delete_conversation(&owner.chat(&[]).await?).await?;
    library::Shelves::artifact(owner, "a", "abc").await?;
    owner.own_memories().save(memory::note("a")).await?;
    owner.create_task(run::task(&chat)).await?;
    let options = custody_client::snapshot::SaveOptions::new(custody_client::snapshot::Parent::None);
    owner.workspace(&chat).save(folder.path(), options).await?;
    desk.call_with(&desk.remember(desk::bearer("a token")).await?, "getItem", desk::ITEM).await?;
    desk.tenant.indexed().await?;
    desk.tenant.events(Default::default(), 1).await?;

    let mut rows = fleet.run(&["tenant", "inventory", &desk.tenant.name, &empty.name]).await?;

    for growing in ["events", "snapshot_bytes"] {
        assert!(rows[0].as_object_mut().unwrap().remove(growing).unwrap().as_i64() > Some(0), "{growing}");
    }
    let expected = json!({
        "name": desk.tenant.name, "members": 2, "conversations": 1, "entries": 2, "tasks": 1, "runs": 0, "projects": 0, "items": 1, "item_bytes": 3, "passages": 3,
        "memories": 1,        "snapshots": 1, "sources": 1, "credentials": 1, "bindings": 0, "receipts": 1,
    });
    assert_eq!(rows[0], expected);
    assert_eq!(
        [&rows[1]["members"], &rows[1]["entries"], &rows[1]["passages"], &rows[1]["snapshot_bytes"]],
        [1, 0, 0, 0]
    );
    Ok(())
}

#[tokio::test]
async fn every_service_gives_diagnostics_only_to_an_operator_and_counts_only_its_tenants() -> Result<()> {
    let confined = Workload::new("confined", "operator", &["other", "missing"]);
    let fleet = Fleet::with(|options| options.workloads = vec![confined]).await?;
    fleet.tenant_named("other").await?;

    for service in fleet.client("confined")?.operator().diagnostics() {
        assert!(!service.count_records("other").await?.is_empty());
        assert_eq!(service.count_records("local").await.reason(), Reason::TenantNotAllowed);
        assert_eq!(service.count_records("missing").await.reason(), Reason::TenantNotFound);
    }
    for role in ["gateway", "worker"].into_iter().chain(Service::ALL.map(Service::name)) {
        for service in fleet.client(role)?.operator().diagnostics() {
            assert_eq!(service.run_checks().await.reason(), Reason::RoleNotAdmitted);
            assert_eq!(service.count_records("local").await.reason(), Reason::RoleNotAdmitted);
        }
    }
    Ok(())
}
