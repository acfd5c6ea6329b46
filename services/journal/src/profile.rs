//! Approvals of public web searches, and the question of whether a resource may be used.
//! The rules of the profiles are in `access::resource`.

use custody_proto::{
    journal::v1::{self as pb, profile_service_server::ProfileService},
    timestamp,
};
use custody_runtime::{
    Reply, Result,
    audit::{Action, Actor, Event, Resource},
    caller::{Caller, Principal},
    ids,
    ledger::{self, Kind},
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::{self, Administer, MemberPermit},
    resource::{self, Use},
};

#[tonic::async_trait]
impl ProfileService for Journal {
    async fn check_resource(&self, request: Request<pb::CheckResourceRequest>) -> Reply<pb::CheckResourceResponse> {
        let (principal, (asked, room)) = (Principal::of(&request)?, Use::parse(request.into_inner().r#use)?);
        access::resource::check(self, &principal, room, &asked, Action::ResourceUse).await?;
        Ok(Response::new(pb::CheckResourceResponse {}))
    }

    async fn approve_public_search(
        &self,
        request: Request<pb::ApprovePublicSearchRequest>,
    ) -> Reply<pb::ApprovePublicSearchResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let attempt = Attempt::new("ApprovePublicSearch", &request.request_id, &request)?;
        let search = request.public_search.unwrap_or_default();
        let id = ids::parse("public_search.operation_id", &search.operation_id)?;
        let digest = resource::digest("public_search.digest", &search.digest)?;
        approve(access::administer_tenant(self, &caller, Action::PublicSearchApprove).await?, attempt, id, digest)
            .await?;
        Ok(Response::new(pb::ApprovePublicSearchResponse {}))
    }

    async fn withdraw_public_search(
        &self,
        request: Request<pb::WithdrawPublicSearchRequest>,
    ) -> Reply<pb::WithdrawPublicSearchResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ids::parse("operation_id", &request.operation_id)?;
        let attempt = Attempt::new("WithdrawPublicSearch", &request.request_id, &request)?;
        let permit = access::administer_tenant(self, &caller, Action::PublicSearchWithdraw).await?;
        Ok(Response::new(pb::WithdrawPublicSearchResponse { withdrawn: withdraw(permit, attempt, id).await? }))
    }

    async fn list_public_searches(
        &self,
        request: Request<pb::ListPublicSearchesRequest>,
    ) -> Reply<pb::ListPublicSearchesResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let mut permit = access::act(self, &caller).await?;
        let query = format!("public searches {}", permit.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (public_searches, next_page_token) = list(&mut permit.tx, &pager).await?;
        Ok(Response::new(pb::ListPublicSearchesResponse { public_searches, next_page_token }))
    }
}

async fn approve(permit: MemberPermit<Administer>, attempt: Attempt, id: Uuid, digest: Option<Vec<u8>>) -> Result<()> {
    let (mut tx, member) = (permit.tx, permit.member);
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(());
    }
    sqlx::query!(
        "INSERT INTO journal.public_searches (operation_id, digest) VALUES ($1, $2)
         ON CONFLICT (tenant_id, operation_id) DO UPDATE SET digest = $2, approve_time = now()",
        id,
        digest,
    )
    .execute(&mut *tx)
    .await?;
    Event::new(&tx, Actor::Member(member), Action::PublicSearchApprove, Resource::Operation(id))
        .record(&mut tx)
        .await?;
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await
}

async fn withdraw(permit: MemberPermit<Administer>, attempt: Attempt, id: Uuid) -> Result<bool> {
    let (mut tx, member) = (permit.tx, permit.member);
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return Ok(made.number > 0);
    }
    let delete = sqlx::query!(
        "DELETE FROM journal.public_searches WHERE tenant_id = $1 AND operation_id = $2",
        tx.tenant().0,
        id
    );
    let withdrawn = delete.execute(&mut *tx).await?.rows_affected() > 0;
    if withdrawn {
        ledger::Act::new(Kind::PublicSearchWithdrawal, id).record(&mut tx).await?;
        let event = Event::new(&tx, Actor::Member(member), Action::PublicSearchWithdraw, Resource::Operation(id));
        event.record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, Made { ids: Vec::new(), number: withdrawn.into() }).await?;
    tx.commit().await?;
    Ok(withdrawn)
}

async fn list(tx: &mut Tx, pager: &Pager) -> Result<(Vec<pb::PublicSearch>, String)> {
    let rows = sqlx::query!(
        "SELECT operation_id, digest, approve_time FROM journal.public_searches
         WHERE tenant_id = $1 AND (approve_time, operation_id) < ($2, $3)
         ORDER BY approve_time DESC, operation_id DESC LIMIT $4",
        tx.tenant().0,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let (operation_id, digest) = (row.operation_id.to_string(), row.digest.unwrap_or_default());
        let search = pb::PublicSearch { operation_id, digest, approve_time: Some(timestamp(row.approve_time)) };
        (Cursor::at_time(row.approve_time, row.operation_id), search)
    })))
}
