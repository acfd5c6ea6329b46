//! Caches tenants' compiled redaction policies. A replica uses a cached policy only for a revision that the journal has
//! named during the same call.

use std::{collections::HashMap, sync::Arc};

use custody_proto::{
    fleet::v1::{self as fleet, redaction_policy_service_client::RedactionPolicyServiceClient},
    journal::v1 as pb,
};
use custody_redact::Redaction;

use crate::{
    Error, Result,
    background::compute,
    input::ids::TenantId,
    peers::peer::{Peer, answer},
};

pub use custody_boundaries::{Authored, Boundary, Derived, Provider, Redacted, Redactor};

/// The cache's capacity, as a total weight. A policy weighs 1, plus `PATTERN_WEIGHT` for each pattern, plus 1 for every
/// ten allowed values.
const CAPACITY: u64 = 20_000;
const PATTERN_WEIGHT: u32 = 20;

#[derive(Clone)]
pub struct Compiled(moka::future::Cache<TenantId, (Arc<Redactor>, u32)>);

impl Default for Compiled {
    fn default() -> Self {
        Self(moka::future::Cache::builder().max_capacity(CAPACITY).weigher(|_, (_, weight): &(_, u32)| *weight).build())
    }
}

impl Compiled {
    /// Returns the tenant's cached policy, which may be out of date.
    pub async fn last(&self, tenant: TenantId) -> Option<Arc<Redactor>> {
        self.0.get(&tenant).await.map(|(redactor, _)| redactor)
    }

    pub async fn at(&self, tenant: TenantId, revision: i32) -> Option<Arc<Redactor>> {
        self.last(tenant).await.filter(|redactor| redactor.revision() == revision)
    }

    pub async fn add(&self, tenant: TenantId, policy: pb::RedactionPolicy) -> Result<Arc<Redactor>> {
        let weight = 1 + PATTERN_WEIGHT * policy.patterns.len() as u32 + policy.allowed_values.len() as u32 / 10;
        let compile =
            move || Redactor::compile(&policy).map_err(|_| Error::internal("a stored policy does not compile"));
        let redactor = Arc::new(compute(compile).await?);
        self.0.insert(tenant, (redactor.clone(), weight)).await;
        Ok(redactor)
    }
}

/// Fetches and caches redaction policies, for the services that get them from the journal.
#[derive(Clone)]
pub struct Remote {
    journal: RedactionPolicyServiceClient<Peer>,
    compiled: Compiled,
}

impl Remote {
    pub fn new(journal: Peer) -> Self {
        Self { journal: RedactionPolicyServiceClient::new(journal), compiled: Compiled::default() }
    }

    pub async fn current(&self, tenant: TenantId) -> Result<Arc<Redactor>> {
        let last = self.compiled.last(tenant).await;
        let known_revision = last.as_ref().map(|redactor| redactor.revision());
        let request = fleet::LoadRedactionPolicyRequest { tenant_id: tenant.to_string(), known_revision };
        match answer("journal", self.journal.clone().load_redaction_policy(request).await)?.policy {
            Some(policy) => self.compiled.add(tenant, policy).await,
            None => last.ok_or_else(|| Error::internal("the journal sent no policy")),
        }
    }

    /// Returns the policy at a revision that the journal has just named, or at a later one.
    pub async fn at(&self, tenant: TenantId, revision: i32) -> Result<Arc<Redactor>> {
        match self.compiled.at(tenant, revision).await {
            Some(redactor) => Ok(redactor),
            None => self.current(tenant).await,
        }
    }
}

/// Returns the policy with a project's roots added. They were checked when they were set, so a failure is internal.
pub fn rooted(redactor: &Redactor, roots: &[String]) -> Result<Redactor> {
    redactor.with_roots(roots).map_err(|_| Error::internal("a stored root does not compile"))
}

/// Adds a text's findings to `counts`, by their markers' names, and says whether there were any.
pub fn tally(counts: &mut HashMap<String, i64>, redacted: &Redaction) -> bool {
    redacted.spans().for_each(|span| *counts.entry(span.name.to_owned()).or_default() += 1);
    !redacted.findings().is_empty()
}
