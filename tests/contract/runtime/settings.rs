use custody_tests::*;

/// Starts a service with these variables over its settings, and returns its error. Its port is taken, so it always
/// ends.
pub async fn complaint(fleet: &Fleet, service: Service, variables: &[(&str, &str)]) -> Result<String> {
    let mut command = tokio::process::Command::new(program());
    command.args(["service", service.name(), "serve", "--settings"]).arg(fleet.settings_path(service, 0));
    let output = command
        .current_dir(fleet.dir())
        .env_clear()
        .envs(variables.iter().map(|(name, value)| (format!("CUSTODY__{name}"), value)))
        .output()
        .await?;
    assert!(!output.status.success());
    let last: serde_json::Value =
        serde_json::from_str(String::from_utf8(output.stderr)?.lines().last().unwrap_or_default())?;
    Ok(last["message"].as_str().unwrap_or_default().to_owned())
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let another_key = fleet.config("gateway").key.display().to_string();
    let cases = [
        (Service::Journal, "LISTEN", "nowhere", "listen"),
        (Service::Journal, "LIMITS__PAGE_ITEMS", "0", "limits.page_items"),
        (Service::Journal, "LIMITS__ENTRY_BYTES", "many", "limits.entry_bytes"),
        (Service::Journal, "LIMITS__PAGE_ITMES", "5", "page_itmes"),
        (Service::Journal, "TLS__CA", "/no/such/file", "tls.ca"),
        (Service::Journal, "TLS__KEY", &another_key, "tls.key"),
        (Service::Journal, "DATABASE__URL", "postgres://user:hunter22@127.0.0.1/custody", "database.url"),
        (Service::Journal, "PEERS__AUDIT", "http://127.0.0.1", "peers.audit"),
        (Service::Journal, "SERVICE__VALKEY__URL", "redis://127.0.0.1", "service.valkey.url"),
        (Service::Journal, "SERVICE__VALKEY__URL", "rediss://user:hunter22@127.0.0.1", "service.valkey.url"),
        (Service::Journal, "SERVICE__VALKEY__PASSWORD_FILE", "/no/such/file", "service.valkey.password_file"),
        (Service::Journal, "DATABASE__PASSWORD_FILE", "/dev/null", "database.password_file"),
        (Service::Journal, "DATABASE__CA", &another_key, "database.ca"),
        (Service::Journal, "MAX_CONNECTION_AGE", "0s", "max_connection_age"),
        (Service::CredentialBroker, "SERVICE__VAULT__URL", "http://127.0.0.1", "service.vault.url"),
        (Service::CredentialBroker, "SERVICE__EGRESS__CA", "/no/such/file", "service.egress.ca"),
        (Service::Audit, "SERVICE__CHECKPOINT_KEYS", &another_key, "service.checkpoint_keys"),
        (Service::Journal, "SERVICE__LEDGER__URL", "file:///no/such/folder", "service.ledger"),
        (Service::Audit, "TELEMETRY__LOG_LEVEL", "loud", "telemetry.log_level"),
        (Service::Retrieval, "SERVICE__MODEL__FOLDER", "/no/such/folder", "service.model.folder"),
        (Service::Retrieval, "SERVICE__MODEL__ONNX_RUNTIME", "/no/such/library.so", "service.model.onnx_runtime"),
        (Service::SandboxSnapshot, "SERVICE__OBJECTS__URL", "ftp://user:hunter22@127.0.0.1/", "service.objects.url"),
        (Service::SandboxSnapshot, "SERVICE__OBJECTS__URL", "file:///no/such/folder", "service.objects.url"),
        (Service::SandboxSnapshot, "SERVICE__QUOTA__WORKSPACE_BYTES", "0", "service.quota.workspace_bytes"),
        (Service::SandboxSnapshot, "SERVICE__KEEP_LAST", "0", "service.keep_last"),
        (Service::SandboxSnapshot, "SERVICE__STALL_TIMEOUT", "0s", "service.stall_timeout"),
    ];
    for (service, variable, value, setting) in cases {
        let message = complaint(fleet, service, &[(variable, value)]).await?;
        assert!(message.contains(setting) && !message.contains("cannot bind"), "{variable}: {message}");
        assert!(!message.contains("hunter22"));
    }
    Ok(())
}

#[tokio::test]
async fn a_service_refuses_a_schema_it_does_not_know_and_a_role_that_bypasses_security() -> Result<()> {
    let fleet = Fleet::own().await?;
    assert!(complaint(&fleet, Service::Audit, &[]).await?.contains("listen: cannot bind"));
    let cases = [
        ("UPDATE audit._migrations SET version = 9999 WHERE version = 1", "does not know"),
        ("DELETE FROM audit._migrations", "run the `migrate` command"),
        ("ALTER ROLE custody_audit BYPASSRLS", "row-level security"),
        ("ALTER ROLE custody_audit SET synchronous_commit = off", "durable"),
    ];
    for (change, expected) in cases {
        fleet.sql(change).await?;
        let message = complaint(&fleet, Service::Audit, &[]).await?;
        assert!(message.contains(expected), "{change}: {message}");
    }
    Ok(())
}
