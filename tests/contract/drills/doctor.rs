use std::{
    fs,
    time::{Duration, SystemTime},
};

use custody_tests::*;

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
    let _saving = fleet.replace_valkey(|settings| settings.replace(r#"save """#, "save 3600 1")).await?;
    eventually("persistence is found", async || {
        Ok(fleet.doctor().await?.of("journal valkey").starts_with("failed: persistence is on").then_some(()))
    })
    .await?;

    let (hour, now) = (Duration::from_secs(3600), SystemTime::now());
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
