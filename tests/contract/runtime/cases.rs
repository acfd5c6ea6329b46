//! For each RPC: who may call it, a request that succeeds, and what a wrong caller must get.

use custody_proto::{
    credential_broker::v1 as broker, fleet::v1 as fleet, retrieval::v1 as retrieval, sandbox_snapshot::v1 as snapshot,
};
use custody_tests::{Reason, api::issuer, desk, entry, pb, run};
use prost::Message;

use super::{
    docket::{self, Docket},
    logbook::{self, Logbook},
    notes::{self, Notebook},
    pocket::{self, Pocket},
    shelf::{self, Shelf},
};

/// What a case builds its request from. The request is about the home tenant's chat, whoever `tenant` and `subject` say
/// is asking.
#[derive(Clone, Default)]
pub struct Ask {
    pub tenant: String,
    pub tenant_id: String,
    pub subject: String,
    pub chat: String,
    pub entry_id: String,
    pub owner_id: String,
    pub snapshot_id: String,
    /// A turn in the chat.
    pub run_id: String,
    pub task_id: String,
    pub notification_id: String,
    pub outside: Outside,
    pub shelf: Shelf,
    pub notebook: Notebook,
    pub logbook: Logbook,
    pub docket: Docket,
    pub pocket: Pocket,
    /// The token of the worker's claim on the turn.
    pub claim: String,
    /// A claim token to send in place of `subject`.
    pub token: Option<String>,
}

impl Ask {
    pub fn metadata(&self) -> [(&'static str, &str); 2] {
        let who = self.token.as_deref().map_or(("custody-member", &*self.subject), |token| ("custody-claim", token));
        [("custody-tenant", &self.tenant), who]
    }

    pub fn forwarded_claim(&self) -> Option<fleet::Principal> {
        let workload_id = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, b"spiffe://custody.local/worker").to_string();
        let shown = fleet::ShownClaim { token: Some(pb::ClaimToken { value: self.claim.clone() }), workload_id };
        Some(fleet::Principal { tenant: self.tenant.clone(), identity: Some(fleet::principal::Identity::Claim(shown)) })
    }
}

/// What the broker holds for the home tenant.
#[derive(Clone, Default)]
pub struct Outside {
    pub source: broker::Source,
    pub operation: broker::Operation,
    pub credential: broker::Credential,
    pub binding: broker::Binding,
    pub application: broker::Application,
    /// What the owner's browser has brought back from a consent page.
    pub consent: broker::FinishConnectionRequest,
    /// The owner's reservation, and then their claim's.
    pub reserved: [broker::ReserveCallResponse; 2],
    /// The receipt of a call that waits for a secret, or whose outcome is unknown, as the RPC needs.
    pub receipt_id: String,
}

#[derive(Clone)]
pub enum Expect {
    Refused(Reason),
    /// The call succeeds, without this text, which the right caller's response has.
    Lacks(String),
    /// The call succeeds, and changes nothing in the home tenant.
    Harmless,
    NotApplicable(&'static str),
    /// No member can call it.
    NeedsClaim,
}

pub struct Case {
    pub rpc: &'static str,
    pub roles: &'static [&'static str],
    pub request: Vec<u8>,
    /// The same subject, with the same standing, in another tenant. A gateway or an operator is
    /// also tried with a certificate that is confined to another tenant.
    pub wrong_tenant: Expect,
    pub wrong_member: Expect,
}

pub const WORDS: &str = "the launch moved";
pub const GATEWAY: &[&str] = &["gateway"];
pub const EITHER: &[&str] = &["gateway", "worker"];
pub const RETRIEVAL: &[&str] = &["retrieval"];

pub fn case(
    rpc: &'static str,
    roles: &'static [&'static str],
    request: impl Message,
    [wrong_tenant, wrong_member]: [Expect; 2],
) -> Case {
    Case { rpc, roles, request: request.encode_to_vec(), wrong_tenant, wrong_member }
}

