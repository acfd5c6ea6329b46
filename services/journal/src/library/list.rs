//! Lists items and versions. Rows are filtered before paging, so neither a count nor a token shows what was left out.

use custody_proto::journal::v1::{self as pb, ResourceKind};
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::{ids::MemberId, limits::Limits},
    store::Tx,
};
use uuid::Uuid;

use crate::{
    access::{Permit, Read, item::ReadableItem},
    model::item::Seen,
};

#[derive(Default)]
pub struct Filter {
    pub kind: ResourceKind,
    /// The caller must already have checked that the reader may read `collection` and `project`.
    pub collection: Option<Uuid>,
    pub project: Option<Uuid>,
}

pub async fn items(
    tx: &mut Tx,
    reader: MemberId,
    filter: &Filter,
    limits: &Limits,
    request: &pb::ListItemsRequest,
) -> Result<Page<pb::Item>> {
    let query = format!("items {reader} {} {:?} {:?}", request.kind, filter.collection, filter.project);
    let pager = Pager::new(limits, request, &query)?;
    tx.plan_by_index().await?;
    let rows = sqlx::query_as_unchecked!(
        Seen,
        "SELECT latest.*
         FROM (SELECT id FROM journal.page_of_items($2, $3, $5, $6, $7, $8) WHERE $4::uuid IS NULL
               UNION ALL SELECT item_id FROM journal.collected WHERE tenant_id = $1 AND collection_id = $4) listed,
              LATERAL (SELECT * FROM journal.seen($2) WHERE id = listed.id ORDER BY number DESC LIMIT 1) latest
         WHERE $3 IN (RESOURCE_KIND_UNSPECIFIED(), kind) AND NOT deleted AND (item_time, latest.id) < ($6, $7) AND (whole OR $4 IS NOT NULL)
         ORDER BY item_time DESC, latest.id DESC LIMIT $8",
        tx.tenant(),
        reader,
        filter.kind as i32,
        filter.collection,
        filter.project,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    Ok(pager.page(rows.into_iter().map(|item| (Cursor::at_time(item.item_time, item.id), item.into_proto()))))
}

pub async fn versions(mut permit: Permit<ReadableItem, Read>, pager: &Pager) -> Result<Page<pb::Version>> {
    let (tx, ReadableItem { member, item }) = permit.parts();
    let rows = sqlx::query_as_unchecked!(
        Seen,
        "SELECT * FROM journal.seen($1) WHERE id = $2 AND number < $3 ORDER BY number DESC LIMIT $4",
        member,
        item.id,
        pager.after_number().unwrap_or(i64::MAX),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    Ok(pager.page(
        rows.into_iter().map(|item| (Cursor::at_number(item.number), item.into_proto().version.unwrap_or_default())),
    ))
}
