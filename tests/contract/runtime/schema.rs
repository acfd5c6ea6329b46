use custody_proto::audit::v1::ListEventsRequest;
use custody_tests::*;
use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, PgConnection};

/// Every table of every service, less the migrator's own.
const TABLES: &str = "SELECT c.*, c.oid::regclass::text AS name FROM pg_class c
                      WHERE relkind IN ('r', 'p') AND relname NOT IN ('_migrations', '_shared_migrations')
                        AND pg_get_userbyid(relowner) LIKE 'custody%'";

async fn refused(connection: &mut PgConnection, statement: &str) -> bool {
    let error = sqlx::raw_sql(AssertSqlSafe(statement)).execute(connection).await.err();
    error.is_some_and(|error| error.as_database_error().is_some_and(|error| error.code().as_deref() == Some("42501")))
}

#[tokio::test]
async fn every_column_is_classified() -> Result<()> {
    let columns = format!(
        "SELECT name || '.' || attname || ' ' || coalesce(col_description(t.oid, attnum), 'none')
         FROM ({TABLES}) t JOIN pg_attribute ON attrelid = t.oid AND attnum > 0 AND NOT attisdropped"
    );
    let mut columns = Fleet::shared().await?.select(&columns).await?;
    assert!(columns.contains(&"journal.entries.body content".into()));

    columns.retain(|column| {
        ![" content", " personal", " id", " evidence", " projection"].iter().any(|class| column.ends_with(class))
    });
    assert_eq!(columns, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn only_the_queues_and_the_directory_lack_forced_row_level_security() -> Result<()> {
    let open = format!("SELECT name FROM ({TABLES}) t WHERE NOT (relrowsecurity AND relforcerowsecurity) ORDER BY 1");
    let expected = [
        "audit.outbox",
        "credential_broker.outbox",
        "journal.outbox",
        "journal.tenants",
        "retrieval.outbox",
        "sandbox_snapshot.outbox",
        "sandbox_snapshot.schedule",
    ];
    assert_eq!(Fleet::shared().await?.select(&open).await?, expected);
    Ok(())
}

#[tokio::test]
async fn a_query_that_omits_the_tenant_filter_returns_no_other_tenants_row() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandboxes = [Sandbox::new(fleet).await?, Sandbox::new(fleet).await?];
    let tenants = sandboxes.each_ref().map(|sandbox| &sandbox.tenant);
    for sandbox @ Sandbox { tenant, owner, chat, .. } in &sandboxes {
        owner.say(chat, "hello").await?;
        save::Save::begin(owner, chat, &sandbox.save().await?.snapshot.id).await?;
        let claim = async |run_id: String| owner.claim_run(&run_id, run::LEASE).await;
        let workspace = run::allow(run::Kind::Workspace, chat, &[run::Read]);
        let turn = claim(owner.start_turn(run::turn(chat, &[workspace])).await?.id).await?;
        turn.record_steps(vec![run::step([])]).await?;
        turn.member().workspace(chat).get().await?;
        let api = api::Api::start(fleet).await?;
        let operation_id = desk::approve_all(tenant, api.source()).await?.1["getItem"].id.clone();
        tenant.operator.put_binding(&tenant.name, api.binding("model"), None).await?;
        owner.reserve_call(desk::bpb::ReserveCallRequest { operation_id, ..Default::default() }).await?;
        turn.member().list_receipts(None).try_next().await?;
        let task = owner.create_task(run::task(chat)).await?;
        claim(owner.run_task(&task.id).await?.run_id).await?.complete(Default::default()).await?;
        tenant.admin().approve_public_search(&run::new_id(), &[]).await?;
        let shelf = super::shelf::Shelf::fill(owner, chat).await?;
        library::Shelves::found(turn.member(), library::query("launch")).await?;
        owner.update_collection(&shelf.collection, vec![shelf.document.id], vec![]).await?;
        let notebook = super::notes::Notebook::fill(tenant, owner, chat).await?;
        memory::Notes::find(&owner.project_memories(&notebook.project), "launch").await?;
        let counted = async || {
            Ok((owner.project_memories(&notebook.project).recall_report(0).await?.search_count > 0).then_some(()))
        };
        eventually("the search is counted", counted).await?;
        turn.complete(Default::default()).await?;
        let own = run::allow(run::Kind::Memories, "", &[run::Read]);
        let turn = claim(owner.start_turn(run::turn(chat, &[own])).await?.id).await?;
        memory::Notes::find(&turn.member().own_memories(), "launch").await?;
        let provider = memory::Provider::start(fleet, tenant).await?;
        provider.serve(tenant, 0).await?;
        crate::redaction::change(tenant, |_| {}).await?;
        tenant.operator.rebuild_index(&tenant.name).await?;
        tenant.indexed().await?;
        tenant.events(ListEventsRequest::default(), 1).await?;
    }

    // Audit has no write that takes a request id, so that table has no row to show.
    for table in fleet
        .select(&format!("SELECT name FROM ({TABLES}) t WHERE relrowsecurity AND name <> 'audit.requests'"))
        .await?
    {
        let mut service = fleet.sql_as(&format!("custody_{}", table.split('.').next().unwrap())).await?;
        for (setting, expected) in [("", vec![]), (tenants[0].id.as_str(), vec![tenants[0].id.clone()])] {
            sqlx::query("SELECT set_config('custody.tenant', $1, false)").bind(setting).execute(&mut service).await?;
            let all = AssertSqlSafe(format!("SELECT DISTINCT tenant_id::text FROM {table}"));
            assert_eq!(sqlx::query_scalar::<_, String>(all).fetch_all(&mut service).await?, expected, "{table}");
        }
    }
    let plant = format!(
        "SET custody.tenant = '{}'; INSERT INTO journal.members (tenant_id, subject) VALUES ('{}', 'planted')",
        tenants[0].id, tenants[1].id
    );
    assert!(refused(&mut fleet.sql_as("custody_journal").await?, &plant).await);
    Ok(())
}

#[tokio::test]
async fn a_service_cannot_edit_history_or_read_another_services_schema() -> Result<()> {
    let fleet = Fleet::shared().await?;
    for (role, table, foreign) in
        [("custody_journal", "journal.entries", "audit.events"), ("custody_audit", "audit.events", "journal.entries")]
    {
        let mut service = fleet.sql_as(role).await?;
        assert!(!refused(&mut service, &format!("SELECT FROM {table}")).await);
        for statement in [
            format!("UPDATE {table} SET id = id"),
            format!("DELETE FROM {table}"),
            format!("TRUNCATE {table}"),
            format!("ALTER TABLE {table} DISABLE ROW LEVEL SECURITY"),
            format!("SELECT FROM {foreign}"),
        ] {
            assert!(refused(&mut service, &statement).await, "{role}: {statement}");
        }
    }
    Ok(())
}
