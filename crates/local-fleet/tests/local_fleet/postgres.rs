use std::fs;

use anyhow::Result;
use custody_local_fleet::Process;
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};

use crate::Stores;

#[tokio::test]
async fn a_service_uses_its_own_schema_and_no_other() -> Result<()> {
    let stores = Stores::up().await?;
    let create = "CREATE TABLE points AS SELECT '[1,2]'::halfvec AS point; GRANT SELECT ON points TO PUBLIC";
    stores.run("custody_retrieval_owner", create).await?;
    assert_eq!(stores.text("custody_retrieval", "SELECT point::text FROM points").await?, "[1,2]");

    for (role, statement) in [
        ("custody_journal", "SELECT FROM retrieval.points"),
        ("custody_journal_owner", "SELECT FROM retrieval.points"),
        ("custody_retrieval", "CREATE TABLE more ()"),
        ("custody_retrieval", "CREATE TABLE public.more ()"),
    ] {
        let error = stores.run(role, statement).await.unwrap_err();
        assert!(error.to_string().contains("permission denied for schema"), "{role}: {error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_role_logs_in_only_with_its_own_certificate() -> Result<()> {
    let stores = Stores::up().await?;
    let own: PgConnectOptions = stores.database_url("custody_journal").parse()?;
    own.connect().await?;

    let bare = PgConnectOptions::new().host(own.get_host()).port(own.get_port()).username("custody_journal");
    let namesake = stores.issue("custody_journal", &[])?;
    for (options, refusal) in [
        (bare.clone().ssl_mode(PgSslMode::Disable), "no pg_hba.conf entry"),
        (bare.ssl_mode(PgSslMode::Require), "requires a valid client certificate"),
        (own.clone().username("postgres"), "certificate authentication failed"),
        (own.ssl_client_cert(namesake.certificate).ssl_client_key(namesake.key), "certificate authentication failed"),
    ] {
        let error = options.connect().await.unwrap_err();
        assert!(error.to_string().contains(refusal), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn the_log_quotes_nothing_from_a_failed_statement() -> Result<()> {
    let stores = Stores::up().await?;
    let duplicate = "CREATE TABLE notes (note text UNIQUE); INSERT INTO notes VALUES ('private'), ('private')";
    assert!(stores.run("custody_audit_owner", duplicate).await.is_err());
    let error = stores.run("custody_audit", "SELECT 'private'::uuid").await.unwrap_err();
    assert!(error.to_string().contains("private"), "{error}");
    stores.down().await?;

    let log = fs::read_to_string(stores.log_path(Process::Postgres))?;
    assert!(log.contains("database system is shut down"), "{log}");
    assert!(!log.contains("private"), "{log}");
    Ok(())
}
