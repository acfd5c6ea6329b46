//! A watch is a series of ordinary reads, each authorized afresh, with a wait between them.
//!
//! It reads at most two responses ahead of what its client takes, so a slow watcher holds little and delays nobody.

use std::{future::pending, time::Duration};

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::{caller::Caller, holder::Holder, load::Share},
    input::{ids::ConversationId, limits::Limits},
    record::audit::Action,
};
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, timeout};

use super::read::{self, Span};
use crate::{
    Journal,
    access::{
        self, Permit, Read,
        conversation::{Seat, Viewer},
    },
    chat::{partial::Follower, presence},
    model::wake::{Listener, Topic, answers},
};

/// The most bytes in one response, unless its first entry alone is larger.
const RESPONSE_BYTES: usize = 16 * 1024;
/// The most entries read for one response. It is more than can fit in `RESPONSE_BYTES`.
const RESPONSE_ENTRIES: usize = 100;
/// Nothing announces that presence has expired, so a watch looks this often while anybody has some.
const PRESENCE_POLL: Duration = Duration::from_secs(2);

/// What a watch sends besides entries.
pub struct Extras {
    pub partial_answers: bool,
    pub presence: bool,
}

struct Watch {
    journal: Journal,
    caller: Caller,
    conversation: ConversationId,
    after: i64,
    listener: Listener,
    answers: Option<Follower>,
    presence: Option<PresenceWatch>,
    _slot: Share,
}

struct PresenceWatch {
    listener: Listener,
    /// What the client was last sent.
    sent: Option<pb::RoomPresence>,
    looked: Instant,
    may_have_changed: bool,
}

pub async fn open(
    journal: Journal,
    caller: Caller,
    conversation: ConversationId,
    after: Option<i64>,
    extras: Extras,
) -> Result<impl Stream<Item = Result<pb::WatchEntriesResponse>>> {
    let holder = Holder::current();
    let slot = journal.watches.take(&holder, 1)?;
    let permit =
        access::conversation::read::<Viewer>(&journal.tenants, &caller, conversation, Action::ConversationRead).await?;
    let after = after.unwrap_or(permit.head);
    if after > permit.head {
        return Err(Error::invalid("after_sequence", format!("is past the head, which is {}", permit.head)));
    }
    // `next` reads before it first waits, so nothing announced before this line is missed.
    let listener = journal.wake.listen([conversation.into(), permit.member.into()]);
    let channel = answers::channel(permit.tenant(), conversation);
    let answers = extras.partial_answers.then(|| Follower::new(journal.wake.answers.subscribe(channel)));
    let presence = extras.presence.then(|| PresenceWatch {
        listener: journal.wake.listen([Topic::presence(conversation), conversation.into()]),
        sent: None,
        looked: Instant::now(),
        may_have_changed: true,
    });
    let mut watch = Watch { journal, caller, conversation, after, listener, answers, presence, _slot: slot };
    let first = watch.read(permit).await?;
    let rest = stream::try_unfold(watch, move |mut watch| {
        holder.clone().doing(async { Ok(Some((watch.next().await?, watch))) })
    });
    Ok(stream::iter([Ok(first)]).chain(rest))
}

impl Watch {
    async fn next(&mut self) -> Result<pb::WatchEntriesResponse> {
        let shutdown = self.journal.shutdown.clone();
        while !shutdown.is_cancelled() {
            let permit =
                access::conversation::read_again(&self.journal.tenants, &self.caller, self.conversation).await?;
            let response = self.read(permit).await?;
            if !response.entries.is_empty() || !response.partial_answers.is_empty() || response.presence.is_some() {
                return Ok(response);
            }
            shutdown.run_until_cancelled(self.wait()).await;
        }
        Err(Error::shutting_down())
    }

    /// Waits until there may be something to send. Partial answers are received only here, so access is always checked
    /// after one arrives and before it is sent.
    async fn wait(&mut self) {
        let answers = async {
            match &mut self.answers {
                Some(answers) => answers.wait().await,
                None => pending().await,
            }
        };
        let presence = async {
            match &mut self.presence {
                Some(presence) => presence.wait().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = self.listener.wait() => {}
            () = answers => {}
            () = presence => {}
        }
    }

    async fn read(&mut self, mut permit: Permit<Seat<Viewer>, Read>) -> Result<pb::WatchEntriesResponse> {
        let Limits { page_items, page_bytes, .. } = *self.journal.limits;
        let limits = Limits {
            page_items: page_items.min(RESPONSE_ENTRIES),
            page_bytes: page_bytes.min(RESPONSE_BYTES),
            ..*self.journal.limits
        };
        let page = read::page(&mut permit, &limits, Span::after(self.after, &limits)).await?;
        let entries: Vec<_> = page.into_iter().map(|found| found.entry).collect();
        self.after = entries.last().map_or(self.after, |entry| entry.sequence);
        let partial_answers = self.answers.as_mut().map(|answers| answers.take(RESPONSE_BYTES)).unwrap_or_default();
        let presence = match self.presence.as_mut().filter(|presence| presence.may_have_changed) {
            Some(watch) => watch.change(presence::of_room(&self.journal, permit).await?),
            None => None,
        };
        Ok(pb::WatchEntriesResponse { entries, after_sequence: self.after, partial_answers, presence })
    }
}

impl PresenceWatch {
    async fn wait(&mut self) {
        // Other wake-ups can come more often than the poll and cancel this wait, so the poll counts from the last look.
        let has_any = self.sent.as_ref().is_some_and(|sent| !sent.presences.is_empty());
        let patience = if has_any { PRESENCE_POLL.saturating_sub(self.looked.elapsed()) } else { Duration::MAX };
        _ = timeout(patience, self.listener.wait()).await;
        self.may_have_changed = true;
    }

    /// Returns the presence that was just read, unless the client has it already.
    fn change(&mut self, now: pb::RoomPresence) -> Option<pb::RoomPresence> {
        self.looked = Instant::now();
        self.may_have_changed = false;
        (self.sent.replace(now.clone()).as_ref() != Some(&now)).then_some(now)
    }
}
