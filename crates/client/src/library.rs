//! A member's calls about the items of the Library.

use custody_proto::journal::v1::{
    self as pb, library_service_client::LibraryServiceClient, list_items_request::Within,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// The Library.
impl Member {
    /// The journal's generated `LibraryService`.
    pub fn library(&self) -> LibraryServiceClient<MemberChannel> {
        LibraryServiceClient::new(self.on(&self.client.journal))
    }

    /// Creates a prompt, an agent or a collection. A collection has no text.
    pub async fn create_item(&self, kind: pb::ResourceKind, title: &str, text: &str) -> Result<pb::Item> {
        let request = pb::CreateItemRequest {
            request_id: request_id(),
            kind: kind.into(),
            title: title.to_owned(),
            text: text.to_owned(),
        };
        Ok(call!(self.library().create_item(request)).await?.item.unwrap_or_default())
    }

    /// Changes the title, or gives a prompt or an agent a new version. The caller must be the owner.
    pub async fn update_item(&self, id: &str, title: Option<&str>, text: Option<&str>) -> Result<pb::Item> {
        let request = pb::UpdateItemRequest {
            request_id: request_id(),
            item_id: id.to_owned(),
            title: title.map(str::to_owned),
            text: text.map(str::to_owned),
        };
        Ok(call!(self.library().update_item(request)).await?.item.unwrap_or_default())
    }

    /// An item, with its text if it is a prompt or an agent. An id alone chooses the latest version.
    pub async fn get_item(&self, item: impl Into<pb::ItemSelector>) -> Result<pb::GetItemResponse> {
        call!(self.library().get_item(pb::GetItemRequest { item: Some(item.into()) })).await
    }

    /// Lists the items that the caller owns or has been given, latest first. `kind` limits them to one kind, and
    /// `within` to a collection or a project.
    pub fn list_items(&self, kind: Option<pb::ResourceKind>, within: Option<Within>) -> Items<pb::Item> {
        let request = pb::ListItemsRequest {
            kind: kind.unwrap_or_default().into(),
            within,
            page_size: PAGE_SIZE,
            ..Default::default()
        };
        list!(self.library().list_items(request).items)
    }

    /// The versions that the caller may read, latest first.
    pub fn list_versions(&self, id: &str) -> Items<pb::Version> {
        let request = pb::ListVersionsRequest { item_id: id.to_owned(), page_size: PAGE_SIZE, ..Default::default() };
        list!(self.library().list_versions(request).versions)
    }

    /// Adds items to a collection, and removes items from it. The caller must be the collection's owner.
    pub async fn update_collection(&self, id: &str, add_ids: Vec<String>, remove_ids: Vec<String>) -> Result<()> {
        let request =
            pb::UpdateCollectionRequest { request_id: request_id(), collection_id: id.to_owned(), add_ids, remove_ids };
        call!(self.library().update_collection(request)).await.map(drop)
    }

    /// Takes an item out of the Library and out of search at once. The caller must be the owner.
    pub async fn delete_item(&self, id: &str) -> Result<()> {
        let request = pb::DeleteItemRequest { request_id: request_id(), item_id: id.to_owned() };
        call!(self.library().delete_item(request)).await.map(drop)
    }
}
