use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use anyhow::{Context, Result};
use custody_local_fleet::{LocalFleet, Process};

use crate::{Site, Stores};

const OWNER: &str = "custody_journal_owner";

#[tokio::test]
async fn data_certificates_and_ports_outlast_down_and_a_crash() -> Result<()> {
    let stores = Stores::up().await?;
    stores.run(OWNER, "CREATE TABLE notes AS SELECT 'kept' AS note").await?;
    let environment = stores.environment();
    let certificate = fs::read(stores.config("gateway").certificate)?;
    let url = stores.database_url(OWNER);
    let _idle_client = stores.connect(OWNER).await?;

    stores.down().await?;
    assert!(stores.status().iter().all(|status| status.pid.is_none()));
    LocalFleet::up_stores(stores.dir()).await?;

    assert_eq!(stores.text(OWNER, "SELECT note FROM notes").await?, "kept");
    assert_eq!((stores.environment(), stores.database_url(OWNER)), (environment, url));
    assert_eq!(fs::read(stores.config("gateway").certificate)?, certificate);

    stores.run(OWNER, "UPDATE notes SET note = 'committed'").await?;
    let _idle_client = stores.connect(OWNER).await?;
    stores.kill(Process::Postgres).await?;
    assert_eq!(stores.pid(Process::Postgres), None);
    stores.start(Process::Postgres).await?;

    assert_eq!(stores.text(OWNER, "SELECT note FROM notes").await?, "committed");
    Ok(())
}

#[tokio::test]
async fn up_starts_only_what_is_not_running_even_when_called_twice_at_once() -> Result<()> {
    let site = Site::new()?;
    let (fleet, _) = tokio::try_join!(LocalFleet::up_stores(site.dir()), LocalFleet::up_stores(site.dir()))?;
    let postgres = fleet.pid(Process::Postgres).context("PostgreSQL is not running")?;
    fleet.stop(Process::Valkey).await?;
    assert_eq!(fleet.pid(Process::Valkey), None);

    LocalFleet::up_stores(site.dir()).await?;

    assert!(fleet.pid(Process::Valkey).is_some());
    assert_eq!(fleet.pid(Process::Postgres), Some(postgres));
    assert_eq!(fs::read_to_string(fleet.log_path(Process::Postgres))?.matches("starting PostgreSQL").count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_process_whose_port_was_taken_moves_to_another() -> Result<()> {
    let stores = Stores::up().await?;
    let before = stores.status().remove(0).url;
    stores.stop(Process::Postgres).await?;
    let _squatter = TcpListener::bind(before.trim_start_matches("postgres://"))?;

    stores.start(Process::Postgres).await?;

    assert_ne!(stores.status()[0].url, before);
    assert_eq!(stores.text(OWNER, "SELECT current_user::text").await?, OWNER);
    Ok(())
}

#[tokio::test]
async fn keys_are_private_and_an_issued_certificate_replaces_none() -> Result<()> {
    let stores = Stores::up().await?;
    let gateway = stores.config("gateway");
    let before = fs::read(&gateway.certificate)?;

    let issued = stores.issue("gateway", &["spiffe://elsewhere.test/a", "spiffe://elsewhere.test/b"])?;

    assert_ne!(fs::read(&issued.certificate)?, before);
    assert_eq!(fs::read(&gateway.certificate)?, before);
    for key in [gateway.key, issued.key, stores.dir().join("tls/ca.key")] {
        assert_eq!(fs::metadata(key)?.permissions().mode() & 0o777, 0o600);
    }
    assert!(stores.issue("../outside", &[]).is_err());
    Ok(())
}

#[test]
fn opening_a_folder_with_no_fleet_says_how_to_make_one() -> Result<()> {
    let error = LocalFleet::open(Site::new()?.dir()).unwrap_err();
    assert!(error.to_string().contains("`custody up`"), "{error}");
    Ok(())
}
