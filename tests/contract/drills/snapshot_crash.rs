use std::process::Stdio;

use custody_client::snapshot::Which;
use custody_tests::{tree::*, *};

const NEW_BYTES: usize = 20 * MIB;

/// Each write that a save makes, in order, and whether a pack of its chunks is stored by then.
const STEPS: [(&str, &str, bool); 7] = [
    ("INSERT ON saves", "true", false),
    ("INSERT ON packs", "true", false),
    // The object is there, and its row does not yet say so.
    ("UPDATE ON packs", "NEW.state = 'ready' AND OLD.state = 'writing'", false),
    ("INSERT ON chunks", "true", false),
    ("INSERT ON pins", "NEW.named", true),
    ("INSERT ON snapshots", "true", true),
    ("DELETE ON saves", "true", true),
];

/// Makes a save wait just after this write, until the hold ends.
async fn trap(fleet: &Fleet, write: &str, condition: &str) -> Result<Hold> {
    let script = format!(
        "SET search_path = sandbox_snapshot;
         DROP FUNCTION IF EXISTS public.wait CASCADE;
         CREATE FUNCTION public.wait() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NULL; END';
         CREATE TRIGGER wait AFTER {write} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION public.wait()"
    );
    fleet.sql(&script).await?;
    fleet.hold("SELECT pg_advisory_xact_lock(7)").await
}

/// Runs `custody snapshot save` up to a write, and kills it there. With `service`, it kills the service first.
async fn kill_at(fleet: &Fleet, sandbox: &Sandbox, write: &str, condition: &str, service: bool) -> Result<()> {
    let mut hold = trap(fleet, write, condition).await?;
    let mut command = fleet.command();
    command.args(["snapshot", "save", "--as", "owner", "--tenant", &sandbox.tenant.name, "--chat", &sandbox.chat]);
    command.args(["--parent", "latest"]);
    let mut client = command.arg(sandbox.folder()).stderr(Stdio::null()).stdout(Stdio::null()).spawn()?;
    hold.blocks(1).await?;
    if service {
        fleet.kill(SNAPSHOTS).await?;
    }
    client.kill().await?;
    hold.commit().await
}

#[tokio::test]
async fn killing_the_client_or_the_service_at_any_step_keeps_the_last_snapshot_and_a_retry_resumes() -> Result<()> {
    for s3 in [false, true] {
        let fleet = Fleet::snapshots(s3, "").await?;
        for ((write, condition, resumes), service) in STEPS.into_iter().flat_map(|step| [(step, false), (step, true)]) {
            println!("s3: {s3}, at: {write}, the service too: {service}");
            let sandbox = Sandbox::new(&fleet).await?;
            sandbox.write("old", noise(0, 1000))?;
            let before = describe(sandbox.folder())?;
            let previous = sandbox.save().await?.snapshot.id;
            sandbox.write("new", noise(1, NEW_BYTES))?;

            kill_at(&fleet, &sandbox, write, condition, service).await?;
            fleet.start(SNAPSHOTS).await?;

            check_same(&before, sandbox.restore(Which::Id(previous.clone())).await?.path())?;
            // A service that has had `finish` may publish before it sees that the client has gone.
            assert!(!service || sandbox.snapshot_ids().await? == [previous]);
            let sent = sandbox.save().await?.sent_bytes as usize;
            assert!(!resumes || sent <= NEW_BYTES - 7 * MIB, "{sent} bytes were sent again");
            sandbox.check_latest().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_collector_removes_what_a_killed_save_left() -> Result<()> {
    for s3 in [false, true] {
        let fleet = Fleet::snapshots(s3, "service.resume_window = '5s'").await?;
        let mut sandboxes = Vec::new();
        for (write, condition, _) in [STEPS[2], STEPS[5]] {
            let sandbox = Sandbox::new(&fleet).await?;
            sandbox.write("new", noise(1, 1000))?;
            kill_at(&fleet, &sandbox, write, condition, true).await?;
            assert!(sandbox.find(&noise(1, 1000)).await?.is_some());
            fleet.start(SNAPSHOTS).await?;
            sandboxes.push(sandbox);
        }
        for sandbox in sandboxes {
            sandbox.until_no_object().await?;
        }
        let rows = "SELECT id::text FROM sandbox_snapshot.packs UNION SELECT hash::text FROM sandbox_snapshot.chunks";
        eventually("no row is left", async || Ok(fleet.select(rows).await?.is_empty().then_some(()))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_save_carries_on_by_itself_on_another_connection() -> Result<()> {
    let fleet = Fleet::own().await?;
    let sandbox = Sandbox::new(&fleet).await?;
    sandbox.write("new", noise(1, NEW_BYTES))?;
    let mut hold = trap(&fleet, "INSERT ON snapshots", "true").await?;
    let restart = async {
        hold.blocks(1).await?;
        fleet.kill(SNAPSHOTS).await?;
        hold.commit().await?;
        fleet.start(SNAPSHOTS).await
    };

    let (saved, restarted) = tokio::join!(sandbox.save(), restart);

    restarted?;
    assert_eq!(saved?.sent_bytes, 0);
    sandbox.check_latest().await
}

#[tokio::test]
async fn a_store_that_is_down_is_not_taken_for_damage() -> Result<()> {
    let fleet = Fleet::snapshots(true, "").await?;
    let sandbox = Sandbox::new(&fleet).await?;
    sandbox.write("file", "text")?;
    sandbox.save().await?;

    fleet.kill(Process::Minio).await?;
    assert_eq!(sandbox.workspace.verify(Which::Latest).await.reason(), Reason::StoreUnavailable);

    fleet.start(Process::Minio).await?;
    sandbox.check_latest().await
}

#[tokio::test]
async fn deleting_all_removes_a_pack_that_a_killed_service_was_writing() -> Result<()> {
    let fleet = Fleet::own().await?;
    let sandbox = Sandbox::new(&fleet).await?;
    let (write, condition, _) = STEPS[2];
    sandbox.write("new", noise(1, 1000))?;
    kill_at(&fleet, &sandbox, write, condition, true).await?;
    fleet.start(SNAPSHOTS).await?;
    assert!(sandbox.find(&noise(1, 1000)).await?.is_some());

    sandbox.workspace.delete_all().await?;

    sandbox.until_no_object().await
}

#[tokio::test]
async fn a_killed_restore_leaves_no_large_file_cut_short_and_a_repeat_clears_up() -> Result<()> {
    let fleet = Fleet::own().await?;
    let target = tempfile::TempDir::new()?;
    let sandbox = Sandbox::new(&fleet).await?;
    sandbox.write("large", noise(1, 4 * MIB).repeat(50))?;
    let id = sandbox.save().await?.snapshot.id;
    let restore = || {
        let mut command = fleet.command();
        command.args(["snapshot", "restore", "--overwrite", "--as", "owner", "--tenant", &sandbox.tenant.name]);
        command.args(["--chat", &sandbox.chat]).arg(target.path()).stdout(Stdio::null()).spawn()
    };

    let mut client = restore()?;
    while paths(target.path())?.len() == 1 && client.try_wait()?.is_none() {
        tokio::task::yield_now().await;
    }
    client.kill().await?;

    assert_eq!(paths(target.path())?[1], std::path::Path::new(&format!(".custody-{id}")));
    assert!(restore()?.wait().await?.success());
    check_same(&describe(sandbox.folder())?, target.path())
}
