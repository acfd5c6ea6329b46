use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use custody_client::{Client, Config};
use custody_tests::*;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

const GET_SELF: &str = "custody.journal.v1.MemberService/GetSelf";
const ADMIN: [(&str, &str); 2] = [("custody-tenant", "local"), ("custody-member", "admin")];

/// A folder as Kubernetes mounts a Secret: each name is a link through `..data`, which is swapped whole.
struct Mount {
    folder: PathBuf,
    version: usize,
}

impl Mount {
    fn over(folder: PathBuf, from: &Path) -> Result<Self> {
        let mut mount = Self { folder, version: 0 };
        for name in mount.swap([from, from], &[from])? {
            symlink(Path::new("..data").join(&name), mount.folder.join("..link"))?;
            fs::rename(mount.folder.join("..link"), mount.folder.join(name))?;
        }
        Ok(mount)
    }

    /// Takes the certificates from one folder and the keys from another, and trusts the authorities of `trusted`.
    fn swap(&mut self, [certificates, keys]: [&Path; 2], trusted: &[&Path]) -> Result<Vec<String>> {
        self.version += 1;
        let version = format!("..{}", self.version);
        let next = self.folder.join(&version);
        let mut names = Vec::new();
        fs::create_dir(&next)?;
        for entry in fs::read_dir(certificates)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if let Some((_, ending @ ("crt" | "key"))) = name.rsplit_once('.') {
                fs::copy(if ending == "crt" { certificates } else { keys }.join(&name), next.join(&name))?;
                names.push(name);
            }
        }
        let bundle = trusted.iter().map(|folder| fs::read_to_string(folder.join("ca.crt")));
        fs::write(next.join("ca.crt"), bundle.collect::<Result<String, _>>()?)?;
        symlink(version, self.folder.join("..link"))?;
        fs::rename(self.folder.join("..link"), self.folder.join("..data"))?;
        Ok(names)
    }
}

async fn reloaded(fleet: &Fleet, times: usize) -> Result<()> {
    for process in Service::ALL.map(|service| Process::Service(service, 0)) {
        eventually("the new files are in use", async || {
            let log = fleet.log(process)?;
            let uses = |line: &&str| line.contains("new files are in use") && line.contains(r#""section":"database""#);
            Ok((log.lines().filter(uses).count() >= times).then_some(()))
        })
        .await?;
        fleet.status_of(process)?.reaches("custody_reload_failing", &[], |failing| failing == 0.0).await?;
    }
    Ok(())
}

/// Gives PostgreSQL the new certificates. It has its own copies, and reads them only when told to reload.
async fn renew_postgres(fleet: &Fleet, superuser: &mut sqlx::PgConnection) -> Result<()> {
    for (name, source) in
        [("server.crt", "postgres-server.crt"), ("server.key", "postgres-server.key"), ("ca.crt", "ca.crt")]
    {
        fs::write(fleet.dir().join("postgres").join(name), fs::read(fleet.dir().join("tls").join(source))?)?;
    }
    sqlx::raw_sql("SELECT pg_reload_conf()").execute(superuser).await?;
    Ok(())
}

/// Returns a channel that never reloads its certificate, and resumes a TLS session whenever a server lets it.
fn plain_channel(config: &Config) -> Result<Channel> {
    let tls = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(fs::read(&config.ca)?))
        .identity(Identity::from_pem(fs::read(&config.certificate)?, fs::read(&config.key)?));
    Ok(Channel::from_shared(config.journal_url.clone())?.tls_config(tls)?.connect_lazy())
}

async fn open_watch(channel: Channel, chat: String) -> Result<tonic::Streaming<pb::WatchEntriesResponse>> {
    let mut request = tonic::Request::new(pb::WatchEntriesRequest {
        conversation_id: chat,
        after_sequence: None,
        ..Default::default()
    });
    for (name, value) in ADMIN {
        request.metadata_mut().insert(name, value.parse()?);
    }
    Ok(pb::entry_service_client::EntryServiceClient::new(channel).watch_entries(request).await?.into_inner())
}

async fn is_cut(mut watch: tonic::Streaming<pb::WatchEntriesResponse>) -> Result<()> {
    let ended = async { while watch.message().await.is_ok_and(|message| message.is_some()) {} };
    Ok(tokio::time::timeout(Duration::from_secs(90), ended).await?)
}

