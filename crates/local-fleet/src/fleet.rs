//! A handle to the fleet in one folder.

use std::{
    fs::File,
    path::{self, Path, PathBuf},
    process::Command,
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use custody_client::Config;
use object_store::ObjectStore;

use crate::{
    Options, Process, Service, TENANT, Tools, VaultRoot,
    authority::{self, GATEWAY, Identity, OPERATOR, WORKER},
    daemon::Daemon,
    files, install_minio, install_model, install_reranker, install_vault,
    launch::{self, Schemas},
    layout::Layout,
    objects, postgres,
    record::Record,
    service, settings, tenant, valkey,
};

/// A handle to a fleet. It is tied to no Tokio runtime, and dropping it leaves the fleet running.
#[derive(Clone, Debug)]
pub struct LocalFleet {
    layout: Layout,
    as_opened: Record,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub process: Process,
    /// `None` if the process is not running.
    pub pid: Option<u32>,
    pub url: String,
}

impl LocalFleet {
    /// Installs, creates and starts whatever is missing, and returns when every service is serving.
    ///
    /// A service that is already running keeps the options that it started with, except the models, `s3`, `vault` and `origins`.
    /// After a failure, what did start is still running: `up` again, or `open` and `down`.
    pub async fn up(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        options.check()?;
        let layout = Layout::new(dir.as_ref())?;
        let (_turn, mut record) = prepare(&layout).await?;
        let chosen = options.chosen_model.or(record.chosen_model.clone());
        let mut models = None;
        let mut stopped = Vec::new();
        if options.model {
            let model = install_model(chosen.as_deref()).await?;
            record.chosen_model =
                chosen.map(|chosen| if Path::new(&chosen).is_dir() { model.to_string_lossy().into() } else { chosen });
            models = Some([model, install_reranker().await?]);
        }
        if models != record.models {
            let is_retrieval = |process| matches!(process, Process::Service(Service::Retrieval, _));
            stopped.extend(launch::stop_running(&layout, &record, is_retrieval).await?);
        }
        if options.s3 && record.minio.is_none() {
            stopped.extend(objects::switch_to_s3(&layout, &mut record).await?);
        }
        let gains_vault = options.vault && record.vault.is_none();
        let new_origins = !options.origins.is_empty() && options.origins != record.origins;
        if gains_vault {
            record.vault = Some(install_vault().await?);
        }
        if new_origins {
            record.origins = options.origins;
        }
        if gains_vault || new_origins {
            let is_broker = |process| matches!(process, Process::Service(Service::CredentialBroker, _));
            stopped.extend(launch::stop_running(&layout, &record, is_broker).await?);
        }
        if record.lacks_a_service() {
            // The running services do not list the new one as a caller.
            stopped.extend(launch::stop_running(&layout, &record, Process::is_service).await?);
        }
        record.program = Some(path::absolute(&options.program)?);
        record.models = models;
        record.workloads = options.workloads;
        authority::prepare(&layout, &record.workloads)?;
        settings::write_overrides(&layout, &options.overrides)?;

        let wanted = [record.standard(), stopped].concat();
        launch::start(&layout, &mut record, &wanted, Schemas::Migrate).await?;
        if !record.tenant_created {
            let config = |name| service::config(&record, Identity::named(&layout, name));
            tenant::create(&config(OPERATOR)).await?;
            record.tenant_created = true;
            record.save(&layout)?;
        }
        Ok(Self { layout, as_opened: record })
    }

    /// Starts the stores, with each service's roles and its schema, and migrates nothing.
    pub async fn up_stores(dir: impl AsRef<Path>) -> Result<Self> {
        let layout = Layout::new(dir.as_ref())?;
        let (_turn, mut record) = prepare(&layout).await?;
        authority::prepare(&layout, &record.workloads)?;
        let stores: Vec<_> = record.standard().into_iter().filter(|process| !process.is_service()).collect();
        launch::start(&layout, &mut record, &stores, Schemas::Migrate).await?;
        Ok(Self { layout, as_opened: record })
    }

    /// Makes a database with every schema migrated, and returns its folder. A new fleet that is given a copy, as its
    /// folder `postgres`, comes up sooner.
    pub async fn make_database(dir: impl AsRef<Path>, program: &Path) -> Result<PathBuf> {
        let fleet = Self::up_stores(dir).await?;
        let mut record = fleet.record();
        record.program = Some(path::absolute(program)?);
        for service in Service::ALL {
            service::migrate(&fleet.layout, &record, service).await?;
        }
        fleet.down().await.map(|()| fleet.layout.postgres_data())
    }

    /// Opens a fleet that has been brought up before, running or not, and starts nothing.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let layout = Layout::new(dir.as_ref())?;
        let missing = || format!("there is no fleet in {}; `custody up` makes one", layout.root().display());
        let as_opened = Record::load(&layout)?.with_context(missing)?;
        Ok(Self { layout, as_opened })
    }

    /// Stops every process, services first. The data, certificates and ports are kept.
    pub async fn down(&self) -> Result<()> {
        let _turn = files::lock(&self.layout.lock()).await?;
        launch::stop(&self.layout, &self.record().processes()).await
    }

    /// Starts one process, or a further replica, unless it is running, and waits until it is ready.
    /// It migrates nothing.
    pub async fn start(&self, process: Process) -> Result<()> {
        self.start_together(&[process]).await
    }

    /// Starts several processes, and only then waits for them. After a restore, no service becomes ready without the
    /// others.
    pub async fn start_together(&self, processes: &[Process]) -> Result<()> {
        let _turn = files::lock(&self.layout.lock()).await?;
        let mut record = self.record();
        ensure!(
            !processes.contains(&Process::Minio) || record.minio.is_some(),
            "this fleet has no MinIO; `custody up --with s3` adds it"
        );
        ensure!(
            !processes.contains(&Process::Vault) || record.vault.is_some(),
            "this fleet has no Vault; `custody up --with vault` adds it"
        );
        launch::start(&self.layout, &mut record, processes, Schemas::Leave).await
    }

    /// Migrates the schemas, and starts the processes together. Use it when the database may be from an earlier
    /// release.
    pub async fn migrate_and_start(&self, processes: &[Process]) -> Result<()> {
        let _turn = files::lock(&self.layout.lock()).await?;
        launch::start(&self.layout, &mut self.record(), processes, Schemas::Migrate).await
    }

    /// Shuts one process down cleanly, if it is running, and waits until it has ended.
    pub async fn stop(&self, process: Process) -> Result<()> {
        launch::stop(&self.layout, &[process]).await
    }

    /// Sends SIGKILL to one process, if it is running, and waits until it has ended.
    pub async fn kill(&self, process: Process) -> Result<()> {
        Daemon::new(&self.layout, process).kill().await
    }

    /// Returns the process's pid, or `None` if it is not running.
    pub fn pid(&self, process: Process) -> Option<u32> {
        Daemon::new(&self.layout, process).pid()
    }

    /// The stores, the first replica of each service, and the further replicas that are running.
    pub fn status(&self) -> Vec<Status> {
        let record = self.record();
        let status = |process| Status { process, pid: self.pid(process), url: record.url(process) };
        let all = record.processes().into_iter().map(status);
        all.filter(|status| status.pid.is_some() || !status.process.is_further_replica()).collect()
    }

    /// Returns a replica's URL. Fails for a further replica that has never been started, since that has no port yet.
    pub fn url(&self, service: Service, replica: usize) -> Result<String> {
        let record = self.record();
        let process = Process::Service(service, replica);
        ensure!(record.processes().contains(&process), "{process} has never been started");
        Ok(record.url(process))
    }

    /// The process's stdout and stderr, over all its runs.
    pub fn log_path(&self, process: Process) -> PathBuf {
        self.layout.log(process)
    }

    /// The settings that the replica last started with, overrides included.
    pub fn settings_path(&self, service: Service, replica: usize) -> PathBuf {
        self.layout.settings(service, replica)
    }

    pub fn dir(&self) -> &Path {
        self.layout.root()
    }

    /// Returns a client's configuration for one identity: `gateway`, `worker`, `operator`, a service, or a workload
    /// from the options.
    pub fn config(&self, identity_name: &str) -> Config {
        service::config(&self.record(), Identity::named(&self.layout, identity_name))
    }

    /// Signs a new certificate with these URIs, and returns a client's configuration for it. A server on `localhost`
    /// can use it too.
    pub fn issue(&self, name: &str, uris: &[&str]) -> Result<Config> {
        Ok(service::config(&self.record(), authority::issue(&self.layout, name, uris, None)?))
    }

    /// Signs a new certificate with these URIs, which expires at `until`.
    pub fn issue_until(&self, name: &str, uris: &[&str], until: SystemTime) -> Result<Config> {
        Ok(service::config(&self.record(), authority::issue(&self.layout, name, uris, Some(until))?))
    }

    /// A URL for psql or sqlx that logs in as `postgres`, `custody_<schema>` or `custody_<schema>_owner`.
    pub fn database_url(&self, role: &str) -> String {
        postgres::url_with_identity(&self.layout, &self.record(), role)
    }

    /// `valkey-cli`, logged in as the journal.
    pub fn valkey_cli(&self) -> Command {
        valkey::cli(&self.layout, &self.record())
    }

    /// Opens the services' object store: the folder, or MinIO's bucket.
    pub fn object_store(&self) -> Result<Arc<dyn ObjectStore>> {
        objects::open(&self.layout, &self.record())
    }

    /// Returns, as TOML, the settings with which an operator's commands reach this fleet's stores.
    pub fn store_settings(&self) -> Result<String> {
        settings::for_operator(&self.layout, &self.record())
    }

    /// The file of the keys that sign the trail's checkpoints.
    pub fn checkpoint_keys(&self) -> PathBuf {
        self.layout.checkpoint_keys()
    }

    /// The fleet's Vault, with its root token.
    pub fn vault(&self) -> Result<VaultRoot> {
        VaultRoot::open(&self.layout, &self.record())
    }

    /// The variables that point the CLI and the client library at this fleet.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let [gateway, worker, operator] = [GATEWAY, WORKER, OPERATOR].map(|name| self.config(name));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        vec![
            ("CUSTODY_DIR", text(self.dir())),
            ("CUSTODY_JOURNAL_URL", gateway.journal_url),
            ("CUSTODY_RETRIEVAL_URL", gateway.retrieval_url),
            ("CUSTODY_SANDBOX_SNAPSHOT_URL", gateway.sandbox_snapshot_url),
            ("CUSTODY_AUDIT_URL", gateway.audit_url),
            ("CUSTODY_CREDENTIAL_BROKER_URL", gateway.credential_broker_url),
            ("CUSTODY_CA", text(&gateway.ca)),
            ("CUSTODY_CERT", text(&gateway.certificate)),
            ("CUSTODY_KEY", text(&gateway.key)),
            ("CUSTODY_WORKER_CERT", text(&worker.certificate)),
            ("CUSTODY_WORKER_KEY", text(&worker.key)),
            ("CUSTODY_OPERATOR_CERT", text(&operator.certificate)),
            ("CUSTODY_OPERATOR_KEY", text(&operator.key)),
            ("CUSTODY_TENANT", TENANT.into()),
        ]
    }

    /// Reads the fleet's record from its folder again, since another handle may have added a replica or moved a port.
    fn record(&self) -> Record {
        Record::load(&self.layout).ok().flatten().unwrap_or_else(|| self.as_opened.clone())
    }
}

/// Installs the stores' programs and takes the fleet's lock. Returns the lock and the fleet's record.
async fn prepare(layout: &Layout) -> Result<(File, Record)> {
    let tools = Tools::install().await?;
    layout.create()?;
    let turn = files::lock(&layout.lock()).await?;
    let Some(mut record) = Record::load(layout)? else { return Ok((turn, Record::new(tools)?)) };
    record.tools = tools;
    if record.minio.is_some() {
        record.minio = Some(install_minio().await?);
    }
    if record.vault.is_some() {
        record.vault = Some(install_vault().await?);
    }
    Ok((turn, record))
}
