use std::time::Duration;

use custody_client::snapshot::{Parent, Which};
use custody_tests::{save::*, tree::*, *};

#[tokio::test]
async fn deleting_a_snapshot_removes_what_only_it_held_and_deleting_all_leaves_no_object() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        // It is a thousandth of a pack that is otherwise still needed.
        let secret = noise(1, 1000);
        sandbox.write("kept", noise(2, MIB))?;
        sandbox.write("secret", &secret)?;
        let first = sandbox.save().await?.snapshot.id;
        sandbox.shell("rm secret").await?;
        let second = sandbox.save().await?.snapshot.id;
        assert!(sandbox.find(&secret).await?.is_some());

        sandbox.workspace.delete(&first).await?;
        assert_eq!(sandbox.workspace.get_snapshot(Which::Id(first)).await.reason(), Reason::SnapshotNotFound);
        sandbox.until_gone(&secret).await?;
        sandbox.check_latest().await?;

        let mut unfinished = Save::begin(&sandbox.owner, &sandbox.chat, &second).await?;
        unfinished.upload(Vec::from_iter((3..6).map(|seed| chunk(&noise(seed, 2 * MIB)))), vec![folder("")]);
        unfinished.upload(vec![chunk(&noise(6, 3 * MIB))], vec![]);
        eventually("its pack is stored", async || Ok((!unfinished.wants(&noise(3, 2 * MIB)).await?).then_some(())))
            .await?;
        assert_eq!(sandbox.workspace.delete_all().await?, 1);
        sandbox.until_no_object().await?;
        assert_eq!(unfinished.finish().await.reason(), Reason::SaveExpired);
        assert_eq!(sandbox.workspace.get().await?.stored_bytes, 0);

        // The sandbox is still running, and goes on from a parent that is no more.
        sandbox.save_with(|options| options.parent = Parent::Id(second)).await?;
        sandbox.check_latest().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_workspace_keeps_its_last_n_and_expires_when_idle() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let mut ids = Vec::new();
    sandbox.workspace.set_rules(Some(2), None).await?;
    for seed in 0..4 {
        sandbox.write("file", noise(seed, 1000))?;
        ids.insert(0, sandbox.save().await?.snapshot.id);
    }
    assert_eq!(sandbox.snapshot_ids().await?, ids[..2]);
    sandbox.until_gone(&noise(1, 1000)).await?;

    let described = sandbox.workspace.set_rules(None, Some(Duration::from_secs(3600))).await?;
    assert_eq!((described.keep_last, described.snapshot_count), (2, 2));
    sandbox.check_latest().await?;

    sandbox.workspace.set_rules(None, Some(Duration::from_secs(1))).await?;
    sandbox.until_no_object().await?;
    assert_eq!(sandbox.snapshot_ids().await?, [""; 0]);
    Ok(())
}
