//! Fleets for tests, started by the code that `custody up` uses.

use std::{
    ops::Deref,
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use custody_client::{Client, Member, Operator};
use custody_local_fleet::{LocalFleet, Options, Process, Service};
use custody_proto::audit::v1::{Action, Event, ListEventsRequest};
use futures::TryStreamExt;
use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::eventually;

pub const JOURNAL: Process = Process::Service(Service::Journal, 0);
pub const RETRIEVAL: Process = Process::Service(Service::Retrieval, 0);
pub const SNAPSHOTS: Process = Process::Service(Service::SandboxSnapshot, 0);
pub const AUDIT: Process = Process::Service(Service::Audit, 0);
pub const BROKER: Process = Process::Service(Service::CredentialBroker, 0);
pub const SERVICES: [Process; 5] = [JOURNAL, RETRIEVAL, SNAPSHOTS, AUDIT, BROKER];

/// The broker's egress settings: it may reach the mocks, and no other address that is not public. `inside.test`
/// resolves to such a forbidden address.
const EGRESS: &str = "[service.egress]
networks = ['127.0.0.1/32']
ca = 'tls/ca.crt'
hosts = { 'inside.test' = ['127.0.0.2'], 'plain.test' = ['127.0.0.1'] }";

/// The `custody` command.
pub fn program() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_custody-under-test").expect("run this through cargo").into()
}

/// The service's own program, which its image ships. Most fleets run the copy that the `custody` command embeds.
pub fn service_program(name: &str) -> PathBuf {
    std::env::var_os(format!("CARGO_BIN_EXE_{name}-under-test")).expect("run this through cargo").into()
}

pub struct Fleet {
    local: LocalFleet,
    _reaper: Child,
}

impl Fleet {
    /// Returns a fleet that tests share. They must not stop or reconfigure its processes, and each makes a tenant of
    /// its own.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Fleet> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Self::with(|options| options.model = true)).await
    }

    /// Returns a shared fleet that has MinIO and no embedding model.
    pub async fn shared_with_s3() -> Result<&'static Self> {
        static SHARED: OnceCell<Fleet> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Self::with(|options| options.s3 = true)).await
    }

    /// Returns a shared fleet that has Vault and no embedding model.
    pub async fn shared_with_vault() -> Result<&'static Self> {
        static SHARED: OnceCell<Fleet> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Self::with(|options| options.vault = true)).await
    }

    /// Starts a fleet for one test alone. It has no embedding model.
    pub async fn own() -> Result<Self> {
        Self::with(|_| {}).await
    }

    /// Starts a fleet for one test, with this TOML over one service's settings.
    pub async fn overriding(service: Service, settings: &str) -> Result<Self> {
        let table: toml::Table = settings.parse()?;
        Self::with(|options| options.overrides.push((service, table))).await
    }

    /// Starts a fleet for one test, with this TOML over sandbox-snapshot's settings. `s3` chooses MinIO in place of a
    /// folder.
    pub async fn snapshots(s3: bool, settings: &str) -> Result<Self> {
        let overrides = vec![(Service::SandboxSnapshot, settings.parse()?)];
        Self::with(|options| (options.s3, options.overrides) = (s3, overrides)).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Options)) -> Result<Self> {
        let (dir, reaper) = new_folder()?;
        copy_folder(migrated_database().await?, &dir.join("postgres")).await?;
        let mut options = Options { model: false, ..Options::new(program()) };
        adjust(&mut options);
        options.overrides.insert(0, (Service::CredentialBroker, EGRESS.parse()?));
        Ok(Self { local: LocalFleet::up(dir, options).await?, _reaper: reaper })
    }

    /// Starts a fleet in which each service's own program migrates an empty schema, and then serves.
    pub async fn of_service_programs() -> Result<Self> {
        let (dir, reaper) = new_folder()?;
        for name in Service::ALL.map(Service::name) {
            symlink(service_program(name), dir.join(format!("custody-{name}")))?;
        }
        // The local fleet runs `PROGRAM service NAME ARGUMENTS` in its folder, so a shell takes `service` for a script there.
        std::fs::write(dir.join("service"), r#"name=$1; shift; exec "./custody-$name" "$@""#)?;
        let overrides = vec![(Service::CredentialBroker, EGRESS.parse()?)];
        let options = Options { model: false, overrides, ..Options::new("/bin/sh") };
        Ok(Self { local: LocalFleet::up(dir, options).await?, _reaper: reaper })
    }

    pub async fn stop_services(&self) -> Result<()> {
        futures::future::try_join_all(SERVICES.map(|service| self.stop(service))).await.map(drop)
    }

    /// Restarts the service. Each TOML table in `settings` replaces the one of that name in its overrides.
    pub async fn restart_with(&self, service: Service, settings: &str) -> Result<()> {
        let path = self.dir().join(format!("overrides/{service}.toml"));
        let mut overrides: toml::Table = std::fs::read_to_string(&path).unwrap_or_default().parse()?;
        overrides.extend(settings.parse::<toml::Table>()?);
        std::fs::write(path, overrides.to_string())?;
        self.stop(Process::Service(service, 0)).await?;
        self.start(Process::Service(service, 0)).await
    }

    pub fn client(&self, identity: &str) -> Result<Client> {
        Ok(Client::connect(&self.config(identity))?)
    }

    /// Starts a further journal replica, and returns a gateway that calls it.
    pub async fn second_journal(&self) -> Result<Client> {
        self.start(Process::Service(Service::Journal, 1)).await?;
        let mut config = self.config("gateway");
        config.journal_url = self.url(Service::Journal, 1)?;
        Ok(Client::connect(&config)?)
    }

    /// Starts a further broker replica, and returns a gateway that calls it.
    pub async fn second_broker(&self) -> Result<Client> {
        self.start(Process::Service(Service::CredentialBroker, 1)).await?;
        let mut config = self.config("gateway");
        config.credential_broker_url = self.url(Service::CredentialBroker, 1)?;
        Ok(Client::connect(&config)?)
    }

    pub async fn new_tenant(&self) -> Result<Tenant> {
        self.tenant_named(&Uuid::new_v4().to_string()).await
    }

    /// Creates a tenant whose administrator is `admin`.
    pub async fn tenant_named(&self, name: &str) -> Result<Tenant> {
        let operator = self.client("operator")?.operator();
        let id = operator.create_tenant(name, "admin").await?.id;
        Ok(Tenant { name: name.to_owned(), id, operator, gateway: self.client("gateway")? })
    }

    /// Returns a handle to another fleet's tenant that has been restored or moved to this one.
    pub fn same_tenant(&self, tenant: &Tenant) -> Result<Tenant> {
        let name = tenant.name.clone();
        let id = tenant.id.clone();
        Ok(Tenant { name, id, operator: self.client("operator")?.operator(), gateway: self.client("gateway")? })
    }

    /// The `custody` command, pointed at this fleet.
    pub fn command(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program());
        command.envs(self.environment()).env("XDG_STATE_HOME", self.dir().join("state")).kill_on_drop(true);
        command
    }

    /// Runs `custody`, which must succeed, and returns the lines of JSON that it printed.
    pub async fn run(&self, arguments: &[&str]) -> Result<Vec<serde_json::Value>> {
        let output = self.command().arg("--json").args(arguments).output().await?;
        ensure!(output.status.success(), "custody {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout)?.lines().map(|line| serde_json::from_str(line).context("not JSON")).collect()
    }
}

