use std::path::Path;

use custody_client::snapshot::{Error, RestoreOptions, Which};
use custody_proto::sandbox_snapshot::v1::Compression;
use custody_tests::{tree::*, *};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tempfile::TempDir;

#[tokio::test]
async fn a_flipped_byte_is_reported_with_its_files_and_never_restored() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        let workspace = &sandbox.workspace;
        let hurt = noise(1, 5000);
        let target = TempDir::new()?;
        sandbox.write("copy", &hurt)?;
        sandbox.write("hurt", &hurt)?;
        sandbox.write("sound", noise(2, 5000))?;
        sandbox.shell("ln hurt link").await?;
        let first = sandbox.save().await?.snapshot.id;
        let (key, mut bytes, at) = sandbox.find(&hurt).await?.unwrap();
        bytes[at + 1000] ^= 1;
        sandbox.store.put(&key, bytes.into()).await?;

        let affected = ["copy", "hurt", "link"];
        assert_eq!(sandbox.verify().await?.damaged_paths, affected.map(str::as_bytes));
        let restored = workspace.restore(Which::Latest, target.path(), RestoreOptions::default()).await;
        assert!(matches!(&restored, Err(Error::Damaged(paths)) if *paths == affected.map(Path::new)), "{restored:?}");
        assert_eq!(paths(target.path())?, ["", "sound"].map(Path::new));
        let read = workspace.read_file(Which::Latest, "hurt").await?;
        let export = workspace.export_archive(Which::Latest, "", Compression::Unspecified).await?;
        for stream in [read, export] {
            assert_eq!(stream.try_concat().await.reason(), Reason::SnapshotDamaged);
        }

        // A save of the same files repairs the earlier snapshot too.
        sandbox.save().await?;
        check_same(&describe(sandbox.folder())?, sandbox.restore(Which::Id(first)).await?.path())?;
    }
    Ok(())
}

#[tokio::test]
async fn no_byte_of_any_pack_can_change_or_go_missing_unnoticed() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        sandbox.write("file", "some text ".repeat(9))?;
        sandbox.save().await?;
        let objects = sandbox.objects().await?;
        assert_eq!(objects.len(), 2, "one for the data and one for the manifest");
        let noticed = async || {
            let found = sandbox.verify().await?;
            let restored = sandbox.restore(Which::Latest).await;
            Result::<_>::Ok(found.damaged_paths.len() + found.unreadable_from_paths.len() == 1 && restored.is_err())
        };
        for (key, bytes) in objects {
            for at in (0..bytes.len()).step_by(bytes.len() / 12) {
                let mut flipped = bytes.clone();
                flipped[at] ^= 0x10;
                sandbox.store.put(&key, flipped.into()).await?;
                assert!(noticed().await?, "byte {at} of {}", bytes.len());
            }
            sandbox.store.put(&key, bytes[..bytes.len() - 1].to_vec().into()).await?;
            assert!(noticed().await?, "cut short");
            sandbox.store.delete(&key).await?;
            assert!(noticed().await?, "missing");

            sandbox.store.put(&key, bytes.into()).await?;
            sandbox.check_latest().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_collector_keeps_the_original_of_a_frame_that_it_once_read_wrong() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let kept = noise(1, 5000);
    let gone = noise(2, 5000);
    let sandbox = Sandbox::new(fleet).await?;
    sandbox.write("kept", &kept)?;
    sandbox.write("gone", &gone)?;
    let first = sandbox.save().await?.snapshot.id;
    sandbox.shell("rm gone").await?;
    sandbox.save().await?;
    let (key, good, at) = sandbox.find(&kept).await?.unwrap();
    let mut bad = good.clone();
    bad[at + 1000] ^= 1;
    sandbox.store.put(&key, bad.into()).await?;

    sandbox.workspace.delete(&first).await?;
    let ours = format!("tenant_id = '{}'", sandbox.tenant.id);
    let marked = format!("SELECT pack_id::text FROM sandbox_snapshot.chunks WHERE {ours} AND damaged");
    let pack = eventually("it is marked", async || Ok(fleet.select(&marked).await?.pop())).await?;

    assert_eq!(key.filename(), Some(pack.as_str()));
    sandbox.store.put(&key, good.into()).await?;
    let hasten =
        |table| format!("UPDATE sandbox_snapshot.{table} SET due_time = now() WHERE {ours} AND due_time > now();");
    eventually("the pack is rewritten", async || {
        fleet.sql(&["packs", "schedule"].map(hasten).concat()).await?;
        Ok(sandbox.find(&gone).await?.is_none().then_some(()))
    })
    .await?;
    sandbox.check_latest().await
}
