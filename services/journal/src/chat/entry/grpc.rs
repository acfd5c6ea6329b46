use std::sync::Arc;

use custody_proto::journal::v1::{self as pb, entry_service_server::EntryService};
use custody_runtime::{
    Reason, Reply, Result,
    call::{
        caller::{Caller, Principal},
        paging::Pager,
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
use tonic::{Request, Response, Status, Streaming};

use super::{
    append, authors,
    context::{self, Budget},
    list::{self, Bounds},
    prepare::{self, Batch},
    watch::{self, Extras},
};
use crate::{
    Journal, access,
    chat::partial,
    model::{self, redaction::redacting},
};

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
        let bounds = Bounds::parse(&request)?;
        let permit = access::resource::read(&self.tenants, &principal, id).await?;
        Ok(Response::new(list::page(permit, &self.limits, &request, bounds).await?))
    }

    async fn list_authors(&self, request: Request<pb::ListAuthorsRequest>) -> Reply<pb::ListAuthorsResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let permit = access::resource::read(&self.tenants, &principal, id).await?;
        let pager = Pager::new(&self.limits, &request, &format!("authors {id} {}", permit.member))?;
        let (authors, next_page_token) = authors::page(permit, &pager).await?;
        Ok(Response::new(pb::ListAuthorsResponse { authors, next_page_token }))
    }

    async fn read_context(&self, request: Request<pb::ReadContextRequest>) -> Reply<pb::ReadContextResponse> {
        let principal = Principal::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let budget = Budget::parse(&self.limits, request.max_entries, request.max_tokens)?;
        let permit = access::resource::read(&self.tenants, &principal, id).await?;
        Ok(Response::new(context::read(permit, &self.limits, budget, request.branch_sequence).await?))
    }

    async fn watch_entries(&self, request: Request<pb::WatchEntriesRequest>) -> Reply<Self::WatchEntriesStream> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let after = request.after_sequence.map(|after| not_negative("after_sequence", after)).transpose()?;
        let extras = Extras { partial_answers: request.partial_answers, presence: request.presence };
        Ok(Response::new(watch::open(self.clone(), caller, id, after, extras).await?.err_into().boxed()))
    }

    async fn stream_answer(
        &self,
        request: Request<Streaming<pb::StreamAnswerRequest>>,
    ) -> Reply<pb::StreamAnswerResponse> {
        partial::write(self, Principal::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::StreamAnswerResponse {}))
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
            redacting(request.encoded_len(), move || prepare::batch(&limits, &redactor, request)).await
        };
        let batch = under(redactor.clone()).await?;
        if !batch.lost_path {
            return Ok(batch);
        }
        let roots = model::project::roots_of_conversation(&mut self.tenants.begin(tenant).await?, id).await?;
        if roots.is_empty() { Ok(batch) } else { under(Arc::new(rooted(&redactor, &roots)?)).await }
    }
}
