use std::process::Stdio;

use custody_tests::{run::*, save::*, *};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn a_worker_that_stalls_past_its_lease_cannot_append_save_or_complete_even_if_valkey_was_wiped() -> Result<()> {
    let fleet = Fleet::own().await?;
    for (wiped, taken_over) in [(false, false), (false, true), (true, false), (true, true)] {
        let room @ Room { owner, chat, .. } = &Room::new(&fleet).await?;
        let stalled = room.turn(&[allow(Kind::Workspace, chat, &[Read, Write])]).await?;
        let id = run_of(&stalled).id;
        stalled.member().say(chat, "in time").await?;
        let under_way = Save::begin(stalled.member(), chat, "").await?;
        under_way.upload(vec![chunk(b"late")], vec![folder(""), file("file", b"late")]);

        fleet.lapse(&id).await?;
        let later = if taken_over { Some(room.claim(&id).await?) } else { None };
        if wiped {
            fleet.kill(Process::Valkey).await?;
            fleet.start(Process::Valkey).await?;
        }

        let refusals = [
            stalled.member().say(chat, "late").await.reason(),
            under_way.finish().await.reason(),
            Save::begin(stalled.member(), chat, "").await.reason(),
            stalled.renew(LEASE).await.reason(),
            stalled.complete(Default::default()).await.reason(),
        ];
        assert_eq!(refusals, [Reason::ClaimLost; 5]);
        assert_eq!(owner.texts(chat).await?, ["when is the launch?", "in time"]);
        assert_eq!(owner.workspace(chat).get().await?.snapshot_count, 0);
        assert_eq!(owner.get_run(&id).await?.state(), RunState::Running);
        if let Some(later) = later {
            assert_eq!(later.complete(Default::default()).await?.state(), RunState::Succeeded);
        }
    }
    Ok(())
}

#[tokio::test]
async fn no_token_is_in_either_store_or_any_log_and_what_is_stored_cannot_act() -> Result<()> {
    let debug: toml::Table = "telemetry.log_level = 'debug'".parse()?;
    let fleet =
        Fleet::with(|options| options.overrides = Service::ALL.map(|service| (service, debug.clone())).into()).await?;
    let room @ Room { chat, tenant, .. } = &Room::new(&fleet).await?;
    let valkey = || tokio::process::Command::from(fleet.valkey_cli());
    let mut listener =
        valkey().args(["SUBSCRIBE", "custody:wake"]).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut published = BufReader::new(listener.stdout.take().unwrap()).split(b'\n');
    assert_eq!(published.next_segment().await?.unwrap(), b"subscribe");
    let claims = [room.turn(&[allow(Kind::Workspace, chat, &[Read])]).await?, room.run_task(task(chat)).await?];
    claims[0].member().workspace(chat).get().await?;
    for claim in &claims {
        claim.member().say(chat, &format!("a careless worker quotes {}", token(claim))).await?;
        claim.member().searchable(chat).await?;
        claim.member().find("careless").await?;
        claim.record_steps(vec![step([])]).await?;
        assert_eq!(claim.member().read(&new_id()).await.reason(), Reason::NotGranted);
    }
    claims[1].complete(pb::CompleteRunRequest { notification_text: token(&claims[1]), ..Default::default() }).await?;

    let dump = fleet.dump(&tenant.id).await?;
    let installation = fleet.dump(&uuid::Uuid::nil().to_string()).await?;
    let processes = [JOURNAL, RETRIEVAL, SNAPSHOTS, AUDIT, Process::Postgres, Process::Valkey];
    let logs = processes.map(|process| std::fs::read_to_string(fleet.log_path(process)).unwrap()).concat();
    assert!(
        dump.holds("a careless worker") && installation.holds(&claims[1].granted().id) && logs.contains("ClaimRun")
    );
    while published.next_segment().await?.unwrap() != b"message" {}
    published.next_segment().await?;
    let wake_up = String::from_utf8_lossy(&published.next_segment().await?.unwrap()).into_owned();
    for claim in &claims {
        let token = token(claim);
        let secret = token.trim_start_matches("custody_claim_");
        assert!(dump.holds(&hex::encode(blake3::hash(token.as_bytes()).as_bytes())));
        assert!(
            !dump.holds(secret) && !installation.holds(secret) && !logs.contains(secret) && !wake_up.contains(secret)
        );
    }
    assert_eq!(valkey().arg("DBSIZE").output().await?.stdout, b"0\n");

    for stored in
        fleet.select("SELECT unnest(ARRAY[encode(token_digest, 'hex'), id::text]) FROM journal.claims").await?
    {
        for shown in [format!("custody_claim_{stored}"), stored] {
            assert_eq!(
                fleet.client("worker")?.claim(&tenant.name, &shown)?.renew(LEASE).await.reason(),
                Reason::ClaimInvalid
            );
        }
    }
    Ok(())
}
