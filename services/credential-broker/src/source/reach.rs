//! Where a source's calls go, for a member who binds a credential to it.

use std::{collections::BTreeSet, sync::Arc};

use custody_runtime::{Reason, Result, peers::journal::Allowed};
use url::Url;
use uuid::Uuid;

use super::{Source, approval, not_found};
use crate::{Broker, egress::address};

pub struct Reach {
    /// The origins of the approved operations, or of all operations while none is approved.
    pub destinations: Vec<String>,
    pub mcp_server: Option<Arc<Url>>,
}

/// A source with nothing approved exists only for administrators.
pub async fn reach(broker: &Broker, permit: &Allowed, id: Uuid) -> Result<Reach> {
    let mut tx = permit.read().await?;
    let approvals = approval::of_source(&mut tx, id).await?;
    let source = Source::get(&mut tx, id).await;
    drop(tx);
    if approvals.is_empty() {
        match broker.journal.to_read_sources(&permit.principal).await {
            Err(error) if error.reason() == Reason::AdministratorRequired => return Err(not_found()),
            allowed => drop(allowed?),
        }
    }
    let source = source?;
    if let Some(server) = source.mcp_server()? {
        return Ok(Reach { destinations: vec![address::origin_of(&server)], mcp_server: Some(server) });
    }
    let catalog = source.catalog(broker).await?;
    let offered = catalog.names().filter_map(|(name, _)| catalog.named(name));
    let counted = offered.filter_map(|offered| match approvals.get(&offered.id) {
        Some(approval) => offered.under(approval),
        None => Some(offered).filter(|_| approvals.is_empty()),
    });
    let destinations = BTreeSet::from_iter(counted.map(|offered| offered.destination()));
    Ok(Reach { destinations: Vec::from_iter(destinations), mcp_server: None })
}
