//! Asks the services for everything, as each person and as a worker, and sees whose canaries come back.

use std::{collections::BTreeMap, fmt::Debug};

use anyhow::{Context, Result};
use custody_client::{
    ErrorReason, Items, Member,
    proto::{
        journal::v1::{self as pb, Effect::Read, ResourceKind},
        retrieval::v1::{
            FetchCacheItemsRequest, MemoryState, SearchMemoriesRequest, SearchRequest,
            fetch_cache_items_request::Selector,
        },
    },
    snapshot::Which,
};
use futures::TryStreamExt;
use tonic::Code;

use super::{
    canary::{Canary, Person, Stage},
    finding::{Finding, Topic, fault_of},
    plant::{Scene, grant, turn},
};

const WORDS_IN_QUERY: usize = 16;
const MEMBER_LIST: &str = "the list of members";

/// Everything that each kind of call returned, by the call's name.
#[derive(Default)]
struct Answers(BTreeMap<&'static str, Vec<u8>>);

impl Answers {
    /// Records an answer, and treats a refusal as an empty one. Any other error proves nothing, and so aborts the
    /// check.
    fn keep(&mut self, call: &'static str, answer: custody_client::Result<Vec<u8>>) -> Result<()> {
        let kept = self.0.entry(call).or_default();
        match answer {
            // A worker gets this from an RPC that takes no claim.
            Err(error) if error.reason() == Some(ErrorReason::CallerNotNamed) => {}
            Err(error)
                if matches!(error.code(), Code::NotFound | Code::PermissionDenied | Code::FailedPrecondition) => {}
            answer => kept.extend(answer.with_context(|| format!("cannot ask for {call}"))?),
        }
        Ok(())
    }

    fn one(&mut self, call: &'static str, answer: custody_client::Result<impl Debug>) -> Result<()> {
        self.keep(call, answer.map(|answer| format!("{answer:?}").into()))
    }

    async fn all(&mut self, call: &'static str, items: Items<impl Debug>) -> Result<()> {
        self.one(call, items.try_collect::<Vec<_>>().await)
    }

    fn call_with(&self, canary: &Canary) -> Option<&'static str> {
        self.0.iter().find(|(_, bytes)| canary.is_in(bytes)).map(|(call, _)| *call)
    }

    /// Makes every kind of read as `reader`, asking for each thing by its id, whoever owns it.
    async fn of(reader: &Member, scene: &Scene) -> Result<Self> {
        let mut got = Self::default();
        got.all(MEMBER_LIST, reader.list_members()).await?;
        got.all("the list of chats", reader.list_conversations()).await?;
        got.all("the list of items", reader.list_items(None, None)).await?;
        got.all("notifications", reader.list_notifications(false)).await?;
        got.all("preferences", reader.list_preferences()).await?;
        for space in &scene.spaces {
            got.all("the list of spaces", reader.list_state_spaces(&space.conversation_id)).await?;
            let records = pb::ReadStateRequest { space: Some(space.clone()), ..Default::default() };
            got.one("private state", reader.read_state(records).await)?;
        }
        for id in &scene.chats {
            got.one("a chat", reader.get_conversation(id).await)?;
            let entries = pb::ListEntriesRequest { conversation_id: id.clone(), ..Default::default() };
            got.all("a chat's entries", reader.list_entries(entries)).await?;
            let context = pb::ReadContextRequest { conversation_id: id.clone(), ..Default::default() };
            got.one("a chat's context", reader.read_context(context).await)?;
            got.all("a chat's authors", reader.list_authors(id)).await?;
            got.all("ratings", reader.list_ratings(id)).await?;
            let workspace = reader.workspace(id);
            let archive =
                async { workspace.export_archive(Which::Latest, "", Default::default()).await?.try_concat().await };
            got.keep("a snapshot", archive.await)?;
        }
        for id in &scene.documents {
            got.one("a document", reader.get_item(id.as_str()).await)?;
            got.keep("a download", async { reader.download_item(id.as_str()).await?.data.try_concat().await }.await)?;
        }
        for id in &scene.projects {
            let work = reader.work_on(id);
            got.one("a project", reader.get_project(id).await)?;
            got.all("a project's log", work.events(Default::default())).await?;
            got.all("experiences", work.experiences("")).await?;
            got.one("a brief", work.brief("", 0).await)?;
            got.one("rules", reader.resolve_agent_rules(id, "").await)?;
        }
        let work = reader.work_on(&scene.ids.shared_project);
        got.one("a memory", work.memories().get(&scene.ids.memory).await)?;
        let last_error = FetchCacheItemsRequest { selector: Some(Selector::LastError(true)), ..Default::default() };
        got.one("the cache", work.in_conversation(&scene.ids.private_chat).fetch(last_error).await)?;

        let queries = scene.flock.canaries.chunks(WORDS_IN_QUERY);
        let queries = Vec::from_iter(queries.map(|some| Vec::from_iter(some.iter().map(|one| &*one.word)).join(" ")));
        for query in &queries {
            got.one(
                "a search",
                reader.search(SearchRequest { query: query.clone(), limit: 50, ..Default::default() }).await,
            )?;
        }
        for memories in scene.projects.iter().map(|id| reader.project_memories(id)).chain([reader.own_memories()]) {
            for state in [MemoryState::Active, MemoryState::Candidate] {
                got.all("the list of memories", memories.list(state, Default::default())).await?;
            }
            for query in &queries {
                let request = SearchMemoriesRequest { query: query.clone(), ..Default::default() };
                got.one("a search of memories", memories.search(request).await)?;
            }
        }
        Ok(got)
    }

    /// Returns the fault, if the answers have a canary that `audience` may not read, or lack one of `controls`.
    /// `audience` is everyone who will see what the reader reads. `controls` are canaries that the reader must find,
    /// since otherwise finding no others would prove nothing.
    fn fault(&self, scene: &Scene, stage: Stage, audience: &[Person], controls: &[&str]) -> Option<String> {
        let canaries = || scene.flock.canaries.iter();
        let may_read = |canary: &Canary| {
            stage < canary.lot.goes_with && audience.iter().all(|person| canary.lot.readers.contains(person))
        };
        let forbidden = canaries().filter(|canary| !may_read(canary));
        let read = forbidden.filter_map(|canary| Some(format!("{}, by {}", canary.what, self.call_with(canary)?)));
        let is_read = |what: &str| canaries().any(|canary| canary.what == what && self.call_with(canary).is_some());
        fault_of("READ", read).or_else(|| fault_of("NOT SEEN", controls.iter().filter(|what| !is_read(what))))
    }
}

