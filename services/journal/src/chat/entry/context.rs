//! Reads as many of a conversation's latest entries as fit in a model's context window.

use std::collections::HashSet;

use custody_proto::journal::v1::{self as pb, entry::Content, part};
use custody_runtime::{
    Result,
    input::limits::{Limits, not_negative},
};
use prost::Message;

use super::{
    Sequences, or_unbounded,
    read::{self, Found, Span},
};
use crate::access::{
    Permit, Read,
    conversation::{Seat, Viewer},
};

const FIRST_READ: usize = 64;
/// The bytes allowed for an entry's protobuf tag and length.
const FRAME_BYTES: usize = 6;
/// About what models charge for a picture.
const FILE_TOKENS: usize = 1000;

/// The most entries and tokens that a context window may hold.
pub struct Budget {
    entries: usize,
    tokens: i64,
}

impl Budget {
    pub fn parse(limits: &Limits, max_entries: i32, max_tokens: i64) -> Result<Self> {
        let entries = or_unbounded(not_negative("max_entries", max_entries)?) as usize;
        Ok(Self {
            entries: entries.min(limits.page_items),
            tokens: or_unbounded(not_negative("max_tokens", max_tokens)?),
        })
    }
}

pub async fn read(
    mut permit: Permit<Seat<Viewer>, Read>,
    limits: &Limits,
    budget: Budget,
    leaf: i64,
) -> Result<pb::ReadContextResponse> {
    let (tx, seat) = permit.parts();
    let branch = Sequences::branch(tx, seat, leaf).await?;
    let mut most = FIRST_READ.min(budget.entries + 1);
    let mut window = Window::new(budget, limits.page_bytes);
    let mut last = permit.head;
    while last > 0 && !window.truncated {
        let page =
            read::page(&mut permit, limits, Span { sequences: branch.within(1, last), backwards: true, most }).await?;
        last = page.last().map_or(0, |found| found.entry.sequence - 1);
        let has_its_call = |found: &Found| found.answers.is_none_or(|(call, _)| branch.contains(call));
        page.into_iter().filter(has_its_call).for_each(|found| window.offer(found));
        most = limits.page_items.min(most * 2);
    }
    Ok(window.finish(permit.head))
}

/// Collects entries from the latest backwards. It remembers the last point at which every tool result had its call.
struct Window {
    budget: Budget,
    most_bytes: usize,
    entries: Vec<pb::Entry>,
    tokens: i64,
    bytes: usize,
    /// The number of entries and of tokens at the last point where every tool result had its call.
    whole: (usize, i64),
    awaited_calls: HashSet<i64>,
    calls_of_retracted_results: HashSet<i64>,
    truncated: bool,
}

impl Window {
    fn new(budget: Budget, most_bytes: usize) -> Self {
        Self {
            budget,
            most_bytes,
            entries: Vec::new(),
            tokens: 0,
            bytes: 0,
            whole: (0, 0),
            awaited_calls: HashSet::new(),
            calls_of_retracted_results: HashSet::new(),
            truncated: false,
        }
    }

    fn offer(&mut self, Found { entry, answers }: Found) {
        if self.truncated {
            return;
        }
        let awaited = self.awaited_calls.remove(&entry.sequence);
        match (&entry.content, answers) {
            (None, Some((call, _))) => {
                self.calls_of_retracted_results.insert(call);
                return;
            }
            (None | Some(Content::Retraction(_)), _) | (_, Some((_, true))) => return,
            _ if !awaited && self.calls_of_retracted_results.contains(&entry.sequence) => return,
            _ => {}
        }
        self.tokens += cost(&entry);
        self.bytes += entry.encoded_len() + FRAME_BYTES;
        let too_big = self.bytes > self.most_bytes && !self.entries.is_empty();
        self.truncated = too_big || self.entries.len() == self.budget.entries || self.tokens > self.budget.tokens;
        if self.truncated {
            return;
        }
        self.entries.push(entry);
        self.awaited_calls.extend(answers.map(|(call, _)| call));
        if self.awaited_calls.is_empty() {
            self.whole = (self.entries.len(), self.tokens);
        }
    }

    fn finish(mut self, head: i64) -> pb::ReadContextResponse {
        let (length, token_count) = self.whole;
        let truncated = self.truncated || length < self.entries.len();
        self.entries.truncate(length);
        self.entries.reverse();
        pb::ReadContextResponse { entries: self.entries, token_count, truncated, head }
    }
}

/// Returns an entry's stated token count, or else the estimate that `ReadContextRequest.max_tokens` documents.
fn cost(entry: &pb::Entry) -> i64 {
    if let Some(count) = entry.token_count {
        return count.into();
    }
    let mut files = 0;
    let texts: Vec<&str> = match &entry.content {
        Some(Content::Message(message)) => {
            let mut texts = vec![&*message.speaker, &message.text];
            for part in &message.parts {
                match &part.content {
                    Some(part::Content::Text(text)) if part.author_only => texts.push(text),
                    Some(part::Content::Data(data)) => texts.push(&data.json),
                    Some(part::Content::File(_)) => files += 1,
                    Some(part::Content::Text(_)) | None => {}
                }
            }
            texts
        }
        Some(Content::ToolCall(call)) => vec![&call.name, &call.arguments],
        Some(Content::ToolResult(result)) => vec![&result.output],
        Some(Content::Summary(summary)) => vec![&summary.text],
        Some(Content::Retraction(_)) | None => Vec::new(),
    };
    let letters = || texts.iter().flat_map(|text| text.chars());
    let ascii = letters().filter(char::is_ascii).count();
    (4 + ascii.div_ceil(4) + (letters().count() - ascii) + files * FILE_TOKENS) as i64
}
