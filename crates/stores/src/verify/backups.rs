//! Which backups still hold what an erasure removed. A backup leaves the ledger's register only once its files are gone.

use anyhow::Result;
use chrono::{DateTime, Utc};
use custody_objects::ledger::may_hold;
use custody_proto::{date_time, journal::v1::Fate, timestamp};
use sqlx::PgConnection;
use uuid::Uuid;

use super::{Finding, Verdict};
use crate::{Stores, ledger};

const RECEIPT: &str = "
    SELECT t.create_time, o.end_time, coalesce((SELECT sum(count) FROM journal.order_counts
                                                WHERE tenant_id = $1 AND order_id = $2 AND NOT planned AND fate = $3), 0)::bigint
    FROM journal.tenants t JOIN journal.orders o ON o.tenant_id = t.id WHERE t.id = $1 AND o.id = $2";

/// Returns a finding for each registered backup that may still hold the erased data, and a one-line summary.
pub async fn search(
    stores: &Stores,
    database: &mut PgConnection,
    order: Uuid,
    tenant: Uuid,
) -> Result<(Vec<Finding>, String)> {
    let keys = stores.require_ledger(database).await?;
    let receipt = sqlx::query_as(RECEIPT).bind(tenant).bind(order).bind(Fate::InBackups as i32);
    let (made, ended, listed): (DateTime<Utc>, DateTime<Utc>, i64) = receipt.fetch_one(database).await?;
    let holding = ledger::registered(stores, keys)
        .await?
        .into_iter()
        .filter(|one| may_hold(one, tenant, [made, ended].map(timestamp)));
    let findings = Vec::from_iter(holding.map(|one| {
        let is_overdue = one.expire_time.and_then(date_time).is_some_and(|time| time < Utc::now());
        let verdict = if is_overdue { Verdict::Overdue } else { Verdict::InBackup };
        Finding { place: format!("backup {} in {}", one.id, one.place), count: Some(1), verdict }
    }));
    let remark = match (findings.len(), listed) {
        (0, 0) => "No registered backup held the data.".to_owned(),
        (0, _) => "Every backup that held the data is gone.".to_owned(),
        (left, _) => format!("Backups that still hold the data: {left}."),
    };
    Ok((findings, remark))
}
