//! Every copy has an end: backups in a bucket, encrypted, pruned and registered.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use age::secrecy::ExposeSecret;
use custody_tests::{library::Shelves, order::*, *};
use futures::TryStreamExt;
use http::StatusCode;
use object_store::ObjectStoreExt;
use serde_json::{Value, json};

use super::{assert_refused, back_up, leave_traces, restore, text};

/// Generates a key pair, writes the private key to a file, and returns the public one.
#[expect(deprecated, reason = "most operators have X25519 keys")]
fn new_key(file: &Path) -> Result<String> {
    let key = age::x25519::Identity::generate();
    fs::write(file, format!("\u{feff}# saved by Notepad\r\n{}\r\n", key.to_string().expose_secret()))?;
    Ok(key.to_public().to_string())
}

#[tokio::test]
async fn an_encrypted_backup_in_a_bucket_copies_only_what_is_new_and_needs_its_key() -> Result<()> {
    let fleet = Fleet::with(|options| options.s3 = true).await?;
    let keys = tempfile::tempdir()?;
    let [own, spare, stranger] = ["own", "spare", "stranger"].map(|name| keys.path().join(name));
    let [first, second, third] = [new_key(&own)?, new_key(&spare)?, new_key(&stranger)?];
    let tenant = fleet.new_tenant().await?;
    let place = Path::new("s3://custody/safe");
    let sealed = ["--recipient", &first, "--recipient", &second];
    let chat = leave_traces(&tenant.admin(), "quokka").await?;

    let older = back_up(&fleet, place, &sealed).await?;
    let later = tenant.admin().document("Later", "numbat").await?;
    let newer = back_up(&fleet, place, &sealed).await?;
    assert_eq!([&older["copied"], &newer["copied"], &newer["objects"]], [3, 1, 4]);
    assert_refused(back_up(&fleet, place, &["--recipient", &third]).await, "the same --recipient keys");
    assert_refused(back_up(&fleet, place, &[]).await, "the same --recipient keys");

    let store = fleet.object_store()?;
    let files: Vec<_> = store.list(Some(&"safe".into())).map_ok(|one| one.location).try_collect().await?;
    assert!(files.len() > 10);
    for key in files.iter().filter(|key| !["json", "list"].contains(&key.extension().unwrap_or_default())) {
        assert!(store.get(key).await?.bytes().await?.starts_with(b"age-encryption.org/v1"), "{key}");
    }
    assert_refused(restore(&fleet, place, &[]).await, "give --identity");
    assert_refused(restore(&fleet, place, &["--identity", text(&stranger)]).await, "no key of --identity");
    assert_eq!(fleet.run(&["backup", "verify", text(place), "--identity", text(&own)]).await?[0]["decrypted"], true);

    restore(&fleet, place, &["--identity", text(&spare), "--backup", older["id"].as_str().unwrap()]).await?;
    assert_eq!(tenant.admin().texts(&chat).await?, ["quokka"]);
    assert_eq!(tenant.admin().get_item(later.id.as_str()).await.reason(), Reason::ItemNotFound);
    restore(&fleet, place, &["--identity", text(&own)]).await?;
    assert_eq!(tenant.admin().content(later.id.as_str()).await?, "numbat");
    Ok(())
}

