//! Backup and restore at two sizes, the time without service by tenants and by acts, and how long an act takes to reach the ledger.

use std::{
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use custody_tests::{
    Chats, Fleet, JOURNAL, Role, SERVICES, Service, Tenant, entry, library::Shelves, memory, pb, tree,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::report::{MIB, Targets, heading, median, peak_bytes_of, percentile, row};

/// The numbers of chats to measure with. Each chat has 100 entries, and every fifth has a file of 1 MiB.
const CHATS: [usize; 2] = [300, 3000];
const ACTS_TIMED: usize = 100;

pub async fn run() -> Result<()> {
    let mut targets = Targets::default();
    by_size(&mut targets).await?;
    heading("Seconds without service", &["small", "large", "ratio", "at most"]);
    for (name, small, large, most) in
        [("10 and 1,000 tenants", (10, 0), (1000, 0), 1.5), ("200 and 2,000 acts", (1, 200), (1, 2000), 10.0)]
    {
        let small = closed_for(small).await?;
        let large = closed_for(large).await?;
        targets.print(name, &[small, large], large / small, most);
    }
    window().await?;
    targets.check()
}

/// Runs `custody` as for a fleet that is not local, so it starts no service. Returns its seconds, and its peak memory in MiB.
async fn timed(fleet: &Fleet, arguments: &[&str], place: &Path) -> Result<[f64; 2]> {
    let stores = fleet.dir().join("stores.toml");
    let started = Instant::now();
    let mut peak = 0;
    fs::write(&stores, fleet.store_settings()?)?;
    let mut command = fleet.command();
    let mut command = command.args(arguments).arg(place).arg("--stores").arg(stores).stdout(Stdio::null()).spawn()?;
    while command.try_wait()?.is_none() {
        peak = command.id().and_then(|pid| peak_bytes_of(pid).ok()).unwrap_or(peak);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    ensure!(command.wait().await?.success(), "custody {arguments:?} failed");
    Ok([started.elapsed().as_secs_f64(), peak as f64 / MIB])
}

async fn stop(fleet: &Fleet) -> Result<()> {
    fleet.stop_services().await?;
    let connected = "SELECT pid FROM pg_stat_activity WHERE usename LIKE 'custody%'";
    custody_tests::eventually("they have left", async || Ok(fleet.select(connected).await?.is_empty().then_some(())))
        .await
}

async fn by_size(targets: &mut Targets) -> Result<()> {
    let mut sides = Vec::new();
    for chats in CHATS {
        let fleet = Fleet::own().await?;
        let [whole, own] = [tempfile::tempdir()?, tempfile::tempdir()?];
        let tenant = fleet.new_tenant().await?;
        fill(&tenant, chats).await?;
        let [backup, backup_peak] = timed(&fleet, &["backup"], whole.path()).await?;
        let [again, _] = timed(&fleet, &["backup"], whole.path()).await?;
        let [tenant_backup, _] = timed(&fleet, &["tenant", "backup", &tenant.name], own.path()).await?;
        let [tenant_restore, tenant_peak] =
            timed(&fleet, &["tenant", "restore", "--yes", &tenant.name], own.path()).await?;
        stop(&fleet).await?;
        let [restore, restore_peak] = timed(&fleet, &["restore", "--yes"], whole.path()).await?;
        sides.push([backup, again, restore, tenant_backup, tenant_restore, backup_peak, restore_peak, tenant_peak]);
    }
    heading("Backup and restore, by chats", &[&CHATS[0].to_string(), &CHATS[1].to_string(), "ratio", "at most"]);
    let seconds = ["backup", "the next backup", "restore", "a tenant's backup", "a tenant's restore"]
        .map(|name| (format!("{name}, s"), 13.0));
    let memory = ["backup", "restore", "a tenant's restore"].map(|name| (format!("{name}, MiB"), 2.0));
    for (at, (name, most)) in seconds.into_iter().chain(memory).enumerate() {
        targets.print(&name, &[sides[0][at], sides[1][at]], sides[1][at] / sides[0][at], most);
    }
    Ok(())
}

async fn fill(tenant: &Tenant, chats: usize) -> Result<()> {
    let owner = tenant.member("owner");
    let one = async |number: usize| {
        let message = |at| entry::message(&format!("note {at} of chat {number} says that the launch moved"));
        owner.append(&owner.chat(&[]).await?, Vec::from_iter((0..100).map(message))).await?;
        if number.is_multiple_of(5) {
            owner.artifact("File", tree::noise(number as u64, 1 << 20)).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(0..chats).map(one).buffer_unordered(4).try_collect::<()>().await?;
    while tenant.operator.get_index_status(&tenant.name).await?.pending_change_count > 0 {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Measures the time from starting the services on a restored database until a member is answered, as the median of
/// three.
async fn closed_for((tenants, acts): (usize, usize)) -> Result<f64> {
    let fleet = Fleet::own().await?;
    let place = tempfile::tempdir()?;
    let all: Vec<_> = stream::iter(0..tenants).map(|_| fleet.new_tenant()).buffer_unordered(4).try_collect().await?;
    let owner = all[0].member("owner");
    let shared = stream::iter(0..acts).map(|_| owner.chat_with("guest", Role::Viewer, &[]));
    let chats: Vec<_> = shared.buffer_unordered(4).try_collect().await?;
    timed(&fleet, &["backup"], place.path()).await?;
    for chat in &chats {
        owner.unshare_conversation(chat, "guest").await?;
    }
    fleet.ledger_is_level().await?;
    let mut seconds = Vec::new();
    for _ in 0..3 {
        stop(&fleet).await?;
        timed(&fleet, &["restore", "--yes"], place.path()).await?;
        let started = Instant::now();
        let answered = async {
            while fleet.same_tenant(&all[0])?.admin().members().get_self(pb::GetSelfRequest {}).await.is_err() {
                ensure!(started.elapsed() < Duration::from_secs(600), "nobody is served");
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok(started.elapsed().as_secs_f64())
        };
        seconds.push(tokio::try_join!(answered, fleet.start_together(&SERVICES))?.0);
    }
    ensure!(fleet.select("SELECT id FROM journal.grants WHERE role <> 3").await?.is_empty(), "a grant is back");
    Ok(median(seconds.into_iter()))
}

/// Measures the time from a request's response until its act is in the ledger, on MinIO, and in the mirror, in a
/// folder.
async fn window() -> Result<()> {
    let fleet = Fleet::with(|options| options.s3 = true).await?;
    let mirror = tempfile::tempdir()?;
    let stores: toml::Table = fleet.store_settings()?.parse()?;
    let in_the_bucket = stores["objects"].clone();
    let url = format!("file://{}", mirror.path().display());
    fleet.stop(JOURNAL).await?;
    // The journal begins a ledger there.
    fleet.sql("UPDATE journal.installation SET ledger_id = NULL, position = 0, mark = 0").await?;
    let settings = toml::toml! { service = { ledger = in_the_bucket, ledger_mirror = { url = url } } };
    fleet.restart_with(Service::Journal, &settings.to_string()).await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let waiting = "SELECT id FROM journal.outbox WHERE consumer = 'ledger' UNION ALL SELECT id FROM retrieval.outbox WHERE consumer = 'ledger'";
    let newest =
        "SELECT format('ledger/%s/acts/%s', ledger_id, lpad(position::text, 12, '0')) FROM journal.installation";

    heading("An act's way, in ms", &["p50", "p99", "mirror p50", "mirror p99"]);
    for (name, is_relayed, pause) in [
        ("an unshare, alone", false, 400),
        ("an unshare, after another", false, 0),
        ("a memory's deletion, alone", true, 400),
    ] {
        let mut recorded = Vec::new();
        let mut mirrored = Vec::new();
        for _ in 0..ACTS_TIMED {
            let chat = owner.chat_with("guest", Role::Viewer, &[]).await?;
            let memory = owner.own_memories().save(memory::note(&chat)).await?;
            if pause == 0 {
                owner.delete_conversation(&owner.chat(&[]).await?).await?;
            }
            tokio::time::sleep(Duration::from_millis(pause.max(15))).await;
            match is_relayed {
                true => drop(owner.own_memories().delete(&memory.id).await?),
                false => drop(owner.unshare_conversation(&chat, "guest").await?),
            }
            let started = Instant::now();
            let tick = async || {
                ensure!(started.elapsed() < Duration::from_secs(60), "an act is stuck");
                tokio::time::sleep(Duration::from_millis(1)).await;
                Ok(())
            };
            while !fleet.select(waiting).await?.is_empty() {
                tick().await?;
            }
            recorded.push(started.elapsed().as_secs_f64() * 1000.0);
            let segment = mirror.path().join(fleet.select(newest).await?.remove(0));
            while !segment.exists() {
                tick().await?;
            }
            mirrored.push(started.elapsed().as_secs_f64() * 1000.0);
        }
        let figures =
            [recorded, mirrored].map(|times| [50, 99].map(|percent| percentile(times.iter().copied(), percent)));
        row(name, figures.as_flattened());
    }
    Ok(())
}
