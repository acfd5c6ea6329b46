//! Handlers for approving public web searches, and for asking whether a resource may be used. `access::room` decides
//! what each profile allows.

use custody_proto::{
    journal::v1::{self as pb, profile_service_server::ProfileService},
    timestamp,
};
use custody_runtime::{
    Reply, Result,
    call::{
        caller::{Caller, Principal},
        paging::{Cursor, Page, Pager},
    },
    input::ids,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::{self, member::Administrator},
    model::resource::{self, Use},
};

#[tonic::async_trait]
impl ProfileService for Journal {
    async fn check_resource(&self, request: Request<pb::CheckResourceRequest>) -> Reply<pb::CheckResourceResponse> {
        let principal = Principal::of(&request)?;
        let (asked, room) = Use::parse(request.into_inner().r#use)?;
        access::resource::check(&self.tenants, &principal, room, &asked, Action::ResourceUse).await?;
        Ok(Response::new(pb::CheckResourceResponse {}))
    }

    async fn approve_public_search(
        &self,
        request: Request<pb::ApprovePublicSearchRequest>,
    ) -> Reply<pb::ApprovePublicSearchResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let search = request.public_search.unwrap_or_default();
        let id = ids::parse("public_search.operation_id", &search.operation_id)?;
        let digest = resource::digest("public_search.digest", &search.digest)?;
        let permit =
            access::member::write_as_administrator(&self.tenants, &caller, Action::PublicSearchApprove).await?;
        permit.once(attempt, async |tx, by| approve(tx, by, id, digest).await).await?;
        Ok(Response::new(pb::ApprovePublicSearchResponse {}))
    }

    async fn withdraw_public_search(
        &self,
        request: Request<pb::WithdrawPublicSearchRequest>,
    ) -> Reply<pb::WithdrawPublicSearchResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ids::parse("operation_id", &request.operation_id)?;
        let attempt = Attempt::of(&request)?;
        let permit =
            access::member::write_as_administrator(&self.tenants, &caller, Action::PublicSearchWithdraw).await?;
        let made = permit.once(attempt, async |tx, by| withdraw(tx, by, id).await).await?;
        Ok(Response::new(pb::WithdrawPublicSearchResponse { withdrawn: made.number > 0 }))
    }

    async fn list_public_searches(
        &self,
        request: Request<pb::ListPublicSearchesRequest>,
    ) -> Reply<pb::ListPublicSearchesResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let mut permit = access::member::read(&self.tenants, &caller).await?;
        let query = format!("public searches {}", permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (public_searches, next_page_token) = list(permit.tx(), &pager).await?;
        Ok(Response::new(pb::ListPublicSearchesResponse { public_searches, next_page_token }))
    }
}

async fn approve(tx: &mut Tx, by: &Administrator, id: Uuid, digest: Option<Vec<u8>>) -> Result<Done> {
    sql::query!(
        "INSERT INTO journal.public_searches (operation_id, digest) VALUES ($1, $2)
         ON CONFLICT (tenant_id, operation_id) DO UPDATE SET digest = $2, approve_time = now()",
        id,
        digest,
    )
    .execute(&mut **tx)
    .await?;
    Ok(Done::with(Event::new(tx, Actor::Member(by.member), Action::PublicSearchApprove, Resource::Operation(id))))
}

/// Withdraws an operation's approval. The result holds 1 if it had one, and 0 if not.
async fn withdraw(tx: &mut Tx, by: &Administrator, id: Uuid) -> Result<Done> {
    let delete =
        sql::query!("DELETE FROM journal.public_searches WHERE tenant_id = $1 AND operation_id = $2", tx.tenant(), id);
    if delete.execute(&mut **tx).await?.rows_affected() == 0 {
        return Ok(Done::default());
    }
    Act::new(Kind::PublicSearchWithdrawal, id).record(tx).await?;
    let event = Event::new(tx, Actor::Member(by.member), Action::PublicSearchWithdraw, Resource::Operation(id));
    Ok(Done::with(event).made(Made::number(1)))
}

async fn list(tx: &mut Tx, pager: &Pager) -> Result<Page<pb::PublicSearch>> {
    let rows = sql::query!(
        "SELECT operation_id, digest, approve_time FROM journal.public_searches
         WHERE tenant_id = $1 AND (approve_time, operation_id) < ($2, $3)
         ORDER BY approve_time DESC, operation_id DESC LIMIT $4",
        tx.tenant(),
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let operation_id = row.operation_id.to_string();
        let digest = row.digest.unwrap_or_default();
        let search = pb::PublicSearch { operation_id, digest, approve_time: Some(timestamp(row.approve_time)) };
        (Cursor::at_time(row.approve_time, row.operation_id), search)
    })))
}
