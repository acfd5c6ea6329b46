//! Lists a conversation's entries: all of them, one branch, or those that have one external id.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Pager},
    input::limits::{Limits, not_negative},
};

use super::{
    Sequences, or_unbounded,
    read::{self, Span},
};
use crate::access::{
    Permit, Read,
    conversation::{Seat, Viewer},
};

/// The sequences that a request's entries must lie between, both ends excluded.
pub struct Bounds {
    after: i64,
    before: i64,
}

impl Bounds {
    pub fn parse(request: &pb::ListEntriesRequest) -> Result<Self> {
        if request.branch_sequence.is_some() && !request.external_id.is_empty() {
            return Err(Error::invalid("external_id", "cannot be combined with branch_sequence"));
        }
        Ok(Self {
            after: not_negative("after_sequence", request.after_sequence)?,
            before: or_unbounded(not_negative("before_sequence", request.before_sequence)?),
        })
    }
}

pub async fn page(
    mut permit: Permit<Seat<Viewer>, Read>,
    limits: &Limits,
    request: &pb::ListEntriesRequest,
    Bounds { mut after, mut before }: Bounds,
) -> Result<pb::ListEntriesResponse> {
    let (tx, seat) = permit.parts();
    let pb::ListEntriesRequest { backwards, branch_sequence, ref external_id, .. } = *request;
    let head = seat.head;
    let query = format!(
        "entries {} {} {after} {before} {backwards} {branch_sequence:?} {external_id}",
        seat.conversation, seat.member
    );
    let pager = Pager::new(limits, request, &query)?;
    match pager.after_number() {
        Some(sent) if backwards => before = sent.clamp(1, before),
        Some(sent) => after = sent.max(after),
        None => {}
    }
    let chosen = match branch_sequence {
        // A token names the branch's last entry, so that a new branch does not change the later pages.
        Some(leaf) => Sequences::branch(tx, seat, pager.after_key().parse().unwrap_or(leaf)).await?,
        None if external_id.is_empty() => Sequences::from(1..=head),
        None => Sequences::named(tx, seat, external_id).await?,
    };

    let sequences = chosen.within(after.saturating_add(1), head.min(before - 1));
    let end = if backwards { sequences.first() } else { sequences.last() };
    let page = read::page(&mut permit, limits, Span { sequences, backwards, most: pager.size() }).await?;
    let entries = Vec::from_iter(page.into_iter().map(|found| found.entry));
    let unfinished = entries.last().map(|entry| entry.sequence).filter(|sent| Some(*sent) != end);
    let cursor = |number| Cursor { number, ..Cursor::at_key(chosen.last().unwrap_or_default()) };
    let next_page_token = unfinished.map(|sent| pager.token(&cursor(sent))).unwrap_or_default();
    Ok(pb::ListEntriesResponse { entries, next_page_token, head })
}
