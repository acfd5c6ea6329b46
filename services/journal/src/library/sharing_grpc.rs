use custody_proto::journal::v1::{self as pb, sharing_service_server::SharingService};
use custody_runtime::{
    Reply,
    audit::{Action, Resource},
    caller::Caller,
    ids::{self, ItemId},
    limits::not_negative,
    paging::Pager,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{
    link,
    share::{self, Grantee},
};
use crate::{
    Journal,
    access::{Tried, item},
};

#[tonic::async_trait]
impl SharingService for Journal {
    async fn share_item(&self, request: Request<pb::ShareItemRequest>) -> Reply<pb::ShareItemResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, grantee) = (ItemId::parse("item_id", &request.item_id)?, Grantee::parse(request.grantee.as_ref())?);
        let (attempt, [action, _]) = (Attempt::new("ShareItem", &request.request_id, &request)?, grantee.actions());
        let permit = item::change(self, &caller, id, action).await?;
        let tried = Tried::ByMember(&caller, action, Resource::Item(id));
        let shared = share::share(permit, attempt, &grantee, request.with_earlier_versions);
        let (id, first_version) = tried.decide(self, shared).await?;
        let share = pb::Share { id: id.to_string(), grantee: request.grantee, first_version };
        Ok(Response::new(pb::ShareItemResponse { share: Some(share) }))
    }

    async fn unshare_item(&self, request: Request<pb::UnshareItemRequest>) -> Reply<pb::UnshareItemResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, grantee) = (ItemId::parse("item_id", &request.item_id)?, Grantee::parse(request.grantee.as_ref())?);
        let (attempt, [_, action]) = (Attempt::new("UnshareItem", &request.request_id, &request)?, grantee.actions());
        let (tx, member) = match grantee {
            Grantee::Corpus => item::curate(self, &caller, id, action).await?,
            _ => item::change(self, &caller, id, action).await.map(|permit| (permit.tx, permit.member))?,
        };
        let ended = share::unshare(tx, member, id, attempt, &grantee).await?;
        Ok(Response::new(pb::UnshareItemResponse { share_id: ids::text_or_empty(ended) }))
    }

    async fn list_shares(&self, request: Request<pb::ListSharesRequest>) -> Reply<pb::ListSharesResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ItemId::parse("item_id", &request.item_id)?;
        let pager = Pager::new(&self.limits, &format!("shares {id}"), request.page_size, &request.page_token)?;
        let (shares, next_page_token) =
            share::list(item::change(self, &caller, id, Action::ItemRead).await?, &pager).await?;
        Ok(Response::new(pb::ListSharesResponse { shares, next_page_token }))
    }

    async fn publish_link(&self, request: Request<pb::PublishLinkRequest>) -> Reply<pb::PublishLinkResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ItemId::parse("item_id", &request.item_id)?;
        let version = Some(not_negative("version", request.version)?).filter(|version| *version > 0);
        let attempt = Attempt::new("PublishLink", &request.request_id, &request)?;
        let link = link::publish(item::change(self, &caller, id, Action::LinkPublish).await?, attempt, version).await?;
        Ok(Response::new(pb::PublishLinkResponse { link: Some(link) }))
    }

    async fn revoke_link(&self, request: Request<pb::RevokeLinkRequest>) -> Reply<pb::RevokeLinkResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (id, link) = (ItemId::parse("item_id", &request.item_id)?, ids::parse("link_id", &request.link_id)?);
        let attempt = Attempt::new("RevokeLink", &request.request_id, &request)?;
        let revoked = link::revoke(item::change(self, &caller, id, Action::LinkRevoke).await?, attempt, link).await?;
        Ok(Response::new(pb::RevokeLinkResponse { revoked }))
    }

    async fn list_links(&self, request: Request<pb::ListLinksRequest>) -> Reply<pb::ListLinksResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let id = ItemId::parse("item_id", &request.item_id)?;
        let pager = Pager::new(&self.limits, &format!("links {id}"), request.page_size, &request.page_token)?;
        let (links, next_page_token) =
            link::list(item::change(self, &caller, id, Action::ItemRead).await?, &pager).await?;
        Ok(Response::new(pb::ListLinksResponse { links, next_page_token }))
    }
}
