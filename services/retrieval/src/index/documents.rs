//! Indexes one version of a document at a time. Its passages commit together, and never change after that.

use std::sync::Arc;

use custody_proto::{
    fleet::v1::{AcknowledgeIndexWorkRequest as Done, IndexWork, PullIndexWorkRequest},
    journal::v1::{IndexFailure, IndexState},
};
use custody_runtime::{
    Result,
    background::{Job, compute, guarded},
    input::ids::{self, TenantId},
    store::outbox::keep_lease,
};

use super::{Marks, Parsing, cut::Cut, parse, write};
use crate::Retrieval;

pub struct Documents {
    pub retrieval: Retrieval,
    pub parsing: Parsing,
}

impl Job for Documents {
    const NAME: &'static str = "document indexer";

    async fn round(&mut self) -> Result<()> {
        let request = PullIndexWorkRequest { max_count: 1, documents: true, ..Default::default() };
        let Some(claimed) = self.retrieval.feed.pull(request).await?.pop() else { return Ok(()) };
        let tenant = TenantId::parse("tenant_id", &claimed.tenant_id)?;
        let work = claimed.work.unwrap_or_default();
        let mut done = Done { ids: vec![claimed.id], documents: true, ..Default::default() };
        let feed = self.retrieval.feed.clone();
        let id = claimed.id;
        let lease = keep_lease(move || {
            let feed = feed.clone();
            async move { feed.acknowledge(Done { continuing_ids: vec![id], documents: true, ..Default::default() }).await }
        });
        let outcome = guarded(self.index(tenant, work, &mut done)).await;
        drop(lease);
        self.retrieval.progress.notify_waiters();
        self.retrieval.feed.settle(tenant, done, outcome).await
    }
}

impl Documents {
    async fn index(&self, tenant: TenantId, work: IndexWork, done: &mut Done) -> Result<()> {
        let scope = ids::parse("scope_id", &work.scope_id)?;
        let rebuild = ids::parse_optional("rebuild_id", &work.rebuild_id)?;
        let Retrieval { db, feed, models, redaction, .. } = &self.retrieval;
        if let Some(rebuild) = rebuild {
            done.passages_removed += write::start_over(db, tenant, scope, rebuild).await?;
        }
        let is_written = Marks::read(&mut db.begin(tenant).await?, scope).await?.indexed > 0;
        let (Some(document), mut pieces) = feed.document(tenant, scope, is_written).await? else {
            done.passages_removed += write::forget(&self.retrieval, tenant, scope).await?;
            return Ok(());
        };
        let version = document.version.clone().unwrap_or_default();
        if is_written && version.index_state() == IndexState::Indexed {
            return Ok(());
        }
        if is_written {
            // The passages were written and never reported. Only reading the file again can say what they lack.
            let (Some(_), with_data) = feed.document(tenant, scope, false).await? else { return Ok(()) };
            pieces = with_data;
        }
        let is_unreadable =
            version.index_state() == IndexState::Failed && version.index_failure() != IndexFailure::GivenUp;
        if rebuild.is_none() && is_unreadable && !is_written {
            return Ok(());
        }
        let outcome = match self.parsing.parse(&document, pieces).await? {
            Ok(extracted) => {
                let unread = parse::unread(extracted.unread);
                let owner = ids::parse("owner_id", &document.owner_id)?;
                let encoder = models.passages.clone();
                let redactor = redaction.current(tenant).await?;
                let cut = compute(move || Ok(Cut::new(extracted, owner, &redactor.authored, encoder.as_ref()))).await?;
                let outcome = if cut.count() == 0 { Err(IndexFailure::NoText) } else { Ok(unread) };
                done.passages_added += write::document(db.begin(tenant).await?, scope, Arc::new(cut)).await?;
                outcome
            }
            Err(failure) => Err(failure),
        };
        if let Err(failure) = outcome {
            tracing::info!(version = %scope, failure = failure.as_str_name(), "a document cannot be indexed");
            crate::counters::FAILED_DOCUMENTS.add(1);
        }
        feed.report(tenant, scope, outcome).await
    }
}
