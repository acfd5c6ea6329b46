//! An item's content, for a caller who may read it.

use custody_proto::journal::v1 as pb;
use custody_runtime::{Error, Result, caller::Principal, ids::ItemId, stream::Responses, text};
use tonic::Response;

use crate::{
    Journal,
    access::item::{self, ItemPermit, Selector},
};

pub async fn get(ItemPermit { mut tx, item, .. }: ItemPermit) -> Result<pb::GetItemResponse> {
    let text = sqlx::query_scalar!(
        "SELECT text FROM journal.versions WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        item.version_id
    );
    Ok(pb::GetItemResponse { text: text::stored(text.fetch_one(&mut *tx).await?)?, item: Some(item.into_proto()) })
}

pub async fn open(
    journal: &Journal,
    principal: Principal,
    selector: Selector,
) -> Result<Response<Responses<pb::DownloadItemResponse>>> {
    let ItemPermit { tx, member, item } = item::read(journal, &principal, selector).await?;
    if !super::is_file(item.kind()) {
        return Err(Error::invalid("item", "must be a document or an artifact; GetItem gives any other's text"));
    }
    let (tenant, files, journal) = (tx.tenant(), journal.files.clone(), journal.clone());
    let selector =
        if let Selector::Item(..) = selector { Selector::Item(ItemId(item.id), Some(item.number)) } else { selector };
    let confirm = move || {
        let (journal, principal) = (journal.clone(), principal.clone());
        async move { item::read(&journal, &principal, selector).await.map(drop) }
    };
    Ok(files.patience.clone().respond(files.transfers.take(tenant, member)?, confirm, async move |mut out| {
        out.send(pb::DownloadItemResponse { item: Some(item.clone().into_proto()), data: Vec::new() }).await?;
        files.send(tenant, &item, &mut out, |data| pb::DownloadItemResponse { item: None, data }).await
    }))
}
