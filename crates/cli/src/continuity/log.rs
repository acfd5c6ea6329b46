//! `custody log`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand, value_parser};
use custody_client::proto::journal::v1::{
    ListProjectEventsRequest, ProjectEvent, ProjectEventKind as Kind, ProjectEventStatus as Status, SummarizedRange,
};
use custody_records::project::{event_record, expand, references};
use futures::StreamExt;
use serde_json::json;

use super::Place;
use crate::{
    output::{Output, counted},
    target::Target,
    words::one_of,
};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    /// A UUID of your choice, for events that are distilled together
    #[arg(long, global = true, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Subcommand)]
enum Action {
    /// Add an event, and print its sequence
    Add(Add),
    /// List events, oldest first
    List {
        /// Of this kind; can be repeated, for any of them
        #[arg(long, value_parser = one_of(Kind::word))]
        kind: Vec<Kind>,
        /// Only those with a higher sequence
        #[arg(long, value_name = "SEQUENCE")]
        after: Option<i64>,
        /// Only those with a lower sequence
        #[arg(long, value_name = "SEQUENCE")]
        before: Option<i64>,
        /// Latest first
        #[arg(long)]
        backwards: bool,
        /// At most this many
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        limit: Option<u32>,
    },
    /// Show what a checkpoint, or any other event, cites
    Expand { sequence: i64 },
    /// Print the project's front page, in Markdown
    State,
    /// Condense your new tool uses, changes, commands, failures and decisions into a memory
    Distill,
}

#[derive(Args)]
struct Add {
    #[arg(value_parser = one_of(Kind::word))]
    kind: Kind,
    text: Option<String>,
    /// The tool, the path or the command line
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// [default: open for a goal, a work item or a failure, and otherwise done]
    #[arg(long, value_parser = one_of(Status::word))]
    status: Option<Status>,
    /// The goal, work item, failure or decision whose place this takes
    #[arg(long, value_name = "SEQUENCE")]
    updates: Option<i64>,
    /// An earlier event; can be repeated
    #[arg(long, value_name = "SEQUENCE")]
    cite_event: Vec<i64>,
    /// An entry of the chat, which the project must point to; can be repeated
    #[arg(long, value_name = "SEQUENCE", requires = "chat")]
    cite_entry: Vec<i64>,
    /// One of the project's memories; can be repeated
    #[arg(long, value_name = "ID")]
    cite_memory: Vec<String>,
    /// For a summary: the sequences that it covers, both included
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_range)]
    range: Option<SummarizedRange>,
    /// How many events you read in that range, if it has gaps
    #[arg(long, value_name = "N", requires = "range")]
    event_count: Option<i64>,
}

fn parse_range(text: &str) -> Result<SummarizedRange> {
    let (first, last) = text.split_once('-').context("write it like 1-40")?;
    Ok(SummarizedRange { first_sequence: first.parse()?, last_sequence: last.parse()?, event_count: 0 })
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let session_id = self.session.unwrap_or_default();
        let work = self.place.work(target).await?.in_session(&session_id);
        match self.action {
            Action::Add(add) => {
                let event = ProjectEvent {
                    kind: add.kind.into(),
                    status: add.status.unwrap_or_default().into(),
                    subject: add.subject.unwrap_or_default(),
                    text: add.text.unwrap_or_default(),
                    updates: add.updates.unwrap_or_default(),
                    references: references(&work, add.cite_event, add.cite_entry, add.cite_memory),
                    range: add
                        .range
                        .map(|range| SummarizedRange { event_count: add.event_count.unwrap_or(0), ..range }),
                    ..Default::default()
                };
                let sequence = work.log(vec![event]).await?.pop().unwrap_or_default();
                output.result(&json!({ "id": sequence, "sequence": sequence }), &sequence.to_string())
            }
            Action::List { kind, after, before, backwards, limit } => {
                let request = ListProjectEventsRequest {
                    kinds: kind.into_iter().map(i32::from).collect(),
                    session_id,
                    after_sequence: after.unwrap_or_default(),
                    before_sequence: before.unwrap_or_default(),
                    backwards,
                    page_size: limit.unwrap_or(1000).min(1000) as i32,
                    ..Default::default()
                };
                let events = work.events(request).take(limit.map_or(usize::MAX, |limit| limit as usize));
                output
                    .list(
                        &["sequence", "create_time", "kind", "status", "updates", "subject", "text"],
                        events,
                        event_record,
                    )
                    .await
            }
            Action::Expand { sequence } => {
                output.table(&["cites", "available", "text"], &expand(&work, sequence).await?)
            }
            Action::State => {
                let page = work.state().await?;
                let state = page.state.unwrap_or_default();
                let all = |events: &[ProjectEvent]| Vec::from_iter(events.iter().map(event_record));
                let whole = json!({
                    "front_page": page.front_page,
                    "head": state.head,
                    "goals": all(&state.goals),
                    "work_items": all(&state.work_items),
                    "failures": all(&state.failures),
                    "decisions": all(&state.decisions),
                    "omitted_count": state.omitted_count,
                    "last_failure": state.last_failure.as_ref().map(event_record),
                    "checkpoint": state.checkpoint.as_ref().map(event_record),
                    "hand_off": state.hand_off.as_ref().map(event_record),
                    "summary": state.summary.as_ref().map(event_record),
                    "file_changes": all(&state.file_changes),
                });
                output.result(&whole, page.front_page.trim_end())
            }
            Action::Distill => {
                let ids = work.distill().await?;
                let text = format!("Made {}. {}", counted(ids.len(), "memory", "memories"), ids.join(" "));
                output.result(&json!({ "id": ids.first(), "memory_ids": ids }), text.trim_end())
            }
        }
    }
}
