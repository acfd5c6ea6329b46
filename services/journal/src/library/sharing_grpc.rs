use custody_proto::journal::v1::{self as pb, sharing_service_server::SharingService};
use custody_runtime::{
    Reply,
    call::{caller::Caller, paging::Pager},
    input::{
        ids::{self, ItemId},
        limits::not_negative,
    },
    record::audit::{Action, Resource},
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{
    link,
    share::{self, Grantee},
};
use crate::{
    Journal,
    access::{self, Tried},
};

#[tonic::async_trait]
impl SharingService for Journal {
    async fn share_item(&self, request: Request<pb::ShareItemRequest>) -> Reply<pb::ShareItemResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let grantee = Grantee::parse(request.grantee.as_ref())?;
        let attempt = Attempt::of(&request)?;
        let action = grantee.share_action();
        let permit = access::item::write(&self.tenants, &caller, id, action).await?;
        let tried = Tried::ByMember(&caller, action, Resource::Item(id));
        let shared = share::share(permit, attempt, &grantee, request.with_earlier_versions);
        let (id, first_version) = tried.decide(&self.tenants, shared).await?;
        let share = pb::Share { id: id.to_string(), grantee: request.grantee, first_version };
        Ok(Response::new(pb::ShareItemResponse { share: Some(share) }))
    }

    async fn unshare_item(&self, request: Request<pb::UnshareItemRequest>) -> Reply<pb::UnshareItemResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let grantee = Grantee::parse(request.grantee.as_ref())?;
        let attempt = Attempt::of(&request)?;
        let permit = match grantee {
            Grantee::Corpus => access::item::curate(&self.tenants, &caller, id).await?,
            _ => access::item::unshare(&self.tenants, &caller, id).await?,
        };
        let made = permit.once(attempt, async |tx, item| share::unshare(tx, item, &grantee).await).await?;
        Ok(Response::new(pb::UnshareItemResponse { share_id: ids::text_or_empty(made.ids.first().copied()) }))
    }

    async fn list_shares(&self, request: Request<pb::ListSharesRequest>) -> Reply<pb::ListSharesResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let pager = Pager::new(&self.limits, &request, &format!("shares {id}"))?;
        let (shares, next_page_token) =
            share::list(access::item::read_own(&self.tenants, &caller, id).await?, &pager).await?;
        Ok(Response::new(pb::ListSharesResponse { shares, next_page_token }))
    }

    async fn publish_link(&self, request: Request<pb::PublishLinkRequest>) -> Reply<pb::PublishLinkResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let version = Some(not_negative("version", request.version)?).filter(|version| *version > 0);
        let attempt = Attempt::of(&request)?;
        let link = link::publish(
            access::item::write(&self.tenants, &caller, id, Action::LinkPublish).await?,
            attempt,
            version,
        )
        .await?;
        Ok(Response::new(pb::PublishLinkResponse { link: Some(link) }))
    }

    async fn revoke_link(&self, request: Request<pb::RevokeLinkRequest>) -> Reply<pb::RevokeLinkResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let link = ids::parse("link_id", &request.link_id)?;
        let attempt = Attempt::of(&request)?;
        let revoked =
            link::revoke(access::item::write(&self.tenants, &caller, id, Action::LinkRevoke).await?, attempt, link)
                .await?;
        Ok(Response::new(pb::RevokeLinkResponse { revoked }))
    }

    async fn list_links(&self, request: Request<pb::ListLinksRequest>) -> Reply<pb::ListLinksResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ItemId::parse("item_id", &request.item_id)?;
        let pager = Pager::new(&self.limits, &request, &format!("links {id}"))?;
        let (links, next_page_token) =
            link::list(access::item::read_own(&self.tenants, &caller, id).await?, &pager).await?;
        Ok(Response::new(pb::ListLinksResponse { links, next_page_token }))
    }
}
