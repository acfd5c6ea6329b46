use custody_tests::*;
use futures::{StreamExt, TryStreamExt, stream};
use prost_reflect::MethodDescriptor;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};

use super::{
    cases::{Ask, Case, Expect, cases},
    docket::Docket,
    scene::{Scene, start, url},
};

const ROLES: [&str; 8] =
    ["gateway", "worker", "operator", "journal", "retrieval", "sandbox-snapshot", "audit", "credential-broker"];

/// The RPCs that give a worker its claim, and so take none.
const CLAIMING: [&str; 2] = ["ClaimRun", "ClaimNextRun"];

#[tokio::test]
async fn every_rpc_refuses_no_certificate_a_wrong_role_a_wrong_tenant_and_a_wrong_member() -> Result<()> {
    let (fleet, other, methods) = start().await?;
    assert!(methods.len() > 30);
    walk(methods, async |method| Scene::new(&fleet, method).await?.run(&other).await).await
}

#[tokio::test]
async fn every_rpc_that_takes_a_claim_refuses_one_that_is_another_workers_another_tenants_or_over() -> Result<()> {
    let (fleet, other, mut methods) = start().await?;
    let table = cases(&Ask::default());
    methods.retain(|method| table.iter().any(|case| case.rpc == method.name() && case.roles.contains(&"worker")));
    assert!(methods.len() > 20);
    walk(methods, async |method| Scene::new(&fleet, method).await?.run_as_worker(&other).await).await
}

/// Runs `step` for each RPC, several at a time, since each has its own tenant. The RPCs that take any tenant's work run
/// last, and alone.
async fn walk(methods: Vec<MethodDescriptor>, step: impl AsyncFn(MethodDescriptor) -> Result<()>) -> Result<()> {
    let takes_work =
        |method: &MethodDescriptor| ["ClaimNextRun", "PullIndexWork", "PullParcel"].contains(&method.name());
    let (alone, together): (Vec<_>, Vec<_>) = methods.into_iter().partition(takes_work);
    for (methods, at_once) in [(together, 4), (alone, 1)] {
        stream::iter(methods).map(|method| step(method)).buffer_unordered(at_once).try_collect::<()>().await?;
    }
    Ok(())
}

