//! What a replica tells an operator about itself: its checks, and a tenant's counts.

use std::time::Duration;

use custody_proto::common::v1::{self as pb, diagnostics_service_server::DiagnosticsService};
use custody_tls::{Identity, Reloading};
use futures::future::join_all;
use tonic::{Request, Response};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::{
    Error, Reply, Result,
    background::Jobs,
    call::caller::Workload,
    input::names::TenantName,
    peers::peer::Peer,
    process::reload::Reloads,
    store::{
        Db, Server,
        backlog::{self, Backlog},
        schema::Schema,
    },
};

pub use custody_proto::common::v1::{Check, CheckStatus};

/// The timeout of each check, so that one that hangs does not keep the others' results from the operator.
const PATIENCE: Duration = Duration::from_secs(8);
const LONG_LAG: Duration = Duration::from_secs(300);

/// The checks and counts that are specific to one service.
#[tonic::async_trait]
pub trait Diagnose: Send + Sync + 'static {
    async fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    /// Returns the checks that run once, before the service takes calls. A failure stops the start, and a warning is
    /// logged.
    async fn checks_at_start(&self) -> Vec<Check> {
        Vec::new()
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>>;
}

pub fn ok(name: &str, finding: impl Into<String>) -> Check {
    Check::new(name, CheckStatus::Ok, finding, "")
}

pub fn warning(name: &str, finding: impl Into<String>, remedy: impl Into<String>) -> Check {
    Check::new(name, CheckStatus::Warning, finding, remedy)
}

pub fn failed(name: &str, finding: impl Into<String>, remedy: impl Into<String>) -> Check {
    Check::new(name, CheckStatus::Failed, finding, remedy)
}

/// Runs the check `work`. If it returns an error or times out, the result is a failed check with `remedy`.
pub async fn attempt(name: &str, remedy: &str, work: impl Future<Output = anyhow::Result<Check>>) -> Check {
    in_time(work).await.unwrap_or_else(|finding| failed(name, finding, remedy))
}

async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> Result<T, String> {
    let outcome = tokio::time::timeout(PATIENCE, work).await.map_err(|_| format!("no answer within {PATIENCE:?}"))?;
    outcome.map_err(|error| format!("{error:#}"))
}

pub(crate) struct Diagnostics {
    pub own: Box<dyn Diagnose>,
    pub identity: Reloading<Identity>,
    pub reloads: Reloads,
    pub jobs: Jobs,
    pub database: Reloading<Server>,
    pub schema: Schema,
    pub db: Db,
    pub consumers: Vec<String>,
    pub peers: Vec<(&'static str, Peer)>,
}

#[tonic::async_trait]
impl DiagnosticsService for Diagnostics {
    async fn run_checks(&self, _: Request<pb::RunChecksRequest>) -> Reply<pb::RunChecksResponse> {
        let peers = join_all(self.peers.iter().map(|(name, peer)| reach(name, peer.clone())));
        let (database, peers, lags, own) = tokio::join!(self.database(), peers, self.lags(), self.own.checks());
        let restore = warning(
            "restore",
            "the ledger is being applied to a restored database",
            "wait, and check that all five services run",
        );
        let restore = Vec::from_iter(crate::store::epoch::is_restoring().then_some(restore));
        let checks = [self.files(), restore, database, peers, vec![self.jobs.examine()], lags, own].concat();
        Ok(Response::new(pb::RunChecksResponse { version: env!("CARGO_PKG_VERSION").to_owned(), checks }))
    }

    async fn count_records(&self, request: Request<pb::CountRecordsRequest>) -> Reply<pb::CountRecordsResponse> {
        let tenant = Workload::of(&request)?.tenant("tenant", &request.get_ref().tenant)?;
        let counts = self.own.counts(&tenant).await?.into_iter();
        let counts = counts.map(|(name, count)| pb::RecordCount { name: name.to_owned(), count }).collect();
        Ok(Response::new(pb::CountRecordsResponse { counts }))
    }
}

impl Diagnostics {
    fn files(&self) -> Vec<Check> {
        let files = match self.reloads.failure() {
            None => ok("files", "the latest certificates and passwords are in use"),
            Some(cause) => failed("files", cause, "mend the file; the previous one stays in use until a restart"),
        };
        self.identity.current().checks().chain([files]).collect()
    }

    async fn database(&self) -> Vec<Check> {
        let remedy = "check that PostgreSQL runs, and that its address, authority and login match `[database]`";
        let examined = in_time(self.schema.examine(&self.database.current())).await;
        examined.unwrap_or_else(|finding| vec![failed("database", finding, remedy)])
    }

    async fn lags(&self) -> Vec<Check> {
        let backlogs = in_time(async { Ok(backlog::measure(&self.db, &self.consumers).await?) }).await;
        let check = |Backlog { consumer, rows, failed: failing, given_up, lag_seconds }| {
            let name = format!("lag.{consumer}");
            let lag = Duration::from_secs(lag_seconds as u64);
            let finding = format!("{rows} waiting, the oldest for {}", humantime::format_duration(lag));
            match rows {
                _ if given_up > 0 => failed(
                    &name,
                    format!("{given_up} given up after failing again and again"),
                    "mend the cause, which retrieval's log gives, and then run `custody index retry --all-tenants`",
                ),
                _ if failing > 0 => failed(
                    &name,
                    format!("{failing} failing again and again"),
                    "mend the cause, which the log of the service that does the work gives; it tries again each minute",
                ),
                0 => ok(&name, "nothing is waiting"),
                _ if lag < LONG_LAG => ok(&name, finding),
                _ => failed(&name, finding, format!("check that {consumer} runs and can be reached, or add replicas")),
            }
        };
        match backlogs {
            Ok(backlogs) => backlogs.into_iter().map(check).collect(),
            Err(cause) => {
                vec![failed("lag", cause, "see the check of the database; if that passes, raise database.connections")]
            }
        }
    }
}

async fn reach(name: &str, peer: Peer) -> Check {
    let setting = format!("peers.{name}");
    let remedy = "check the URL, the network policy, and that service's own checks";
    let ask = async {
        let answer = HealthClient::new(peer).check(HealthCheckRequest::default()).await.map_err(|status| {
            Error::decode(&status)
                .map_or_else(|| anyhow::anyhow!("{}", anyhow::Error::new(status).root_cause()), Into::into)
        })?;
        anyhow::ensure!(answer.get_ref().status() == ServingStatus::Serving, "it answers, and is not ready");
        Ok(ok(&setting, "it answers, and is ready"))
    };
    attempt(&setting, remedy, ask).await
}
