//! Scripts stand in for the services here. The fleet's program is `/bin/sh`, which takes its first argument, `service`,
//! for a script in the fleet's folder.

use std::fs;

use anyhow::Result;
use custody_local_fleet::{LocalFleet, Options, Process, Service, Workload};
use sqlx::{Connection, PgConnection};
use toml::Table;

use crate::Site;

fn options() -> Options {
    Options { model: false, ..Options::new("/bin/sh") }
}

#[tokio::test]
async fn a_service_that_dies_fails_up_with_the_end_of_its_log() -> Result<()> {
    let site = Site::new()?;
    let script = r#"case "$1 $2" in
        "audit serve") echo "no room; HOME=$HOME." >&2; exit 1 ;;
        *serve) exec /bin/sleep 600 ;;
    esac"#;
    fs::create_dir(site.dir())?;
    fs::write(site.dir().join("service"), script)?;
    let workloads = vec![Workload::new("agent", "worker", &["local"])];
    let overrides = vec![(Service::Journal, "database.connections = 2".parse()?)];

    let error =
        LocalFleet::up(site.dir(), Options { workloads, overrides, ..options() }).await.unwrap_err().to_string();

    assert!(error.starts_with("audit has exited") && error.ends_with("no room; HOME=."), "{error}");
    let fleet = LocalFleet::open(site.dir())?;
    let settings: Table = fs::read_to_string(fleet.settings_path(Service::Journal, 0))?.parse()?;
    assert_eq!(settings["database"]["connections"].as_integer(), Some(2));
    assert_eq!(settings["tls"]["key"].as_str(), fleet.config("journal").key.to_str());
    assert_eq!(settings["peers"]["audit"].as_str(), Some(fleet.url(Service::Audit, 0)?.as_str()));
    assert_eq!(
        settings["workloads"].as_array().unwrap().last().unwrap()["uri"].as_str(),
        Some("spiffe://custody.local/agent")
    );
    assert!(fleet.config("agent").certificate.exists());
    Ok(())
}

#[tokio::test]
async fn a_fleet_from_before_a_service_gains_it_and_its_peers_restart() -> Result<()> {
    let site = Site::new()?;
    let fleet = site.up_with_stand_ins(false).await?;
    let [journal, newcomer] = [Service::Journal, Service::SandboxSnapshot].map(|service| Process::Service(service, 0));
    let before = fleet.pid(journal);
    fleet.stop(newcomer).await?;
    let mut superuser = PgConnection::connect(&fleet.database_url("postgres")).await?;
    let forget = "DROP SCHEMA sandbox_snapshot; DROP ROLE custody_sandbox_snapshot, custody_sandbox_snapshot_owner";
    sqlx::raw_sql(forget).execute(&mut superuser).await?;
    fs::remove_file(fleet.config("sandbox-snapshot").certificate)?;
    let path = fleet.dir().join("fleet.json");
    let mut record: serde_json::Value = fs::read_to_string(&path)?.parse()?;
    record["ports"].as_object_mut().and_then(|ports| ports.remove("sandbox-snapshot")).expect("it had a port");
    record.as_object_mut().and_then(|record| record.remove("minio"));
    fs::write(path, record.to_string())?;

    site.up_with_stand_ins(false).await?;

    assert!(fleet.pid(newcomer).is_some());
    assert!(fleet.pid(journal).is_some() && fleet.pid(journal) != before);
    assert!(fleet.environment().contains(&("CUSTODY_SANDBOX_SNAPSHOT_URL", fleet.url(Service::SandboxSnapshot, 0)?)));
    for role in ["custody_sandbox_snapshot", "custody_sandbox_snapshot_owner"] {
        let mut connection = PgConnection::connect(&fleet.database_url(role)).await?;
        let schema: String = sqlx::query_scalar("SELECT current_schema()::text").fetch_one(&mut connection).await?;
        assert_eq!(schema, Service::SandboxSnapshot.schema());
    }
    Ok(())
}

#[tokio::test]
async fn a_workload_with_a_taken_or_malformed_name_is_refused_before_anything_is_made() -> Result<()> {
    let site = Site::new()?;
    for name in ["gateway", "journal-owner", "ca", "../outside", ""] {
        let options = Options { workloads: vec![Workload::new(name, "worker", &["*"])], ..options() };
        let error = LocalFleet::up(site.dir(), options).await.unwrap_err();
        assert!(error.to_string().contains("identity"), "{error}");
    }
    assert!(!site.dir().exists());
    Ok(())
}
