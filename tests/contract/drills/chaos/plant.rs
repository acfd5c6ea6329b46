//! Breaches that are made on purpose, in the real stores, for the checker to catch.

use custody_proto::audit::v1::Action;
use custody_tests::*;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::{
    history::History,
    promises::Promise,
    rig::{Rig, SECRET},
    workload::Caller,
};

#[derive(Clone, Copy, Debug)]
pub enum Plant {
    WrongPosting,
    SwappedEntries,
    RepeatedEntry,
    LostMemory,
    RevivedGrant,
    ChangedEvent,
    LostEvent,
    DamagedPack,
    SecondSending,
    StoredSecret,
}

pub const ALL: [Plant; 10] = [
    Plant::WrongPosting,
    Plant::SwappedEntries,
    Plant::RepeatedEntry,
    Plant::LostMemory,
    Plant::RevivedGrant,
    Plant::ChangedEvent,
    Plant::LostEvent,
    Plant::DamagedPack,
    Plant::SecondSending,
    Plant::StoredSecret,
];

impl Plant {
    /// What the checker must say of it.
    pub fn sign(self) -> &'static str {
        match self {
            Self::WrongPosting => "should not be there",
            Self::SwappedEntries => "is out of order",
            Self::RepeatedEntry | Self::SecondSending => "is repeated",
            Self::LostMemory | Self::LostEvent => "is lost",
            Self::RevivedGrant => "after its revocation",
            Self::ChangedEvent => "does not verify",
            Self::DamagedPack => "does not restore",
            Self::StoredSecret => "holds a canary",
        }
    }

    /// Returns the promise that it breaks.
    pub async fn commit(self, rig: &Rig, history: &History) -> Result<Promise> {
        let (chat, revoked) = (history.workspace.borrow().clone(), history.shared.borrow().last().cloned().unwrap().0);
        let (caller, of_chat) = (Caller { rig, history }, format!("conversation_id = '{chat}'"));
        let (promise, statement) = match self {
            Self::WrongPosting => (
                Promise::TheIndexEqualsARebuild,
                format!("UPDATE retrieval.postings SET frequency = 9 WHERE scope_id = '{chat}' AND sequence = 1"),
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
            Self::RevivedGrant => {
                rig.owner.share_conversation(&revoked, "guest", Role::Viewer).await?;
                return caller.read(0, 0).await.map(|()| Promise::NoReadFollowsARevocation);
            }
            Self::ChangedEvent => (Promise::TheTreeVerifies, "UPDATE audit.events SET count = 9 WHERE position = 1".into()),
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
            Self::SecondSending => return caller.send(0).await.map(|()| Promise::NoOutsideWriteIsSentTwice),
            Self::StoredSecret => {
                (Promise::NoCanaryLeaks, format!("UPDATE journal.conversations SET title = '{SECRET}' WHERE id = '{chat}'"))
            }
        };
        rig.fleet.sql(&statement).await.map(|()| promise)
    }
}
