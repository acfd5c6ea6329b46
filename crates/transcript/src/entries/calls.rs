//! Pairs every tool result with an earlier call.

use std::collections::{HashMap, HashSet, VecDeque};

use custody_proto::journal::v1::{MessageRole, ToolCall, ToolResult, ToolStatus};

use crate::{
    Cause,
    content::status,
    draft::{Call, Outcome, Piece, Turn},
    input::MAX_NAME,
};

/// The journal's limit on `ToolCall.call_id`.
const MAX_CALL_ID: usize = 128;

/// Leaves out each result that is written in its call and also stands alone.
pub(super) fn leave_out_copies(turns: &mut [Turn]) {
    let id = |piece: &Piece, is_fallback: bool| match piece {
        Piece::Result(outcome) if outcome.is_fallback == is_fallback => outcome.call_id.clone(),
        _ => None,
    };
    let alone: HashSet<_> = turns.iter().flat_map(|turn| &turn.pieces).filter_map(|piece| id(piece, false)).collect();
    for turn in turns {
        turn.pieces.retain(|piece| id(piece, true).is_none_or(|id| !alone.contains(&id)));
    }
}

/// The calls so far.
#[derive(Default)]
pub(super) struct Calls {
    is_export: bool,
    count: usize,
    answered: HashMap<String, bool>,
    /// The call ids of the latest message that made calls, oldest first. Each is listed under its tool's name, and
    /// under `None`.
    waiting: HashMap<Option<String>, VecDeque<String>>,
    /// The id and the name of the latest call.
    latest: Option<(String, String)>,
    is_new_message: bool,
}

impl Calls {
    pub fn new(is_export: bool) -> Self {
        Self { is_export, ..Self::default() }
    }

    pub fn start_message(&mut self, starts_branch: bool) {
        self.is_new_message = true;
        if starts_branch {
            self.stop_waiting();
        }
    }

    /// Products run tools unasked, so a result that follows a new question does not answer a call from before it.
    pub fn note_message(&mut self, role: MessageRole) {
        if self.is_export && role == MessageRole::User {
            self.stop_waiting();
        }
    }

    fn stop_waiting(&mut self) {
        (self.waiting, self.latest) = Default::default();
    }

    pub fn call(&mut self, Call { id, name, arguments }: Call) -> Result<ToolCall, Cause> {
        self.count += 1;
        let call_id = Self::fitting(id.unwrap_or_else(|| format!("imported-call-{}", self.count)));
        if std::mem::take(&mut self.is_new_message) {
            self.stop_waiting();
        }
        if name.is_empty() {
            return Err(Cause::Missing { what: "the tool call", field: "name" });
        }
        if name.len() > MAX_NAME {
            return Err(Cause::TooLong { what: "the tool's name", size: name.len(), limit: MAX_NAME });
        }
        for queue in [None, Some(name.clone())] {
            self.waiting.entry(queue).or_default().push_back(call_id.clone());
        }
        self.answered.insert(call_id.clone(), false);
        self.latest = Some((call_id.clone(), name.clone()));
        Ok(ToolCall { call_id, name, arguments, ..ToolCall::default() })
    }

    /// Pairs a result. If a product's file lacks its call, this also returns a call with no arguments to put before it.
    pub fn result(&mut self, outcome: Outcome) -> Result<(Option<ToolCall>, ToolResult), Cause> {
        let Outcome { call_id, name, is_with_call, status, output, .. } = outcome;
        let status = if status == ToolStatus::Succeeded { status::in_output(&output) } else { status };
        let call_id = call_id.map(Self::fitting);
        let found = match &call_id {
            _ if is_with_call => self.latest.clone().map(|(id, _)| id),
            Some(id) => self.answered.contains_key(id).then(|| id.clone()),
            None => self.oldest_unanswered(name.clone()).or_else(|| self.loosely(name.as_deref())),
        };
        let (call, call_id) = match found {
            Some(call_id) => (None, call_id),
            None if self.is_export => {
                let name = name.unwrap_or_else(|| "unknown".to_owned());
                let call = self.call(Call { id: call_id, name, arguments: String::new() })?;
                (Some(call.clone()), call.call_id)
            }
            None => return Err(Cause::Unpaired),
        };
        self.answered.insert(call_id.clone(), true);
        Ok((call, ToolResult { call_id, status: status.into(), output, ..ToolResult::default() }))
    }

    fn oldest_unanswered(&mut self, name: Option<String>) -> Option<String> {
        let queue = self.waiting.get_mut(&name)?;
        std::iter::from_fn(|| queue.pop_front()).find(|call_id| self.answered.get(call_id) == Some(&false))
    }

    /// In a product's file, a call to `web.run` can have several results, and they can come from `web`.
    fn loosely(&self, name: Option<&str>) -> Option<String> {
        let (id, called) = self.latest.as_ref().filter(|_| self.is_export)?;
        name.is_none_or(|name| name.split('.').next() == called.split('.').next()).then(|| id.clone())
    }

    /// Replaces an id that is over the journal's limit. Some gateways put a model's signed reasoning in one.
    fn fitting(id: String) -> String {
        if id.len() > MAX_CALL_ID { super::derived_id(&[id.as_bytes()]) } else { id }
    }
}