impl Deref for Fleet {
    type Target = LocalFleet;

    fn deref(&self) -> &LocalFleet {
        &self.local
    }
}

/// Returns the folder of a migrated database, which is made once. Fleets start from a copy, to save time.
/// `of_service_programs`, the stubs' tests and the local fleet's own tests start from nothing.
async fn migrated_database() -> Result<&'static Path> {
    static MADE: OnceCell<(PathBuf, Child)> = OnceCell::const_new();
    let make = async || {
        let (dir, reaper) = new_folder()?;
        anyhow::Ok((LocalFleet::make_database(dir, &program()).await?, reaper))
    };
    Ok(&MADE.get_or_try_init(make).await?.0)
}

/// Copies a folder, and keeps the files' owners and modes.
pub async fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let copied = tokio::process::Command::new("cp").arg("-a").args([from, to]).status().await?;
    ensure!(copied.success(), "cannot copy {}", from.display());
    Ok(())
}

/// Makes a folder for a fleet, and starts a shell that takes the fleet down when its standard input closes. That
/// happens however this process ends, so no fleet is left running.
fn new_folder() -> Result<(PathBuf, Child)> {
    let parent = std::env::var_os("CUSTODY_FLEETS_IN").map_or_else(std::env::temp_dir, PathBuf::from);
    let dir = tempfile::Builder::new().prefix("custody-test-").tempdir_in(parent)?.keep();
    let script = r#"read -r _; "$0" down --dir "$1"; [ -n "$CUSTODY_KEEP_FLEETS" ] || rm -rf "$1""#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(program()).arg(&dir).process_group(0);
    Ok((dir, shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
}

pub struct Tenant {
    pub name: String,
    pub id: String,
    pub operator: Operator,
    gateway: Client,
}

impl Tenant {
    pub fn member(&self, subject: &str) -> Member {
        self.gateway.member(&self.name, subject).expect("a subject")
    }

    pub fn admin(&self) -> Member {
        self.member("admin")
    }

    pub async fn set_suspended(&self, subject: &str, suspended: bool) -> Result<()> {
        let subject = subject.to_owned();
        let suspended = Some(suspended);
        self.admin().update_member(crate::pb::UpdateMemberRequest { subject, suspended, ..Default::default() }).await?;
        Ok(())
    }

    /// Waits until at least `count` audit events match, and returns them oldest first. Reads of the trail are left out
    /// unless the filter asks for them.
    pub async fn events(&self, filter: ListEventsRequest, count: usize) -> Result<Vec<Event>> {
        eventually("the events arrive", async || {
            let request = ListEventsRequest { page_size: 1000, ..filter.clone() };
            let mut events: Vec<_> = self.admin().list_events(request).try_collect().await?;
            events.retain(|event| event.action() != Action::TrailRead || filter.action() == Action::TrailRead);
            events.reverse();
            Ok((events.len() >= count).then_some(events))
        })
        .await
    }

    pub async fn indexed(&self) -> Result<()> {
        eventually("the index catches up", async || {
            let status = self.operator.get_index_status(&self.name).await?;
            ensure!(status.failed_count == 0, "indexing was given up");
            Ok((status.pending_change_count == 0 && status.pending_vector_count == 0).then_some(()))
        })
        .await
    }
}
