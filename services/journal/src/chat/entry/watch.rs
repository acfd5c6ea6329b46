//! A watch is a series of ordinary reads, each authorized afresh, with a wait between them.
//!
//! It reads at most two responses ahead of what its client takes, so a slow watcher holds little and delays nobody.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::{caller::Caller, holder::Holder, load::Share},
    input::{ids::ConversationId, limits::Limits},
    record::audit::Action,
};
use futures::{Stream, StreamExt, stream};

use super::read::{self, Span};
use crate::{
    Journal,
    access::{
        self, Permit, Read,
        conversation::{Seat, Viewer},
    },
    model::wake::Listener,
};

/// The most bytes in one response, unless its first entry alone is larger.
const RESPONSE_BYTES: usize = 16 * 1024;
/// The most entries read for one response. It is more than can fit in `RESPONSE_BYTES`.
const RESPONSE_ENTRIES: usize = 100;

struct Watch {
    journal: Journal,
    caller: Caller,
    conversation: ConversationId,
    after: i64,
    listener: Listener,
    _slot: Share,
}

pub async fn open(
    journal: Journal,
    caller: Caller,
    conversation: ConversationId,
    after: Option<i64>,
) -> Result<impl Stream<Item = Result<pb::WatchEntriesResponse>>> {
    let holder = Holder::current();
    let slot = journal.watches.take(&holder, 1)?;
    let mut permit =
        access::conversation::read::<Viewer>(&journal.tenants, &caller, conversation, Action::ConversationRead).await?;
    let after = after.unwrap_or(permit.head);
    if after > permit.head {
        return Err(Error::invalid("after_sequence", format!("is past the head, which is {}", permit.head)));
    }
    // `next` reads before it first waits, so nothing announced before this line is missed.
    let listener = journal.wake.listen([conversation.into(), permit.member.into()]);
    let mut watch = Watch { journal, caller, conversation, after, listener, _slot: slot };
    let first = watch.read(&mut permit).await?;
    let rest = stream::try_unfold(watch, move |mut watch| {
        holder.clone().doing(async { Ok(Some((watch.next().await?, watch))) })
    });
    Ok(stream::iter([Ok(first)]).chain(rest))
}

impl Watch {
    async fn next(&mut self) -> Result<pb::WatchEntriesResponse> {
        while !self.journal.shutdown.is_cancelled() {
            let mut permit =
                access::conversation::read_again(&self.journal.tenants, &self.caller, self.conversation).await?;
            if permit.head > self.after {
                return self.read(&mut permit).await;
            }
            drop(permit);
            self.journal.shutdown.run_until_cancelled(self.listener.wait()).await;
        }
        Err(Error::shutting_down())
    }

    async fn read(&mut self, permit: &mut Permit<Seat<Viewer>, Read>) -> Result<pb::WatchEntriesResponse> {
        let Limits { page_items, page_bytes, .. } = *self.journal.limits;
        let limits = Limits {
            page_items: page_items.min(RESPONSE_ENTRIES),
            page_bytes: page_bytes.min(RESPONSE_BYTES),
            ..*self.journal.limits
        };
        let page = read::page(permit, &limits, Span::after(self.after, &limits)).await?;
        let entries: Vec<_> = page.into_iter().map(|found| found.entry).collect();
        self.after = entries.last().map_or(self.after, |entry| entry.sequence);
        Ok(pb::WatchEntriesResponse { entries, after_sequence: self.after })
    }
}
