//! Something in each table of memories, and a case for each RPC about them.

use custody_proto::fleet::v1 as fleet;
use custody_tests::{memory::*, *};
use futures::TryStreamExt;

use super::cases::{Ask, Case, EITHER, Expect::*, GATEWAY, RETRIEVAL, WORDS, case};

#[derive(Clone, Default)]
pub struct Notebook {
    pub project: String,
    linked: [Memory; 2],
    candidate: String,
}

impl Notebook {
    pub async fn fill(tenant: &Tenant, owner: &Member, chat: &str) -> Result<Self> {
        let project = owner.create_project("Launch").await?.id;
        let memories = owner.project_memories(&project);
        owner.add_pointer(&project, library::Pointee::ConversationId(chat.into())).await?;
        memories.configure(|settings| settings.capture = true).await?;
        owner.say(chat, WORDS).await?;
        let linked = memories.clone().allowing_duplicates(true).add([WORDS; 2]).await?;
        memories.link(link(&linked[0], &linked[1])).await?;
        tenant.indexed().await?;
        Ok(Self { candidate: memories.all(State::Candidate).await?.remove(0).id, project, linked })
    }

    pub async fn state(&self, owner: &Member) -> Result<String> {
        let memories = owner.project_memories(&self.project);
        let active = memories.all(State::Active).await?;
        let links = memories.links(None).try_collect::<Vec<_>>().await?;
        Ok(format!("{:?}", (active, memories.all(State::Candidate).await?, links, memories.settings().await?)))
    }
}

#[rustfmt::skip]
pub fn cases(ask: &Ask) -> Vec<Case> {
    let Notebook { project, linked: [first, second], candidate } = ask.notebook.clone();
    let scope = || Some(rpb::MemoryScope { scope: Some(rpb::memory_scope::Scope::ProjectId(project.clone())) });
let hidden = || [(); 2].map(|()| Refused(Reason::ProjectNotFound));
let memory_id = || first.id.clone();
let request_id = String::new;
    let version = |memory: &Memory| rpb::MemoryVersion { id: memory.id.clone(), version: 1 };
    let update_mask = Some(custody_proto::FieldMask { paths: vec!["text".into()] });
    let principal = Some(fleet::Principal { tenant: ask.tenant.clone(), identity: Some(fleet::principal::Identity::Subject(ask.subject.clone())) });
    vec![
        case("SaveMemory", EITHER, rpb::SaveMemoryRequest { request_id: request_id(), scope: scope(), memory: Some(note("a")), allow_duplicate: true }, hidden()),
        case("BatchSaveMemories", EITHER, rpb::BatchSaveMemoriesRequest { request_id: request_id(), scope: scope(), memories: vec![note("a")], allow_duplicates: true }, hidden()),
        case("GetMemory", EITHER, rpb::GetMemoryRequest { scope: scope(), memory_id: memory_id(), ..Default::default() }, hidden()),
        case("UpdateMemory", EITHER, rpb::UpdateMemoryRequest { request_id: request_id(), scope: scope(), memory: Some(first.clone()), update_mask }, hidden()),
        case("RenewMemories", EITHER, rpb::RenewMemoriesRequest { request_id: request_id(), scope: scope(), memory_ids: vec![memory_id()] }, hidden()),
        case("SupersedeMemory", EITHER, rpb::SupersedeMemoryRequest { request_id: request_id(), scope: scope(), superseded: Some(version(&first)), memory: Some(note("a")) }, hidden()),
        case("ListMemories", EITHER, rpb::ListMemoriesRequest { scope: scope(), ..Default::default() }, hidden()),
        case("SearchMemories", EITHER, rpb::SearchMemoriesRequest { scope: scope(), query: WORDS.into(), ..Default::default() }, hidden()),
        case("DeleteMemory", EITHER, rpb::DeleteMemoryRequest { request_id: request_id(), scope: scope(), memory_id: memory_id(), key: None }, [Harmless, Harmless]),
        case("CreateMemoryLink", EITHER, rpb::CreateMemoryLinkRequest { request_id: request_id(), scope: scope(), link: Some(link(&second, &first)) }, hidden()),
        case("DeleteMemoryLink", EITHER, rpb::DeleteMemoryLinkRequest { request_id: request_id(), scope: scope(), link: Some(link(&first, &second)) }, hidden()),
        case("ListMemoryLinks", EITHER, rpb::ListMemoryLinksRequest { scope: scope(), ..Default::default() }, hidden()),
        case("RecallRelatedMemories", EITHER, rpb::RecallRelatedMemoriesRequest { scope: scope(), memory_id: memory_id(), ..Default::default() }, hidden()),

        case("GetMemorySettings", GATEWAY, rpb::GetMemorySettingsRequest { scope: scope() }, hidden()),
        case("UpdateMemorySettings", GATEWAY, rpb::UpdateMemorySettingsRequest { request_id: request_id(), scope: scope(), settings: Some(rpb::MemorySettings { revision: 1, ..Default::default() }) }, hidden()),
        case("ReviewCandidates", GATEWAY, rpb::ReviewCandidatesRequest { request_id: request_id(), scope: scope(), memory_ids: vec![candidate], verdict: Verdict::Approve.into() }, hidden()),
        case("FindDuplicateMemories", EITHER, rpb::FindDuplicateMemoriesRequest { scope: scope(), ..Default::default() }, hidden()),
        case("MergeMemories", EITHER, rpb::MergeMemoriesRequest { scope: scope(), merged: vec![version(&first), version(&second)], ..Default::default() }, hidden()),
        case("GetRecallReport", GATEWAY, rpb::GetRecallReportRequest { scope: scope(), days: 0 }, hidden()),
        case("CleanUpMemories", GATEWAY, rpb::CleanUpMemoriesRequest { scope: scope(), apply: true, ..Default::default() }, hidden()),

        case("CheckMemoryAccess", RETRIEVAL, fleet::CheckMemoryAccessRequest { principal, project_id: project.clone(), r#use: fleet::MemoryUse::Write.into(), ..Default::default() }, hidden()),
        case("ReadProjectRoots", RETRIEVAL, fleet::ReadProjectRootsRequest { tenant_id: ask.tenant_id.clone(), project_id: project.clone() }, [Harmless, NotApplicable("capture is for no member")]),
    ]
}
