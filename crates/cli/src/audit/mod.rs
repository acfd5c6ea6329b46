//! `custody audit`.

mod proof;

use anyhow::Result;
use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use custody_client::{
    ErrorReason, Member,
    proto::{
        audit::v1::{Action, ListEventsRequest, Outcome},
        timestamp,
    },
};
use futures::StreamExt;
use uuid::Uuid;

pub use self::proof::Pinned;
use crate::{input::Input, lifecycle::Who, output::Output, target::Target, words::one_of};

const COLUMNS: &[&str] = &["time", "action", "outcome", "actor_id", "resource_id", "related_id", "count"];

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    who: Who,
}

#[derive(Subcommand)]
enum Task {
    /// List the events that match every filter, latest first
    List(Filters),
    /// Print the trail as JSON Lines, in order, ending with a signed checkpoint
    Export(proof::Export),
    /// Check that no event of the live trail, or of an export, was changed, removed or moved
    Verify(proof::Verify),
    /// Print the latest checkpoint, to keep and verify against later
    Checkpoint,
    /// Print the verifier keys of a file of signing keys, or of the local fleet; needs no fleet to be running
    Key { file: Option<Input> },
}

#[derive(Args)]
pub struct Filters {
    /// A member, or an actor's id
    #[arg(long, value_name = "MEMBER")]
    actor: Option<String>,
    /// The id of a chat, member, task, run or tenant
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    resource: Option<String>,
    /// What was done, or tried
    #[arg(long, value_parser = one_of(Action::word))]
    action: Option<Action>,
    /// Whether it happened
    #[arg(long, value_parser = one_of(Outcome::word))]
    outcome: Option<Outcome>,
    /// At or after this time: 2025-03-04T09:30:00Z, a day in UTC, or a time ago such as 2h
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, Utc::now()))]
    since: Option<DateTime<Utc>>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, Utc::now()))]
    until: Option<DateTime<Utc>>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let reader = || self.who.governance(target);
        let filters = match self.task {
            Task::List(filters) => filters,
            Task::Export(export) => return export.run(&reader()?).await,
            Task::Verify(verify) => return verify.run(reader, output).await,
            Task::Checkpoint => return proof::checkpoint(&reader()?, output).await,
            Task::Key { file } => return proof::key(file, target, output),
        };
        let limit = filters.limit.unwrap_or(usize::MAX);
        let events = reader()?.list_events(ListEventsRequest {
            actor_id: match filters.actor {
                Some(id) if self.who.operator => id,
                Some(actor) => actor_id(&target.member()?, actor).await?,
                None => String::new(),
            },
            resource_id: filters.resource.unwrap_or_default(),
            action: filters.action.unwrap_or_default().into(),
            outcome: filters.outcome.unwrap_or_default().into(),
            start_time: filters.since.map(timestamp),
            end_time: filters.until.map(timestamp),
            page_size: limit.min(1000) as i32,
            ..Default::default()
        });
        output.list(COLUMNS, events.take(limit), custody_trail::line::event).await
    }
}

/// Returns the id of `actor`, which is a subject or an id. Many platforms use UUIDs as subjects, so a UUID is taken for
/// an id only if no member has it as their subject.
async fn actor_id(caller: &Member, actor: String) -> Result<String> {
    match caller.get_member(&actor).await {
        Err(error) if error.reason() == Some(ErrorReason::MemberNotFound) && Uuid::try_parse(&actor).is_ok() => {
            Ok(actor)
        }
        member => Ok(member?.id),
    }
}

pub fn parse_timestamp(text: &str) -> Result<custody_client::proto::Timestamp, &'static str> {
    parse_time(text, Utc::now()).map(custody_client::proto::timestamp)
}

pub fn parse_time(text: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>, &'static str> {
    let day = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    let ago = || now.checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let parsed = text.parse().ok().or_else(day).or_else(ago);
    parsed.ok_or("write it like 2025-03-04T09:30:00Z, 2025-03-04 or 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_an_instant_a_day_or_a_while_ago() {
        let midnight: DateTime<Utc> = "2025-03-04T00:00:00Z".parse().unwrap();
        let now = midnight + TimeDelta::hours(2);
        for text in ["2025-03-04T01:00:00+01:00", "2025-03-04", "2h"] {
            assert_eq!(parse_time(text, now), Ok(midnight), "{text}");
        }
        for text in ["03/04/2025", "2025-03-04T01:00:00", "999999999y"] {
            assert!(parse_time(text, now).is_err(), "{text}");
        }
    }
}
