//! Plants canaries in a room that the neighbour forks: parts, metadata, private state, ratings and a streamed answer.

use anyhow::Result;
use custody_client::proto::journal::v1::{
    self as pb, ParticipantRole::Contributor, Verdict, entry::Content, state_record::Value,
};
use futures::stream;

use super::{
    NEIGHBOUR, RATING, STATE, Scene, answer,
    member::{NEIGHBOURS, PRIVATE, SHARED, UNSTORED},
    text_part,
};
use crate::privacy::canary::{BODY, Canary, INDEX, Lot, MESSAGE, Person, Stage};

/// Canaries that only the neighbour reads.
const THEIRS: Lot = Lot { readers: &[Person::Neighbour], ..NEIGHBOURS };
/// Those among them that are about the member's words, or could repeat them.
const THEIRS_DERIVED: Lot = Lot { goes_with: Stage::Member, ..THEIRS };

pub async fn plant(scene: &mut Scene) -> Result<()> {
    let room = entries(scene).await?;
    state(scene, &room).await?;

    let neighbour = scene.neighbour.clone();
    let fork = scene.fork(&neighbour, &room).await?;
    let flock = &mut scene.flock;
    neighbour.say(&fork, &flock.add(THEIRS.canary("Colleague's message in their fork", MESSAGE).or(INDEX))).await?;
    let comment = flock.add(THEIRS_DERIVED.canary("Colleague's rating of a copied answer", RATING));
    neighbour.rate_answer(&fork, 1, Verdict::Bad, &comment).await?;
    scene.member.rate_answer(&room, 1, Verdict::Good, &flock.add(PRIVATE.canary("Rating's comment", RATING))).await?;
    let streamed = flock.add(UNSTORED.canary("Streamed answer", &[]));
    Ok(scene.member.stream_answer(&room, "", stream::iter([streamed])).await?)
}

/// Creates the room, with an answer and then a tool call of the member's. Returns its id.
async fn entries(scene: &mut Scene) -> Result<String> {
    let Scene { member, flock, chats, .. } = scene;
    let mut word = |canary: Canary| flock.add(canary);
    let labels = |value: String| [("label".to_owned(), value)].into();
    let request = pb::CreateConversationRequest {
        external_id: word(PRIVATE.canary("Room's external id", &["journal.grants.external_id"])),
        metadata: labels(word(SHARED.canary("Room's metadata", &["journal.conversations.metadata"]))),
        ..Default::default()
    };
    let room = member.get_or_create_conversation(request).await?.id;
    member.share_conversation(&room, NEIGHBOUR, Contributor).await?;

    let shared = text_part(word(SHARED.canary("Shared part of a message", MESSAGE).or(INDEX)));
    let private = pb::Part { author_only: true, ..text_part(word(PRIVATE.canary("Author-only part", BODY))) };
    let message = pb::Entry {
        external_id: word(SHARED.canary("Message's external id", BODY)),
        metadata: labels(word(SHARED.canary("Message's metadata", BODY))),
        content: Some(answer(vec![shared, private])),
        ..Default::default()
    };
    let call = pb::ToolCall { call_id: "1".into(), name: "lookup".into(), ..Default::default() };
    let call = pb::Entry {
        metadata: labels(word(PRIVATE.canary("Tool call's metadata", BODY))),
        content: Some(Content::ToolCall(call)),
        ..Default::default()
    };
    let entries = vec![message, call];
    member
        .append_entries(pb::AppendEntriesRequest { conversation_id: room.clone(), entries, ..Default::default() })
        .await?;
    Ok(chats.push_mut(room).clone())
}

async fn state(scene: &mut Scene, room: &str) -> Result<()> {
    let member = scene.member.clone();
    let neighbour = scene.neighbour.clone();
    scene.state(&member, room, PRIVATE.canary("Private state", STATE)).await?;
    scene.state(&member, "", PRIVATE.canary("State outside any chat", STATE)).await?;
    scene.state(&neighbour, room, THEIRS_DERIVED.canary("Colleague's state in that room", STATE)).await?;
    scene.state(&neighbour, "", THEIRS.canary("Colleague's state outside any chat", STATE)).await?;

    let flock = &mut scene.flock;
    let name = flock.add(PRIVATE.canary("Name of a space of state", &["journal.state_spaces.name"]));
    let key = flock.add(PRIVATE.canary("Key of a record of state", &["journal.state_records.key"]));
    let block = pb::ProviderBlock {
        text: flock.add(PRIVATE.canary("Provider's block", STATE)),
        sealed: vec![flock.add(PRIVATE.canary("Provider's ciphertext", &["journal.state_records.sealed"]))],
    };
    scene.put(&member, pb::StateSpace { conversation_id: room.into(), name }, key, Value::Block(block)).await
}