#[tokio::test]
async fn a_receipt_lists_the_backups_that_hold_the_data_until_they_are_pruned() -> Result<()> {
    let fleet = Fleet::own().await?;
    let [series, by_hand] = [tempfile::tempdir()?, tempfile::tempdir()?];
    assert!(fleet.doctor().await?.of("journal backups").contains("none is registered"));
    let before_the_tenant = back_up(&fleet, by_hand.path(), &[]).await?;
    let tenant = fleet.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    leave_traces(&tenant.admin(), "wombat").await?;
    let [short, long] = [
        back_up(&fleet, series.path(), &["--keep", "7d"]).await?,
        back_up(&fleet, series.path(), &["--keep", "30d"]).await?,
    ];
    assert!(fleet.doctor().await?.of("journal backups").starts_with("ok: the newest is "));

    let erasure = tenant.erase(subject("leaver")).await?;
    let receipt: Value = erasure.receipt.parse()?;
    let listed = receipt["counts"].as_array().unwrap().iter().find(|one| one["store"] == "backups").unwrap();
    assert_eq!((&listed["count"], &listed["ids"]), (&json!(2), &json!([short["id"], long["id"]])));
    assert_eq!(receipt["backups_expire_time"].as_str().unwrap()[..19], long["expire_time"].as_str().unwrap()[..19]);
    let in_backups = async || {
        let found = fleet.run(&["erasure", "verify", &erasure.id]).await?;
        anyhow::Ok(found.iter().filter(|one| one["verdict"] == "backup").count())
    };
    assert_eq!(in_backups().await?, 2);

    back_up(&fleet, series.path(), &["--keep", "30d"]).await?;
    assert_eq!(fleet.run(&["backup", "prune", text(series.path())]).await?[0]["kept"], 3);
    assert!(!tree::holders(series.path(), &["quokka".into()]).is_empty());
    for backup in [&short, &long] {
        let manifest = series.path().join(format!("backups/{}/manifest.json", backup["id"].as_str().unwrap()));
        let mut fields: Value = fs::read_to_string(&manifest)?.parse()?;
        fields["time"] = json!(chrono::Utc::now() - chrono::TimeDelta::days(3));
        fs::write(manifest, fields.to_string())?;
    }
    let pruned = fleet.run(&["backup", "prune", text(series.path()), "--older-than", "2d"]).await?.remove(0);
    assert_eq!((pruned["removed_ids"].as_array().unwrap().len(), &pruned["kept"]), (2, &json!(1)));
    assert_eq!(tree::holders(series.path(), &["quokka".into()]), [""; 0]);
    assert_eq!(in_backups().await?, 0);
    fleet.run(&["backup", "verify", text(series.path())]).await?;

    fleet.run(&["backup", "forget", before_the_tenant["id"].as_str().unwrap()]).await?;
    assert_eq!(fleet.run(&["backup", "list"]).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_backup_that_has_expired_fails_the_check_of_an_erasure_until_the_next_one_prunes_it() -> Result<()> {
    let fleet = Fleet::own().await?;
    let place = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let chat = tenant.admin().chat(&["quokka"]).await?;
    let expiring = back_up(&fleet, place.path(), &["--keep", "10s"]).await?;
    let erasure = tenant.erase(conversation(&chat)).await?;

    let verify = async || fleet.run(&["erasure", "verify", &erasure.id]).await;
    eventually("the backup is overdue", async || Ok(verify().await.err())).await?;
    assert_eq!(back_up(&fleet, place.path(), &["--keep", "1d"]).await?["pruned_ids"], json!([expiring["id"]]));
    verify().await.map(drop)
}

#[tokio::test]
async fn a_backup_is_verified_without_a_fleet_and_any_changed_or_missing_file_is_named() -> Result<()> {
    let fleet = Fleet::own().await?;
    let place = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    leave_traces(&tenant.admin(), "quokka").await?;
    fleet.ledger_is_level().await?;
    let id = back_up(&fleet, place.path(), &[]).await?["id"].as_str().unwrap().to_owned();
    let object = fleet.keys(&tenant.id).await?.remove(0);
    let ledger = fleet.select("SELECT ledger_id FROM journal.installation").await?.remove(0);
    fleet.down().await?;
    let verify = async |place: &Path| {
        let mut command = tokio::process::Command::new(program());
        let output =
            command.env_clear().env("HOME", "/nowhere").args(["backup", "verify", text(place)]).output().await?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };

    verify(place.path()).await?;
    verify(Path::new("released/0.1.0/backup")).await?;
    let own = ["database.dump", "objects.list", "ledger.list"].map(|name| format!("backups/{id}/{name}"));
    for name in
        own.into_iter().chain([format!("objects/{object}"), format!("objects/ledger/{ledger}/acts/000000000001")])
    {
        let bytes = fs::read(place.path().join(&name))?;
        fs::write(place.path().join(&name), &bytes[..bytes.len() - 1])?;
        assert_refused(verify(place.path()).await, &format!("{name} has changed"));
        fs::remove_file(place.path().join(&name))?;
        assert_refused(verify(place.path()).await, &name);
        fs::write(place.path().join(&name), bytes)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_backup_of_a_store_that_has_lost_an_object_is_not_called_whole_and_prunes_nothing() -> Result<()> {
    let fleet = Fleet::own().await?;
    let place = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    tenant.admin().document("Lost", "words").await?;
    fleet.object_store()?.delete(&fleet.keys(&tenant.id).await?[0].as_str().into()).await?;

    // It has expired by the time that it is whole, so a pruning would take it.
    let made = back_up(&fleet, place.path(), &["--keep", "1ms"]).await?;
    assert_eq!((&made["missing"], &made["pruned_ids"]), (&json!(1), &json!([])));
    assert_refused(fleet.run(&["backup", "verify", text(place.path())]).await, "lacks 1 object");
    Ok(())
}

#[tokio::test]
async fn pruning_a_copy_of_a_place_leaves_the_original_registered() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let [place, copy] = ["place", "copy"].map(|name| folder.path().join(name));
    back_up(&fleet, &place, &[]).await?;
    copy_folder(&place, &copy).await?;

    assert_eq!(fleet.run(&["backup", "prune", text(&copy), "--older-than", "0s"]).await?[0]["kept"], 0);
    assert_eq!(fleet.run(&["backup", "list"]).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_place_among_the_fleets_own_objects_is_refused() -> Result<()> {
    let fleet = Fleet::own().await?;
    for place in ["objects", "objects/library/safe", "ledger/ledger/safe", ""] {
        assert_refused(back_up(&fleet, &fleet.dir().join(place), &[]).await, "overlaps the fleet's own objects");
    }
    Ok(())
}

#[tokio::test]
async fn a_fault_in_the_file_of_stores_is_named_by_its_line_and_not_quoted() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "database = 'postgres://db/custody'\r\n\r\n[objects]\r\nurl hunter2\r\n")?;
    let refusal = fleet.run(&["backup", "list", "--stores", text(file.path())]).await.unwrap_err().to_string();
    assert!(refusal.contains("at line 4") && !refusal.contains("hunter2"), "{refusal}");
    Ok(())
}

/// Writes the fleet's own `--stores` file, with one setting replaced.
fn stores_with(fleet: &Fleet, file: &Path, key: &str, value: &str) -> Result<()> {
    let mut settings: toml::Table = fleet.store_settings()?.parse()?;
    settings.insert(key.into(), value.into());
    Ok(fs::write(file, settings.to_string())?)
}

#[tokio::test]
async fn tools_of_another_postgresql_than_the_servers_are_refused_before_anything_is_written() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let stores = folder.path().join("stores.toml");
    let place = folder.path().join("backup");
    let server: u32 =
        fleet.select("SELECT current_setting('server_version_num')::integer / 10000").await?[0].parse()?;
    // No release of the tools is newer than the tests' server, so this stands in for the next.
    let next = folder.path().join("pg_dump");
    fs::write(&next, format!("#!/bin/sh\necho 'pg_dump (PostgreSQL) {}.1 (Debian 7.1)'\n", server + 1))?;
    fs::set_permissions(&next, fs::Permissions::from_mode(0o755))?;
    stores_with(&fleet, &stores, "tools", text(folder.path()))?;

    assert_refused(
        back_up(&fleet, &place, &["--stores", text(&stores)]).await,
        &format!("install PostgreSQL {server}'s tools"),
    );
    assert_eq!((fs::read_dir(place)?.count(), fleet.run(&["backup", "list"]).await?.len()), (0, 0));
    Ok(())
}

#[tokio::test]
async fn the_privileges_that_the_manual_gives_are_enough_with_no_superuser() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let stores = folder.path().join("stores.toml");
    let place = folder.path().join("backup");
    let chat = leave_traces(&tenant.admin(), "quokka").await?;
    let manual = fs::read_to_string("../docs/backups.md")?;
    let script = manual.split_once("```sql\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    let [for_backups, for_restores, for_tenants] = Vec::from_iter(script.split("\n\n"))[..] else { panic!("{script}") };
    // The certificate logs in as the superuser, so the session takes the role.
    let url = format!("{}&options=-c%20role%3Dcustody_backup", fleet.database_url("postgres"));
    stores_with(&fleet, &stores, "database", &url)?;
    let as_role = ["--stores", text(&stores)];
    let restore_tenant =
        async || fleet.run(&[&["tenant", "restore", &tenant.name, text(&place), "--yes"], &as_role[..]].concat()).await;

    fleet.sql(for_backups).await?;
    back_up(&fleet, &place, &as_role).await?;
    fleet.run(&[&["tenant", "backup", &tenant.name, text(&place)], &as_role[..]].concat()).await?;
    assert_refused(restore(&fleet, &place, &as_role).await, "GRANT custody_journal_owner TO custody_backup");
    assert_refused(restore_tenant().await, "session_replication_role");

    fleet.sql(for_tenants).await?;
    restore_tenant().await?;
    fleet.sql(for_restores).await?;
    assert_refused(restore(&fleet, &place, &as_role).await, "stop all five");
    fleet.stop_services().await?;
    eventually("the connections have ended", async || Ok(restore(&fleet, &place, &as_role).await.ok())).await?;
    fleet.start_together(&SERVICES).await?;
    assert_eq!(eventually("it is served", async || Ok(tenant.admin().texts(&chat).await.ok())).await?, ["quokka"]);
    fleet.until_doctor_passes().await
}

#[tokio::test]
async fn doctor_warns_of_a_bucket_that_keeps_versions() -> Result<()> {
    let fleet = Fleet::with(|options| options.s3 = true).await?;
    let checks = ["journal bucket's copies", "sandbox-snapshot bucket's copies"];
    let before = fleet.doctor().await?;
    assert!(checks.iter().all(|check| before.of(check).starts_with("ok")), "{before:?}");

    fleet.keep_versions().await?;
    let after = fleet.doctor().await?;
    assert!(
        checks.iter().all(|check| after.of(check).contains("earlier versions, which outlast an erasure")),
        "{after:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_backup_has_the_objects_of_whatever_view_a_service_adds_and_doctor_fails_without_one() -> Result<()> {
    let fleet = Fleet::own().await?;
    let place = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let key = format!("voices/{}/one", tenant.id);
    fleet.object_store()?.put(&key.as_str().into(), "bytes".into()).await?;
    fleet
        .sql(&format!(
            "CREATE VIEW retrieval.objects_in_voices AS SELECT '{}'::uuid AS tenant_id, '{key}' AS key",
            tenant.id
        ))
        .await?;
    back_up(&fleet, place.path(), &[]).await?;
    assert_eq!(fs::read(place.path().join("objects").join(key))?, b"bytes");

    fleet.sql("DROP VIEW sandbox_snapshot.objects_in_snapshots").await?;
    assert_eq!(fleet.doctor().await?.failures(), ["sandbox-snapshot bucket's copies"]);
    Ok(())
}

#[tokio::test]
async fn soft_deletion_is_found_in_mocks_of_gcs_and_azure() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let api = api::Api::start(fleet).await?;
    let ca = fleet.config("gateway").ca;
    let keeps = async |url: &str, options: String| {
        let settings = format!("url = '{url}'\nca = '{}'\n[options]\n{options}", ca.display());
        toml::from_str::<custody_objects::Settings>(&settings)?.keeps_removed(&"library/probe/removed".into()).await
    };
    let google = || keeps("gs://data/prod", format!("google_base_url = '{}'\ngoogle_bearer_token = 'token'", api.url));
    let azure = || {
        let account = "azure_storage_account_name = 'acme'\nazure_storage_access_key = 'a2V5'";
        keeps("az://data/prod", format!("azure_storage_endpoint = '{}'\n{account}", api.url))
    };

    api.answer(|_| r#"{"items": [{"name": "prod/library/probe/removed", "softDeleteTime": "2025-03-04T09:30:00Z"}]}"#);
    assert!(google().await?);
    api.answer(|_| StatusCode::BAD_REQUEST);
    assert!(!google().await?);
    api.answer(|_| "<EnumerationResults><Blobs><Blob><Deleted>true</Deleted></Blob></Blobs></EnumerationResults>");
    assert!(azure().await?);
    api.answer(|_| "<EnumerationResults><Blobs /></EnumerationResults>");
    assert!(!azure().await?);
    api.answer(|_| StatusCode::FORBIDDEN);
    assert_refused(azure().await, "403");

    let asked = Vec::from_iter(api.seen().iter().map(|seen| seen.target.replace("%2F", "/")));
    assert_eq!(asked[0], "/storage/v1/b/data/o?softDeleted=true&maxResults=1&prefix=prod/library/probe/removed");
    assert_eq!(
        asked[2],
        "/data?restype=container&comp=list&include=deleted&maxresults=1&prefix=prod/library/probe/removed"
    );
    Ok(())
}
