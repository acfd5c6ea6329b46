use custody_local_fleet::Workload;
use custody_tests::{save::*, *};
use futures::TryStreamExt;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use tonic::{
    Status,
    transport::{Certificate, Channel, ClientTlsConfig},
};

use super::{
    cases::{Ask, Case, Expect, WORDS, cases},
    docket::{self, Docket},
    logbook::{self, Logbook},
    notes::{self, Notebook},
    shelf::{self, Shelf},
};

const ROLES: [&str; 8] =
    ["gateway", "worker", "operator", "journal", "retrieval", "sandbox-snapshot", "audit", "credential-broker"];

/// The RPCs that give a worker its claim, and so take none.
const CLAIMING: [&str; 2] = ["ClaimRun", "ClaimNextRun"];

/// With a second tenant, `other`.
async fn start() -> Result<(Fleet, Tenant, Vec<MethodDescriptor>)> {
    let confined =
        ["gateway", "worker", "operator"].map(|role| Workload::new(&format!("confined-{role}"), role, &["other"]));
    let workloads = confined.into_iter().chain([Workload::new("another-worker", "worker", &["*"])]).collect();
    let fleet = Fleet::with(|options| (options.workloads, options.vault) = (workloads, true)).await?;
    let other = fleet.tenant_named("other").await?;
    let pool = DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    // Every service serves the common package, which inventory.rs walks.
    let services = pool.services().filter(|service| service.package_name() != "custody.common.v1");
    Ok((fleet, other, services.flat_map(|service| service.methods().collect::<Vec<_>>()).collect()))
}

#[tokio::test]
async fn every_rpc_refuses_no_certificate_a_wrong_role_a_wrong_tenant_and_a_wrong_member() -> Result<()> {
    let (fleet, other, methods) = start().await?;
    assert!(methods.len() > 30);
    for method in methods {
        Walk::new(&fleet, method).await?.run(&other).await?;
    }
    Ok(())
}

#[tokio::test]
async fn every_rpc_that_takes_a_claim_refuses_one_that_is_another_workers_another_tenants_or_over() -> Result<()> {
    let (fleet, other, mut methods) = start().await?;
    let table = cases(&Ask::default());
    methods.retain(|method| table.iter().any(|case| case.rpc == method.name() && case.roles.contains(&"worker")));
    assert!(methods.len() > 20);
    for method in methods {
        Walk::new(&fleet, method).await?.run_as_worker(&other).await?;
    }
    Ok(())
}

struct Walk<'a> {
    fleet: &'a Fleet,
    method: MethodDescriptor,
    home: Tenant,
    right: Ask,
    /// For the broker's RPCs.
    api: Option<api::Api>,
}

impl<'a> Walk<'a> {
    async fn new(fleet: &'a Fleet, method: MethodDescriptor) -> Result<Self> {
        let home = fleet.new_tenant().await?;
        let owner = home.admin();
        let chat = owner.chat_with("guest", Role::Viewer, &[WORDS]).await?;
        owner.searchable(&chat).await?;
        let (entry_id, owner_id) = (owner.read(&chat).await?.remove(0).id, owner.get_self().await?.id);
        let subject = if method.name() == "LeaveConversation" { "guest" } else { "admin" }.into();
        let mut snapshot_id = String::new();
        if method.full_name().starts_with("custody.sandbox_snapshot.") {
            let save = Save::begin(&owner, &chat, "").await?;
            save.upload(vec![chunk(WORDS.as_bytes())], vec![folder(""), file("file", WORDS.as_bytes())]);
            snapshot_id = save.finish().await?.id;
        }
        let (tenant, tenant_id) = (home.name.clone(), home.id.clone());
        let right = Ask { tenant, tenant_id, subject, chat, entry_id, owner_id, snapshot_id, ..Default::default() };
        let mut walk = Self { fleet, method, home, right, api: None };
        let allowances = if walk.method.full_name().starts_with("custody.credential_broker.") {
            walk.add_outside().await?
        } else if shelf::cases(&walk.right).iter().any(|case| case.rpc == walk.method.name()) {
            walk.add_shelf().await?
        } else if notes::cases(&walk.right).iter().any(|case| case.rpc == walk.method.name()) {
            walk.right.notebook = Notebook::fill(&walk.home, &owner, &walk.right.chat).await?;
            vec![run::allow(run::Kind::Memories, &walk.right.notebook.project, &[run::Read, run::Write])]
        } else if logbook::cases(&walk.right).iter().any(|case| case.rpc == walk.method.name()) {
            let project = owner.create_project("Launch").await?.id;
            owner.add_project_member(&project, "guest").await?;
            walk.right.logbook = Logbook::fill(&owner, &project, &walk.right.chat).await?;
            vec![run::allow(run::Kind::Memories, &project, &[run::Read, run::Write])]
        } else {
            Vec::new()
        };
        walk.add_runs(allowances).await?;
        walk.right = walk.with_docket().await?;
        Ok(walk)
    }

