//! An administrator's review of a source's operations.

use std::collections::{BTreeMap, HashMap};

use custody_proto::{credential_broker::v1 as pb, journal::v1::Effect};
use custody_runtime::{
    Error, Result,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{
        ids::{self, TenantId},
        limits::over_quota,
    },
    peers::journal::{Allowed, Permit, Sources, Write},
    record::{
        audit::{Action, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Db, Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{Offered, Source, changed, lock_sources, no_operation};
use crate::{Broker, connection::Connect};

/// An approval, as it is stored.
pub struct Approval {
    pub digest: Vec<u8>,
    /// `None` leaves the operation its default.
    pub effect: Option<i32>,
}

/// An operation's approval, with its source.
pub struct Approved {
    pub source: Source,
    operation: Uuid,
    approval: Approval,
}

impl Approved {
    pub async fn find(db: &Db, tenant: TenantId, operation: Uuid) -> Result<Option<Self>> {
        let found = sql::query!(
            r#"SELECT approved_digest AS "schema_digest!", approved_effect AS effect, source_id AS "id!", is_mcp AS "is_mcp!",
                      document_url AS "document_url!", server_url, binding_id, document_digest AS "document_digest!",
                      create_time AS "create_time!", refresh_time AS "refresh_time!"
               FROM credential_broker.approved_operation($1, $2)"#,
            tenant,
            operation,
        );
        Ok(found.fetch_optional(db.without_tenant()).await?.map(|row| Self {
            operation,
            approval: Approval { digest: row.schema_digest, effect: row.effect },
            source: Source {
                tenant_id: tenant.0,
                id: row.id,
                is_mcp: row.is_mcp,
                document_url: row.document_url,
                server_url: row.server_url,
                binding_id: row.binding_id,
                document_digest: row.document_digest,
                create_time: row.create_time,
                refresh_time: row.refresh_time,
            },
        }))
    }

    /// Returns the operation, unless it has changed since it was approved. It may have to fetch the document, so no
    /// transaction should be open.
    pub async fn operation(&self, broker: &Broker) -> Result<Offered> {
        let offered = self.source.catalog(broker).await?.offered(self.operation);
        offered.and_then(|offered| offered.under(&self.approval)).ok_or_else(changed)
    }
}

/// Returns the approvals of a source, or of every source, by operation.
pub(super) async fn of_source(tx: &mut Tx, source: impl Into<Option<Uuid>>) -> Result<HashMap<Uuid, Approval>> {
    let rows = sql::query!(
        "SELECT operation_id, schema_digest, effect FROM credential_broker.approvals
         WHERE tenant_id = $1 AND ($2::uuid IS NULL OR source_id = $2)",
        tx.tenant(),
        source.into(),
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    Ok(rows.map(|row| (row.operation_id, Approval { digest: row.schema_digest, effect: row.effect })).collect())
}

pub async fn list(
    broker: &Broker,
    permit: &Allowed,
    request: pb::ListOperationsRequest,
) -> Result<pb::ListOperationsResponse> {
    let id = ids::parse("source_id", &request.source_id)?;
    let pager = Pager::new(&broker.limits, &request, &format!("operations {} {id}", permit.member))?;
    let mut tx = permit.read().await?;
    let source = Source::get(&mut tx, id).await?;
    let approved = of_source(&mut tx, id).await?;
    drop(tx);
    if source.awaits_connection() {
        return Err(Connect::new(&permit.principal, id, None).lacking(&[]).adding("then refresh the source"));
    }
    let catalog = source.catalog(broker).await?;
    let mut names = Vec::from_iter(
        catalog.names().filter(|(name, _)| pager.after_path().is_none_or(|after| name.as_bytes() > after)),
    );
    names.sort_unstable();
    let (operations, next_page_token) = pager.page(names.into_iter().map(|(name, reason)| {
        let operation = match catalog.named(name).filter(|_| reason.is_none()) {
            Some(offered) => offered.clone().for_review(approved.get(&offered.id)),
            None => catalog.omitted(name, reason.unwrap_or_default()),
        };
        (Cursor::at_path(id, name.as_bytes()), operation)
    }));
    Ok(pb::ListOperationsResponse { operations, next_page_token })
}

pub async fn approve(broker: &Broker, principal: &Principal, request: pb::ApproveOperationsRequest) -> Result<()> {
    let id = ids::parse("source_id", &request.source_id)?;
    let attempt = Attempt::of(&request)?;
    let parse = |one: &pb::Approval| {
        let effect = match Effect::try_from(one.effect) {
            Ok(Effect::Unspecified) => None,
            Ok(Effect::Read | Effect::Write) => Some(one.effect),
            _ => return Err(Error::invalid("approvals.effect", "must be read or write")),
        };
        let approval = Approval { digest: one.schema_digest.clone(), effect };
        Ok((ids::parse("approvals.operation_id", &one.operation_id)?, approval))
    };
    let approvals = request.approvals.iter().map(parse).collect::<Result<BTreeMap<_, _>>>()?;
    if approvals.is_empty() {
        return Err(Error::invalid("approvals", "must have at least one"));
    }
    let permit = broker.journal.to_write_sources(principal).await?;
    let source = Source::get(&mut *permit.read().await?, id).await?;
    let catalog = source.catalog(broker).await?;

    let approve = async |tx: &mut Tx| {
        for (operation, approval) in &approvals {
            let refusal = match catalog.offered(*operation) {
                Some(offered) if approval.digest == offered.digest => continue,
                Some(_) => changed(),
                None => Error::new(
                    no_operation().reason(),
                    "the source does not offer this operation; list its operations for the reason",
                ),
            };
            return Err(refusal.with("operation_id", operation));
        }
        lock_sources(tx).await?;
        Source::get(tx, id).await?;
        let made = write(tx, id, approvals).await?;
        let count = sql::query_scalar!(
            r#"SELECT count(*) AS "count!" FROM credential_broker.approvals WHERE tenant_id = $1"#,
            permit.tenant
        );
        let most = broker.settings.quota.tenant_approvals;
        if count.fetch_one(&mut **tx).await? as u64 > most {
            return Err(over_quota("the tenant", most, "approved operations", "withdraw some", "tenant_approvals"));
        }
        Ok(done(tx, &permit, Action::OperationApprove, &made))
    };
    permit.begin().await?.once(attempt, approve).await.map(drop)
}

/// Stores approvals, and returns the operations whose approval is new or has changed.
async fn write(tx: &mut Tx, source: Uuid, mut approvals: BTreeMap<Uuid, Approval>) -> Result<Vec<Uuid>> {
    let old = of_source(tx, source).await?;
    approvals.retain(|id, new| {
        old.get(id).is_none_or(|old| old.digest != new.digest || new.effect.is_some() && new.effect != old.effect)
    });
    // No restore may turn a write back into a read, which more callers may make and which may be sent twice.
    let is_stricter = |(id, new): &(&Uuid, &Approval)| {
        let was = old.get(id).map(|old| old.effect);
        was == Some(Some(Effect::Read as i32)) && new.effect != was.flatten()
            || was == Some(None) && new.effect == Some(Effect::Write as i32)
    };
    let stricter = Vec::from_iter(approvals.iter().filter(is_stricter).map(|(id, _)| *id));
    if !stricter.is_empty() {
        Act::new(Kind::ApprovalWithdrawal, source).ids(stricter).record(tx).await?;
    }
    let operations = Vec::from_iter(approvals.keys().copied());
    let (digests, effects): (Vec<_>, Vec<_>) = approvals.into_values().map(|it| (it.digest, it.effect)).unzip();
    sql::query!(
        "INSERT INTO credential_broker.approvals (source_id, operation_id, schema_digest, effect)
         SELECT $1, * FROM unnest($2::uuid[], $3::bytea[], $4::integer[])
         ON CONFLICT (tenant_id, operation_id) DO UPDATE SET schema_digest = excluded.schema_digest, effect = excluded.effect",
        source,
        &operations,
        &digests,
        &effects as _,
    )
    .execute(&mut **tx)
    .await?;
    Ok(operations)
}

/// Withdraws approvals, and returns how many of the operations had one.
pub async fn withdraw(permit: &Permit<Sources, Write>, request: pb::WithdrawOperationsRequest) -> Result<i32> {
    let id = ids::parse("source_id", &request.source_id)?;
    let attempt = Attempt::of(&request)?;
    let operations =
        request.operation_ids.iter().map(|id| ids::parse("operation_ids", id)).collect::<Result<Vec<_>>>()?;
    if operations.is_empty() {
        return Err(Error::invalid("operation_ids", "must have at least one"));
    }
    let withdraw = async |tx: &mut Tx| {
        lock_sources(tx).await?;
        Source::get(tx, id).await?;
        let ended = sql::query_scalar!(
        "DELETE FROM credential_broker.approvals WHERE tenant_id = $1 AND source_id = $2 AND operation_id = ANY ($3)
         RETURNING operation_id",
        permit.tenant,
        id,
        &operations,
    );
        let ended = ended.fetch_all(&mut **tx).await?;
        Act::new(Kind::ApprovalWithdrawal, id).ids(ended.clone()).record(tx).await?;
        Ok(done(tx, permit, Action::OperationWithdraw, &ended))
    };
    Ok(permit.begin().await?.once(attempt, withdraw).await?.number as i32)
}

/// Makes one audit event for each operation that changed, and records their count as the answer to a repeated request.
fn done(tx: &Tx, permit: &Allowed, action: Action, operations: &[Uuid]) -> Done {
    let events = operations.iter().map(|id| permit.event(tx, action, Resource::Operation(*id)));
    Done::with(events).made(Made::number(operations.len() as i64))
}
