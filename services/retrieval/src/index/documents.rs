//! Indexes one version of a document at a time. Its passages commit together, and never change after that.

use std::{convert::Infallible, sync::Arc, time::Duration};

use custody_proto::journal::v1::{AcknowledgeIndexWorkRequest as Done, IndexFailure, IndexState};
use custody_runtime::{
    Result,
    background::{Job, compute},
    ids::{self, TenantId},
};
use uuid::Uuid;

use super::{Marks, Parsing, cut::Cut, write};
use crate::Retrieval;

/// Well within the journal's lease.
const RENEWAL: Duration = Duration::from_secs(3);

pub struct Documents {
    pub retrieval: Retrieval,
    pub parsing: Parsing,
}

impl Job for Documents {
    const NAME: &'static str = "document indexer";

    async fn round(&mut self) -> Result<()> {
        let Some(claimed) = self.retrieval.journal.pull(true, 1).await?.pop() else { return Ok(()) };
        let (tenant, work) = (TenantId::parse("tenant_id", &claimed.tenant_id)?, claimed.work.unwrap_or_default());
        let (scope, rebuild) =
            (ids::parse("scope_id", &work.scope_id)?, ids::parse_optional("rebuild_id", &work.rebuild_id)?);
        let mut done = Done { ids: vec![claimed.id], documents: true, ..Default::default() };
        tokio::select! {
            indexed = self.index(tenant, scope, rebuild, &mut done) => indexed?,
            never = self.keep_lease(claimed.id) => match never {},
        }
        self.retrieval.progress.notify_waiters();
        self.retrieval.journal.acknowledge(done).await
    }
}

impl Documents {
    async fn index(&self, tenant: TenantId, scope: Uuid, rebuild: Option<Uuid>, done: &mut Done) -> Result<()> {
        let Retrieval { db, journal, models, rules, .. } = &self.retrieval;
        let begin = || write::begin(db, tenant);
        if let Some(rebuild) = rebuild {
            done.passages_removed += write::start_over(begin().await?, scope, rebuild).await?;
        }
        let is_written = Marks::read(&mut begin().await?, scope).await?.indexed > 0;
        let (Some(document), pieces) = journal.document(tenant, scope, is_written).await? else {
            done.passages_removed += write::forget(&self.retrieval, begin().await?, scope).await?;
            return Ok(());
        };
        if is_written {
            return journal.report(tenant, scope, IndexFailure::Unspecified).await;
        }
        if rebuild.is_none()
            && document.version.as_ref().is_some_and(|version| version.index_state() == IndexState::Failed)
        {
            return Ok(());
        }
        let failure = match self.parsing.parse(&document, pieces).await? {
            Ok(extracted) => {
                let (owner, encoder) = (ids::parse("owner_id", &document.owner_id)?, models.passages.clone());
                let rules = rules.current(tenant).await?;
                let cut = compute(move || Ok(Cut::new(extracted, owner, &rules.authored, encoder.as_ref()))).await?;
                let failure = if cut.count() == 0 { IndexFailure::NoText } else { IndexFailure::Unspecified };
                done.passages_added += write::document(begin().await?, scope, Arc::new(cut)).await?;
                failure
            }
            Err(failure) => failure,
        };
        if failure != IndexFailure::Unspecified {
            tracing::info!(version = %scope, failure = failure.as_str_name(), "a document cannot be indexed");
            crate::counters::FAILED_DOCUMENTS.add(1);
        }
        journal.report(tenant, scope, failure).await
    }

    /// If a renewal fails, another replica may do the same work, which is harmless.
    async fn keep_lease(&self, id: i64) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL).await;
            _ = self
                .retrieval
                .journal
                .acknowledge(Done { continuing_ids: vec![id], documents: true, ..Default::default() })
                .await;
        }
    }
}
