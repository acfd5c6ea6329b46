//! Tracks which tenant or workload the current work is charged to, for the limits on a replica's load.
//!
//! A service passes the holder on to the services that it calls. Otherwise one tenant's flood of searches would use up
//! the share of the journal that retrieval needs for every tenant.

use tonic::metadata::MetadataMap;
use uuid::Uuid;

use crate::input::names::TenantName;

const METADATA: &str = "custody-serving";

tokio::task_local! {
    static HOLDER: Holder;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    Tenant(TenantName),
    /// An operator, or a worker that has no claim yet.
    Workload(Uuid),
    /// The services' own work.
    Fleet,
}

impl Holder {
    pub fn current() -> Self {
        HOLDER.try_with(Self::clone).unwrap_or(Self::Fleet)
    }

    /// Runs `work` with this as the current holder. A task that `work` spawns inherits the holder only through
    /// `background::detach`, and a stream that it returns must call this again.
    pub fn doing<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        HOLDER.scope(self, work)
    }

    /// Adds the holder to the metadata of a call to another service.
    pub(crate) fn send(&self, metadata: &mut MetadataMap) {
        let name = match self {
            Self::Tenant(name) => name.as_str().parse(),
            Self::Workload(id) => format!(":{id}").parse(),
            Self::Fleet => return,
        };
        if let Ok(name) = name {
            metadata.insert(METADATA, name);
        }
    }

    /// Reads the holder from the metadata of a call from another service.
    pub(crate) fn received(metadata: &MetadataMap) -> Self {
        let name = metadata.get(METADATA).and_then(|name| name.to_str().ok()).unwrap_or_default();
        match name.strip_prefix(':') {
            Some(id) => id.parse().map_or(Self::Fleet, Self::Workload),
            None => TenantName::parse(METADATA, name).map_or(Self::Fleet, Self::Tenant),
        }
    }
}