    fn is_governance(&self) -> bool {
        docket::cases(&self.right).iter().any(|case| case.rpc == self.method.name())
    }

    /// With a new one, since a call that succeeds can use it up.
    async fn with_docket(&self) -> Result<Ask> {
        let docket =
            if self.is_governance() { Docket::fill(&self.home, &self.right.chat).await? } else { Docket::default() };
        Ok(Ask { docket, ..self.right.clone() })
    }

    /// Returns what a claim needs in order to use it all.
    async fn add_outside(&mut self) -> Result<Vec<pb::Allowance>> {
        let (owner, api, outside) =
            (self.home.admin(), self.api.insert(api::Api::start(self.fleet).await?), &mut self.right.outside);
        let (source, operations) = desk::approve_all(&self.home, api.source()).await?;
        (outside.source, outside.operation) = (source, operations["getItem"].clone());
        outside.credential = desk::remember(&owner, &[&outside.operation], desk::bearer("a token")).await?;
        outside.binding = self.home.operator.put_binding(&self.home.name, api.binding("model"), None).await?;
        outside.reserved[0] = owner.reserve_call(desk::request(&outside.operation, None)).await?;
        let waiting = owner.reserve_call(desk::request(&operations["createItem"], desk::ONCE)).await?;
        outside.receipt_id = desk::receipt_id(&waiting);
        if self.method.name() == "SettleReceipt" {
            self.fleet
                .sql(&format!("UPDATE credential_broker.receipts SET status = 6 WHERE id = '{}'", outside.receipt_id))
                .await?;
        }
        let operation = run::allow(run::Kind::Operation, &outside.operation.id, &[run::Read]);
        let binding = run::allow(run::Kind::ModelBinding, &outside.binding.id, &[run::Invoke]);
        Ok(vec![pb::Allowance { credential_id: outside.credential.id.clone(), ..operation }, binding])
    }

    /// As `add_outside`, for the Library.
    async fn add_shelf(&mut self) -> Result<Vec<pb::Allowance>> {
        let (owner, ask) = (self.home.admin(), &mut self.right);
        owner.unshare_conversation(&ask.chat, "guest").await?;
        owner
            .update_member(pb::UpdateMemberRequest {
                subject: "admin".into(),
                usage_viewer: Some(true),
                ..Default::default()
            })
            .await?;
        ask.shelf = Shelf::fill(&owner, &ask.chat).await?;
        ask.shelf.version_id = self
            .fleet
            .select(&format!("SELECT id FROM journal.versions WHERE item_id = '{}'", ask.shelf.document.id))
            .await?
            .remove(0);
        Ok(vec![run::allow(run::Kind::Artifact, &ask.shelf.artifact.id, &[run::Write])])
    }

