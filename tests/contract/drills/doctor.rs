use std::{
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use custody_tests::{postgres::*, *};
use sqlx::{Connection, PgConnection};

/// Waits until `check` is the only one that fails, and returns what it says.
async fn fails(fleet: &Fleet, check: &str) -> Result<String> {
    eventually(&format!("{check} alone fails"), async || {
        let report = fleet.doctor().await?;
        Ok((report.failures() == [check]).then(|| report.of(check)))
    })
    .await
}

#[tokio::test]
async fn doctor_finds_each_fault_of_the_database_and_gives_its_remedy() -> Result<()> {
    let fleet = Fleet::own().await?;
    let report = fleet.doctor().await?;
    assert_eq!(report.failures(), [""; 0]);
    assert!(
        report.of("retrieval model").starts_with("warning")
            && report.of("credential-broker vault").starts_with("warning")
    );

    let late = "INSERT INTO journal.outbox (tenant_id, consumer, item, due_time, available_at)
                VALUES (gen_random_uuid(), 'retrieval', '', now() - interval '1h', now() + interval '1h')";
    #[rustfmt::skip]
    let faults = [
        ("UPDATE audit._migrations SET success = false", "UPDATE audit._migrations SET success = true", "audit schema", "`migrate`"),
        ("UPDATE audit._migrations SET version = -version", "UPDATE audit._migrations SET version = -version", "audit schema", "the release that made it"),
        ("ALTER ROLE custody_audit BYPASSRLS", "ALTER ROLE custody_audit NOBYPASSRLS", "audit privileges", "BYPASSRLS"),
        ("ALTER TABLE journal.entries NO FORCE ROW LEVEL SECURITY", "ALTER TABLE journal.entries FORCE ROW LEVEL SECURITY", "journal privileges", "ALTER TABLE entries"),
        ("GRANT TRUNCATE ON audit.events TO custody_audit", "REVOKE TRUNCATE ON audit.events FROM custody_audit", "audit privileges", "empty events"),
        ("GRANT pg_read_all_data TO custody_retrieval", "REVOKE pg_read_all_data FROM custody_retrieval", "retrieval privileges", "can reach the schema"),
        ("ALTER ROLE custody_journal SET synchronous_commit = off", "ALTER ROLE custody_journal RESET ALL", "journal database", "synchronous_commit"),
        ("ALTER ROLE custody_sandbox_snapshot NOLOGIN", "ALTER ROLE custody_sandbox_snapshot LOGIN", "sandbox-snapshot database", "not permitted to log in"),
        ("ALTER ROLE custody_retrieval SET default_transaction_read_only = on", "ALTER ROLE custody_retrieval RESET ALL", "retrieval database", "read-only"),
        (late, "DELETE FROM journal.outbox", "journal lag.retrieval", "the oldest for 1h"),
    ];
    for (fault, mend, check, words) in faults {
        fleet.sql(fault).await?;
        let said = fails(&fleet, check).await?;
        assert!(said.contains(words), "{fault}: {said}");
        fleet.sql(mend).await?;
    }

    fleet.kill(AUDIT).await?;
    let report = fleet.doctor().await?;
    assert!(report.of("audit connection").contains("Connection refused"), "{report:?}");
    assert!(report.of("journal peers.audit").starts_with("failed") && report.failures().len() == 5, "{report:?}");
    let table = String::from_utf8(fleet.command().arg("doctor").output().await?.stdout)?;
    assert!(table.contains("\naudit, connection: check its URL"), "{table}");
    Ok(())
}

#[tokio::test]
async fn doctor_finds_each_fault_of_the_other_stores_and_of_certificates() -> Result<()> {
    let fleet = Fleet::with(|options| (options.s3, options.vault, options.model) = (true, true, true)).await?;
    let report = fleet.doctor().await?;
    for check in ["journal valkey", "sandbox-snapshot bucket", "credential-broker vault", "retrieval model"] {
        assert!(report.of(check).starts_with("ok"), "{report:?}");
    }

    let credentials = fleet.dir().join("minio-credentials.toml");
    let right = fs::read_to_string(&credentials)?;
    fs::write(&credentials, "aws_access_key_id = 'nobody'\naws_secret_access_key = 'hunter22'")?;
    let users = ["journal bucket", "sandbox-snapshot bucket", "audit bucket"];
    let all_fail = async || Ok(Some(fleet.doctor().await?).filter(|report| report.failures() == users));
    let report = eventually("the bucket alone fails", all_fail).await?;
    for said in users.map(|check| report.of(check)) {
        assert!(said.contains("cannot write an object") && !said.contains("hunter22"), "{said}");
    }
    fs::write(&credentials, right)?;

    fleet.stop(Process::Vault).await?;
    assert!(fails(&fleet, "credential-broker vault").await?.contains("cannot be reached"));
    fleet.start(Process::Vault).await?;

    fleet.stop(Process::Valkey).await?;
    assert!(fails(&fleet, "journal valkey").await?.contains("check that Valkey runs"));
    let saving = fleet.replace_valkey(|settings| settings.replace(r#"save """#, "save 3600 1")).await?;
    eventually("persistence is found", async || {
        Ok(fleet.doctor().await?.of("journal valkey").starts_with("failed: persistence is on").then_some(()))
    })
    .await?;

    drop(saving);
    let cluster = format!(
        "cluster-enabled yes\ncluster-port {}\n",
        std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port()
    );
    eventually("its port is free", async || {
        Ok(std::net::TcpListener::bind(("127.0.0.1", fleet.port(Process::Valkey)?)).ok())
    })
    .await?;
    let _clustered = fleet.replace_valkey(|settings| settings + &cluster).await?;
    eventually("cluster mode is named", async || {
        let is_named = fleet.doctor().await?.of("journal valkey").starts_with("failed: it is in cluster mode");
        Ok((is_named && fleet.log(JOURNAL)?.contains("cluster mode")).then_some(()))
    })
    .await?;

    let hour = Duration::from_secs(3600);
    let now = SystemTime::now();
    for (until, status) in [(now + hour, "warning"), (now - hour, "failed")] {
        let config = fleet.issue_until("operator", &["spiffe://custody.local/operator"], until)?;
        let mut doctor = fleet.command();
        doctor
            .args(["doctor", "--json"])
            .env("CUSTODY_OPERATOR_CERT", config.certificate)
            .env("CUSTODY_OPERATOR_KEY", config.key);
        let lines = String::from_utf8(doctor.output().await?.stdout)?;
        assert!(
            lines.starts_with(&format!(r#"{{"part":"operator","check":"certificate","status":"{status}""#)),
            "{lines}"
        );
    }
    Ok(())
}

/// Returns the errors that `migrate` and `serve` print for the database `postgres` on this port.
async fn refusals(fleet: &Fleet, port: u16) -> Result<[String; 2]> {
    let mut said = [String::new(), String::new()];
    for (verb, said) in ["migrate", "serve"].into_iter().zip(&mut said) {
        let mut command = tokio::process::Command::new(program());
        command.args(["service", "audit", verb, "--settings"]).arg(fleet.settings_path(Service::Audit, 0));
        command.env("CUSTODY__DATABASE__URL", format!("postgres://custody_audit@127.0.0.1:{port}/postgres"));
        let output = command.current_dir(fleet.dir()).output().await?;
        assert!(!output.status.success());
        *said = String::from_utf8(output.stderr)?;
    }
    Ok(said)
}

#[tokio::test]
async fn a_postgresql_older_than_16_is_refused_by_its_version() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let old = OtherPostgres::of_release(fleet, 15).await?;
    let url = fleet
        .database_url("postgres")
        .replace(&format!(":{}/custody", fleet.port(Process::Postgres)?), &format!(":{}/postgres", old.port));
    let mut connection = PgConnection::connect(&url).await?;
    sqlx::raw_sql("CREATE ROLE custody_audit LOGIN").execute(&mut connection).await?;

    for said in refusals(fleet, old.port).await? {
        assert!(said.contains("PostgreSQL 15.") && said.contains("upgrade it to 16"), "{said}");
    }
    let bootstrap = include_str!("../../../migrations/bootstrap.sql");
    let refusal = sqlx::raw_sql(bootstrap).execute(&mut connection).await.unwrap_err();
    assert!(refusal.to_string().contains("PostgreSQL 16 or later"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn doctor_and_the_start_name_a_full_disk_and_a_standby() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.admin();
    let chat = owner.chat(&["words"]).await?;
    // A small file system, in a namespace of its own, takes the place of the folder for temporary files.
    let folder = postgres_folder()?;
    let mut holder = as_postgres_user("unshare")?;
    let script = r#"mount -t tmpfs -o size=64k none "$0" && touch "$0/mounted" && exec sleep 600"#;
    let holder = holder
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(folder.path())
        .kill_on_drop(true)
        .spawn()?;
    let small = PathBuf::from(format!("/proc/{}/root{}", holder.id().unwrap(), folder.path().display()));
    eventually("it is mounted", async || Ok(small.join("mounted").exists().then_some(()))).await?;
    let temporary = fleet.database_folder().join("base/pgsql_tmp");
    fs::remove_dir_all(&temporary).and(symlink(small, &temporary))?;

    let report = fleet.doctor().await?;
    assert_eq!(report.failures(), Service::ALL.map(|service| format!("{service} database")));
    assert!(
        report.of("journal database").starts_with("failed: PostgreSQL's disk is full: make its volume larger"),
        "{report:?}"
    );
    for said in refusals(&fleet, fleet.port(Process::Postgres)?).await? {
        assert!(said.contains("disk is full"), "{said}");
    }
    fs::remove_file(&temporary)?;

    fleet.stop(Process::Postgres).await?;
    fs::write(fleet.database_folder().join("standby.signal"), "")?;
    fleet.start(Process::Postgres).await?;
    let report = fleet.doctor().await?;
    assert!(
        Service::ALL.iter().all(|service| report.of(&format!("{service} database")).contains("is a standby")),
        "{report:?}"
    );
    for said in refusals(&fleet, fleet.port(Process::Postgres)?).await? {
        assert!(said.contains("the server is a standby; name the primary"), "{said}");
    }
    // A standby can lag, and so still show access that has been taken away.
    assert_eq!(owner.read(&chat).await.reason(), Reason::StoreUnavailable);
    Ok(())
}
