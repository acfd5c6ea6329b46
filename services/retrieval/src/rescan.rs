//! Finds what the current redaction policy would change in the text that retrieval holds, and on request changes it.
//!
//! The pages go through the memories first, and then through the index's passages.

use custody_proto::retrieval::v1::{self as pb, rescan_service_server::RescanService};
use custody_runtime::{
    Error, Reason, Reply,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    record::audit::{Action, Resource},
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{Retrieval, index, memory};

/// The last row that a page looked at.
enum Position {
    Memory { scope: Uuid, id: Uuid },
    Passage { scope: Uuid, sequence: i64, part: i32 },
}

impl Position {
    /// Reads the position from a page token. The length of the token's `path` shows whether it holds a memory's id or a
    /// passage's part number.
    fn of(pager: &Pager) -> Self {
        let scope = pager.after_id();
        let Some(path) = pager.after_path() else { return Self::Memory { scope, id: Uuid::nil() } };
        if let Ok(id) = Uuid::from_slice(path) {
            return Self::Memory { scope, id };
        }
        Self::Passage {
            scope,
            sequence: pager.after_number().unwrap_or_default(),
            part: path.try_into().map_or(0, i32::from_be_bytes),
        }
    }

    fn cursor(self) -> Cursor {
        match self {
            Self::Memory { scope, id } => Cursor::at_path(scope, id.as_bytes()),
            Self::Passage { scope, sequence, part } => {
                Cursor { number: sequence, ..Cursor::at_path(scope, &part.to_be_bytes()) }
            }
        }
    }
}

#[tonic::async_trait]
impl RescanService for Retrieval {
    async fn rescan(&self, request: Request<pb::RescanRequest>) -> Reply<pb::RescanResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, &format!("rescan {}", request.apply))?;
        let permit = self.journal.to_rescan(&caller, request.apply).await?;
        let tenant = permit.tenant;
        let redactor = self.redaction.current(tenant).await?;
        let mut response = pb::RescanResponse::default();

        if redactor.revision() != permit.resource().redaction_revision {
            return Err(Error::new(Reason::VersionStale, "the redaction policy has just changed; call again").into());
        }
        let mut memories = Vec::new();
        let mut scopes = index::rescan::Flagged::new();
        let mut room = pager.size();
        let after = match Position::of(&pager) {
            Position::Memory { scope, id } => {
                let examined = memory::rescan::page(self, tenant, &redactor, (scope, id), room, &mut response).await?;
                room -= examined.count;
                memories = examined.outdated;
                if let Some((scope, id)) = examined.last.filter(|_| room == 0) {
                    response.next_page_token = pager.token(&Position::Memory { scope, id }.cursor());
                }
                Default::default()
            }
            Position::Passage { scope, sequence, part } => (scope, sequence, part),
        };
        if room > 0 {
            let last;
            (scopes, last) =
                index::rescan::page(self.db.begin(tenant).await?, &redactor, after, room, &mut response).await?;
            if let Some((scope, sequence, part)) = last {
                // A scope that is about to be indexed again has no more passages to look at.
                let sequence = if request.apply && scopes.contains_key(&scope) { i64::MAX } else { sequence };
                response.next_page_token = pager.token(&Position::Passage { scope, sequence, part }.cursor());
            }
        }

        // The audit event commits first, so that nothing is changed without one.
        let mut tx = permit.begin().await?;
        let action = if request.apply { Action::RedactionApply } else { Action::RedactionPreview };
        let event = permit.event(&tx, action, Resource::Tenant);
        event.count((response.memory_count + response.passage_count) as usize).record(&mut tx).await?;
        tx.commit().await?;
        if let Some(permit) = permit.to_apply() {
            memory::rescan::redo(self, &permit, memories).await?;
            response.reindexed_count = index::rescan::redo(self, &permit, scopes).await?;
        }
        Ok(Response::new(response))
    }
}
