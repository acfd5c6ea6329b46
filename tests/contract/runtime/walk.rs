use custody_local_fleet::Workload;
use custody_proto::audit::v1::ListEventsRequest;
use custody_tests::{save::*, *};
use futures::TryStreamExt;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use tonic::{
    Status,
    transport::{Certificate, Channel, ClientTlsConfig},
};

use super::cases::{Ask, Case, Expect, WORDS, cases};

const ROLES: [&str; 8] =
    ["gateway", "worker", "operator", "journal", "retrieval", "sandbox-snapshot", "audit", "credential-broker"];

#[tokio::test]
async fn every_rpc_refuses_no_certificate_a_wrong_role_a_wrong_tenant_and_a_wrong_member() -> Result<()> {
    let fleet = Fleet::with(|options| {
        options.workloads.extend(["worker", "credential-broker"].map(|role| Workload::new(role, role, &["*"])));
        options
            .workloads
            .extend(["gateway", "operator"].map(|role| Workload::new(&format!("confined-{role}"), role, &["other"])));
    })
    .await?;
    let other = fleet.tenant_named("other").await?;
    let pool = DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    let methods: Vec<_> = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    assert!(methods.len() > 30);
    for method in methods {
        Walk::new(&fleet, method).await?.run(&other).await?;
    }
    Ok(())
}

struct Walk<'a> {
    fleet: &'a Fleet,
    method: MethodDescriptor,
    home: Tenant,
    right: Ask,
}

impl<'a> Walk<'a> {
    async fn new(fleet: &'a Fleet, method: MethodDescriptor) -> Result<Self> {
        let home = fleet.new_tenant().await?;
        let owner = home.admin();
        let chat = owner.chat_with("guest", Role::Viewer, &[WORDS]).await?;
        owner.searchable(&chat).await?;
        if method.parent_service().name() == "TrailService" {
            home.events(ListEventsRequest { resource_id: chat.clone(), ..Default::default() }, 1).await?;
        }
        let (entry_id, owner_id) = (owner.read(&chat).await?.remove(0).id, owner.get_self().await?.id);
        let subject = if method.name() == "LeaveConversation" { "guest" } else { "admin" }.into();
        let mut snapshot_id = String::new();
        if method.full_name().starts_with("custody.sandbox_snapshot.") {
            let save = Save::begin(&owner, &chat, "").await?;
            save.upload(vec![chunk(WORDS.as_bytes())], vec![folder(""), file("file", WORDS.as_bytes())]);
            snapshot_id = save.finish().await?.id;
        }
        let right = Ask {
            tenant: home.name.clone(),
            tenant_id: home.id.clone(),
            subject,
            chat,
            entry_id,
            owner_id,
            snapshot_id,
        };
        Ok(Self { fleet, method, home, right })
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

        let mut lacking = Vec::new();
        let mut trials = vec![
            (
                roles[0].to_owned(),
                Ask { tenant: other.name.clone(), tenant_id: other.id.clone(), ..right.clone() },
                wrong_tenant,
            ),
            (roles[0].to_owned(), Ask { subject: "stranger".into(), ..right.clone() }, wrong_member.clone()),
        ];
        if let [role @ ("gateway" | "operator")] = roles {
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
                Expect::Refused(reason) => assert_eq!(self.call(&identity, &ask).await?.reason(), reason, "{name}"),
                Expect::Lacks(text) => {
                    assert!(!self.call(&identity, &ask).await??.contains(&text), "{name} as {}", ask.subject);
                    lacking.push(text);
                }
                Expect::NotApplicable(why) => {
                    assert!(roles != ["gateway"], "{name} names a member, so it is not true that {why}")
                }
            }
        }
        assert_eq!(self.state().await?, before, "{name}: a wrong caller changed something");

        for role in roles {
            let response = self.call(role, right).await?.unwrap_or_else(|status| panic!("{name} by {role}: {status}"));
            assert!(lacking.iter().all(|text| response.contains(text)), "{name} shows the right caller nothing either");
        }
        Ok(())
    }

    async fn state(&self) -> Result<String> {
        let (owner, chat) = (self.home.admin(), &self.right.chat);
        let participants: Vec<_> = owner.list_participants(chat).try_collect().await?;
        let workspace = owner.workspace(chat).get().await?;
        Ok(format!("{:?}", (owner.get_conversation(chat).await?, participants, owner.get_self().await?, workspace)))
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
        let metadata = [("custody-tenant", ask.tenant.as_str()), ("custody-member", &ask.subject)];
        Ok(String::from_utf8_lossy(&raw::call(channel, &rpc, &metadata, self.case(ask).request).await?).into())
    }
}
