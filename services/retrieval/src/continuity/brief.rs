//! Gathers the items that could go in a brief, which tells an agent that is new to a project what it should know. Only
//! active memories are read, so a brief holds no belief or candidate memory that still awaits approval. A keyed
//! memory is a program's own data, and is left out unless it is a lesson.

use std::collections::HashSet;

use custody_proto::{
    fleet::v1::ReadBriefSourceRequest,
    journal::v1::{ProjectEvent, ProjectEventStatus as Status, ProjectState},
    retrieval::v1::{self as pb, BriefItem, BriefSection as Section, Memory, MemoryType, brief_item::Source, hit},
};
use custody_runtime::{
    Error, Result,
    call::caller::Principal,
    input::text::gist,
    peers::{
        journal::{self, Read},
        peer,
    },
};

use super::budget;
use crate::{
    Retrieval,
    memory::{self, ScopePermit},
    readable::Readable,
    search::{self, Query},
};

const USUAL_BUDGET: i32 = 2000;
/// How many of the latest lessons are read. The most important of those are considered for the brief.
const LESSONS_READ: i32 = 100;
const MEMORIES: usize = 10;
/// An event's `subject` field is cut to this length, so that a long command line leaves space for the command's error
/// text however small the brief's budget is.
const HEADLINE_BYTES: usize = 80;
const GOAL_QUERY_BYTES: usize = 500;

pub async fn brief(
    retrieval: &Retrieval,
    caller: Principal,
    request: pb::GetBriefRequest,
) -> Result<pb::GetBriefResponse> {
    let tokens = match request.token_budget {
        0 => USUAL_BUDGET,
        tokens @ 200..=100_000 => tokens,
        _ => return Err(Error::invalid("token_budget", "must be from 200 to 100,000, or 0 for 2,000")),
    };
    let asked = ReadBriefSourceRequest {
        principal: Some(caller.forward()),
        project_id: request.project_id.clone(),
        conversation_id: request.conversation_id.clone(),
    };
    let source = peer::relayed(journal::NAME, retrieval.journal.access().read_brief_source(asked).await)?;
    let permit = super::permit_to_read(retrieval, caller, &request.project_id, &request.conversation_id).await?;
    let state = source.state.unwrap_or_default();

    let of_lessons = pb::MemoryFilter { types: vec![MemoryType::Lesson.into()], ..Default::default() };
    let mut lessons = latest(&permit, of_lessons, LESSONS_READ).await?;
    lessons.sort_by(|a, b| b.importance().total_cmp(&a.importance()));
    lessons.truncate(MEMORIES);
    let about_goal = || {
        gist(
            &state.goals.first().map(ProjectEvent::words).unwrap_or_default(),
            GOAL_QUERY_BYTES.min(retrieval.limits.query_bytes),
        )
    };
    let query = Some(request.query).filter(|query| !query.trim().is_empty()).unwrap_or_else(about_goal);
    let relevant = match query.is_empty() {
        true => latest(&permit, unkeyed(), MEMORIES as i32).await?,
        false => found(retrieval, &permit, query, &request.conversation_id).await?,
    };

    let agent_rules = source.rules.into_iter().map(|rule| item(Section::Rules, rule.text.clone(), Source::Rule(rule)));
    let mut seen = HashSet::new();
    let memories = lessons.into_iter().map(|one| (Section::Lessons, one));
    let memories = memories.chain(relevant.into_iter().map(|one| (Section::Memories, one)));
    let memories = memories.filter(|(_, memory)| seen.insert(memory.id.clone())).map(|(section, memory)| {
        let title = if memory.title.is_empty() { String::new() } else { format!("{}: ", memory.title) };
        item(section, title + &memory.text, Source::MemoryId(memory.id))
    });
    Ok(budget::fit(agent_rules.chain(of_state(&state)).chain(memories).collect(), state.omitted_count, tokens as usize))
}

fn item(section: Section, text: String, source: Source) -> BriefItem {
    BriefItem { section: section.into(), text, source: Some(source) }
}

fn of_state(state: &ProjectState) -> impl Iterator<Item = BriefItem> {
    let rest = state.hand_off.iter().chain(&state.work_items).chain(state.other_failures()).chain(&state.decisions);
    let rest = rest.chain(&state.summary).chain(&state.file_changes);
    let events = state.goals.iter().map(|event| (Section::Goals, event));
    let events = events.chain(state.last_failure.iter().map(|event| (Section::LastFailure, event)));
    let events = events.chain(state.checkpoint.iter().map(|event| (Section::Checkpoint, event)));
    events.chain(rest.map(|event| (Section::State, event))).map(|(section, event)| {
        let blocked = if event.status() == Status::Blocked { "(blocked) " } else { "" };
        let kind = if section == Section::State {
            format!("{}: ", event.kind().word().replace('_', " "))
        } else {
            String::new()
        };
        let headline =
            if event.text.trim().is_empty() { event.subject.clone() } else { gist(&event.subject, HEADLINE_BYTES) };
        let words = ProjectEvent { subject: headline, text: event.text.clone(), ..Default::default() }.words();
        item(section, format!("{kind}{blocked}{words}"), Source::EventSequence(event.sequence))
    })
}

fn unkeyed() -> pb::MemoryFilter {
    pb::MemoryFilter { keyed: Some(false), ..Default::default() }
}

async fn latest(permit: &ScopePermit<Read>, filter: pb::MemoryFilter, page_size: i32) -> Result<Vec<Memory>> {
    let filter = Some(filter);
    Ok(memory::list(permit, pb::ListMemoriesRequest { filter, page_size, ..Default::default() }).await?.memories)
}

async fn found(retrieval: &Retrieval, permit: &ScopePermit<Read>, query: String, room_id: &str) -> Result<Vec<Memory>> {
    let query = Query::parse(retrieval, query, 0, 0, false, room_id)?;
    // A filter makes the search of a large scope slower, so there is one only if it would leave something out.
    let has_keys = memory::key::any(&mut *permit.read().await?, permit.scope()).await?;
    let filter = memory::Filter::parse(has_keys.then(unkeyed))?;
    let readable = Readable::of_memories(permit);
    let filter = filter.as_ref().map(search::Filter::Memories);
    let hits = search::search(retrieval, &permit.principal, &readable, &query, filter).await?.hits;
    let memories = hits.into_iter().filter_map(|hit| match hit.source {
        Some(hit::Source::Memory(memory)) => Some(Memory { text: hit.text, ..memory }),
        _ => None,
    });
    Ok(memories.collect())
}
