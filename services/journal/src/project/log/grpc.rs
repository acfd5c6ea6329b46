use custody_proto::journal::v1::{self as pb, ProjectEventKind, project_log_service_server::ProjectLogService};
use custody_runtime::{
    Error, Reply,
    background::compute,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{
        ids::{self, ConversationId, ProjectId},
        limits::not_negative,
        redaction::rooted,
    },
    store::Tx,
};
use tonic::{Request, Response};
use uuid::Uuid;

use super::{
    Selection, append, front_page,
    prepare::{self, RedactedEvents},
    state,
};
use crate::{
    Journal,
    access::{self, log::LogWriter},
};

#[tonic::async_trait]
impl ProjectLogService for Journal {
    async fn append_project_events(
        &self,
        request: Request<pb::AppendProjectEventsRequest>,
    ) -> Reply<pb::AppendProjectEventsResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        let project = ProjectId::parse("project_id", &request.project_id)?;
        let conversation = ConversationId::parse_optional("conversation_id", &request.conversation_id)?;
        let session = ids::parse_optional("session_id", &request.session_id)?.unwrap_or_default();
        prepare::check(&self.limits, &mut request.events)?;
        let redactor = self.redactors.current(caller.tenant()).await?;
        let cited = Vec::from_iter(prepare::cited_entries(&mut request.events).map(|entry| &*entry));
        custody_runtime::input::limits::within("references", cited.len(), "batch_entries", self.limits.batch_entries)?;
        let writer = access::log::write(&self.tenants, &caller, project, conversation, &cited).await?;

        for (entry, found) in prepare::cited_entries(&mut request.events).zip(&writer.entries) {
            entry.entry_id.clone_from(&found.entry_id);
        }
        let boundary = rooted(&redactor, &writer.project.roots)?.keeping(&writer.project.kept_kinds).derived;
        let redacted = compute(move || Ok(RedactedEvents::new(&boundary, request))).await?;
        let session = writer.run.map_or(session, Uuid::from);
        let work = async |tx: &mut Tx, writer: &LogWriter| append::append(tx, writer, session, &redacted).await;
        let first = writer.once(redacted.attempt()?, work).await?.number;
        Ok(Response::new(pb::AppendProjectEventsResponse {
            sequences: (first..).take(redacted.events().len()).collect(),
        }))
    }

    async fn list_project_events(
        &self,
        request: Request<pb::ListProjectEventsRequest>,
    ) -> Reply<pb::ListProjectEventsResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let project = ProjectId::parse("project_id", &request.project_id)?;
        if request.kinds().filter(|kind| *kind != ProjectEventKind::Unspecified).count() < request.kinds.len() {
            return Err(Error::invalid("kinds", "must be known ones").into());
        }
        let before = Some(not_negative("before_sequence", request.before_sequence)?).filter(|before| *before > 0);
        let mut selection = Selection {
            project: project.0,
            session: ids::parse_optional("session_id", &request.session_id)?,
            author: None,
            between: (not_negative("after_sequence", request.after_sequence)?, before.unwrap_or(i64::MAX)),
            backwards: request.backwards,
            kinds: request.kinds.clone(),
        };
        let pager = Pager::new(&self.limits, &request, &format!("log {selection:?}"))?;
        let bound = if selection.backwards { &mut selection.between.1 } else { &mut selection.between.0 };
        *bound = pager.after_number().unwrap_or(*bound);
        let mut reader = access::log::read(
            &self.tenants,
            &caller,
            Some(project),
            ConversationId::parse_optional("room_id", &request.room_id)?,
        )
        .await?;
        let (events, more) = selection.page(reader.tx(), pager.size(), self.limits.page_bytes).await?;
        let last = events.last().filter(|_| more);
        let next_page_token = last.map(|last| pager.token(&Cursor::at_number(last.sequence))).unwrap_or_default();
        Ok(Response::new(pb::ListProjectEventsResponse { events, next_page_token }))
    }

    async fn expand_project_event(
        &self,
        request: Request<pb::ExpandProjectEventRequest>,
    ) -> Reply<pb::ExpandProjectEventResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let project = ProjectId::parse("project_id", &request.project_id)?;
        let sequence = request.sequence;
        let query = format!("expansions {project} {sequence}");
        let pager = Pager::new(&self.limits, &request, &query)?;
        let mut reader = access::log::read(
            &self.tenants,
            &caller,
            Some(project),
            ConversationId::parse_optional("room_id", &request.room_id)?,
        )
        .await?;
        let (expansions, next_page_token) =
            super::expand(&mut reader, &self.limits, (project.0, sequence), &pager).await?;
        Ok(Response::new(pb::ExpandProjectEventResponse { expansions, next_page_token }))
    }

    async fn get_project_state(
        &self,
        request: Request<pb::GetProjectStateRequest>,
    ) -> Reply<pb::GetProjectStateResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let project = ProjectId::parse("project_id", &request.project_id)?;
        let mut reader = access::log::read(
            &self.tenants,
            &caller,
            Some(project),
            ConversationId::parse_optional("room_id", &request.room_id)?,
        )
        .await?;
        let state = state::derive(reader.tx(), project.0).await?;
        let front_page = front_page::render(reader.project.as_ref().map_or("", |project| &project.name), &state);
        Ok(Response::new(pb::GetProjectStateResponse { state: Some(state), front_page }))
    }
}
