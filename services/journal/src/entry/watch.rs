//! A watch is a series of ordinary reads, each authorized afresh, with a wait between them.
//!
//! Nothing is read until the client can take it, so a slow watcher holds no buffer and delays nobody.

use custody_proto::journal::v1 as pb;
use custody_runtime::{Error, Result, audit::Action, caller::Caller, ids::ConversationId};
use futures::{Stream, StreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;

use super::read::{self, Span};
use crate::{
    Journal,
    access::{self, Read},
    wake::Listener,
};

struct Watch {
    journal: Journal,
    caller: Caller,
    conversation: ConversationId,
    after: i64,
    listener: Listener,
    _slot: OwnedSemaphorePermit,
}

pub async fn open(
    journal: Journal,
    caller: Caller,
    conversation: ConversationId,
    after: Option<i64>,
) -> Result<impl Stream<Item = Result<pb::WatchEntriesResponse>>> {
    let slot = journal.watches.clone().try_acquire_owned().map_err(|_| Error::overloaded("limits.watches"))?;
    let mut permit = access::check::<Read>(&journal, &caller, conversation, Action::ConversationRead).await?;
    let after = after.unwrap_or(permit.seat.head);
    if after > permit.seat.head {
        return Err(Error::invalid("after_sequence", format!("is past the head, which is {}", permit.seat.head)));
    }
    // `next` reads before it first waits, so nothing announced before this line is missed.
    let listener = journal.wake.listen([conversation.into(), permit.seat.member.into()]);
    let mut watch = Watch { journal, caller, conversation, after, listener, _slot: slot };
    let first = watch.read(&mut permit).await?;
    let rest = stream::try_unfold(watch, |mut watch| async { Ok(Some((watch.next().await?, watch))) });
    Ok(stream::iter([Ok(first)]).chain(rest))
}

impl Watch {
    async fn next(&mut self) -> Result<pb::WatchEntriesResponse> {
        while !self.journal.shutdown.is_cancelled() {
            let mut permit = access::recheck(&self.journal, &self.caller, self.conversation).await?;
            if permit.seat.head > self.after {
                return self.read(&mut permit).await;
            }
            drop(permit);
            self.journal.shutdown.run_until_cancelled(self.listener.wait()).await;
        }
        Err(Error::shutting_down())
    }

    async fn read(&mut self, permit: &mut access::Permit<Read>) -> Result<pb::WatchEntriesResponse> {
        let limits = &self.journal.limits;
        let page = read::page(permit, limits, Span::after(self.after, limits)).await?;
        let entries: Vec<_> = page.into_iter().map(|found| found.entry).collect();
        self.after = entries.last().map_or(self.after, |entry| entry.sequence);
        Ok(pb::WatchEntriesResponse { entries, after_sequence: self.after })
    }
}
