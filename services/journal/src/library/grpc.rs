use std::collections::HashSet;

use custody_proto::journal::v1::{
    self as pb, ResourceKind, item_selector::By, library_service_server::LibraryService, list_items_request::Within,
};
use custody_runtime::{
    Error, Reply, Result,
    call::{
        caller::{Caller, Principal},
        paging::Pager,
        stream::Responses,
    },
    input::{
        ids::{self, ItemId, ProjectId},
        limits::{Limits, not_negative, within},
        redaction::{Authored, Boundary, Redacted},
        text,
    },
    store::requests::Attempt,
};
use tonic::{Request, Response, Streaming};

use super::{
    download, list, upload,
    write::{self, Content},
};
use crate::{
    Journal,
    access::{
        self,
        item::{ReadableItem, Selector},
        project::InProject,
    },
    model::{item::Seen, wake::Topic},
};

#[tonic::async_trait]
impl LibraryService for Journal {
    type DownloadItemStream = Responses<pb::DownloadItemResponse>;

    async fn create_item(&self, request: Request<pb::CreateItemRequest>) -> Reply<pb::CreateItemResponse> {
        let principal = Principal::member(&request)?;
        let mut request = request.into_inner();
        let kind = request.kind();
        if kind != ResourceKind::Collection && !has_text(kind) {
            return Err(Error::invalid("kind", "must be prompt, agent or collection; UploadItem makes a file").into());
        }
        if !has_text(kind) && !request.text.is_empty() {
            return Err(no_text().into());
        }
        let policy = &self.redactors.current(principal.tenant()).await?.authored;
        let title = title(&self.limits, policy, &mut request.title)?;
        let text = body(&self.limits, policy, &mut request.text)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::item::write_version(&self.tenants, &principal, kind, None).await?;
        let item = write::put(permit, &self.wake, attempt, kind, Some(&title), Some(text)).await?;
        Ok(Response::new(pb::CreateItemResponse { item: Some(item.into_proto()) }))
    }

    async fn update_item(&self, request: Request<pb::UpdateItemRequest>) -> Reply<pb::UpdateItemResponse> {
        let principal = Principal::member(&request)?;
        let mut request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let policy = &self.redactors.current(principal.tenant()).await?.authored;
        let title = request.title.as_mut().map(|given| title(&self.limits, policy, given)).transpose()?;
        let text = request.text.as_mut().map(|given| body(&self.limits, policy, given)).transpose()?;
        let attempt = Attempt::of(&request)?;
        let permit =
            access::item::write_version(&self.tenants, &principal, ResourceKind::Unspecified, Some(id)).await?;
        let kind = permit.item.as_ref().map(Seen::kind).unwrap_or_default();
        if text.is_some() && !has_text(kind) {
            return Err(no_text().into());
        }
        let item = write::put(permit, &self.wake, attempt, kind, title.as_ref(), text).await?;
        Ok(Response::new(pb::UpdateItemResponse { item: Some(item.into_proto()) }))
    }