    /// A task that has run, an approved search, and a turn that has gone as far as this RPC needs.
    async fn add_runs(&mut self, mut allowances: Vec<pb::Allowance>) -> Result<()> {
        let (owner, ask, name) = (self.home.admin(), &mut self.right, self.method.name());
        ask.task_id = owner.create_task(run::task(&ask.chat)).await?.id;
        let run_id = owner.run_task(&ask.task_id).await?.run_id;
        owner.claim_run(&run_id, run::LEASE).await?.complete(Default::default()).await?;
        ask.notification_id = owner.list_notifications(true).try_next().await?.unwrap().id;
        owner.approve_public_search(&ask.chat, &[]).await?;
        if name == "StartTurn" {
            return Ok(());
        }
        allowances.push(run::allow(run::Kind::Workspace, &ask.chat, &[run::Read, run::Write]));
        ask.run_id = owner.start_turn(run::turn(&ask.chat, &allowances)).await?.id;
        if name != "ClaimRun" {
            let claim = self.fleet.client("worker")?.worker().claim_run(&ask.tenant, &ask.run_id, run::LEASE).await?;
            claim.record_steps(vec![run::step([run::pointer(&ask.chat, &owner.read(&ask.chat).await?[0])])]).await?;
            ask.claim = run::token(&claim);
            if self.api.is_some() {
                let request = desk::request(&ask.outside.operation, desk::using(&ask.outside.credential));
                ask.outside.reserved[1] = claim.member().reserve_call(request).await?;
            }
        }
        Ok(())
    }

    async fn run_as_worker(&self, other: &Tenant) -> Result<()> {
        let (name, before) = (self.method.name(), self.state().await?);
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
        let (name, right, before) = (self.method.name(), &self.right, self.state().await?);
        let Case { roles, wrong_tenant, wrong_member, .. } = self.case(right);

        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(std::fs::read(self.fleet.config("gateway").ca)?));
        let anonymous = Channel::from_shared(self.url()?)?.tls_config(tls)?.connect_lazy();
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
            let response = self.call(role, right).await?.unwrap_or_else(|status| panic!("{name} by {role}: {status}"));
            assert!(lacking.iter().all(|text| response.contains(text)), "{name} shows the right caller nothing either");
        }
        Ok(())
    }

    async fn state(&self) -> Result<String> {
        let (owner, chat) = (self.home.admin(), &self.right.chat);
        let participants: Vec<_> = owner.list_participants(chat).try_collect().await?;
        let workspace = owner.workspace(chat).get().await?;
        let runs: Vec<_> = owner.list_runs(None).try_collect().await?;
        let tasks: Vec<_> = owner.list_tasks().try_collect().await?;
        let unread: Vec<_> = owner.list_notifications(true).try_collect().await?;
        let searches: Vec<_> = owner.list_public_searches().try_collect().await?;
        let (conversation, member) = (owner.get_conversation(chat).await?, owner.get_self().await?);
        let mut state = format!("{:?}", (conversation, participants, member, workspace, runs, tasks, unread, searches));
        state += &format!("{:?}", owner.get_redaction_policy().await?);
        if self.api.is_some() {
            let sources: Vec<_> = owner.list_sources().try_collect().await?;
            let operations: Vec<_> = owner.list_operations(&self.right.outside.source.id).try_collect().await?;
            let credentials: Vec<_> = owner.list_credentials().try_collect().await?;
            let bindings: Vec<_> = owner.list_bindings().try_collect().await?;
            let receipts: Vec<_> = owner.list_receipts(None).try_collect().await?;
            state += &format!("{:?}", (sources, operations, credentials, bindings, receipts));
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
        Ok(state)
    }

    fn case(&self, ask: &Ask) -> Case {
        let found = cases(ask).into_iter().find(|case| case.rpc == self.method.name());
        found.unwrap_or_else(|| panic!("{} has no case in cases.rs", self.method.full_name()))
    }

    fn url(&self) -> Result<String> {
        let serves = |service: &Service| self.method.full_name().starts_with(&format!("custody.{}.", service.schema()));
        self.fleet.url(Service::ALL.into_iter().find(serves).expect("a service for each package"), 0)
    }

    async fn call(&self, identity: &str, ask: &Ask) -> Result<Result<String, Status>> {
        Ok(self.send(self.fleet.config(identity).channel(&self.url()?)?, ask).await)
    }

    async fn send(&self, channel: Channel, ask: &Ask) -> Result<String, Status> {
        let rpc = format!("{}/{}", self.method.parent_service().full_name(), self.method.name());
        let who = ask.token.as_deref().map_or(("custody-member", &*ask.subject), |token| ("custody-claim", token));
        let metadata = [("custody-tenant", ask.tenant.as_str()), who];
        Ok(String::from_utf8_lossy(&raw::call(channel, &rpc, &metadata, self.case(ask).request).await?).into())
    }
}
