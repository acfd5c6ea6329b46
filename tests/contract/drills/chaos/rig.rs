//! Two replicas of each service behind balancers, with a link to each store.

use std::time::Duration;

use custody_client::{Client, Config};
use custody_tests::{desk::*, *};
use futures::future::try_join_all;

pub const STORES: [Process; 4] = [Process::Postgres, Process::Valkey, Process::Minio, Process::Vault];
pub const SECRET: &str = "xylocanary-secret";

pub struct Rig {
    pub fleet: Fleet,
    /// The link to each of `STORES`, at the same index.
    pub links: Vec<Link>,
    pub tenant: Tenant,
    pub api: api::Api,
    /// An outside write, with a remembered secret.
    pub write: bpb::ReserveCallRequest,
    pub owner: Member,
    /// The gateway's settings, with the load balancers' addresses.
    gateway: Config,
}

pub fn replicas() -> Vec<Process> {
    Service::ALL.into_iter().flat_map(|service| [0, 1].map(|replica| Process::Service(service, replica))).collect()
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let fleet = Fleet::with(|options| (options.s3, options.vault, options.model) = (true, true, true)).await?;
        let balancers = try_join_all(Service::ALL.map(|_| Balancer::start())).await?;
        let urls: [_; 5] = std::array::from_fn(|index| balancers[index].url.clone());

        let [journal, _, _, audit, _] = urls.clone();
        // New connections keep coming, so both replicas get calls.
        let more = toml::toml! { max_connection_age = "2s"  peers = { journal = journal, audit = audit } };
        let links = fleet.put_links_before(&STORES, more).await?;
        fleet.start_together(&replicas()).await?;
        for (service, balancer) in Service::ALL.into_iter().zip(&balancers) {
            balancer.keep(&[fleet.url(service, 0)?, fleet.url(service, 1)?]);
        }

        let desk = Desk::new(&fleet).await?;
        let write = desk.request("createItem", using(&desk.remember(bearer(SECRET)).await?));
        let Desk { tenant, api, .. } = desk;
        let Config { ca, certificate, key, .. } = fleet.config("gateway");
        // So that faults fall between a write's sending and its answer.
        api.delay(Duration::from_millis(400));
        let gateway = Config::new(urls, ca, certificate, key);
        Ok(Self { fleet, links, owner: connect(&gateway, &tenant, "owner")?, tenant, api, write, gateway })
    }

    /// Returns a member with new connections, so that callers reach different replicas at once.
    pub fn member(&self, subject: &str) -> Member {
        connect(&self.gateway, &self.tenant, subject).expect("settings that have worked once")
    }
}

fn connect(gateway: &Config, tenant: &Tenant, subject: &str) -> Result<Member> {
    Ok(Client::connect(gateway)?.with_timeout(Duration::from_secs(10)).member(&tenant.name, subject)?)
}