    async fn upload_item(&self, request: Request<Streaming<pb::UploadItemRequest>>) -> Reply<pb::UploadItemResponse> {
        let item = upload::upload(self, &Principal::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::UploadItemResponse { item: Some(item) }))
    }

    async fn get_item(&self, request: Request<pb::GetItemRequest>) -> Reply<pb::GetItemResponse> {
        let permit =
            access::item::read(&self.tenants, &Principal::of(&request)?, selector(request.into_inner().item)?).await?;
        Ok(Response::new(download::get(permit).await?))
    }

    async fn download_item(&self, request: Request<pb::DownloadItemRequest>) -> Reply<Self::DownloadItemStream> {
        Ok(download::open(self, Principal::of(&request)?, selector(request.into_inner().item)?).await?)
    }

    async fn list_items(&self, request: Request<pb::ListItemsRequest>) -> Reply<pb::ListItemsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let kind = request.kind.try_into().map_err(|_| Error::invalid("kind", "must be one that is known"))?;
        let mut filter = list::Filter { kind, ..Default::default() };
        let (items, next_page_token) = match &request.within {
            None => {
                let mut permit = access::member::read(&self.tenants, &caller).await?;
                let (tx, reader) = permit.parts();
                list::items(tx, reader.member, &filter, &self.limits, &request).await?
            }
            Some(Within::CollectionId(id)) => {
                let selector = Selector::Item(ItemId::parse("collection_id", id)?, None);
                let mut permit = access::item::read(&self.tenants, &Principal::Member(caller), selector).await?;
                let (tx, ReadableItem { member, item }) = permit.parts();
                if item.kind() != ResourceKind::Collection {
                    return Err(Error::invalid("collection_id", "must name a collection").into());
                }
                filter.collection = Some(item.id);
                list::items(tx, *member, &filter, &self.limits, &request).await?
            }
            Some(Within::ProjectId(id)) => {
                let mut permit =
                    access::project::read(&self.tenants, &caller, ProjectId::parse("project_id", id)?).await?;
                let (tx, InProject { member, project }) = permit.parts();
                filter.project = Some(project.id);
                list::items(tx, *member, &filter, &self.limits, &request).await?
            }
        };
        Ok(Response::new(pb::ListItemsResponse { items, next_page_token }))
    }

    async fn list_versions(&self, request: Request<pb::ListVersionsRequest>) -> Reply<pb::ListVersionsResponse> {
        let principal = Principal::member(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let permit = access::item::read(&self.tenants, &principal, Selector::Item(id, None)).await?;
        let pager = Pager::new(&self.limits, &request, &format!("versions {id} {}", permit.member))?;
        let (versions, next_page_token) = list::versions(permit, &pager).await?;
        Ok(Response::new(pb::ListVersionsResponse { versions, next_page_token }))
    }

    async fn update_collection(
        &self,
        request: Request<pb::UpdateCollectionRequest>,
    ) -> Reply<pb::UpdateCollectionResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("collection_id", &request.collection_id)?;
        within(
            "add_ids",
            request.add_ids.len() + request.remove_ids.len(),
            "batch_entries",
            self.limits.batch_entries,
        )?;
        let parse = |field, given: &[String]| given.iter().map(|id| ids::parse(field, id)).collect::<Result<Vec<_>>>();
        let added = parse("add_ids", &request.add_ids)?;
        let removed = parse("remove_ids", &request.remove_ids)?;
        if !HashSet::<_>::from_iter(&added).is_disjoint(&HashSet::from_iter(&removed)) {
            return Err(Error::invalid("remove_ids", "must not name an item that add_ids names").into());
        }
        let attempt = Attempt::of(&request)?;
        write::collect(access::item::collect(&self.tenants, &caller, id, &added).await?, attempt, &added, &removed)
            .await?;
        Ok(Response::new(pb::UpdateCollectionResponse {}))
    }

    async fn delete_item(&self, request: Request<pb::DeleteItemRequest>) -> Reply<pb::DeleteItemResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let attempt = Attempt::of(&request)?;
        access::item::delete(&self.tenants, &caller, id, attempt).await?.once(attempt, write::delete).await?;
        self.wake.announce([Topic::DOCUMENTS]);
        Ok(Response::new(pb::DeleteItemResponse {}))
    }
}

fn has_text(kind: ResourceKind) -> bool {
    matches!(kind, ResourceKind::Prompt | ResourceKind::Agent)
}

fn no_text() -> Error {
    Error::invalid("text", "is only for a prompt or an agent")
}

/// Checks and redacts a title. Like `body`, it writes the result back, so that the request holds what will be stored.
fn title(limits: &Limits, policy: &Boundary<Authored>, given: &mut String) -> Result<Redacted<Authored>> {
    text::name(limits, policy, "title", given).inspect(|title| title.as_str().clone_into(given))
}

fn body(limits: &Limits, policy: &Boundary<Authored>, given: &mut String) -> Result<Content> {
    let text = text::body(policy, "text", given, "instruction_bytes", limits.instruction_bytes)?;
    text.as_str().clone_into(given);
    Ok(Content::of_text(text))
}

fn selector(given: Option<pb::ItemSelector>) -> Result<Selector> {
    let pb::ItemSelector { by, version } = given.unwrap_or_default();
    let version = Some(not_negative("item.version", version)?).filter(|version| *version > 0);
    match (by, version) {
        (Some(By::ItemId(id)), _) => Ok(Selector::Item(ItemId::parse("item.item_id", &id)?, version)),
        (Some(By::LinkKey(key)), None) => Ok(Selector::Link(ids::parse("item.link_key", &key)?)),
        (Some(By::LinkKey(_)), Some(_)) => {
            Err(Error::invalid("item.version", "must be 0 with a link, which has its own"))
        }
        (None, _) => Err(Error::invalid("item", "must have an item_id or a link_key")),
    }
}