/// Checks what each person and worker can read before any erasure.
pub async fn at_first(scene: &Scene) -> Result<Vec<Finding>> {
    let judge = |claim: &str, got: Answers, audience: &[Person], controls: &[&str]| {
        Topic::Access.finding(claim, got.fault(scene, Stage::Planting, audience, controls))
    };
    let own = Answers::of(&scene.member, scene).await?;
    let is_idle = |bytes: &[u8]| !scene.flock.canaries.iter().any(|canary| canary.is_in(bytes));
    let idle = own.0.iter().filter(|(call, bytes)| **call != MEMBER_LIST && is_idle(bytes)).map(|(call, _)| call);
    Ok(vec![
        Topic::Access.finding("Every kind of read gives the member some of their own data", fault_of("NOT SEEN", idle)),
        judge("The member reads nothing private of a colleague's", own, &[Person::Member], &[]),
        judge(
            "A colleague reads only what was shared with them",
            Answers::of(&scene.neighbour, scene).await?,
            &[Person::Neighbour],
            &[
                "Post in a shared room",
                "Memory",
                "Shared part of a message",
                "Message's metadata",
                "Room's metadata",
                "Colleague's message in their fork",
            ],
        ),
        judge(
            "A guest of one room reads only that room",
            Answers::of(&scene.guest, scene).await?,
            &[Person::Guest],
            &["Guest's message"],
        ),
        judge(
            "An administrator reads who the members are, and no content",
            Answers::of(&scene.administrator, scene).await?,
            &[Person::Administrator],
            &["Subject"],
        ),
        judge(
            "The member's worker, in their private chat, reads what they granted it and nothing of a colleague's",
            as_worker(scene, &scene.ids.private_chat).await?,
            &[Person::Member],
            &["Private message", "Document", "Memory", "Personal memory"],
        ),
        judge(
            "With the same grant, in a room with a guest, it reads only what the guest may",
            as_worker(scene, &scene.ids.guest_room).await?,
            &[Person::Member, Person::Guest],
            &["Guest's message"],
        ),
    ])
}

pub async fn after_member(scene: &Scene) -> Result<Finding> {
    let controls = [
        "Another member's message",
        "Colleague's event",
        "Colleague's rule",
        "Colleague's document",
        "Colleague's message in their fork",
        "Colleague's state outside any chat",
    ];
    let fault =
        Answers::of(&scene.neighbour, scene).await?.fault(scene, Stage::Member, &[Person::Neighbour], &controls);
    Ok(Topic::Others
        .finding("After the member's erasure, a colleague still reads their own data, and nothing erased", fault))
}

async fn as_worker(scene: &Scene, room: &str) -> Result<Answers> {
    let ids = &scene.ids;
    let allowed = [
        (ResourceKind::Conversation, &*ids.private_chat),
        (ResourceKind::Conversation, &ids.guest_room),
        (ResourceKind::Document, &ids.document),
        (ResourceKind::Library, ""),
        (ResourceKind::Memories, &ids.shared_project),
        (ResourceKind::Memories, ""),
    ];
    let claim = turn(&scene.member, room, grant(&allowed.map(|(kind, id)| (kind, id, &[Read][..])))).await?;
    let got = Answers::of(claim.member(), scene).await?;
    claim.complete(Default::default()).await?;
    Ok(got)
}
