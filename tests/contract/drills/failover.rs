//! Connections that are lost without being closed.
//!
//! Each test prints how long the fleet took to recover. With CUSTODY_RECOVERY_SECONDS, as `make drill` sets it, a longer
//! time fails it.

use std::{
    fs,
    io::Write,
    time::{Duration, Instant},
};

use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{desk::*, library::*, postgres::Failover, *};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

async fn behind_links(targets: &[Process]) -> Result<(Fleet, Vec<Link>)> {
    let fleet = Fleet::with(|options| (options.s3, options.vault) = (true, true)).await?;
    let links = fleet.put_links_before(targets, STATUS.parse()?).await?;
    fleet.start_together(&SERVICES).await?;
    Ok((fleet, links))
}

/// Has every service write, and waits for what their jobs do about it.
async fn use_everything(fleet: &Fleet) -> Result<()> {
    for service in SERVICES {
        anyhow::ensure!(fleet.status_of(service)?.passes("/readyz").await, "{service} is not ready");
    }
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(fleet).await?;
    let search = async {
        owner.say(chat, "The ferry leaves at nine.").await?;
        tokio::try_join!(owner.searchable(chat), owner.document("times.txt", "Nine."))?;
        anyhow::ensure!(owner.set_presence(chat, Default::default()).await?, "there is no presence");
        Ok(())
    };
    let files = async {
        sandbox.write("file", "bytes")?;
        sandbox.save().await?;
        sandbox.workspace.delete_all().await?;
        sandbox.until_no_object().await
    };
    let secrets = async {
        let desk = Desk::new(fleet).await?;
        desk.call_with(&desk.remember(bearer("a token")).await?, "getItem", ITEM).await?;
        anyhow::Ok(())
    };
    let erasure = async {
        tenant.member("leaver").get_self().await?;
        tenant.erase(order::subject("leaver")).await
    };
    let trail = async {
        tenant.events(ListEventsRequest { action: Action::ConversationCreate.into(), ..Default::default() }, 1).await?;
        let signed =
            async || Ok(tenant.governance().get_checkpoint().await.ok().filter(|one| !one.checkpoint.is_empty()));
        eventually("the trail is signed", signed).await
    };
    tokio::try_join!(search, files, secrets, erasure, trail).map(drop)
}

async fn recovers(fleet: &Fleet, from: &str) -> Result<()> {
    let started = Instant::now();
    let pids = SERVICES.map(|service| fleet.pid(service));
    let mut last = None;
    let works = async || Ok(use_everything(fleet).await.map_err(|error| last = Some(error)).ok());
    let recovered = eventually("everything works again", works).await;
    assert!(recovered.is_ok(), "after {from}: {recovered:?}, {last:?}");
    println!("after {from}, everything had worked again within {:.1?}", started.elapsed());
    assert!(started.elapsed() < Duration::from_secs(knob("CUSTODY_RECOVERY_SECONDS", u64::MAX)?));
    assert_eq!(SERVICES.map(|service| fleet.pid(service)), pids);
    Ok(())
}

#[tokio::test]
async fn every_service_is_ready_writing_and_running_its_jobs_after_either_kind_of_failover() -> Result<()> {
    let (fleet, links) = behind_links(&[Process::Postgres]).await?;
    recovers(&fleet, "no fault").await?;

    for kind in [Failover::Silent, Failover::Demoted] {
        // This write is in flight when its server goes.
        let owner = fleet.new_tenant().await?.admin();
        let chat = owner.chat(&[]).await?;
        let mut hold = fleet.hold_chat(&chat).await?;
        let in_flight = tokio::spawn({
            let owner = owner.clone();
            let chat = chat.clone();
            async move { owner.say(&chat, "during").await }
        });
        hold.blocks(1).await?;

        let demoted = fleet.fail_over(&links[0], kind).await?;

        recovers(&fleet, &format!("{kind:?}")).await?;
        drop(in_flight.await?);
        owner.say(&chat, "after").await?;
        assert_eq!(owner.texts(&chat).await?.last().unwrap(), "after");
        // Removing its folder can take seconds, and this thread also carries the services' connections.
        tokio::task::spawn_blocking(|| drop(demoted)).await?;
    }
    assert_eq!(fleet.select("SELECT timeline_id FROM pg_control_checkpoint() WHERE timeline_id > 1").await?.len(), 1);
    fleet.until_doctor_passes().await
}

