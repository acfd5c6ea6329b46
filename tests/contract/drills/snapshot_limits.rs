use std::time::Duration;

use custody_client::snapshot::{Error, Parent, SaveOptions};
use custody_proto::sandbox_snapshot::v1::{Compression, RestoreRequest};
use custody_tests::{save::Save, tree::*, *};

fn limit<T>(outcome: Result<T, Error>) -> String {
    let refusal = refused(outcome).refusal();
    assert_eq!(refusal.reason(), Some(Reason::QuotaExceeded));
    refusal.metadata("limit").unwrap().replace("service.quota.", "")
}

#[tokio::test]
async fn what_would_pass_a_quota_is_refused_and_leaves_nothing() -> Result<()> {
    let settings = "[service.quota]
                    snapshot_files = 5
                    snapshot_bytes = 4_000_000
                    workspace_bytes = 2_000_000
                    tenant_bytes = 3_000_000";
    for s3 in [false, true] {
        let fleet = Fleet::snapshots(s3, settings).await?;
        let sandbox = Sandbox::new(&fleet).await?;
        let import = async |archive: Vec<u8>| {
            assert!(archive.len() < 100_000);
            sandbox.workspace.import_archive(&archive[..], Compression::Gzip, SaveOptions::new(Parent::None)).await
        };
        let bomb = sandbox.shell("head -c 50M /dev/zero > zeros; tar -cz zeros").await?;
        assert_eq!(limit(import(bomb).await), "snapshot_bytes");
        assert_eq!(limit(sandbox.save().await), "snapshot_bytes");

        assert_eq!(limit(import(sandbox.shell("rm *; touch {1..6}; tar -cz .").await?).await), "snapshot_files");
        assert_eq!(limit(sandbox.save().await), "snapshot_files");

        sandbox.shell("rm *").await?;
        sandbox.write("file", noise(1, 2_100_000))?;
        assert_eq!(limit(sandbox.save().await), "workspace_bytes");
        sandbox.until_no_object().await?;

        sandbox.write("file", noise(1, 1_600_000))?;
        sandbox.save().await?;
        let second = sandbox.owner.workspace(&sandbox.owner.chat(&[]).await?);
        assert_eq!(limit(second.save(sandbox.folder(), SaveOptions::new(Parent::None)).await), "tenant_bytes");
        sandbox.check_latest().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_slow_restore_goes_on_and_a_stalled_one_is_ended() -> Result<()> {
    for s3 in [false, true] {
        let fleet = Fleet::snapshots(s3, "").await?;
        let sandbox = Sandbox::new(&fleet).await?;
        // Far more than the connection's buffers hold, so the service has to wait for its reader.
        sandbox.write("file", noise(1, 4 * MIB).repeat(24))?;
        let id = sandbox.save().await?.snapshot.id;
        let short = "service.stall_timeout = '3s'\nlimits.default_deadline = '2s'";
        fleet.restart_with(Service::SandboxSnapshot, short).await?;
        sandbox.workspace.get().await?;
        let request = RestoreRequest { snapshot: sandbox.latest(), ..Default::default() };
        // Each has a connection of its own.
        let open = async || {
            let owner = fleet.client("gateway")?.member(&sandbox.tenant.name, "owner")?;
            Result::<_>::Ok(owner.transfers().restore(request.clone()).await?.into_inner())
        };
        let mut silent = Save::begin(&sandbox.owner, &sandbox.chat, &id).await?;
        let mut stalled = open().await?;
        let mut slow = open().await?;

        let mut received = 0;
        while let Some(response) = slow.message().await? {
            received += response.frames.iter().map(Vec::len).sum::<usize>();
            tokio::time::sleep(Duration::from_millis(250)).await;
        }

        assert!(received >= 96 * MIB);
        let ended = eventually("it ends", async || Ok(stalled.message().await.err())).await?;
        assert_eq!(custody_client::Error::from(ended).reason(), Some(Reason::StreamStalled));
        assert_eq!(silent.answer().await.reason(), Reason::StreamStalled);
    }
    Ok(())
}

#[tokio::test]
async fn the_operators_rules_win_and_a_full_replica_asks_for_a_retry() -> Result<()> {
    let fleet = Fleet::snapshots(false, "[service]\nkeep_last = 2\nidle_expiry = '1h'\ntransfers = 1").await?;
    let sandbox = Sandbox::new(&fleet).await?;
    let rules = sandbox.workspace.set_rules(Some(9), Some(Duration::ZERO)).await?;
    assert_eq!((rules.keep_last, rules.idle_expiry.unwrap().seconds), (2, 3600));
    for _ in 0..3 {
        sandbox.save().await?;
    }
    let ids = sandbox.snapshot_ids().await?;
    assert_eq!(ids.len(), 2);

    let begin = || Save::begin(&sandbox.owner, &sandbox.chat, &ids[0]);
    let _running = eventually("the slot is free", async || Ok(begin().await.ok())).await?;
    assert!(begin().await.refusal().retry_delay().is_some());

    fleet.sql("UPDATE sandbox_snapshot.schedule SET use_time = use_time - interval '1h'").await?;
    eventually("they expire", async || Ok(sandbox.snapshot_ids().await?.is_empty().then_some(()))).await
}

#[tokio::test]
async fn a_folder_that_proves_too_large_part_way_leaves_nothing() -> Result<()> {
    let fleet = Fleet::snapshots(false, "service.quota.snapshot_bytes = 50_000_000").await?;
    let sandbox = Sandbox::new(&fleet).await?;
    sandbox.write("first", noise(1, 40 * MIB))?;
    sandbox.write("second", noise(2, 15 * MIB))?;

    assert_eq!(limit(sandbox.save().await), "snapshot_bytes");

    assert_ne!(fleet.select("SELECT last_chunk::text FROM sandbox_snapshot.workspaces").await?, ["0"]);
    sandbox.until_no_object().await
}
