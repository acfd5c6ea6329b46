//! Finds the messages that a request in an API's log sends again, so that each is stored once.

use std::collections::HashMap;

use blake3::{Hash, Hasher};
use custody_proto::journal::v1::MessageRole;

use crate::{
    FileSource,
    draft::{Draft, Parent, Piece, Turn},
};

/// The turns before the latest request. A turn's path is a hash of it and of the turns that lead to it.
#[derive(Default)]
pub(crate) struct History {
    paths: Vec<Option<Hash>>,
    turns: HashMap<Hash, usize>,
    /// How many turns there were at the end of the latest request.
    requested: usize,
}

impl History {
    fn extend(&mut self, turns: &[Turn]) {
        for (index, turn) in turns.iter().enumerate().skip(self.paths.len()) {
            let before = match turn.parent {
                Parent::None => None,
                Parent::Turn(parent) => self.paths.get(parent).copied().flatten(),
                Parent::Previous | Parent::Id(_) => self.paths.last().copied().flatten(),
            };
            let path = path(before, turn);
            self.turns.extend(path.filter(|_| path != before).map(|path| (path, index)));
            self.paths.push(path);
        }
    }

    /// Returns how many of a request's first turns are known, and the earlier turn that the last of them repeats.
    fn known(&self, request: &[Turn]) -> Option<(usize, usize)> {
        let (mut before, mut found) = (None, None);
        for (index, turn) in request.iter().enumerate() {
            before = path(before, turn);
            let Some(path) = before else { continue };
            let Some(&earlier) = self.turns.get(&path) else { break };
            found = Some((index + 1, earlier));
        }
        found
    }
}

/// Whether a request sends one of the draft's answers again, with all that led to it.
pub(crate) fn continues(request: &Draft, draft: &mut Draft) -> bool {
    draft.history.extend(&draft.turns);
    draft.history.known(&request.turns).is_some_and(|(count, _)| has_answer(&request.turns[..count]))
}

/// Empties the turns that only repeat earlier ones, in the request whose turns start at `first`.
pub(crate) fn leave_out(first: usize, draft: &mut Draft) {
    let Draft { history, turns, .. } = draft;
    let was_answered = std::mem::replace(&mut history.requested, turns.len()) < first;
    if first == 0 {
        return;
    }
    history.extend(&turns[..first]);
    let request = &mut turns[first..];
    let Some((count, earlier)) = history.known(request) else { return };
    let (is_at_end, has_more) = (history.paths[earlier] == history.paths[first - 1], count < request.len());
    // Two conversations can start with the same instructions, and that alone is no repetition.
    if (is_at_end && has_more) || (was_answered && (!has_more || has_answer(&request[..count]))) {
        request[..count].iter_mut().for_each(|turn| *turn = Turn { line: turn.line, ..Turn::default() });
        if !is_at_end {
            request[0].parent = Parent::Turn(earlier);
        }
    }
}

fn has_answer(turns: &[Turn]) -> bool {
    turns.iter().any(|turn| turn.role == MessageRole::Assistant && !turn.pieces.is_empty())
}

/// Returns a turn's path. A turn that holds nothing has the path of the one before it.
fn path(before: Option<Hash>, turn: &Turn) -> Option<Hash> {
    if turn.pieces.is_empty() {
        return before;
    }
    let mut hasher = Hasher::new();
    hasher.update(&before.map_or([0; 32], Hash::into)).update(turn.role.as_str_name().as_bytes());
    for piece in &turn.pieces {
        let words = match piece {
            Piece::Text(text) => text.trim(),
            Piece::Link(link) => &link.uri,
            Piece::Call(call) => call.id.as_ref().unwrap_or(&call.name),
            Piece::Result(outcome) => &outcome.output,
            Piece::Attached(part) => {
                let mut bytes = Vec::new();
                part.encode(&mut bytes);
                hasher.update(&bytes);
                continue;
            }
            Piece::File(file) => match &file.source {
                FileSource::Bytes(bytes) => {
                    hasher.update(bytes);
                    continue;
                }
                FileSource::Beside(id) => id,
            },
        };
        hasher.update(words.as_bytes());
    }
    Some(hasher.finalize())
}
