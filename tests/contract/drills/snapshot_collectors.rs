use custody_client::snapshot::{Parent, Which};
use custody_tests::{save::*, tree::*, *};
use futures::TryStreamExt;

/// Starts a fleet whose two collectors are always due, so that both work on the same workspace all the time.
async fn two_eager_collectors(s3: bool) -> Result<Fleet> {
    let fleet = Fleet::snapshots(s3, "").await?;
    fleet.start(Process::Service(Service::SandboxSnapshot, 1)).await?;
    fleet
        .sql(
            "CREATE FUNCTION public.soon() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN NEW.due_time = now(); RETURN NEW; END';
             CREATE TRIGGER soon BEFORE UPDATE ON sandbox_snapshot.schedule FOR EACH ROW EXECUTE FUNCTION public.soon()",
        )
        .await?;
    Ok(fleet)
}

#[tokio::test]
async fn two_collectors_run_while_a_save_reuses_a_chunk_of_a_deleted_snapshot() -> Result<()> {
    for s3 in [false, true] {
        let fleet = two_eager_collectors(s3).await?;
        let sandbox = Sandbox::new(&fleet).await?;
        let reused = noise(1, 9000);
        let dropped = noise(2, 9000);
        sandbox.write("dropped", &dropped)?;
        sandbox.write("reused", &reused)?;
        let doomed = sandbox.save().await?.snapshot.id;
        sandbox.shell("rm *").await?;
        let parent = sandbox.save().await?.snapshot.id;

        // Only the offer holds the chunk, and the collectors take the pack from around it.
        let mut save = Save::begin(&sandbox.owner, &sandbox.chat, &parent).await?;
        assert!(!save.wants(&reused).await?);
        sandbox.workspace.delete(&doomed).await?;
        sandbox.until_gone(&dropped).await?;
        assert!(save.wants(&dropped).await?);
        save.upload(vec![], vec![folder(""), file("reused", &reused)]);
        save.finish().await?;
        assert_eq!(sandbox.verify().await?, Default::default());
        assert!(sandbox.workspace.read_file(Which::Latest, "reused").await?.try_concat().await? == reused);

        // Now they race, and each save shares most of its files with the snapshot that has just gone.
        for round in 0..15 {
            sandbox.write(&format!("file{}", round % 5), noise(round, 9000))?;
            let latest = sandbox.snapshot_ids().await?.remove(0);
            let save = sandbox.save_with(|options| options.parent = Parent::Id(latest.clone()));
            let (saved, deleted) = tokio::join!(save, sandbox.workspace.delete(&latest));
            saved?;
            deleted?;
            sandbox.check_latest().await?;
        }

        sandbox.workspace.delete_all().await?;
        sandbox.until_no_object().await?;
    }
    Ok(())
}
