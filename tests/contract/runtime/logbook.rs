//! Something in each table about a project's continuity, and a case for each RPC about it.

use custody_proto::fleet::v1 as fleet;
use custody_tests::{memory::*, work::*, *};

use super::cases::{Ask, Case, EITHER, Expect::*, GATEWAY, RETRIEVAL, WORDS, case};

#[derive(Clone, Default)]
pub struct Logbook {
    pub project: String,
    belief: String,
}

impl Logbook {
    pub async fn fill(owner: &Member, project: &str, chat: &str) -> Result<Self> {
        let work = owner.work_on(project).in_conversation(chat);
        work.log(vec![event(Kind::Decision, WORDS)]).await?;
        work.distill().await?;
        work.log(vec![checkpoint(WORDS, [Cited::EventSequence(1)]), event(Kind::Failure, WORDS)]).await?;
        work.cache(file("notes", WORDS)).await?;
        work.record(tried("plan", true, WORDS)).await?;
        owner.put_agent_rule(Scope::ProjectId(project.into()), rule("date", WORDS)).await?;
        Ok(Self { project: project.into(), belief: all(work.beliefs()).await?.remove(0).id })
    }

    pub async fn state(&self, owner: &Member, chat: &str) -> Result<String> {
        let work = owner.work_on(&self.project).in_conversation(chat);
        let rules = owner.resolve_agent_rules(&self.project, "").await?;
        let memories = work.memories().all(State::Active).await?.len();
        let lists = (logged(&work).await?, all(work.beliefs()).await?, work.fetch(by_path("notes")).await?);
        Ok(format!("{:?}", (rules, memories, lists)))
    }
}

#[rustfmt::skip]
pub fn cases(ask: &Ask) -> Vec<Case> {
let project = || ask.logbook.project.clone();
let chat = || ask.chat.clone();
let request_id = String::new;
    let [hidden, no_chat] = [Reason::ProjectNotFound, Reason::ConversationNotFound].map(|reason| move || [(); 2].map(|()| Refused(reason)));
    let scope = || Some(pb::AgentRuleScope { scope: Some(Scope::ProjectId(project())) });
    let principal = Some(fleet::Principal { tenant: ask.tenant.clone(), identity: Some(fleet::principal::Identity::Subject(ask.subject.clone())) });
    let session = fleet::ReadSessionEventsRequest { tenant_id: ask.tenant_id.clone(), project_id: project(), member_id: ask.owner_id.clone(), session_id: uuid::Uuid::nil().to_string(), after_sequence: 0 };
    vec![
        case("AppendProjectEvents", EITHER, pb::AppendProjectEventsRequest { project_id: project(), events: vec![event(Kind::Goal, "a")], ..Default::default() }, hidden()),
        case("ListProjectEvents", EITHER, pb::ListProjectEventsRequest { project_id: project(), ..Default::default() }, hidden()),
        case("ExpandProjectEvent", EITHER, pb::ExpandProjectEventRequest { project_id: project(), sequence: 2, ..Default::default() }, hidden()),
        case("GetProjectState", EITHER, pb::GetProjectStateRequest { project_id: project(), ..Default::default() }, hidden()),
        case("PutAgentRule", GATEWAY, pb::PutAgentRuleRequest { request_id: request_id(), rule: Some(pb::AgentRule { scope: scope(), ..rule("date", "a") }) }, hidden()),
        case("DeleteAgentRule", GATEWAY, pb::DeleteAgentRuleRequest { request_id: request_id(), scope: scope(), name: "date".into() }, hidden()),
        case("ResolveAgentRules", EITHER, pb::ResolveAgentRulesRequest { project_id: project(), conversation_id: chat() }, no_chat()),
        case("ReadBriefSource", RETRIEVAL, fleet::ReadBriefSourceRequest { principal, project_id: project(), conversation_id: String::new() }, hidden()),
        case("ReadOrigins", RETRIEVAL, fleet::ReadOriginsRequest { tenant_id: ask.tenant_id.clone(), project_id: project(), event_sequences: vec![1], entries: Vec::new() }, [Lacks(ask.owner_id.clone()), NotApplicable("distillation is for no member")]),
        case("ReadSessionEvents", RETRIEVAL, session, [Lacks(WORDS.into()), NotApplicable("distillation is for no member")]),

        case("GetBrief", EITHER, rpb::GetBriefRequest { project_id: project(), ..Default::default() }, hidden()),
        case("DistillEvents", EITHER, rpb::DistillEventsRequest { project_id: project(), ..Default::default() }, hidden()),
        case("PutCacheItem", EITHER, rpb::PutCacheItemRequest { request_id: request_id(), project_id: project(), conversation_id: chat(), item: Some(file("notes", "a")) }, hidden()),
        case("FetchCacheItems", EITHER, rpb::FetchCacheItemsRequest { project_id: project(), conversation_id: chat(), ..by_path("notes") }, hidden()),
        case("RecordExperience", EITHER, rpb::RecordExperienceRequest { request_id: request_id(), project_id: project(), experience: Some(tried("plan", false, "")) }, hidden()),
        case("ListExperiences", EITHER, rpb::ListExperiencesRequest { project_id: project(), ..Default::default() }, hidden()),
        case("ListCapabilities", EITHER, rpb::ListCapabilitiesRequest { project_id: project(), ..Default::default() }, hidden()),
        case("ListBeliefs", GATEWAY, rpb::ListBeliefsRequest { project_id: project(), ..Default::default() }, hidden()),
        case("ReviewBelief", GATEWAY, rpb::ReviewBeliefRequest { request_id: request_id(), project_id: project(), belief_id: ask.logbook.belief.clone(), verdict: Verdict::Approve.into() }, hidden()),
    ]
}
