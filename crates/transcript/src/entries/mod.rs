//! Turns a draft into journal entries.

mod calls;
mod import_key;
mod message;
mod order;
mod turn;

use std::collections::HashMap;

use custody_proto::journal::v1::{MessageRole, entry::Content};

use self::{
    calls::Calls,
    import_key::derived_id,
    turn::{Made, one_line},
};
use crate::{
    Error, Follows, Located, Transcript,
    draft::{Draft, Parent},
};

pub(crate) fn finish(draft: Draft) -> Result<Transcript, Error> {
    let is_tree = draft.turns.iter().any(|turn| turn.parent != Parent::Previous)
        || (draft.is_export() && draft.turns.iter().any(|turn| turn.id.is_some()));
    let order = order::parents_first(&draft)?;
    let mut made = Made { calls: Calls::new(draft.is_export()), dropped: draft.dropped, ..Made::default() };
    let Draft { id, mut about, mut turns, first_line, .. } = draft;
    calls::leave_out_copies(&mut turns);
    // A product's id names one conversation. Any other could be a row's number, so the first question counts too.
    let is_named = id.is_some() && !matches!(about.source, "" | "sharegpt");

    let scope = derived_id(&[id.as_deref().unwrap_or_default().as_bytes()]);

    let mut ends = vec![Follows::Start; turns.len()];
    let mut counts = HashMap::<String, usize>::new();
    let mut previous = None;
    for (index, parent) in order {
        let mut turn = std::mem::take(&mut turns[index]);
        let (line, turn_id, start) = (turn.line, turn.id.take().unwrap_or_default(), made.entries.len());
        made.calls.start_message(parent != previous.replace(index));
        made.turn(turn).map_err(|cause| Error { line, cause })?;
        if !is_tree {
            continue;
        }
        ends[index] = parent.map_or(Follows::Start, |parent| ends[parent]);
        let name = derived_id(&[scope.as_bytes(), turn_id.as_bytes()]);
        let count = counts.entry(name.clone()).or_default();
        for at in start..made.entries.len() {
            *count += 1;
            let entry = &mut made.entries[at].entry;
            entry.external_id = match is_named {
                true => derived_id(&[name.as_bytes(), count.to_string().as_bytes()]),
                false => derived_id(&[entry.import_key.as_bytes()]),
            };

            made.entries[at].follows = std::mem::replace(&mut ends[index], Follows::Entry(at));
        }
    }

    let Made { entries, dropped, .. } = made;
    let is_question =
        |one: &&Located| matches!(&one.entry.content, Some(Content::Message(said)) if said.role() == MessageRole::User);
    let telling = if id.is_some() { entries.iter().find(is_question) } else { entries.last() };
    let key = telling.filter(|_| !is_named).map_or("", |located| &located.entry.import_key);
    let id = derived_id(&[about.source.as_bytes(), id.unwrap_or_default().as_bytes(), key.as_bytes()]);
    let times = || entries.iter().filter_map(|located| located.entry.occur_time);
    about.create_time = about.create_time.or_else(|| times().min_by_key(|time| time.seconds));
    about.update_time = about.update_time.or_else(|| times().max_by_key(|time| time.seconds));
    about.title = one_line(&about.title);
    Ok(Transcript { id, line: first_line, about, entries, dropped })
}
