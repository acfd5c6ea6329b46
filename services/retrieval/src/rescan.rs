//! Finds what the current redaction rules would change in what retrieval holds, and on request changes it.
//!
//! Memories come first, and then the index. A token's `path` is a memory's id, or a passage's part.

use custody_proto::retrieval::v1::{self as pb, rescan_service_server::RescanService};
use custody_runtime::{
    Error, Reason, Reply,
    audit::{Action, Actor, Event, Resource},
    caller::Principal,
    paging::{Cursor, Pager},
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{Retrieval, index, memory};

#[tonic::async_trait]
impl RescanService for Retrieval {
    async fn rescan(&self, request: Request<pb::RescanRequest>) -> Reply<pb::RescanResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        let pager =
            Pager::new(&self.limits, &format!("rescan {}", request.apply), request.page_size, &request.page_token)?;
        let (tenant, member, revision) = self.journal.may_scan(&caller, request.apply).await?;
        let (rules, mut response) = (self.rules.current(tenant).await?, pb::RescanResponse::default());

        if rules.revision() != revision {
            return Err(Error::new(Reason::VersionStale, "the redaction policy has just changed; call again").into());
        }
        let (mut memories, mut scopes, mut room) = (Vec::new(), index::rescan::Flagged::new(), pager.size());
        let mut after = (pager.after_id(), pager.after_number().unwrap_or_default(), 0);
        match pager.after_path().map_or(Ok(Uuid::nil()), Uuid::from_slice) {
            Ok(id) => {
                let examined = memory::rescan::page(self, tenant, &rules, (after.0, id), room, &mut response).await?;
                (room, after, memories) = (room - examined.count, Default::default(), examined.outdated);
                if let Some((scope, id)) = examined.last.filter(|_| room == 0) {
                    response.next_page_token = pager.token(&Cursor::at_path(scope, id.as_bytes()));
                }
            }
            Err(_) => after.2 = pager.after_path().and_then(|path| path.try_into().ok()).map_or(0, i32::from_be_bytes),
        }
        if room > 0 {
            let last;
            (scopes, last) =
                index::rescan::page(self.db.begin(tenant).await?, &rules, after, room, &mut response).await?;
            if let Some((scope, sequence, part)) = last {
                let number = if request.apply && scopes.contains_key(&scope) { i64::MAX } else { sequence };
                response.next_page_token =
                    pager.token(&Cursor { number, ..Cursor::at_path(scope, &part.to_be_bytes()) });
            }
        }

        // The event comes first, so that no change is without one.
        let mut tx = self.db.begin(tenant).await?;
        let action = if request.apply { Action::RedactionApply } else { Action::RedactionPreview };
        let event = Event::new(&tx, Actor::Member(member), action, Resource::Tenant);
        event.count((response.memory_count + response.passage_count) as usize).record(&mut tx).await?;
        tx.commit().await?;
        if request.apply {
            memory::rescan::redo(self, tenant, memories).await?;
            response.reindexed_count = index::rescan::redo(self, tenant, scopes).await?;
        }
        Ok(Response::new(response))
    }
}
