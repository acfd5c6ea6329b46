//! Returns an item's text, or streams its file, to a caller who may read it.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::{caller::Principal, stream::Responses},
    input::{ids::ItemId, text},
    store::sql,
};
use tonic::Response;

use crate::{
    Journal,
    access::{
        self, Permit, Read,
        item::{ReadableItem, Selector},
    },
    model::item::is_file,
};

pub async fn get(mut permit: Permit<ReadableItem, Read>) -> Result<pb::GetItemResponse> {
    let (tx, ReadableItem { item, .. }) = permit.parts();
    let text = sql::query_scalar!(
        "SELECT text FROM journal.versions WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        item.version_id
    );
    Ok(pb::GetItemResponse {
        text: text::stored(text.fetch_one(&mut **tx).await?)?,
        item: Some(item.clone().into_proto()),
    })
}

pub async fn open(
    journal: &Journal,
    principal: Principal,
    selector: Selector,
) -> Result<Response<Responses<pb::DownloadItemResponse>>> {
    let permit = access::item::read(&journal.tenants, &principal, selector).await?;
    let tenant = permit.tenant();
    let ReadableItem { member, item } = permit.into_inner();
    if !is_file(item.kind()) {
        return Err(Error::invalid("item", "must be a document or an artifact; GetItem gives any other's text"));
    }
    let files = journal.files.clone();
    let patience = journal.patience.clone();
    let journal = journal.clone();
    let selector =
        if let Selector::Item(..) = selector { Selector::Item(ItemId(item.id), Some(item.number)) } else { selector };
    let confirm = move || {
        let journal = journal.clone();
        let principal = principal.clone();
        async move { access::item::read(&journal.tenants, &principal, selector).await.map(drop) }
    };
    Ok(patience.respond(files.transfers.take(tenant, member)?, confirm, async move |mut out| {
        out.send(pb::DownloadItemResponse { item: Some(item.clone().into_proto()), data: Vec::new() }).await?;
        files.send(tenant, &item, &mut out, |data| pb::DownloadItemResponse { item: None, data }).await
    }))
}
