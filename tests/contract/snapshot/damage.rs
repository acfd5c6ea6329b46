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
        let (workspace, hurt, target) = (&sandbox.workspace, noise(1, 5000), TempDir::new()?);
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
