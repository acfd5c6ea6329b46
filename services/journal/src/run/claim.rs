//! Claiming a run. The token leaves in the response, and only its digest is kept.

use std::time::Duration;

use custody_proto::{
    journal::v1::{self as pb, ErrorClass, RunState},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::{caller::Workload, token::Token},
    input::{
        ids::{RunId, TenantId},
        names::TenantName,
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Made},
        sql,
    },
};
use rand::seq::SliceRandom;
use uuid::Uuid;

use super::life::{self, End};
use crate::{
    Journal,
    access::{self, Permit, Write, run::LockedRun},
    model::run::{self, Row},
};

/// While a call looks for a run to claim, it ends the waiting runs that cannot go on. This is the most that it ends in
/// each tenant.
const MOST_CLEARED: usize = 50;

/// A worker's request to claim a run.
#[derive(Clone, Copy)]
pub struct Claiming {
    pub worker: Uuid,
    pub lease: Duration,
    pub attempt: Attempt,
}

impl Claiming {
    /// Claims one run. A repeat also writes, since it replaces the token.
    pub async fn this(self, mut permit: Permit<LockedRun, Write>) -> Result<pb::Claim> {
        let (tx, LockedRun { run }) = permit.parts();
        let claim = match self.attempt.earlier(tx, self.worker).await? {
            Some(made) => self.again(tx, run, made.first_id()?).await?,
            None => {
                let Some((id, claim)) = self.take(tx, run).await? else {
                    permit.commit().await?;
                    return Err(Error::new(Reason::RunEnded, "this run has ended, so there is nothing to claim"));
                };
                self.attempt.record(tx, self.worker, Made::id(id)).await?;
                claim
            }
        };
        permit.commit().await?;
        Ok(claim)
    }

    /// Claims the next waiting task run in any tenant that the workload serves. The request is recorded under
    /// `TenantId::INSTALLATION`, since a repeat does not know which tenant the first call chose.
    pub async fn next(
        self,
        journal: &Journal,
        workload: &Workload,
        only: Option<TenantName>,
    ) -> Result<Option<pb::Claim>> {
        let tenants = tenants_to_try(journal, only.map(|name| vec![name]).or(workload.tenants.clone())).await?;
        let mut tx = journal.db.begin(TenantId::INSTALLATION).await?;
        if let Some(made) = self.attempt.earlier(&mut tx, self.worker).await? {
            let [tenant, run, id] = made.ids[..] else { return Err(Error::internal("a claim's record is malformed")) };
            tx.enter(TenantId(tenant)).await?;
            let run = run::lock(&mut tx, RunId(run)).await?.ok_or_else(over)?;
            let claim = self.again(&mut tx, &run, id).await?;
            workload.tenant("tenant", &claim.tenant)?;
            tx.commit().await?;
            return Ok(Some(claim));
        }
        let mut taken = None;
        for tenant in tenants {
            tx.enter(tenant).await?;
            if let Some((run, id, claim)) = self.longest_waiting(&mut tx).await? {
                tx.enter(TenantId::INSTALLATION).await?;
                self.attempt.record(&mut tx, self.worker, Made { ids: vec![tenant.0, run, id], number: 0 }).await?;
                taken = Some(claim);
                break;
            }
        }
        tx.commit().await?;
        Ok(taken)
    }

    /// Claims the tenant's longest-waiting task run. Returns the run's id, the claim's id and the claim.
    async fn longest_waiting(self, tx: &mut Tx) -> Result<Option<(Uuid, Uuid, pb::Claim)>> {
        for _ in 0..MOST_CLEARED {
            let waiting = sql::query_scalar!(
                "SELECT id FROM journal.runs
                 WHERE tenant_id = $1 AND end_time IS NULL AND task_id IS NOT NULL AND wait_time <= now()
                 ORDER BY wait_time LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED",
                tx.tenant(),
            );
            let Some(id) = waiting.fetch_optional(&mut **tx).await? else { break };
            let run = run::get(tx, RunId(id)).await?;
            if let Some((claim_id, claim)) = self.take(tx, &run).await? {
                return Ok(Some((id, claim_id, claim)));
            }
        }
        Ok(None)
    }

