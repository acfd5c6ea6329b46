use std::sync::Arc;

use custody_proto::journal::v1::{self as pb, entry_service_server::EntryService};
use custody_runtime::{
    Reason, Reply, Result,
    background::compute,
    call::{
        caller::{Caller, Principal},
        paging::{Cursor, Pager},
    },
    input::{
        ids::ConversationId,
        limits::not_negative,
        names::TenantName,
        redaction::{Redactor, rooted},
    },
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use prost::Message;
use tonic::{Request, Response, Status};

use super::{
    append,
    context::{self, Budget},
    or_unbounded,
    prepare::{self, Batch},
    read::{self, Span},
    watch,
};
use crate::{Journal, access, model};

/// A request this small is redacted faster than it could be handed to another thread.
const INLINE_BYTES: usize = 32 * 1024;

#[tonic::async_trait]
impl EntryService for Journal {
    type WatchEntriesStream = BoxStream<'static, Result<pb::WatchEntriesResponse, Status>>;

    async fn append_entries(&self, request: Request<pb::AppendEntriesRequest>) -> Reply<pb::AppendEntriesResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        if request.validate_only {
            let batch = self
                .prepare(principal.tenant(), self.redactors.current(principal.tenant()).await?, id, &request)
                .await?;
            let head = append::validate(self, &principal, id, &batch).await?;
            let redaction_count = batch.redaction_count as i32;
            return Ok(Response::new(pb::AppendEntriesResponse { entries: Vec::new(), head, redaction_count }));
        }
        let mut redactor = self.redactors.last(principal.tenant()).await?;
        let (made, redaction_count) = loop {
            let batch = self.prepare(principal.tenant(), redactor, id, &request).await?;
            let redaction_count = batch.redaction_count as i32;
            match append::append(self, &principal, id, batch).await {
                Err(error) if error.reason() == Reason::VersionStale => {
                    redactor = self.redactors.current(principal.tenant()).await?
                }
                made => break (made?, redaction_count),
            }
        };
        let sequences = made.number - made.ids.len() as i64 + 1..;
        let entries =
            made.ids.iter().zip(sequences).map(|(id, sequence)| pb::AppendedEntry { id: id.to_string(), sequence });
        Ok(Response::new(pb::AppendEntriesResponse { entries: entries.collect(), head: made.number, redaction_count }))
    }

    async fn list_entries(&self, request: Request<pb::ListEntriesRequest>) -> Reply<pb::ListEntriesResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let mut after = not_negative("after_sequence", request.after_sequence)?;
        let mut before = or_unbounded(not_negative("before_sequence", request.before_sequence)?);
        let mut permit = access::resource::read(&self.tenants, &principal, id).await?;
        let backwards = request.backwards;
        let head = permit.head;
        let query = format!("entries {id} {} {after} {before} {backwards}", permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        match pager.after_number() {
            Some(sent) if backwards => before = sent.clamp(1, before),
            Some(sent) => after = sent.max(after),
            None => {}
        }

        let first = after.saturating_add(1);
        let last = head.min(before - 1);
        let span = Span { sequences: first..=last, backwards, most: pager.size() };
        let page = read::page(&mut permit, &self.limits, span).await?;
        let entries: Vec<_> = page.into_iter().map(|found| found.entry).collect();
        let unfinished = entries.last().filter(|entry| entry.sequence != if backwards { first } else { last });
        let next_page_token =
            unfinished.map(|entry| pager.token(&Cursor::at_number(entry.sequence))).unwrap_or_default();
        Ok(Response::new(pb::ListEntriesResponse { entries, next_page_token, head }))
    }

    async fn read_context(&self, request: Request<pb::ReadContextRequest>) -> Reply<pb::ReadContextResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let budget = Budget::parse(&self.limits, request.max_entries, request.max_tokens)?;
        let permit = access::resource::read(&self.tenants, &principal, id).await?;
        Ok(Response::new(context::read(permit, &self.limits, budget).await?))
    }

    async fn watch_entries(&self, request: Request<pb::WatchEntriesRequest>) -> Reply<Self::WatchEntriesStream> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let after = request.after_sequence.map(|after| not_negative("after_sequence", after)).transpose()?;
        Ok(Response::new(watch::open(self.clone(), caller, id, after).await?.err_into().boxed()))
    }
}

impl Journal {
    /// Checks and redacts a batch. The project's roots are loaded, and the batch is redacted again with them, only if
    /// the first pass redacted a path.
    async fn prepare(
        &self,
        tenant: &TenantName,
        redactor: Arc<Redactor>,
        id: ConversationId,
        request: &pb::AppendEntriesRequest,
    ) -> custody_runtime::Result<Batch> {
        let under = async |redactor: Arc<Redactor>| {
            let limits = self.limits.clone();
            let request = request.clone();
            match request.encoded_len() {
                ..=INLINE_BYTES => prepare::batch(&limits, &redactor, request),
                _ => compute(move || prepare::batch(&limits, &redactor, request)).await,
            }
        };
        let batch = under(redactor.clone()).await?;
        if !batch.lost_path {
            return Ok(batch);
        }
        let roots = model::project::roots_of_conversation(&mut self.tenants.begin(tenant).await?, id).await?;
        if roots.is_empty() { Ok(batch) } else { under(Arc::new(rooted(&redactor, &roots)?)).await }
    }
}
