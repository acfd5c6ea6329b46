//! Breaches that are made on purpose, in the real stores and logs or in what a watch delivered, for the checker to catch.

use std::{fs::File, io::Write};

use custody_proto::audit::v1::{Action, Outcome};
use custody_tests::*;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::{
    forks::FORKER,
    history::{History, Way},
    promises::Promise,
    rig::{Rig, SECRET},
    state::COUNT,
    workload::{CONTENT, Caller},
};
use crate::runtime::pocket;

#[derive(Clone, Copy, Debug)]
pub enum Plant {
    WrongPosting,
    OrphanSegment,
    SwappedEntries,
    RepeatedEntry,
    SilentWatch,
    LostMemory,
    StaleCount,
    LostState,
    WrongCopy,
    SecondFork,
    RevivedGrant,
    ChangedEvent,
    LostEvent,
    RepeatedEvent,
    DamagedPack,
    SecondSending,
    LoggedContent,
    StoredSecret,
}

pub const ALL: [Plant; 18] = [
    Plant::WrongPosting,
    Plant::OrphanSegment,
    Plant::SwappedEntries,
    Plant::RepeatedEntry,
    Plant::SilentWatch,
    Plant::LostMemory,
    Plant::StaleCount,
    Plant::LostState,
    Plant::WrongCopy,
    Plant::SecondFork,
    Plant::RevivedGrant,
    Plant::ChangedEvent,
    Plant::LostEvent,
    Plant::RepeatedEvent,
    Plant::DamagedPack,
    Plant::SecondSending,
    Plant::LoggedContent,
    Plant::StoredSecret,
];