impl Scene<'_> {
    async fn run_as_worker(&self, other: &Tenant) -> Result<()> {
        let name = self.method.name();
        let before = self.state().await?;
        let right = Ask {
            token: Some(self.right.claim.clone()).filter(|token| !token.is_empty()).or(Some("needless".into())),
            ..self.right.clone()
        };
        let elsewhere = Ask { tenant: other.name.clone(), ..right.clone() };
        let mut trials = vec![
            ("worker", &self.right, Reason::CallerNotNamed),
            ("confined-worker", &right, Reason::TenantNotAllowed),
        ];
        if !CLAIMING.contains(&name) {
            let thieves = [("another-worker", &right), ("gateway", &right), ("worker", &elsewhere)];
            trials.extend(thieves.map(|(identity, ask)| (identity, ask, Reason::ClaimInvalid)));
        }
        for (identity, ask, reason) in trials {
            assert_eq!(self.call(identity, ask).await?.reason(), reason, "{name} by {identity}");
        }
        assert_eq!(self.state().await?, before, "{name}: a wrong caller changed something");

        self.call("worker", &right).await?.unwrap_or_else(|status| panic!("{name} by a worker: {status}"));
        if !CLAIMING.contains(&name) {
            self.fleet.lapse(&right.run_id).await?;
            assert_eq!(self.call("worker", &right).await?.reason(), Reason::ClaimLost, "{name}");
        }
        Ok(())
    }

    async fn run(&self, other: &Tenant) -> Result<()> {
        let name = self.method.name();
        let right = &self.right;
        let before = self.state().await?;
        let Case { roles, wrong_tenant, wrong_member, .. } = self.case(right);

        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(std::fs::read(self.fleet.config("gateway").ca)?));
        let anonymous = Channel::from_shared(url(self.fleet, &self.method)?)?.tls_config(tls)?.connect_lazy();
        assert_eq!(self.send(anonymous, right).await.refusal().reason(), None, "{name} must fail in the handshake");

        for role in ROLES.into_iter().filter(|role| !roles.contains(role)) {
            assert_eq!(self.call(role, right).await?.reason(), Reason::RoleNotAdmitted, "{name} by {role}");
        }

        // `run_as_worker` has the rest.
        let roles = Vec::from_iter(roles.iter().copied().filter(|role| *role != "worker"));
        if roles.is_empty() {
            return Ok(());
        }
        if matches!(wrong_member, Expect::NeedsClaim) {
            assert_eq!(self.call("gateway", right).await?.reason(), Reason::CallerNotNamed, "{name}");
            return Ok(());
        }

        let mut lacking = Vec::new();
        let mut trials = vec![
            (
                roles[0].to_owned(),
                Ask { tenant: other.name.clone(), tenant_id: other.id.clone(), ..right.clone() },
                wrong_tenant,
            ),
            (roles[0].to_owned(), Ask { subject: "stranger".into(), ..right.clone() }, wrong_member.clone()),
        ];
        for role in roles.iter().filter(|role| matches!(**role, "gateway" | "operator")) {
            let lists = name == "ListTenants";
            let expect = if lists { Expect::Lacks("local".into()) } else { Expect::Refused(Reason::TenantNotAllowed) };
            trials.push((format!("confined-{role}"), right.clone(), expect));
        }
        if !matches!(wrong_member, Expect::NotApplicable(_)) {
            self.home.set_suspended("barred", true).await?;
            let barred = Ask { subject: "barred".into(), ..right.clone() };
            trials.push((roles[0].to_owned(), barred, Expect::Refused(Reason::MemberSuspended)));
        }
        for (identity, ask, expect) in trials {
            match expect {
                Expect::Refused(reason) => {
                    let answer = self.call(&identity, &ask).await?;
                    assert!(answer.is_err(), "{name} was allowed to {} of {}", ask.subject, ask.tenant);
                    assert_eq!(answer.reason(), reason, "{name}");
                }
                Expect::Lacks(text) => {
                    assert!(!self.call(&identity, &ask).await??.contains(&text), "{name} as {}", ask.subject);
                    lacking.push(text);
                }
                Expect::Harmless => drop(self.call(&identity, &ask).await??),
                Expect::NeedsClaim => unreachable!("{name} is either for members or not"),
                Expect::NotApplicable(why) => {
                    assert!(roles != ["gateway"], "{name} names a member, so it is not true that {why}")
                }
            }
        }
        assert_eq!(self.state().await?, before, "{name}: a wrong caller changed something");

        for (at, role) in roles.into_iter().enumerate() {
            let is_used_up = at > 0 && ["UpdateRetentionPolicy", "ReleaseHold", "ApproveOrder"].contains(&name);
            let right = if is_used_up { &self.with_docket().await? } else { right };
            let right = if at > 0 && name == "DeleteApplication" { &self.with_application().await? } else { right };
            if ["ReleaseHold", "PassOwnership"].contains(&name) && role == "gateway" {
                assert_eq!(self.call(role, right).await?.reason(), Reason::SecondAdministratorRequired);
                continue;
            }
            let response = self.call(role, right).await?.unwrap_or_else(|status| panic!("{name} by {role}: {status}"));
            assert!(lacking.iter().all(|text| response.contains(text)), "{name} shows the right caller nothing either");
        }
        Ok(())
    }

    async fn state(&self) -> Result<String> {
        let owner = self.home.admin();
        let chat = &self.right.chat;
        let participants: Vec<_> = owner.list_participants(chat).try_collect().await?;
        let workspace = owner.workspace(chat).get().await?;
        let runs: Vec<_> = owner.list_runs(None).try_collect().await?;
        let tasks: Vec<_> = owner.list_tasks().try_collect().await?;
        let unread: Vec<_> = owner.list_notifications(true).try_collect().await?;
        let searches: Vec<_> = owner.list_public_searches().try_collect().await?;
        let conversation = owner.get_conversation(chat).await?;
        let member = owner.get_self().await?;
        let mut state = format!("{:?}", (conversation, participants, member, workspace, runs, tasks, unread, searches));
        state += &format!("{:?}", owner.get_redaction_policy().await?);
        if self.api.is_some() {
            let sources: Vec<_> = owner.list_sources().try_collect().await?;
            let operations: Vec<_> = owner.list_operations(&self.right.outside.source.id).try_collect().await?;
            let credentials: Vec<_> = owner.list_credentials().try_collect().await?;
            let bindings: Vec<_> = owner.list_bindings().try_collect().await?;
            let receipts: Vec<_> = owner.list_receipts(None).try_collect().await?;
            state += &format!("{:?}", (sources, operations, credentials, bindings, receipts));
            state += &format!("{:?}", owner.applications().list().try_collect::<Vec<_>>().await?);
        }
        if !self.right.shelf.project.is_empty() {
            state += &self.right.shelf.state(&owner).await?;
        }
        if self.is_governance() {
            state += &Docket::state(&self.home).await?;
        }
        if !self.right.notebook.project.is_empty() {
            state += &self.right.notebook.state(&owner).await?;
        }
        if !self.right.logbook.project.is_empty() {
            state += &self.right.logbook.state(&owner, chat).await?;
        }
        if !self.right.pocket.fork.is_empty() {
            state += &self.right.pocket.state(&owner, chat).await?;
        }
        Ok(state)
    }
}