#[tokio::test]
async fn certificates_and_the_ca_rotate_with_no_restart_and_no_failed_call() -> Result<()> {
    let api = api::Api::cleartext("127.0.0.1").await?;
    let fleet = Fleet::with(|options| {
        (options.vault, options.origins) = (true, vec![api.url.clone()]);
        override_all(options, STATUS);
    })
    .await?;
    let spare = Fleet::own().await?;
    let tls = fleet.dir().join("tls");
    spare.down().await?;
    let old = &*tls.join("..1");
    let new = &*spare.dir().join("tls");
    let mut mount = Mount::over(tls.clone(), &tls)?;
    let pids = || Service::ALL.map(|service| fleet.pid(Process::Service(service, 0)));
    let first_pids = pids();
    let mut superuser = fleet.sql_as("postgres").await?;
    let mut traffic = Traffic::start(&fleet, &fleet.config("gateway"), api).await?;

    // Certificates that arrive before their authority wait for it.
    mount.swap([new, new], &[old])?;
    fleet.status_of(JOURNAL)?.reaches("custody_reload_failing", &[], |failing| failing == 1.0).await?;
    mount.swap([old, old], &[old, new])?;
    renew_postgres(&fleet, &mut superuser).await?;
    reloaded(&fleet, 1).await?;
    let stale = plain_channel(&fleet.config("gateway"))?;
    let chat = fleet.client("gateway")?.member("local", "admin")?.chat(&[]).await?;
    let stale_watch = open_watch(stale.clone(), chat).await?;
    let operator = fleet.client("operator")?.operator();

    mount.swap([new, old], &[old, new])?;
    for service in operator.diagnostics() {
        eventually("the mismatch is reported", async || {
            let checks = service.run_checks().await?.checks;
            Ok(checks.into_iter().find(|check| check.name == "files" && check.finding.contains("is not the key of")))
        })
        .await?;
    }
    traffic.goes_on().await?;

    mount.swap([new, new], &[old, new])?;
    renew_postgres(&fleet, &mut superuser).await?;
    reloaded(&fleet, 2).await?;
    traffic.goes_on().await?;
    raw::call(stale.clone(), GET_SELF, &ADMIN, vec![]).await?;

    mount.swap([new, new], &[new])?;
    renew_postgres(&fleet, &mut superuser).await?;
    reloaded(&fleet, 3).await?;
    is_cut(stale_watch).await?;
    assert_eq!(raw::call(stale, GET_SELF, &ADMIN, vec![]).await.refusal().reason(), None);
    traffic.finish().await?;

    // Not even a call that the client tried again was refused.
    for process in Service::ALL.map(|service| Process::Service(service, 0)) {
        let metrics = fleet.status_of(process)?.metrics().await?;
        let refused = metrics.lines().find(|line| line.contains("reason=") && !line.contains(r#"reason="OK""#));
        assert_eq!(refused, None);
    }
    // The stores come back with the new authority alone, so each login must be made with the new files.
    for store in [Process::Postgres, Process::Valkey, Process::Vault] {
        fleet.stop(store).await?;
        fleet.start(store).await?;
    }
    fleet.until_doctor_passes().await?;
    assert_eq!(pids(), first_pids);
    Ok(())
}

#[tokio::test]
async fn a_renewal_that_names_another_workload_or_cannot_serve_is_not_used() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tls = fleet.dir().join("tls");
    let other = fleet.issue("other", &["spiffe://custody.local/other"])?;
    for (renewal, cause) in [(other, "must still name"), (fleet.config("gateway"), "server authentication")] {
        fs::copy(renewal.certificate, tls.join("audit.crt")).and(fs::copy(renewal.key, tls.join("audit.key")))?;
        eventually("doctor says why", async || {
            let report = fleet.doctor().await?;
            Ok((report.failures() == ["audit files"] && report.of("audit files").contains(cause)).then_some(()))
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_expired_client_is_refused_on_its_open_connection_and_when_it_would_resume_a_session() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let chat = fleet.client("gateway")?.member("local", "admin")?.chat(&[]).await?;
    let issue = |seconds| {
        fleet.issue_until(
            "brief",
            &["spiffe://custody.local/gateway"],
            SystemTime::now() + Duration::from_secs(seconds),
        )
    };
    let brief = issue(8)?;
    let channel = plain_channel(&brief)?;
    let renewing = Client::connect(&brief)?.member("local", "admin")?;
    let watch = open_watch(channel.clone(), chat).await?;
    renewing.get_self().await?;
    let renewed = issue(3600)?;
    fs::copy(renewed.certificate, &brief.certificate).and(fs::copy(renewed.key, &brief.key))?;

    is_cut(watch).await?;

    for _ in 0..3 {
        assert_eq!(raw::call(channel.clone(), GET_SELF, &ADMIN, vec![]).await.refusal().reason(), None);
    }
    renewing.members().get_self(pb::GetSelfRequest {}).await?;
    Ok(())
}
