//! A new tenant with all that one RPC needs in order to succeed.

use std::{
    cell::RefCell,
    collections::hash_map::{Entry, HashMap},
};

use custody_local_fleet::Workload;
use custody_tests::{
    protos::{PROTOS, roles},
    save::*,
    *,
};
use futures::TryStreamExt;
use prost_reflect::MethodDescriptor;
use tonic::{Status, transport::Channel};

use super::{
    cases::{Ask, Case, WORDS, cases},
    docket::{self, Docket},
    logbook::{self, Logbook},
    notes::{self, Notebook},
    pocket::{self, Pocket},
    shelf::{self, Shelf},
};

/// Starts a fleet with a second tenant, `other`. Returns both, and the RPCs to try.
pub async fn start() -> Result<(Fleet, Tenant, Vec<MethodDescriptor>)> {
    let confined =
        ["gateway", "worker", "operator"].map(|role| Workload::new(&format!("confined-{role}"), role, &["other"]));
    let workloads = confined.into_iter().chain([Workload::new("another-worker", "worker", &["*"])]).collect();
    let fleet = Fleet::with(|options| (options.workloads, options.vault) = (workloads, true)).await?;
    let other = fleet.tenant_named("other").await?;
    // Every service serves the common package, which inventory.rs walks.
    let services = PROTOS.services().filter(|service| service.package_name() != "custody.common.v1");
    Ok((fleet, other, services.flat_map(|service| service.methods().collect::<Vec<_>>()).collect()))
}

pub struct Scene<'a> {
    pub fleet: &'a Fleet,
    pub method: MethodDescriptor,
    pub home: Tenant,
    pub right: Ask,
    issuer: Option<api::issuer::Issuer>,
    /// The mock API for the broker's RPCs.
    pub api: Option<api::Api>,
}

impl<'a> Scene<'a> {
    pub async fn new(fleet: &'a Fleet, method: MethodDescriptor) -> Result<Self> {
        Self::with(fleet, method, false).await
    }

    /// Sets up what one RPC needs. With `everything`, it also sets up what the other RPCs need.
    pub async fn with(fleet: &'a Fleet, method: MethodDescriptor, everything: bool) -> Result<Self> {
        let home = fleet.new_tenant().await?;
        let owner = home.admin();
        let chat = owner.chat_with("guest", Role::Viewer, &[WORDS]).await?;
        owner.searchable(&chat).await?;
        let entry_id = owner.read(&chat).await?.remove(0).id;
        let owner_id = owner.get_self().await?.id;
        let subject = if method.name() == "LeaveConversation" { "guest" } else { "admin" }.into();
        let serves = |service| everything || server(&method) == service;
        let needs = |cases: fn(&Ask) -> Vec<Case>| {
            everything || cases(&Ask::default()).iter().any(|case| case.rpc == method.name())
        };
        let mut snapshot_id = String::new();
        if serves(Service::SandboxSnapshot) {
            let save = Save::begin(&owner, &chat, "").await?;
            save.upload(vec![chunk(WORDS.as_bytes())], vec![folder(""), file("file", WORDS.as_bytes())]);
            snapshot_id = save.finish().await?.id;
        }
        let tenant = home.name.clone();
        let tenant_id = home.id.clone();
        let right = Ask { tenant, tenant_id, subject, chat, entry_id, owner_id, snapshot_id, ..Default::default() };
        let mut scene = Self { fleet, method: method.clone(), home, right, issuer: None, api: None };
        let mut allowances = Vec::new();
        let memories = |project: &str| run::allow(run::Kind::Memories, project, &[run::Read, run::Write]);
        if serves(Service::CredentialBroker) {
            allowances.extend(scene.add_outside().await?);
        }
        if needs(shelf::cases) {
            allowances.extend(scene.add_shelf().await?);
        }
        if needs(notes::cases) {
            scene.right.notebook = Notebook::fill(&scene.home, &owner, &scene.right.chat).await?;
            owner.add_project_member(&scene.right.notebook.project, "guest").await?;
            allowances.push(memories(&scene.right.notebook.project));
        }
        if needs(logbook::cases) {
            let project = match scene.right.notebook.project.as_str() {
                "" => owner.create_project("Launch").await?.id,
                project => project.into(),
            };
            owner.add_project_member(&project, "guest").await?;
            scene.right.logbook = Logbook::fill(&owner, &project, &scene.right.chat).await?;
            allowances.extend((!everything).then(|| memories(&project)));
        }
        if needs(pocket::cases) {
            scene.right.pocket = Pocket::fill(&owner, &scene.right.chat).await?;
        }
        scene.add_runs(allowances).await?;
        if needs(docket::cases) {
            scene.right.docket = Docket::fill(&scene.home, &scene.right.chat).await?;
        }
        Ok(scene)
    }