#[rustfmt::skip]
pub fn cases(ask: &Ask) -> Vec<Case> {
    use Expect::*;
    const PEERS: &[&str] = &["retrieval", "sandbox-snapshot", "audit", "credential-broker"];
    const OPERATOR: &[&str] = &["operator"];
let chat = || ask.chat.clone();
let tenant = || ask.tenant.clone();
let request_id = String::new;
let page_token = String::new;
    let principal = || Some(fleet::Principal { tenant: tenant(), identity: Some(fleet::principal::Identity::Subject(ask.subject.clone())) });
    let hidden = || [(); 2].map(|()| Refused(Reason::ConversationNotFound));
    let lacks = |text: &str| [(); 2].map(|()| Lacks(text.into()));
    let administrators = |other_tenant| [other_tenant, Refused(Reason::AdministratorRequired)];
    let operators = || [NotApplicable("an operator names any tenant that it may act for"), NotApplicable("an operator names no member")];
    let fleets = || [NotApplicable("the fleet's own services serve every tenant"), NotApplicable("the call is for no member")];
let run_id = || ask.run_id.clone();
let task_id = || ask.task_id.clone();
    let [no_run, no_task, no_notification] = [Reason::RunNotFound, Reason::TaskNotFound, Reason::NotificationNotFound].map(|reason| move || [(); 2].map(|()| Refused(reason)));
    let claimed = || [NeedsClaim, NeedsClaim];
    let reading = || Some(pb::Use { conversation_id: chat(), ..run::using(run::Kind::Conversation, &ask.chat, run::Read) });
    let reference = pb::EntryReference { conversation_id: chat(), sequence: 1, entry_id: ask.entry_id.clone() };
    let latest = || Some(snapshot::SnapshotSelector { conversation_id: chat(), choice: None });
    let header = snapshot::SaveHeader { conversation_id: chat(), parent_id: ask.snapshot_id.clone(), ..Default::default() };
    const BROKER: &[&str] = &["credential-broker"];
    let Outside { source, operation, credential, binding, application, consent, reserved, receipt_id } = ask.outside.clone();
    let reserved = &reserved[usize::from(ask.token.is_some())];
let reserved_id = reserved.receipt.clone().unwrap_or_default().id;
let source_id = || source.id.clone();
let secret = || Some(desk::bearer("a token"));
    let [no_receipt, no_credential, wrong_token] = [Reason::ReceiptNotFound, Reason::CredentialNotFound, Reason::CallTokenInvalid].map(|reason| move || [(); 2].map(|()| Refused(reason)));
    let no_source = || administrators(Refused(Reason::SourceNotFound));
    const MANAGERS: &[&str] = &["gateway", "operator"];
    let no_application = || administrators(Refused(Reason::ApplicationNotFound));
    let invoke = broker::InvokeCallRequest { token: reserved.token.clone(), arguments: desk::ITEM.into() };
    let call_binding = broker::CallBindingRequest { binding_id: binding.id.clone(), path: "/v1".into(), tenant_id: ask.tenant_id.clone(), ..Default::default() };
    let gateway_id = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, b"spiffe://custody.local/gateway").to_string();

    vec![
        case("CreateTenant", OPERATOR, pb::CreateTenantRequest { request_id: request_id(), name: chat(), administrator_subject: "admin".into() }, operators()),
        case("AppointAdministrator", OPERATOR, pb::AppointAdministratorRequest { request_id: request_id(), tenant: tenant(), subject: "second".into() }, operators()),
        case("ListTenants", OPERATOR, pb::ListTenantsRequest { page_size: 1000, page_token: page_token() }, operators()),

        case("GetSelf", GATEWAY, pb::GetSelfRequest {}, lacks(&ask.owner_id)),
        case("UpdateSelf", GATEWAY, pb::UpdateSelfRequest { request_id: request_id(), display_name: Some(chat()) }, lacks(&ask.owner_id)),
        case("GetMember", GATEWAY, pb::GetMemberRequest { key: Some(pb::get_member_request::Key::MemberId(ask.owner_id.clone())) }, administrators(Refused(Reason::MemberNotFound))),
        case("ListMembers", GATEWAY, pb::ListMembersRequest::default(), administrators(Lacks(ask.owner_id.clone()))),
        case("UpdateMember", GATEWAY, pb::UpdateMemberRequest { subject: "admin".into(), administrator: Some(true), ..Default::default() }, administrators(Lacks(ask.owner_id.clone()))),

        case("CreateConversation", GATEWAY, pb::CreateConversationRequest::default(), lacks(&ask.owner_id)),
        case("GetConversation", GATEWAY, pb::GetConversationRequest { conversation_id: chat(), ..Default::default() }, hidden()),
        case("ListConversations", GATEWAY, pb::ListConversationsRequest::default(), lacks(&ask.chat)),
        case("RenameConversation", GATEWAY, pb::RenameConversationRequest { request_id: request_id(), conversation_id: chat(), title: "Taken".into() }, hidden()),
        case("UpdateConversation", GATEWAY, pb::UpdateConversationRequest { request_id: request_id(), conversation: Some(pb::Conversation { id: chat(), title: "Taken".into(), pinned: true, ..Default::default() }), update_mask: Some(custody_proto::FieldMask { paths: ["title", "metadata", "pinned"].map(String::from).into() }) }, hidden()),
        case("DeleteConversation", GATEWAY, pb::DeleteConversationRequest { request_id: request_id(), conversation_id: chat() }, hidden()),
        case("ShareConversation", GATEWAY, pb::ShareConversationRequest { request_id: request_id(), conversation_id: chat(), subject: "newcomer".into(), role: 0 }, hidden()),
        case("UnshareConversation", GATEWAY, pb::UnshareConversationRequest { request_id: request_id(), conversation_id: chat(), subject: "guest".into() }, hidden()),
        case("LeaveConversation", GATEWAY, pb::LeaveConversationRequest { request_id: request_id(), conversation_id: chat() }, hidden()),
        case("ListParticipants", GATEWAY, pb::ListParticipantsRequest { conversation_id: chat(), page_size: 0, page_token: page_token() }, hidden()),

        case("AppendEntries", EITHER, entry::append(&ask.chat, [entry::message("intruding")]), hidden()),
        case("ListEntries", EITHER, pb::ListEntriesRequest { conversation_id: chat(), ..Default::default() }, hidden()),
        case("ReadContext", EITHER, pb::ReadContextRequest { conversation_id: chat(), ..Default::default() }, hidden()),
        case("WatchEntries", GATEWAY, pb::WatchEntriesRequest { conversation_id: chat(), after_sequence: Some(0), ..Default::default() }, hidden()),
        case("StreamAnswer", EITHER, pb::StreamAnswerRequest { conversation_id: chat(), external_id: "reply".into(), text: "intruding".into() }, hidden()),
        case("ListAuthors", EITHER, pb::ListAuthorsRequest { conversation_id: chat(), ..Default::default() }, hidden()),

        case("StartTurn", GATEWAY, run::turn(&ask.chat, &[]), hidden()),
        case("GetRun", GATEWAY, pb::GetRunRequest { run_id: run_id() }, no_run()),
        case("ListRuns", GATEWAY, pb::ListRunsRequest::default(), lacks(&ask.run_id)),
        case("CancelRun", GATEWAY, pb::CancelRunRequest { request_id: request_id(), run_id: run_id() }, no_run()),
        case("ClaimRun", EITHER, pb::ClaimRunRequest { request_id: request_id(), tenant: tenant(), run_id: run_id(), lease: None }, no_run()),
        case("ClaimNextRun", &["worker"], pb::ClaimNextRunRequest { request_id: request_id(), tenant: tenant(), lease: None }, [NotApplicable("a worker names any tenant that it may act for"), NotApplicable("a worker names no member")]),
        case("RenewClaim", EITHER, pb::RenewClaimRequest::default(), claimed()),
        case("ReadRunContext", EITHER, pb::ReadRunContextRequest::default(), claimed()),
        case("CompleteRun", EITHER, pb::CompleteRunRequest::default(), claimed()),
        case("RecordSteps", EITHER, pb::RecordStepsRequest { request_id: request_id(), steps: vec![run::step([])] }, claimed()),
        case("ListSteps", EITHER, pb::ListStepsRequest { run_id: run_id(), ..Default::default() }, no_run()),
        case("FollowReference", GATEWAY, pb::FollowReferenceRequest { run_id: run_id(), step_number: 1, reference_index: 0 }, no_run()),

        case("CheckResource", EITHER, pb::CheckResourceRequest { r#use: reading() }, hidden()),
        case("ApprovePublicSearch", GATEWAY, pb::ApprovePublicSearchRequest { request_id: request_id(), public_search: Some(pb::PublicSearch { operation_id: ask.entry_id.clone(), ..Default::default() }) }, administrators(Harmless)),
        case("WithdrawPublicSearch", GATEWAY, pb::WithdrawPublicSearchRequest { request_id: request_id(), operation_id: chat() }, administrators(Harmless)),
        case("ListPublicSearches", GATEWAY, pb::ListPublicSearchesRequest::default(), [Lacks(chat()), Harmless]),

        case("CreateTask", GATEWAY, pb::CreateTaskRequest { request_id: request_id(), task: Some(run::task(&ask.chat)) }, hidden()),
        case("GetTask", GATEWAY, pb::GetTaskRequest { task_id: task_id() }, no_task()),
        case("ListTasks", GATEWAY, pb::ListTasksRequest::default(), lacks(&ask.task_id)),
        case("PauseTask", GATEWAY, pb::PauseTaskRequest { request_id: request_id(), task_id: task_id() }, no_task()),
        case("ResumeTask", GATEWAY, pb::ResumeTaskRequest { request_id: request_id(), task_id: task_id() }, no_task()),
        case("RunTask", GATEWAY, pb::RunTaskRequest { request_id: request_id(), task_id: task_id() }, no_task()),
        case("CancelTask", GATEWAY, pb::CancelTaskRequest { request_id: request_id(), task_id: task_id() }, no_task()),
        case("DeleteTask", GATEWAY, pb::DeleteTaskRequest { request_id: request_id(), task_id: task_id() }, no_task()),
        case("ListOccurrences", GATEWAY, pb::ListOccurrencesRequest { task_id: task_id(), ..Default::default() }, no_task()),
        case("ListNotifications", GATEWAY, pb::ListNotificationsRequest::default(), lacks(&ask.notification_id)),
        case("MarkNotificationRead", GATEWAY, pb::MarkNotificationReadRequest { notification_id: ask.notification_id.clone() }, no_notification()),

        case("CheckAccess", PEERS, fleet::CheckAccessRequest { principal: principal(), permission: fleet::Permission::ReadConversation.into(), resource_id: chat() }, hidden()),
        case("CheckUse", BROKER, fleet::CheckUseRequest { principal: principal(), r#use: reading(), ..Default::default() }, hidden()),
        case("FilterUsableOperations", BROKER, fleet::FilterUsableOperationsRequest { principal: principal(), conversation_id: chat(), uses: Vec::new() }, hidden()),
        case("ResolveTenant", PEERS, fleet::ResolveTenantRequest { tenant: tenant() }, fleets()),
        case("ListReadableScopes", RETRIEVAL, fleet::ListReadableScopesRequest { principal: principal(), ..Default::default() }, lacks(&ask.chat)),
        case("FilterReadable", RETRIEVAL, fleet::FilterReadableRequest { principal: principal(), entries: vec![reference], ..Default::default() }, lacks(&ask.entry_id)),

        case("PullIndexWork", RETRIEVAL, fleet::PullIndexWorkRequest { max_count: 1, ..Default::default() }, fleets()),
        case("AcknowledgeIndexWork", RETRIEVAL, fleet::AcknowledgeIndexWorkRequest::default(), fleets()),
        case("ReadIndexSource", RETRIEVAL, fleet::ReadIndexSourceRequest { tenant_id: ask.tenant_id.clone(), conversation_id: chat(), ..Default::default() }, [Lacks(WORDS.into()), NotApplicable("indexing is for no member")]),
        case("GetIndexBacklog", RETRIEVAL, fleet::GetIndexBacklogRequest { tenant: tenant() }, fleets()),
        case("QueueIndexRebuild", RETRIEVAL, fleet::QueueIndexRebuildRequest { request_id: request_id(), tenant: tenant(), only_failed: false }, fleets()),

        case("Search", EITHER, retrieval::SearchRequest { query: WORDS.into(), limit: 100, ..Default::default() }, lacks(&ask.chat)),
        case("WaitUntilSearchable", EITHER, retrieval::WaitUntilSearchableRequest { conversation_id: chat(), ..Default::default() }, hidden()),
        case("GetIndexStatus", OPERATOR, retrieval::GetIndexStatusRequest { tenant: tenant() }, operators()),
        case("RebuildIndex", OPERATOR, retrieval::RebuildIndexRequest { request_id: request_id(), tenant: tenant(), only_failed: false }, operators()),

        case("Save", EITHER, snapshot::SaveRequest { step: Some(snapshot::save_request::Step::Header(header.clone())) }, hidden()),
        case("Restore", EITHER, snapshot::RestoreRequest { snapshot: latest(), ..Default::default() }, hidden()),
        case("ImportArchive", EITHER, snapshot::ImportArchiveRequest { header: Some(header), data: vec![0; 1024], ..Default::default() }, hidden()),
        case("ExportArchive", EITHER, snapshot::ExportArchiveRequest { snapshot: latest(), ..Default::default() }, hidden()),
        case("GetSnapshot", EITHER, snapshot::GetSnapshotRequest { snapshot: latest() }, hidden()),
        case("ListSnapshots", EITHER, snapshot::ListSnapshotsRequest { conversation_id: chat(), ..Default::default() }, hidden()),
        case("ListFiles", EITHER, snapshot::ListFilesRequest { snapshot: latest(), ..Default::default() }, hidden()),
        case("CompareSnapshots", EITHER, snapshot::CompareSnapshotsRequest { conversation_id: chat(), old_snapshot_id: ask.snapshot_id.clone(), new_snapshot_id: ask.snapshot_id.clone(), ..Default::default() }, hidden()),
        case("ReadFile", EITHER, snapshot::ReadFileRequest { snapshot: latest(), path: "file".into() }, hidden()),
        case("VerifySnapshot", EITHER, snapshot::VerifySnapshotRequest { snapshot: latest() }, hidden()),
        case("DeleteSnapshots", GATEWAY, snapshot::DeleteSnapshotsRequest { request_id: request_id(), conversation_id: chat(), choice: Some(snapshot::delete_snapshots_request::Choice::All(true)) }, hidden()),
        case("GetWorkspace", EITHER, snapshot::GetWorkspaceRequest { conversation_id: chat() }, hidden()),
        case("UpdateWorkspace", GATEWAY, snapshot::UpdateWorkspaceRequest { conversation_id: chat(), keep_last: Some(1), ..Default::default() }, hidden()),

        case("RegisterSource", GATEWAY, broker::RegisterSourceRequest { request_id: request_id(), source: Some(source.clone()) }, administrators(Harmless)),
        case("ListSources", GATEWAY, broker::ListSourcesRequest::default(), administrators(Lacks(source_id()))),
        case("RefreshSource", GATEWAY, broker::RefreshSourceRequest { source_id: source_id() }, no_source()),
        case("DeleteSource", GATEWAY, broker::DeleteSourceRequest { request_id: request_id(), source_id: source_id() }, no_source()),
        case("ListOperations", GATEWAY, broker::ListOperationsRequest { source_id: source_id(), ..Default::default() }, no_source()),
        case("ApproveOperations", GATEWAY, broker::ApproveOperationsRequest { request_id: request_id(), source_id: source_id(), approvals: vec![broker::Approval { operation_id: operation.id.clone(), schema_digest: operation.schema_digest.clone(), effect: 0 }] }, no_source()),
        case("WithdrawOperations", GATEWAY, broker::WithdrawOperationsRequest { request_id: request_id(), source_id: source_id(), operation_ids: vec![operation.id.clone()] }, no_source()),
        case("SearchOperations", EITHER, broker::SearchOperationsRequest::default(), [Lacks(operation.id.clone()), Harmless]),
        case("ListTools", EITHER, broker::ListToolsRequest::default(), [Lacks(operation.id.clone()), Harmless]),
        case("GetTool", EITHER, broker::GetToolRequest { operation_id: operation.id.clone(), ..Default::default() }, [Refused(Reason::OperationNotFound), Harmless]),

        case("SubmitCredential", GATEWAY, broker::SubmitCredentialRequest { receipt_id: receipt_id.clone(), destination: operation.destination.clone(), secret: secret() }, no_receipt()),
        case("RememberCredential", GATEWAY, broker::RememberCredentialRequest { request_id: request_id(), credential: Some(credential.clone()), secret: secret() }, [Harmless, Harmless]),
        case("ListCredentials", GATEWAY, broker::ListCredentialsRequest::default(), lacks(&credential.id)),
        case("ReplaceCredential", GATEWAY, broker::ReplaceCredentialRequest { request_id: request_id(), credential_id: credential.id.clone(), secret: secret() }, no_credential()),
        case("BindCredential", GATEWAY, broker::BindCredentialRequest { credential_id: credential.id.clone(), source_id: source_id() }, [Refused(Reason::SourceNotFound), Refused(Reason::CredentialNotFound)]),
        case("ForgetCredential", GATEWAY, broker::ForgetCredentialRequest { credential_id: credential.id.clone() }, [Harmless, Harmless]),

        case("RegisterApplication", MANAGERS, broker::RegisterApplicationRequest { request_id: request_id(), tenant: tenant(), application: Some(application.clone()), client_secret: None }, administrators(Harmless)),
        case("ListApplications", MANAGERS, broker::ListApplicationsRequest { tenant: tenant(), ..Default::default() }, administrators(Lacks(application.id.clone()))),
        case("RotateApplicationSecret", MANAGERS, broker::RotateApplicationSecretRequest { request_id: request_id(), tenant: tenant(), application_id: application.id.clone(), client_secret: Some("a secret".into()) }, no_application()),
        case("DeleteApplication", MANAGERS, broker::DeleteApplicationRequest { request_id: request_id(), tenant: tenant(), application_id: application.id.clone() }, no_application()),
        case("StartConnection", GATEWAY, issuer::start(&source.id), [Refused(Reason::SourceNotFound), Harmless]),
        case("FinishConnection", GATEWAY, consent, [(); 2].map(|()| Refused(Reason::ConsentInvalid))),

        case("PutBinding", OPERATOR, broker::PutBindingRequest { request_id: request_id(), tenant: tenant(), binding: Some(binding.clone()), secret: secret() }, operators()),
        case("ListBindings", &["gateway", "operator"], broker::ListBindingsRequest { tenant: tenant(), ..Default::default() }, [Lacks(binding.id.clone()), Harmless]),
        case("DeleteBinding", OPERATOR, broker::DeleteBindingRequest { request_id: request_id(), tenant: tenant(), name: binding.name.clone() }, operators()),
        case("CallBinding", &["gateway", "worker", "retrieval"], call_binding.clone(), [Refused(Reason::BindingNotFound), Harmless]),

        case("ReserveCall", EITHER, broker::ReserveCallRequest { operation_id: operation.id.clone(), credential: desk::using(&credential), ..Default::default() }, [Refused(Reason::OperationNotFound), Refused(Reason::CredentialNotFound)]),
        case("InvokeCall", EITHER, invoke.clone(), wrong_token()),
        case("GetReceipt", EITHER, broker::GetReceiptRequest { receipt_id: reserved_id.clone() }, no_receipt()),
        case("ListReceipts", EITHER, broker::ListReceiptsRequest::default(), lacks(&reserved_id)),
        case("SettleReceipt", GATEWAY, broker::SettleReceiptRequest { receipt_id, status: broker::CallStatus::SettledDone.into() }, no_receipt()),

        case("IdentifyReplica", BROKER, fleet::IdentifyReplicaRequest {}, fleets()),
        case("ForwardInvoke", BROKER, fleet::ForwardInvokeRequest { principal: principal(), workload_id: gateway_id, request: Some(invoke) }, wrong_token()),
        case("ForwardBindingCall", BROKER, fleet::ForwardBindingCallRequest { principal: principal(), request: Some(call_binding) }, [Refused(Reason::BindingNotFound), Harmless]),

        case("GetRedactionPolicy", GATEWAY, pb::GetRedactionPolicyRequest {}, administrators(Harmless)),
        case("UpdateRedactionPolicy", GATEWAY, pb::UpdateRedactionPolicyRequest { request_id: request_id(), policy: Some(Default::default()) }, administrators(Harmless)),
        case("PreviewJournalRedaction", GATEWAY, pb::PreviewJournalRedactionRequest::default(), administrators(Harmless)),
        case("InspectRedactionPolicy", OPERATOR, pb::InspectRedactionPolicyRequest { tenant: tenant() }, operators()),
        case("SetSecretsWaiver", OPERATOR, pb::SetSecretsWaiverRequest { request_id: request_id(), tenant: tenant(), waived: false }, operators()),
        case("LoadRedactionPolicy", &["retrieval", "credential-broker"], fleet::LoadRedactionPolicyRequest { tenant_id: ask.tenant_id.clone(), known_revision: None }, fleets()),
        case("SetEmbeddingProvider", OPERATOR, retrieval::SetEmbeddingProviderRequest { tenant: tenant(), ..Default::default() }, operators()),
        case("QueueReindex", RETRIEVAL, fleet::QueueReindexRequest { tenant_id: ask.tenant_id.clone(), rebuild_id: chat(), ..Default::default() }, fleets()),
        case("Rescan", GATEWAY, retrieval::RescanRequest { apply: true, ..Default::default() }, administrators(Harmless)),

        case("RecordEvents", &["journal", "retrieval", "sandbox-snapshot", "credential-broker"], fleet::RecordEventsRequest::default(), fleets()),
        case("PullParcel", PEERS, fleet::PullParcelRequest {}, fleets()),
        case("ReportParcel", PEERS, fleet::ReportParcelRequest::default(), fleets()),
        case("FollowMemories", RETRIEVAL, fleet::FollowMemoriesRequest { tenant_id: ask.tenant_id.clone(), ..Default::default() }, fleets()),
        case("RecordActs", &["retrieval", "sandbox-snapshot", "credential-broker"], fleet::RecordActsRequest::default(), fleets()),
        case("NoteExport", PEERS, fleet::NoteExportRequest { tenant_id: ask.tenant_id.clone(), member_id: ask.owner_id.clone(), order_ids: Vec::new() }, fleets()),
        case("ListReadableSources", RETRIEVAL, fleet::ListReadableSourcesRequest { tenant_id: ask.tenant_id.clone(), member_id: ask.owner_id.clone() }, [Lacks(chat()), NotApplicable("an export's member has been checked")]),
        case("ListHeld", &["retrieval", "sandbox-snapshot"], fleet::ListHeldRequest { tenant_id: ask.tenant_id.clone() }, fleets()),
    ].into_iter().chain(shelf::cases(ask)).chain(notes::cases(ask)).chain(logbook::cases(ask)).chain(docket::cases(ask)).chain(pocket::cases(ask)).collect()
}
