//! Whose share of a replica the work in hand takes.
//!
//! A service tells the services that it calls. Otherwise one tenant's flood of searches would take the share of the
//! journal that retrieval needs for every tenant.

use tonic::metadata::MetadataMap;
use uuid::Uuid;

use crate::names::TenantName;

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

    /// This ends with `work`. A task that it starts keeps the holder through `background::detach`, and a stream that it
    /// returns must come through here again.
    pub fn doing<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        HOLDER.scope(self, work)
    }

    /// For a call to another service.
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

    /// For a call from another service.
    pub(crate) fn received(metadata: &MetadataMap) -> Self {
        let name = metadata.get(METADATA).and_then(|name| name.to_str().ok()).unwrap_or_default();
        match name.strip_prefix(':') {
            Some(id) => id.parse().map_or(Self::Fleet, Self::Workload),
            None => TenantName::parse(METADATA, name).map_or(Self::Fleet, Self::Tenant),
        }
    }
}
