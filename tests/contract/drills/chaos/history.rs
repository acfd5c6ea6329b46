//! What the callers did and were told.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

use custody_proto::audit::v1::Action;
use custody_tests::*;

use super::{forks::Forks, state::StateWrite};

pub struct Append {
    pub chat: String,
    pub label: String,
    pub began: Instant,
    /// When the append was acknowledged, and the entry's sequence. `None` if its caller gave up, so it may or may not
    /// exist.
    pub acknowledged: Option<(Instant, i64)>,
}

/// The ways to read a conversation. A different service answers each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Entries,
    Workspace,
    Search,
}

pub const WAYS: [Way; 3] = [Way::Entries, Way::Workspace, Way::Search];

pub struct GuestRead {
    pub chat: String,
    pub way: Way,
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
    pub deleted_memories: Cell<usize>,
    pub state_writes: RefCell<Vec<StateWrite>>,
    pub forks: RefCell<Forks>,
    /// The conversations that were shared with the guest, and when each one's revocation was acknowledged.
    pub shared: RefCell<Vec<(String, Option<Instant>)>>,
    pub reads: RefCell<Vec<GuestRead>>,
    pub audited: RefCell<Vec<(Action, String)>>,
    pub workspace: RefCell<String>,
    /// The snapshots whose saves were acknowledged, each with its round.
    pub snapshots: RefCell<Vec<(String, u64)>>,
    /// The arguments of the outside writes that were answered.
    pub sent: RefCell<Vec<String>>,
    /// The number of outside writes whose outcome the broker could not know.
    pub settled: Cell<usize>,
    /// The trail's checkpoint from halfway through the faults.
    pub checkpoint: RefCell<String>,
    pub failed_calls: Cell<usize>,
    end: Cell<Option<Instant>>,
}

impl History {
    pub fn end(&self) {
        self.end.set(Some(Instant::now()));
    }

    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    /// Whether a conversation's watch has yet to deliver an entry that was acknowledged before the end.
    pub fn watch_is_behind(&self, chat: &str) -> bool {
        let delivered = self.watched.borrow().get(chat).map_or(0, Vec::len) as i64;
        let appends = self.appends.borrow();
        let mut acknowledged =
            appends.iter().filter(|append| append.chat == chat).filter_map(|append| append.acknowledged);
        acknowledged.any(|(time, sequence)| Some(time) < self.end.get() && sequence > delivered)
    }

    /// Whether to keep watching. A watch goes on after the end until it has caught up, or has had ample time to.
    pub fn needs_watch(&self, chat: &str) -> bool {
        self.end.get().is_none_or(|end| end.elapsed() < Duration::from_secs(45) && self.watch_is_behind(chat))
    }

    fn counts(&self) -> [(&str, usize); 10] {
        let reads = |succeeded| self.reads.borrow().iter().filter(|read| read.succeeded == succeeded).count();
        [
            ("appends", self.appends.borrow().iter().filter(|append| append.acknowledged.is_some()).count()),
            ("deliveries", self.watched.borrow().values().map(Vec::len).sum()),
            ("memories", self.memories.borrow().len()),
            ("state writes", self.state_writes.borrow().iter().filter(|write| write.version.is_some()).count()),
            ("forks", self.forks.borrow().made.len()),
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
        write!(formatter, "{} of unknown outcome, {} failed calls", self.settled.get(), self.failed_calls.get())
    }
}
