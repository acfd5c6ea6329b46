//! Orders a tree of turns so that each branch is in one piece.

use std::collections::HashMap;

use crate::{
    Cause, Error,
    draft::{Draft, Parent},
};

/// Returns each turn's index with its parent's, depth first. Older branches come first, but the current one, or
/// else that of the latest turn, comes last, since the journal takes the last entry's branch as the one in use.
pub(super) fn parents_first(draft: &Draft) -> Result<Vec<(usize, Option<usize>)>, Error> {
    let Draft { turns, current, .. } = draft;
    let mut by_id: HashMap<&str, usize> =
        turns.iter().enumerate().filter_map(|(index, turn)| Some((turn.id.as_deref()?, index))).collect();
    let mut parents = Vec::with_capacity(turns.len());
    for (index, turn) in turns.iter().enumerate() {
        parents.push(match &turn.parent {
            Parent::Previous => index.checked_sub(1),
            Parent::None => None,
            Parent::Id(id) => by_id.get(id.as_str()).copied().or(index.checked_sub(1).filter(|_| !draft.is_export())),
            Parent::Turn(parent) => Some(*parent),
        });
        // An id that is repeated names the nearest earlier turn that has it.
        by_id.extend(turn.id.as_deref().map(|id| (id, index)));
    }

    let time = |index: usize| turns[index].time.map(|time| (time.seconds, time.nanos));
    let last = current
        .as_deref()
        .and_then(|id| by_id.get(id).copied())
        .or_else(|| (0..turns.len()).max_by_key(|&at| time(at)));
    let mut is_current = vec![false; turns.len()];
    for index in std::iter::successors(last, |&index| parents[index]).take(turns.len()) {
        is_current[index] = true;
    }
    let mut by_parent = Vec::from_iter(0..turns.len());
    by_parent.sort_by_key(|&index| (parents[index], is_current[index], time(index)));
    let children = |parent: Option<usize>| {
        let start = by_parent.partition_point(|&index| parents[index] < parent);
        by_parent[start..by_parent.partition_point(|&index| parents[index] <= parent)].iter().rev().copied()
    };

    let mut order = Vec::with_capacity(turns.len());
    let mut is_reached = vec![false; turns.len()];
    let mut waiting = Vec::from_iter(children(None));
    while let Some(index) = waiting.pop() {
        order.push((index, parents[index]));
        is_reached[index] = true;
        waiting.extend(children(Some(index)));
    }
    match is_reached.iter().position(|is_reached| !is_reached) {
        Some(index) => Err(Error { line: turns[index].line, cause: Cause::Circle }),
        None => Ok(order),
    }
}