    /// Claims a locked run, and returns the claim's id and the claim. Returns `None` if the run has ended, or is ended
    /// here because it cannot go on.
    async fn take(self, tx: &mut Tx, run: &Row) -> Result<Option<(Uuid, pb::Claim)>> {
        if run.end_time.is_some() {
            return Ok(None);
        }
        if run.expire_time <= run.now {
            return life::expire(tx, run).await.map(|()| None);
        }
        if run.now < run.wait_time && (run.claim_id.is_some() || run.task_id.is_some()) {
            let cause =
                if run.claim_id.is_some() { "another claim holds this run" } else { "this run waits for a retry" };
            let wait = (run.wait_time - run.now).to_std().unwrap_or_default();
            let message = format!("{cause}; it may be free in {} seconds", wait.as_secs() + 1);
            return Err(Error::new(Reason::RunActive, message));
        }
        if !access::claim::may_run(tx, run.member(), run.conversation()).await? {
            return life::end(tx, run, End::Expired(ErrorClass::AccessLost)).await.map(|()| None);
        }
        let token = Token::random("claim");
        let id = sql::query_scalar!(
            r#"WITH made AS (INSERT INTO journal.claims (run_id, worker_id, token_digest) VALUES ($2, $3, $4) RETURNING id)
               UPDATE journal.runs SET claim_id = made.id, state = $5, attempt_count = attempt_count + 1,
                   error_class = CASE WHEN claim_id IS NULL THEN error_class ELSE $6 END,
                   wait_time = least(deadline_time, clock_timestamp() + make_interval(secs => $7))
               FROM made WHERE tenant_id = $1 AND runs.id = $2 RETURNING made.id"#,
            tx.tenant(),
            run.id,
            self.worker,
            &token.digest()[..],
            RunState::Running as i32,
            ErrorClass::LeaseLapsed as i32,
            self.lease.as_secs_f64(),
        )
        .fetch_one(&mut **tx)
        .await?;
        access::sources::begin(tx, run.id).await?;
        let event = Event::new(tx, Actor::Worker(self.worker), Action::RunClaim, Resource::Run(RunId(run.id)));
        event.related(run.grant_id).count(run.attempt_count as usize + 1).record(tx).await?;
        Ok(Some((id, describe(tx, RunId(run.id), id, &token).await?)))
    }

    /// Answers a repeated request with the same claim and a new token. The old token stops working, since the first
    /// response may have reached someone.
    async fn again(self, tx: &mut Tx, run: &Row, id: Uuid) -> Result<pb::Claim> {
        let holds = run.claim_id == Some(id) && run.now < run.wait_time.min(run.deadline_time);
        if !holds || !access::claim::may_run(tx, run.member(), run.conversation()).await? {
            return Err(over());
        }
        let token = Token::random("claim");
        sql::query!(
            "UPDATE journal.claims SET token_digest = $3 WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
            id,
            &token.digest()[..],
        )
        .execute(&mut **tx)
        .await?;
        describe(tx, RunId(run.id), id, &token).await
    }
}

/// Returns the tenants in which to look for a run. A workload's own list of tenants is shuffled, so that none starves.
async fn tenants_to_try(journal: &Journal, names: Option<Vec<TenantName>>) -> Result<Vec<TenantId>> {
    let Some(names) = names else {
        let waiting = sql::query_scalar!(r#"SELECT journal.tenants_with_claimable_runs() AS "id!""#);
        return Ok(waiting.fetch_all(journal.db.without_tenant()).await?.into_iter().map(TenantId).collect());
    };
    let mut tenants = Vec::new();
    for name in &names {
        match journal.tenants.id(name).await {
            // The settings may list a tenant before it is created, and after it has moved.
            Err(error) if matches!(error.reason(), Reason::TenantNotFound | Reason::TenantMoved) && names.len() > 1 => {
            }
            Err(error) if error.is_fenced() && names.len() > 1 => {}
            found => tenants.push(found?),
        }
    }
    tenants.shuffle(&mut rand::rng());
    Ok(tenants)
}

async fn describe(tx: &mut Tx, run: RunId, id: Uuid, token: &Token) -> Result<pb::Claim> {
    let run = run::get(tx, run).await?;
    let tenant = sql::query_scalar!("SELECT name FROM journal.tenants WHERE id = $1", tx.tenant());
    Ok(pb::Claim {
        id: id.to_string(),
        tenant: tenant.fetch_one(&mut **tx).await?,
        token: Some(pb::ClaimToken { value: token.reveal() }),
        lease_expire_time: Some(timestamp(run.wait_time)),
        run: Some(run.with_grant(tx).await?),
    })
}

fn over() -> Error {
    Error::new(Reason::ClaimLost, "the claim that this request made is over; claim again with a new request_id")
}
