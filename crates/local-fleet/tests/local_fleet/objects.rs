use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use anyhow::{Context, Result};
use custody_local_fleet::{LocalFleet, Process, Service};
use object_store::{Certificate, ClientOptions, ObjectStoreExt, aws::AmazonS3Builder};
use toml::{Table, Value};
use url::Url;

use crate::Site;

const SANDBOX_SNAPSHOT: Process = Process::Service(Service::SandboxSnapshot, 0);

async fn put(fleet: &LocalFleet) -> Result<()> {
    fleet.object_store()?.put(&"packs/one".into(), "kept".into()).await?;
    Ok(())
}

async fn assert_kept(fleet: &LocalFleet) -> Result<()> {
    assert_eq!(fleet.object_store()?.get(&"packs/one".into()).await?.bytes().await?, "kept");
    Ok(())
}

fn settings(fleet: &LocalFleet) -> Result<Value> {
    let settings: Table = fs::read_to_string(fleet.settings_path(Service::SandboxSnapshot, 0))?.parse()?;
    Ok(settings["service"]["objects"].clone())
}

fn text(value: &Value) -> &str {
    value.as_str().expect("the setting is a string")
}

fn minio_url(fleet: &LocalFleet) -> Option<String> {
    fleet.status().into_iter().find(|status| status.process == Process::Minio).map(|status| status.url)
}

#[tokio::test]
async fn s3_and_its_objects_outlast_down_a_crash_and_a_taken_port() -> Result<()> {
    let site = Site::new()?;
    let fleet = site.up_with_stand_ins(true).await?;
    put(&fleet).await?;
    assert!(fleet.dir().join("minio/custody/packs/one").exists());

    fleet.down().await?;
    assert_eq!(fleet.pid(Process::Minio), None);
    site.up_with_stand_ins(false).await?;
    assert_eq!(text(&settings(&fleet)?["url"]), "s3://custody");
    assert_kept(&fleet).await?;

    fleet.kill(Process::Minio).await?;
    fleet.start(Process::Minio).await?;
    assert_kept(&fleet).await?;

    fleet.down().await?;
    let before = minio_url(&fleet).context("the status omits MinIO")?;
    let _squatter = TcpListener::bind(before.trim_start_matches("https://"))?;
    site.up_with_stand_ins(false).await?;
    assert_ne!(minio_url(&fleet), Some(before));
    assert_eq!(settings(&fleet)?["options"]["aws_endpoint"].as_str(), minio_url(&fleet).as_deref());
    assert_kept(&fleet).await
}

#[tokio::test]
async fn only_the_credentials_in_the_settings_open_the_bucket_and_they_are_private() -> Result<()> {
    let site = Site::new()?;
    let fleet = site.up_with_stand_ins(true).await?;
    put(&fleet).await?;
    let settings = settings(&fleet)?;
    let credentials: Table = fs::read_to_string(text(&settings["credentials"]))?.parse()?;
    let id = text(&credentials["aws_access_key_id"]);
    let secret = text(&credentials["aws_secret_access_key"]);
    let get = async |id: &str, secret: &str| -> Result<_> {
        let ca = Certificate::from_pem(&fs::read(text(&settings["ca"]))?)?;
        let store = AmazonS3Builder::new()
            .with_url(text(&settings["url"]))
            .with_client_options(ClientOptions::new().with_root_certificate(ca))
            .with_endpoint(text(&settings["options"]["aws_endpoint"]))
            .with_region(text(&settings["options"]["aws_region"]))
            .with_access_key_id(id)
            .with_secret_access_key(secret);
        Ok(store.build()?.get(&"packs/one".into()).await)
    };

    get(id, secret).await??;
    for (id, secret) in [(id, "another secret"), ("minioadmin", "minioadmin")] {
        assert!(matches!(get(id, secret).await?, Err(object_store::Error::PermissionDenied { .. })));
    }

    assert_eq!(fs::metadata(text(&settings["credentials"]))?.permissions().mode() & 0o777, 0o600);
    for path in [fleet.log_path(Process::Minio), fleet.settings_path(Service::SandboxSnapshot, 0)] {
        let written = fs::read_to_string(path)?;
        assert!(!written.contains(id) && !written.contains(secret));
    }
    Ok(())
}

#[tokio::test]
async fn a_fleet_with_files_switches_to_s3_only_while_it_holds_none() -> Result<()> {
    let site = Site::new()?;
    let fleet = site.up_with_stand_ins(false).await?;
    put(&fleet).await?;
    let folder = Url::parse(text(&settings(&fleet)?["url"]))?.to_file_path().expect("it is a file URL");
    assert_eq!(fs::read_to_string(folder.join("packs/one"))?, "kept");
    let [journal, retrieval] = [Service::Journal, Service::Retrieval].map(|service| Process::Service(service, 0));
    let before = fleet.status();
    let pids = [SANDBOX_SNAPSHOT, journal, retrieval].map(|process| (process, fleet.pid(process)));

    let error = site.up_with_stand_ins(true).await.unwrap_err();
    assert!(error.to_string().contains("another --dir"), "{error}");
    let error = fleet.start(Process::Minio).await.unwrap_err();
    assert!(error.to_string().contains("--with s3"), "{error}");
    assert_eq!(fleet.status(), before);
    assert_kept(&fleet).await?;

    fs::remove_file(folder.join("packs/one"))?;
    site.up_with_stand_ins(true).await?;

    assert!(fleet.pid(Process::Minio).is_some());
    assert_eq!(text(&settings(&fleet)?["url"]), "s3://custody");
    // Only the services that keep objects are restarted.
    for (process, pid) in pids {
        assert!(fleet.pid(process).is_some() && (fleet.pid(process) == pid) == (process == retrieval), "{process:?}");
    }
    Ok(())
}
