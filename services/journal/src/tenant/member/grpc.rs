use custody_proto::journal::v1::{self as pb, get_member_request, member_service_server::MemberService};
use custody_runtime::{
    Error, Reply,
    call::{
        caller::{Authority, Caller},
        paging::Pager,
    },
    input::{
        ids::{self, MemberId},
        names::Subject,
        text,
    },
    record::audit::Action,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{Key, update};
use crate::{Journal, access, model::member, tenant::passing};

#[tonic::async_trait]
impl MemberService for Journal {
    async fn get_self(&self, request: Request<pb::GetSelfRequest>) -> Reply<pb::GetSelfResponse> {
        let mut permit = access::member::read(&self.tenants, &Caller::of(&request)?).await?;
        let (tx, own) = permit.parts();
        Ok(Response::new(pb::GetSelfResponse { member: Some(member::get(tx, own.member).await?) }))
    }

    async fn update_self(&self, request: Request<pb::UpdateSelfRequest>) -> Reply<pb::UpdateSelfResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let redactor = self.redactors.current(&caller.tenant).await?;
        let name = request
            .display_name
            .take()
            .map(|name| text::line(&self.limits, &redactor.authored, "display_name", &name))
            .transpose()?;
        request.display_name = name.as_ref().map(|name| name.as_str().to_owned());
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write(&self.tenants, &caller, Action::MemberAct).await?;
        Ok(Response::new(pb::UpdateSelfResponse { member: Some(update::own(permit, attempt, name).await?) }))
    }

    async fn get_member(&self, request: Request<pb::GetMemberRequest>) -> Reply<pb::GetMemberResponse> {
        let caller = Caller::of(&request)?;
        let key = match request.into_inner().key {
            Some(get_member_request::Key::MemberId(id)) => Key::Id(MemberId::parse("member_id", &id)?),
            Some(get_member_request::Key::Subject(subject)) => Key::Subject(Subject::parse("subject", &subject)?),
            None => return Err(Error::invalid("key", "must be a member_id or a subject").into()),
        };
        let permit = access::member::read_as_administrator(&self.tenants, &caller, Action::MemberRead).await?;
        Ok(Response::new(pb::GetMemberResponse { member: Some(super::inspect(permit, &self.db, key).await?) }))
    }

    async fn list_members(&self, request: Request<pb::ListMembersRequest>) -> Reply<pb::ListMembersResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let permit = access::member::read_as_administrator(&self.tenants, &caller, Action::MemberRead).await?;
        let query = format!("members {}", permit.member);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (members, next_page_token) = super::list(permit, &self.db, &pager).await?;
        Ok(Response::new(pb::ListMembersResponse { members, next_page_token }))
    }

    async fn update_member(&self, request: Request<pb::UpdateMemberRequest>) -> Reply<pb::UpdateMemberResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let subject = Subject::parse("subject", &request.subject)?;
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write_member(&self.tenants, &caller, subject).await?;
        let change = update::Change {
            administrator: request.administrator,
            suspended: request.suspended,
            usage_viewer: request.usage_viewer,
        };
        let member = update::other(permit, &self.wake, attempt, change).await?;
        Ok(Response::new(pb::UpdateMemberResponse { member: Some(member) }))
    }

    async fn pass_ownership(&self, request: Request<pb::PassOwnershipRequest>) -> Reply<pb::PassOwnershipResponse> {
        let permit = access::governor::write(&self.tenants, &Authority::of(&request)?, Action::MemberUpdate).await?;
        let passed = passing::pass(permit, request.into_inner()).await?;
        Ok(Response::new(pb::PassOwnershipResponse { passed_ids: ids::texts(&passed) }))
    }
}
