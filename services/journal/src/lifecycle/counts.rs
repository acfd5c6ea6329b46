//! An order's counts: what its plan found, and what it has done.

use custody_proto::journal::v1::StoreCount;
use custody_runtime::{
    Result,
    input::ids,
    store::{Tx, sql},
};
use uuid::Uuid;

pub async fn add(tx: &mut Tx, order: Uuid, planned: bool, count: &StoreCount) -> Result<()> {
    sql::query!(
        "INSERT INTO journal.order_counts AS c (order_id, planned, service, store, fate, count, ids)
         VALUES ($1, $2, $3, $4, $5, $6, ($7::uuid[])[:100])
         ON CONFLICT (tenant_id, order_id, planned, service, store, fate)
         DO UPDATE SET count = c.count + $6, ids = (c.ids || $7)[:100]",
        order,
        planned,
        count.service,
        count.store,
        count.fate,
        count.count,
        &ids::parse_all("ids", &count.ids)?,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Returns an order's planned counts, and then the counts of what it has done.
pub async fn load(tx: &mut Tx, order: Uuid) -> Result<[Vec<StoreCount>; 2]> {
    let rows = sql::query!(
        "SELECT planned, service, store, fate, count, ids FROM journal.order_counts WHERE tenant_id = $1 AND order_id = $2
         ORDER BY fate, service, store",
        tx.tenant(),
        order,
    );
    let mut both = [Vec::new(), Vec::new()];
    for row in rows.fetch_all(&mut **tx).await? {
        let count = StoreCount {
            service: row.service,
            store: row.store,
            fate: row.fate,
            count: row.count,
            ids: ids::texts(&row.ids),
        };
        both[usize::from(!row.planned)].push(count);
    }
    Ok(both)
}
