use custody_proto::journal::v1::{self as pb, get_member_request, member_service_server::MemberService};
use custody_runtime::{
    Error, Reply,
    audit::Action,
    caller::{Authority, Caller},
    ids::{self, MemberId},
    names::Subject,
    paging::Pager,
    store::requests::Attempt,
    text,
};
use tonic::{Request, Response};

use super::{Key, update};
use crate::{Journal, access, lifecycle};

#[tonic::async_trait]
impl MemberService for Journal {
    async fn get_self(&self, request: Request<pb::GetSelfRequest>) -> Reply<pb::GetSelfResponse> {
        let mut permit = access::act(self, &Caller::of(&request)?).await?;
        Ok(Response::new(pb::GetSelfResponse { member: Some(super::get(&mut permit.tx, permit.member).await?) }))
    }

    async fn update_self(&self, request: Request<pb::UpdateSelfRequest>) -> Reply<pb::UpdateSelfResponse> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        let rules = self.rules(&caller.tenant).await?;
        let name = request
            .display_name
            .map(|name| text::line(&self.limits, &rules.authored, "display_name", &name))
            .transpose()?;
        request.display_name = name.as_ref().map(|name| name.as_str().to_owned());
        let attempt = Attempt::new("UpdateSelf", &request.request_id, &request)?;
        let permit = access::act_on_self(self, &caller, Action::MemberAct).await?;
        Ok(Response::new(pb::UpdateSelfResponse { member: Some(update::own(permit, attempt, name).await?) }))
    }

    async fn get_member(&self, request: Request<pb::GetMemberRequest>) -> Reply<pb::GetMemberResponse> {
        let caller = Caller::of(&request)?;
        let key = match request.into_inner().key {
            Some(get_member_request::Key::MemberId(id)) => Key::Id(MemberId::parse("member_id", &id)?),
            Some(get_member_request::Key::Subject(subject)) => Key::Subject(Subject::parse("subject", &subject)?),
            None => return Err(Error::invalid("key", "must be a member_id or a subject").into()),
        };
        let permit = access::administer(self, &caller, Action::MemberRead).await?;
        Ok(Response::new(pb::GetMemberResponse { member: Some(super::inspect(permit, key).await?) }))
    }

    async fn list_members(&self, request: Request<pb::ListMembersRequest>) -> Reply<pb::ListMembersResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let permit = access::administer(self, &caller, Action::MemberRead).await?;
        let query = format!("members {}", permit.member);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (members, next_page_token) = super::list(permit, &pager).await?;
        Ok(Response::new(pb::ListMembersResponse { members, next_page_token }))
    }

    async fn update_member(&self, request: Request<pb::UpdateMemberRequest>) -> Reply<pb::UpdateMemberResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::new("UpdateMember", &request.request_id, &request)?;
        let permit = access::administer_member(self, &caller, &subject).await?;
        let change = update::Change {
            subject,
            administrator: request.administrator,
            suspended: request.suspended,
            usage_viewer: request.usage_viewer,
        };
        let member = update::other(permit, &self.wake, attempt, change).await?;
        Ok(Response::new(pb::UpdateMemberResponse { member: Some(member) }))
    }

    async fn pass_ownership(&self, request: Request<pb::PassOwnershipRequest>) -> Reply<pb::PassOwnershipResponse> {
        let governor = access::govern(self, &Authority::of(&request)?, Action::MemberUpdate).await?;
        let passed = lifecycle::pass(governor, request.into_inner()).await?;
        Ok(Response::new(pb::PassOwnershipResponse { passed_ids: ids::texts(&passed) }))
    }
}
