//! Takes events in.

use custody_runtime::{
    Result,
    ids::TenantId,
    store::{Db, Tx, column},
};

use super::Row;

/// Returns how many were new. If it fails partway, the sender delivers all of them again.
pub async fn record(db: &Db, mut rows: Vec<Row>) -> Result<u64> {
    // One order for all senders, so that two cannot each wait for the other's row.
    rows.sort_unstable_by_key(|row| (row.tenant_id, row.id));
    let (mut new, mut rest) = (0, &rows[..]);
    while let Some(first) = rest.first() {
        let of_tenant;
        (of_tenant, rest) = rest.split_at(rest.partition_point(|row| row.tenant_id == first.tenant_id));
        let mut tx = db.begin(TenantId(first.tenant_id)).await?;
        new += insert(&mut tx, of_tenant).await?;
        tx.commit().await?;
    }
    Ok(new)
}

pub async fn insert(tx: &mut Tx, rows: &[Row]) -> Result<u64> {
    let inserted = sqlx::query!(
        "INSERT INTO audit.events (id, occur_time, service, action, outcome, actor_kind, actor_id, resource_kind,
                                   resource_id, grant_id, count, remaining)
         SELECT * FROM unnest($1::uuid[], $2::timestamptz[], $3::integer[], $4::integer[], $5::integer[], $6::integer[],
                              $7::uuid[], $8::integer[], $9::uuid[], $10::uuid[], $11::bigint[], $12::bigint[])
         ON CONFLICT DO NOTHING",
        &column(rows, |row| row.id),
        &column(rows, |row| row.occur_time),
        &column(rows, |row| row.service),
        &column(rows, |row| row.action),
        &column(rows, |row| row.outcome),
        &column(rows, |row| row.actor_kind),
        &column(rows, |row| row.actor_id) as _,
        &column(rows, |row| row.resource_kind),
        &column(rows, |row| row.resource_id) as _,
        &column(rows, |row| row.grant_id) as _,
        &column(rows, |row| row.count),
        &column(rows, |row| row.remaining),
    );
    Ok(inserted.execute(&mut **tx).await?.rows_affected())
}
