use std::fs;

use custody_tests::*;

#[tokio::test]
async fn the_journal_logs_in_to_valkey_by_a_password_file_and_takes_a_new_one_with_no_restart() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, STATUS).await?;
    let by_password = |settings: String| {
        let settings = settings.replace("tls-auth-clients yes\ntls-auth-clients-user CN", "tls-auth-clients no");
        settings.replace("user default off", "user default on >r1ght/#? &* ~* +@all")
    };
    let _valkey = fleet.replace_valkey(by_password).await?;
    let password = fleet.dir().join("password");
    fs::write(&password, "wr0ng\n")?;
    fleet.restart_with(Service::Journal, "service.valkey.password_file = 'password'").await?;
    let said = fleet.doctor().await?.of("journal valkey");
    assert!(said.starts_with("failed") && !said.contains("wr0ng"), "{said}");

    fs::write(&password, "r1ght/#?\n")?;

    fleet.status_of(JOURNAL)?.reaches("custody_valkey_linked", &[], |linked| linked == 1.0).await?;
    assert!(fleet.doctor().await?.of("journal valkey").starts_with("ok"));
    assert!(!fleet.log(JOURNAL)?.contains("wr0ng"));
    Ok(())
}