    pub fn is_governance(&self) -> bool {
        docket::cases(&self.right).iter().any(|case| case.rpc == self.method.name())
    }

    /// Returns the right caller's `Ask` with a new docket, since a call that succeeds can use one up.
    pub async fn with_docket(&self) -> Result<Ask> {
        let docket =
            if self.is_governance() { Docket::fill(&self.home, &self.right.chat).await? } else { Docket::default() };
        Ok(Ask { docket, ..self.right.clone() })
    }

    /// Sets up the broker's source, credential and binding. Returns the allowances that a claim needs to use them.
    async fn add_outside(&mut self) -> Result<Vec<pb::Allowance>> {
        let owner = self.home.admin();
        let api = self.api.insert(api::Api::start(self.fleet).await?);
        let outside = &mut self.right.outside;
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
        let name = self.method.name();
        if name.contains("Application") || name.contains("Connection") {
            let issuer = self.issuer.insert(api::issuer::Issuer::start(self.fleet).await?);
            outside.application = issuer.register(&owner, &api.url).await?;
            outside.consent = issuer.agree(&owner.start_connection(api::issuer::start(&outside.source.id)).await?);
        }
        let operation = run::allow(run::Kind::Operation, &outside.operation.id, &[run::Read]);
        let binding = run::allow(run::Kind::ModelBinding, &outside.binding.id, &[run::Invoke]);
        Ok(vec![pb::Allowance { credential_id: outside.credential.id.clone(), ..operation }, binding])
    }

    /// Returns the right caller's ask, with a new application.
    pub async fn with_application(&self) -> Result<Ask> {
        let mut ask = self.right.clone();
        ask.outside.application = self.home.admin().applications().register(ask.outside.application, None).await?;
        Ok(ask)
    }

    /// Sets up the Library's items. Returns the allowances that a claim needs to use them.
    async fn add_shelf(&mut self) -> Result<Vec<pb::Allowance>> {
        let owner = self.home.admin();
        let ask = &mut self.right;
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

    /// Sets up a task that has run, an approved search, and a turn that has gone as far as this RPC needs.
    async fn add_runs(&mut self, mut allowances: Vec<pb::Allowance>) -> Result<()> {
        let owner = self.home.admin();
        let ask = &mut self.right;
        let name = self.method.name();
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

    pub fn case(&self, ask: &Ask) -> Case {
        let found = cases(ask).into_iter().find(|case| case.rpc == self.method.name());
        found.unwrap_or_else(|| panic!("{} has no case in cases.rs", self.method.full_name()))
    }

    pub fn channel(&self, identity: &str) -> Result<Channel> {
        thread_local! {
            /// A cache of channels for each test's thread. A handshake for each call would double the time of a walk.
            static CHANNELS: RefCell<HashMap<(String, String), Channel>> = RefCell::default();
        }
        CHANNELS.with_borrow_mut(|channels| match channels.entry((identity.into(), url(self.fleet, &self.method)?)) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(place) => {
                let channel = self.fleet.config(identity).channel(&place.key().1)?;
                Ok(place.insert(channel).clone())
            }
        })
    }

    pub async fn call(&self, identity: &str, ask: &Ask) -> Result<Result<String, Status>> {
        Ok(self.send(self.channel(identity)?, ask).await)
    }

    pub async fn send(&self, channel: Channel, ask: &Ask) -> Result<String, Status> {
        let response = raw::call(channel, &path(&self.method), &ask.metadata(), self.case(ask).request).await?;
        // One response packs its ids as bytes, so they are also given as text.
        let packed = (self.method.name() == "ListReadableScopes").then(|| response.windows(16));
        let ids = packed.into_iter().flatten().flat_map(uuid::Uuid::from_slice).map(|id| id.to_string());
        Ok(String::from_utf8_lossy(&response).into_owned() + &String::from_iter(ids))
    }
}

pub fn path(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().full_name(), method.name())
}

pub fn url(fleet: &Fleet, method: &MethodDescriptor) -> Result<String> {
    fleet.url(server(method), 0)
}

/// The service that serves an RPC now. `method` may come from an earlier release's descriptors.
fn server(method: &MethodDescriptor) -> Service {
    let current = PROTOS.get_service_by_name(method.parent_service().full_name()).expect("a current service");
    let servers = roles(&current.options(), "served_by");
    Service::ALL.into_iter().find(|service| servers == [service.schema()]).expect("one server")
}