#[tokio::test]
async fn silent_links_to_valkey_the_bucket_vault_and_peers_are_replaced() -> Result<()> {
    let (fleet, links) = behind_links(&[Process::Valkey, Process::Minio, Process::Vault, JOURNAL, AUDIT]).await?;
    // At once, so that the clients have several connections each.
    tokio::try_join!(recovers(&fleet, "no fault"), recovers(&fleet, "no fault"))?;
    let before = Vec::from_iter(links.iter().map(Link::connections));

    links.iter().for_each(Link::silence);

    recovers(&fleet, "silence on every other link").await?;
    assert!(links.iter().zip(before).all(|(link, before)| before > 0 && link.connections() > before));
    Ok(())
}

#[tokio::test]
async fn a_slow_database_does_not_end_a_service_before_its_wait_is_over() -> Result<()> {
    let fleet = Fleet::overriding(Service::Audit, &format!("{STATUS}\ndatabase.wait = '5m'")).await?;
    fleet.stop(AUDIT).await?;
    // The checks pass, and the service's first write fails.
    fleet.sql("ALTER ROLE custody_audit SET statement_timeout = '1s'").await?;
    let hold = fleet.hold("SELECT FROM audit.installation FOR UPDATE").await?;
    let logged = fleet.log(AUDIT)?.len();

    let (started, released) = tokio::join!(fleet.start(AUDIT), async {
        let waits = async || Ok(fleet.log(AUDIT)?[logged..].contains("the deadline passed").then_some(()));
        eventually("it has timed out", waits).await?;
        hold.commit().await
    });

    released.and(started)
}

#[tokio::test]
async fn a_job_that_makes_no_progress_fails_liveness_and_a_lost_database_does_not() -> Result<()> {
    let fleet = Fleet::overriding(Service::Audit, &format!("{STATUS}\njob_timeout = '4s'")).await?;
    let status = fleet.status_of(AUDIT)?;
    let config = fleet.config("operator");
    let is_alive = async |expected: bool| {
        let request = HealthCheckRequest { service: "liveness".into() };
        let by_grpc = HealthClient::new(config.channel(&config.audit_url)?).check(request).await?.get_ref().status();
        Ok([by_grpc == ServingStatus::Serving, status.passes("/livez").await].eq(&[expected; 2]).then_some(()))
    };

    // Reading a pipe never ends, as on a volume that hangs.
    let keys = fleet.checkpoint_keys();
    let pem = fs::read(&keys)?;
    let pipe = keys.with_extension("pipe");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU)?;
    let mut writer = fs::File::options().read(true).write(true).open(&pipe)?;
    fs::rename(&pipe, &keys)?;
    eventually("liveness fails", async || is_alive(false).await).await?;
    assert!(fleet.doctor().await?.of("audit jobs").starts_with("failed: the job `reloads` makes no progress"));

    fs::write(&pipe, &pem).and(fs::rename(&pipe, &keys)).and(writer.write_all(&pem))?;
    drop(writer);
    eventually("liveness passes", async || is_alive(true).await).await?;

    // A restart would not bring the database back. Each of these failures takes longer than job_timeout.
    fleet.stop(Process::Postgres).await?;
    let logged = fleet.log(AUDIT)?.len();
    eventually("its jobs have failed twice", async || {
        let log = fleet.log(AUDIT)?;
        assert!(!log[logged..].contains("made no progress") && status.passes("/livez").await);
        Ok((log[logged..].matches(r#""job":"own events""#).count() >= 2).then_some(()))
    })
    .await?;
    assert!(!status.passes("/readyz").await);
    Ok(())
}
