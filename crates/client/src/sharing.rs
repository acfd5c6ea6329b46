//! An owner's calls about who else reads an item.

use custody_proto::journal::v1::{self as pb, grantee::Who, sharing_service_client::SharingServiceClient};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// Shares and links.
impl Member {
    /// The journal's generated `SharingService`.
    pub fn sharing(&self) -> SharingServiceClient<MemberChannel> {
        SharingServiceClient::new(self.on(&self.client.journal))
    }

    /// Lets a member, a project or the whole tenant read the current version and later ones.
    pub async fn share_item(&self, id: &str, who: Who) -> Result<pb::Share> {
        self.share(id, who, false).await
    }

    /// Lets a member, a project or the whole tenant read every version, including the earlier ones.
    pub async fn share_item_with_earlier_versions(&self, id: &str, who: Who) -> Result<pb::Share> {
        self.share(id, who, true).await
    }

    async fn share(&self, id: &str, who: Who, with_earlier_versions: bool) -> Result<pb::Share> {
        let request = pb::ShareItemRequest {
            with_earlier_versions,
            request_id: request_id(),
            item_id: id.to_owned(),
            grantee: Some(pb::Grantee { who: Some(who) }),
        };
        Ok(call!(self.sharing().share_item(request)).await?.share.unwrap_or_default())
    }

    /// Ends a share, and says whether there was one.
    pub async fn unshare_item(&self, id: &str, who: Who) -> Result<bool> {
        let request = pb::UnshareItemRequest {
            request_id: request_id(),
            item_id: id.to_owned(),
            grantee: Some(pb::Grantee { who: Some(who) }),
        };
        Ok(!call!(self.sharing().unshare_item(request)).await?.share_id.is_empty())
    }

    /// An item's shares.
    pub fn list_shares(&self, id: &str) -> Items<pb::Share> {
        let request = pb::ListSharesRequest { item_id: id.to_owned(), page_size: PAGE_SIZE, ..Default::default() };
        list!(self.sharing().list_shares(request).shares)
    }

    /// Publishes a link to a version of an artifact, or to its latest if `version` is 0. Any of the tenant's members
    /// who has the link's key can read it.
    pub async fn publish_link(&self, id: &str, version: i64) -> Result<pb::Link> {
        let request = pb::PublishLinkRequest { request_id: request_id(), item_id: id.to_owned(), version };
        Ok(call!(self.sharing().publish_link(request)).await?.link.unwrap_or_default())
    }

    /// Ends a link for good, and says whether there was one.
    pub async fn revoke_link(&self, id: &str, link_id: &str) -> Result<bool> {
        let request =
            pb::RevokeLinkRequest { request_id: request_id(), item_id: id.to_owned(), link_id: link_id.to_owned() };
        Ok(call!(self.sharing().revoke_link(request)).await?.revoked)
    }

    /// An artifact's links, latest first.
    pub fn list_links(&self, id: &str) -> Items<pb::Link> {
        let request = pb::ListLinksRequest { item_id: id.to_owned(), page_size: PAGE_SIZE, ..Default::default() };
        list!(self.sharing().list_links(request).links)
    }
}
