use custody_tests::*;
use sqlx::{AssertSqlSafe, PgConnection, Row};

use super::everything;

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
async fn only_the_queues_the_directory_the_rules_and_the_epoch_lack_forced_row_level_security() -> Result<()> {
    let open = format!("SELECT name FROM ({TABLES}) t WHERE NOT (relrowsecurity AND relforcerowsecurity) ORDER BY 1");
    let expected = [
        "audit.erasure_rules",
        "audit.export_rules",
        "audit.installation",
        "audit.outbox",
        "credential_broker.erasure_rules",
        "credential_broker.export_rules",
        "credential_broker.installation",
        "credential_broker.outbox",
        "journal.erasure_rules",
        "journal.export_rules",
        "journal.installation",
        "journal.outbox",
        "journal.tenants",
        "retrieval.erasure_rules",
        "retrieval.export_rules",
        "retrieval.installation",
        "retrieval.outbox",
        "retrieval.replicas",
        "sandbox_snapshot.erasure_rules",
        "sandbox_snapshot.export_rules",
        "sandbox_snapshot.installation",
        "sandbox_snapshot.outbox",
        "sandbox_snapshot.schedule",
    ];
    assert_eq!(Fleet::shared().await?.select(&open).await?, expected);
    Ok(())
}

#[tokio::test]
async fn a_query_that_omits_the_tenant_filter_returns_no_other_tenants_row() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let sandboxes = [everything::fill(fleet).await?, everything::fill(fleet).await?];
    let tenants = sandboxes.each_ref().map(|sandbox| &sandbox.tenant);
    for Sandbox { tenant, owner, chat, .. } in &sandboxes {
        tenant.member("leaver").get_self().await?;
        tenant.erase(order::subject("leaver")).await?;
        tenant.retain(|policy| policy.conversations = order::SECOND).await?;
        tenant.governance().place_hold(order::conversation(chat), "").await?;
        tenant.preview().await?;
        // Under the hold, these leave their earlier wordings.
        owner.rename_conversation(chat, "Renamed").await?;
        let memory = owner.own_memories().save(memory::from_entry("a note", chat, 1)).await?;
        owner.own_memories().update(memory::Memory { tags: vec!["tag".into()], ..memory }, &["tags"]).await?;
        // These last only as long as a parcel.
        for schema in Service::ALL.map(Service::schema) {
            fleet.sql(&format!("INSERT INTO {schema}.tallies VALUES ('{0}', '{0}', '', 0)", tenant.id)).await?;
        }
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
    for (role, table, foreign) in [
        ("custody_journal", "journal.entries", "audit.events"),
        ("custody_journal", "journal.project_events", "retrieval.experiences"),
        ("custody_audit", "audit.events", "journal.entries"),
    ] {
        let mut service = fleet.sql_as(role).await?;
        assert!(!refused(&mut service, &format!("SELECT FROM {table}")).await);
        for statement in [
            format!("UPDATE {table} SET tenant_id = tenant_id"),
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

#[tokio::test]
async fn the_journal_finds_rows_by_their_primary_keys_for_a_tenant_that_is_newer_than_its_statistics() -> Result<()> {
    let fleet = Fleet::own().await?;
    fleet.new_tenant().await?.admin().chat(&["one"]).await?;
    fleet.sql("ANALYZE journal.entries, journal.grants").await?;
    let tenant = fleet.new_tenant().await?.id;
    let mut connection = fleet.sql_as("postgres").await?;
    for (table, key) in
        [("entries", "conversation_id = $1 AND sequence = $2"), ("grants", "conversation_id = ANY ($1)")]
    {
        let explain = format!(
            "SET enable_seqscan = off;
             EXPLAIN (GENERIC_PLAN) SELECT * FROM journal.{table} WHERE tenant_id = '{tenant}' AND {key}"
        );
        let plan = sqlx::raw_sql(AssertSqlSafe(explain)).fetch_all(&mut connection).await?;
        let plan = String::from_iter(plan.iter().map(|line| line.get::<&str, _>(0)));
        assert!(plan.contains(&format!("{table}_pkey")), "{plan}");
    }
    Ok(())
}

#[tokio::test]
async fn each_named_number_in_sql_is_the_one_in_the_protos() -> Result<()> {
    let protos = prost_reflect::DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    let values = protos.all_enums().flat_map(|one| Vec::from_iter(one.values()));
    let values = Vec::from_iter(values.map(|value| format!("{} RETURN {}", value.name(), value.number())));
    let named = "SELECT upper(proname) || ' ' || pg_get_function_sqlbody(oid) FROM pg_proc
                 WHERE pronamespace = 'journal'::regnamespace AND pg_get_function_sqlbody(oid) ~ '^RETURN \\d+$' ORDER BY 1";
    let mut named = Fleet::shared().await?.select(named).await?;
    assert!(named.contains(&"RESOURCE_KIND_DOCUMENT RETURN 5".into()));

    named.retain(|one| !values.contains(one));
    let in_no_proto = [
        "MEMORY_STATE_HELD RETURN 4",
        "RULE_LEVEL_CONVERSATION RETURN 3",
        "RULE_LEVEL_NONE RETURN 0",
        "RULE_LEVEL_PROJECT RETURN 2",
        "RULE_LEVEL_TENANT RETURN 1",
    ];
    assert_eq!(named, in_no_proto);
    Ok(())
}
