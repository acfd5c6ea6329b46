//! A member's private state, a rating and a fork, and a case for each RPC about them.

use custody_proto::sandbox_snapshot::v1 as snapshot;
use custody_tests::{state::put, work::all, *};

use super::cases::{Ask, Case, EITHER, Expect::*, GATEWAY, WORDS, case};

#[derive(Clone, Default)]
pub struct Pocket {
    /// The sequence of the answer that is rated.
    pub answer: i64,
    pub fork: String,
}

pub fn space(chat: &str) -> pb::StateSpace {
    state::space(chat, "graph")
}

pub fn write(chat: &str, puts: impl Into<Vec<pb::StatePut>>) -> pb::WriteStateRequest {
    state::write(&space(chat), puts)
}

pub fn read(chat: &str) -> pb::ReadStateRequest {
    state::all(&space(chat))
}

pub fn fork(chat: &str) -> pb::ForkConversationRequest {
    pb::ForkConversationRequest { conversation_id: chat.into(), ..Default::default() }
}

/// Builds an assistant's message from parts that the whole room may read.
pub fn answer(contents: impl IntoIterator<Item = pb::part::Content>) -> pb::Entry {
    let parts = contents.into_iter().map(|content| pb::Part { author_only: false, content: Some(content) }).collect();
    let message = pb::Message { role: pb::MessageRole::Assistant.into(), parts, ..Default::default() };
    entry::of(pb::entry::Content::Message(message))
}

pub fn text(text: &str) -> pb::part::Content {
    pb::part::Content::Text(text.into())
}

/// Builds a write of a provider's block, and of a record that depends on it.
fn write_both(chat: &str) -> pb::WriteStateRequest {
    let dependent = pb::StatePut { depends_on: vec!["thought".into()], ..put("step", WORDS) };
    write(chat, [state::block("thought", WORDS, &["c2VhbGVk"]), dependent])
}

impl Pocket {
    pub async fn fill(owner: &Member, chat: &str) -> Result<Self> {
        let metadata = || [("topic".into(), "launch".into())].into();
        let reply = pb::Entry { external_id: "reply".into(), metadata: metadata(), ..answer([text("noted")]) };
        let answer = owner.append_entries(entry::append(chat, [reply])).await?.head;
        owner.rate_answer(chat, answer, pb::Verdict::Good, WORDS).await?;
        owner.write_state(write_both(chat)).await?;
        owner.write_state(write_both("")).await?;
        let request = pb::ForkConversationRequest { external_id: run::new_id(), metadata: metadata(), ..fork(chat) };
        Ok(Self { answer, fork: owner.fork_conversation(request).await?.id })
    }

    pub async fn state(&self, owner: &Member, chat: &str) -> Result<String> {
        let chats = all(owner.list_conversations()).await?;
        let records = owner.read_state(read(chat)).await?;
        let ratings = all(owner.list_ratings(chat)).await?;
        Ok(format!("{:?}", (chats, records, ratings, owner.workspace(&self.fork).get().await?)))
    }
}

#[rustfmt::skip]
pub fn cases(ask: &Ask) -> Vec<Case> {
    let chat = || ask.chat.clone();
    let hidden = || [(); 2].map(|()| Refused(Reason::ConversationNotFound));
    let latest = Some(snapshot::SnapshotSelector { conversation_id: chat(), choice: None });
    let header = Some(snapshot::SaveHeader { conversation_id: ask.pocket.fork.clone(), ..Default::default() });
    vec![
        case("ForkConversation", GATEWAY, fork(&ask.chat), hidden()),
        case("CopySnapshot", GATEWAY, snapshot::CopySnapshotRequest { snapshot: latest, header }, hidden()),

        case("WriteState", EITHER, write_both(&ask.chat), hidden()),
        case("ReadState", EITHER, read(&ask.chat), hidden()),
        case("ListStateSpaces", EITHER, pb::ListStateSpacesRequest { conversation_id: chat(), ..Default::default() }, hidden()),
        case("DeleteStateSpace", EITHER, pb::DeleteStateSpaceRequest { request_id: String::new(), space: Some(space(&ask.chat)) }, hidden()),

        case("RateAnswer", GATEWAY, pb::RateAnswerRequest { conversation_id: chat(), sequence: ask.pocket.answer, verdict: pb::Verdict::Bad.into(), ..Default::default() }, hidden()),
        case("ListRatings", GATEWAY, pb::ListRatingsRequest { conversation_id: chat(), ..Default::default() }, hidden()),
    ]
}