impl Plant {
    /// Returns the words that the checker's report of this planted fault must contain.
    pub fn sign(self) -> &'static str {
        match self {
            Self::WrongPosting | Self::SecondFork => "should not be there",
            Self::SwappedEntries => "is out of order",
            Self::RepeatedEntry | Self::SecondSending => "is repeated",
            Self::LostMemory | Self::LostState | Self::LostEvent => "is lost",
            Self::StaleCount => "the count is",
            Self::WrongCopy => "differs from its branch",
            Self::RevivedGrant => "after its revocation",
            Self::ChangedEvent => "does not verify",
            Self::DamagedPack => "does not restore",
            Self::OrphanSegment => "has no passage",
            Self::SilentWatch => "fell silent",
            Self::RepeatedEvent => "CallSend has",
            Self::LoggedContent => ".log holds a canary",
            Self::StoredSecret => "postgres/",
        }
    }

    /// Plants the fault, and returns the promise that it breaks.
    pub async fn commit(self, rig: &Rig, history: &History) -> Result<Promise> {
        let chat = history.workspace.borrow().clone();
        let revoked = history.shared.borrow().last().cloned().unwrap().0;
        let caller = Caller::new(rig, history);
        let of_chat = format!("conversation_id = '{chat}'");
        let (promise, statement) = match self {
            Self::WrongPosting => (
                Promise::TheIndexEqualsARebuild,
                // A segment of words ends with its last posting. This changes the passage that it names.
                format!(
                    "UPDATE retrieval.segments SET body = set_byte(body, length(body) - 1, (get_byte(body, length(body) - 1) = 0)::integer)
                     WHERE scope_id = '{chat}' AND kind = 'words' AND passage_count > 1"
                ),
            ),
            Self::SwappedEntries => (
                Promise::WritesAreThereOnceAndInOrder,
                format!(
                    "UPDATE journal.entries e SET body = (SELECT body FROM journal.entries WHERE {of_chat} AND sequence = 3 - e.sequence)
                     WHERE {of_chat} AND sequence <= 2"
                ),
            ),
            Self::RepeatedEntry => {
                rig.owner.say(&chat, &entry::text(&rig.owner.read(&chat).await?[0])).await?;
                return Ok(Promise::WritesAreThereOnceAndInOrder);
            }
            Self::LostMemory => {
                let memories = rig.owner.own_memories();
                memories.delete(&memory::Notes::all(&memories, memory::State::Active).await?[0].id).await?;
                return Ok(Promise::WritesAreThereOnceAndInOrder);
            }
            Self::StaleCount => {
                rig.owner.write_state(pocket::write(&chat, [state::put(COUNT, "1")])).await?;
                return Ok(Promise::EveryStateWriteIsThere);
            }
            Self::LostState => {
                let key = history.state_writes.borrow().iter().find(|write| write.version.is_some()).unwrap().key.clone();
                (Promise::EveryStateWriteIsThere, format!("DELETE FROM journal.state_records WHERE key = '{key}'"))
            }
            Self::WrongCopy => {
                let fork = history.forks.borrow().made[0].0.clone();
                let other = format!("SELECT body FROM journal.entries WHERE {of_chat} AND sequence = 1");
                let statement = format!("UPDATE journal.entries SET body = ({other}) WHERE conversation_id = '{fork}' AND sequence = 1");
                (Promise::AForkHasExactlyItsBranch, statement)
            }
            Self::SecondFork => {
                let request = pocket::fork(&history.forks.borrow().source);
                rig.member(FORKER).fork_conversation(request).await?;
                return Ok(Promise::AForkHasExactlyItsBranch);
            }
            Self::RevivedGrant => {
                rig.owner.share_conversation(&revoked, "guest", Role::Viewer).await?;
let reads = || history.reads.borrow().len();
let before = history.reads.borrow().len();
                let read = async || caller.read(0, Way::Entries).await.map(|()| (reads() > before).then_some(()));
                return eventually("a read is answered", read).await.map(|()| Promise::NoReadFollowsARevocation);
            }
            Self::ChangedEvent => (Promise::TheTreeVerifies, format!(
                "UPDATE audit.events SET count = 9 WHERE id = (SELECT id FROM audit.events WHERE tenant_id = '{}' ORDER BY position DESC LIMIT 1)",
                rig.tenant.id
            )),
            Self::RepeatedEvent => (
                Promise::EachChangeHasOneEvent,
                format!(
                    "INSERT INTO audit.events SELECT copy.* FROM audit.events e,
                     jsonb_populate_record(e, jsonb_build_object('id', gen_random_uuid(), 'position', e.position + 1000000)) AS copy
                     WHERE e.action = {} AND e.outcome = {} LIMIT 1",
                    Action::CallSend as i32,
                    Outcome::Done as i32
                ),
            ),
            Self::OrphanSegment => (
                Promise::TheIndexEqualsARebuild,
                format!(
                    "INSERT INTO retrieval.segments SELECT stray.* FROM retrieval.segments s,
                     jsonb_populate_record(s, jsonb_build_object('scope_id', gen_random_uuid())) stray WHERE s.scope_id = '{chat}'"
                ),
            ),
            Self::SilentWatch => {
                history.watched.borrow_mut().values_mut().for_each(|labels| labels.truncate(labels.len() / 2));
                return Ok(Promise::WritesAreThereOnceAndInOrder);
            }
            Self::LoggedContent => {
                write!(File::options().append(true).open(rig.fleet.log_path(JOURNAL))?, "{CONTENT}")?;
                return Ok(Promise::NoCanaryLeaks);
            }
            Self::LostEvent => (
                Promise::EachChangeHasOneEvent,
                format!("DELETE FROM audit.events WHERE action = {} AND resource_id = '{revoked}'", Action::ConversationUnshare as i32),
            ),
            Self::DamagedPack => {
                let store = rig.fleet.object_store()?;
                let packs: Vec<_> = store.list(Some(&"snapshots".into())).try_collect().await?;
                for pack in packs.iter().filter(|pack| pack.size > 100_000).take(3) {
                    store.put(&pack.location, vec![0; pack.size as usize].into()).await?;
                }
                return Ok(Promise::EverySnapshotRestores);
            }
            Self::SecondSending => {
                // The first round's write may never have been sent, and one of unknown outcome can hold up this one.
                let is_repeated = || rig.api.seen().iter().filter(|seen| seen.body.contains("bolt-0-")).count() > 1;
                eventually("it is sent again", async || caller.send(0).await.map(|()| is_repeated().then_some(()))).await?;
                return Ok(Promise::NoOutsideWriteIsSentTwice);
            }
            Self::StoredSecret => {
                (Promise::NoCanaryLeaks, format!("UPDATE journal.conversations SET title = '{SECRET}' WHERE id = '{chat}'"))
            }
        };
        rig.fleet.sql(&statement).await.map(|()| promise)
    }
}
