//! What the callers did and were told.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
    time::Instant,
};

use custody_proto::audit::v1::Action;
use custody_tests::*;

pub struct Append {
    pub chat: String,
    pub label: String,
    pub began: Instant,
    /// With the entry's sequence. `None` if its caller gave up, so that it may or may not be there.
    pub acknowledged: Option<(Instant, i64)>,
}

pub struct GuestRead {
    pub chat: String,
    pub began: Instant,
    pub succeeded: bool,
}

#[derive(Default)]
pub struct History {
    pub appends: RefCell<Vec<Append>>,
    /// The labels that a watch delivered, by conversation.
    pub watched: RefCell<BTreeMap<String, Vec<String>>>,
    /// The texts of the memories that were saved and not deleted.
    pub memories: RefCell<Vec<String>>,
    /// The conversations that were shared with the guest, and when each one's revocation was acknowledged.
    pub shared: RefCell<Vec<(String, Option<Instant>)>>,
    pub reads: RefCell<Vec<GuestRead>>,
    pub audited: RefCell<Vec<(Action, String)>>,
    pub workspace: RefCell<String>,
    /// The snapshots whose saves were acknowledged, each with its round.
    pub snapshots: RefCell<Vec<(String, u64)>>,
    /// The arguments of the outside writes that were answered.
    pub sent: RefCell<Vec<String>>,
    pub failed_calls: Cell<usize>,
    has_ended: Cell<bool>,
}

impl History {
    pub fn end(&self) {
        self.has_ended.set(true);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    fn counts(&self) -> [(&str, usize); 8] {
        let reads = |succeeded| self.reads.borrow().iter().filter(|read| read.succeeded == succeeded).count();
        [
            ("appends", self.appends.borrow().iter().filter(|append| append.acknowledged.is_some()).count()),
            ("deliveries", self.watched.borrow().values().map(Vec::len).sum()),
            ("memories", self.memories.borrow().len()),
            ("audited changes", self.audited.borrow().len()),
            ("allowed reads", reads(true)),
            ("refused reads", reads(false)),
            ("snapshots", self.snapshots.borrow().len()),
            ("outside writes", self.sent.borrow().len()),
        ]
    }

    /// Returns once each kind of work has succeeded again.
    pub async fn shows_progress(&self) -> Result<()> {
        let before = self.counts();
        for (at, (name, count)) in before.into_iter().enumerate() {
            eventually(&format!("there are more {name}"), async || Ok((self.counts()[at].1 > count).then_some(())))
                .await?;
        }
        Ok(())
    }
}

impl fmt::Display for History {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts().iter().try_for_each(|(name, count)| write!(formatter, "{count} {name}, "))?;
        write!(formatter, "{} failed calls", self.failed_calls.get())
    }
}
