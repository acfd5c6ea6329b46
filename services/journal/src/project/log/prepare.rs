//! Turns the events of an append into what will be stored: checked, and then redacted.

use custody_proto::journal::v1::{
    self as pb, ProjectEventKind as Kind, ProjectEventStatus as Status, project_reference::Target,
};
use custody_runtime::{
    Error, Result,
    input::{
        ids,
        limits::{Limits, within},
        redaction::{Boundary, Derived},
    },
    store::requests::Attempt,
};
use uuid::Uuid;

const MOST_REFERENCES: usize = 64;

const MOST_SUMMARIZED: i64 = 1000;

/// Returns the statuses that an event of this kind may have. The first is the default.
fn statuses(kind: Kind) -> &'static [Status] {
    match kind {
        Kind::ToolUse | Kind::Command => &[Status::Done, Status::Failed],
        Kind::Failure | Kind::WorkItem | Kind::Goal => &[Status::Open, Status::Blocked, Status::Done, Status::Dropped],
        Kind::Decision => &[Status::Done, Status::Dropped],
        Kind::FileChange | Kind::HandOff | Kind::Checkpoint | Kind::Summary | Kind::Unspecified => &[Status::Done],
    }
}

fn can_be_updated(kind: Kind) -> bool {
    statuses(kind).contains(&Status::Dropped)
}

/// Whether an event is part of the project's state until a later one updates it.
pub fn stands(event: &pb::ProjectEvent) -> bool {
    can_be_updated(event.kind())
        && (matches!(event.status(), Status::Open | Status::Blocked)
            || (event.kind(), event.status()) == (Kind::Decision, Status::Done))
}

/// Returns a hash of a tool use's or a command's kind and `subject`. It matches a failure with a later success of the
/// same tool or command.
pub fn subject_key(event: &pb::ProjectEvent) -> Option<Uuid> {
    let subject = event.subject.trim();
    let can_fail = statuses(event.kind()).contains(&Status::Failed) && !subject.is_empty();
    can_fail.then(|| ids::hashed(&[&event.kind.to_be_bytes(), subject.as_bytes()]))
}

/// Validates the events, clears their output-only fields and fills in their default statuses.
pub fn check(limits: &Limits, events: &mut [pb::ProjectEvent]) -> Result<()> {
    within("events", events.len(), "batch_entries", limits.batch_entries)?;
    if events.is_empty() || events.iter().filter(|event| event.kind() == Kind::Summary).count() > 1 {
        return Err(Error::invalid("events", "must hold at least one event, and at most one summary"));
    }
    for (at, event) in events.iter_mut().enumerate() {
        let size = event.subject.len() + event.text.len();
        within(format_args!("events[{at}]"), size, "event_bytes", limits.event_bytes)?;
        let pb::ProjectEvent { kind, status, subject, text, updates, references, range, .. } = std::mem::take(event);
        *event = pb::ProjectEvent { kind, status, subject, text, updates, references, range, ..Default::default() };
        let kind = event.kind();
        if status == 0 {
            event.set_status(statuses(kind)[0]);
        }
        let has_words = !event.subject.trim().is_empty() || !event.text.trim().is_empty();
        let is_bounded = |range: pb::SummarizedRange| {
            range.first_sequence >= 1
                && (0..MOST_SUMMARIZED).contains(&range.last_sequence.saturating_sub(range.first_sequence))
        };
        let is_well_formed = |reference: &pb::ProjectReference| match &reference.target {
            Some(Target::MemoryId(id)) => ids::parse("memory_id", id).is_ok(),
            target => target.is_some(),
        };
        let words = Vec::from_iter(statuses(kind).iter().map(|status| status.word())).join(", ");
        for (name, holds, problem) in [
            ("kind", kind != Kind::Unspecified, "is required"),
            ("status", statuses(kind).contains(&event.status()), &format!("must, for this kind, be one of: {words}")),
            (
                "updates",
                updates == 0 || can_be_updated(kind),
                "is only for a failure, a decision, a work item or a goal",
            ),
            ("text", has_words || (updates != 0 && !stands(event)), "or the subject is required"),
            ("subject", kind != Kind::FileChange || !event.subject.trim().is_empty(), "is required: the file's path"),
            ("references", event.references.len() <= MOST_REFERENCES, "must be at most 64"),
            (
                "references",
                event.references.iter().all(is_well_formed),
                "must each be an event, an entry or a memory's id",
            ),
            ("range", range.is_some() == (kind == Kind::Summary), "is required for a summary, and for no other kind"),
            ("range", range.is_none_or(is_bounded), "must be of 1 to 1,000 sequences, which start at 1"),
        ] {
            custody_runtime::input::limits::require(holds, format_args!("events[{at}].{name}"), problem)?;
        }
    }
    Ok(())
}

pub fn cited_entries(events: &mut [pb::ProjectEvent]) -> impl Iterator<Item = &mut pb::EntryReference> {
    events.iter_mut().flat_map(|event| &mut event.references).filter_map(|reference| match &mut reference.target {
        Some(Target::Entry(entry)) => Some(entry),
        _ => None,
    })
}

/// Events whose text has been redacted as derived text. The log stores nothing else.
pub struct RedactedEvents {
    request: pb::AppendProjectEventsRequest,
    rules_version: i32,
}

impl RedactedEvents {
    pub fn new(boundary: &Boundary<Derived>, mut request: pb::AppendProjectEventsRequest) -> Self {
        for text in request.events.iter_mut().flat_map(|event| [&mut event.subject, &mut event.text]) {
            *text = boundary.redact(text).into_string();
        }
        Self { request, rules_version: boundary.policy().version() }
    }

    pub fn attempt(&self) -> Result<Attempt> {
        Attempt::of(&self.request)
    }

    pub fn events(&self) -> &[pb::ProjectEvent] {
        &self.request.events
    }

    pub fn rules_version(&self) -> i32 {
        self.rules_version
    }
}
