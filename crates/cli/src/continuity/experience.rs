//! `custody experience`.

use anyhow::Result;
use clap::{Args, Subcommand};
use custody_client::proto::retrieval::v1::{AttemptOutcome, Belief, Experience, Verdict};
use custody_records::project::capability_record;
use serde_json::{Value, json};

use super::Place;
use crate::{
    output::{Output, id_or_null, time},
    target::Target,
    words::one_of,
};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: Place,
}

#[derive(Subcommand)]
enum Action {
    /// Record an attempt, and print its id
    Add {
        /// What was being done, such as deploy
        capability: String,
        #[arg(value_parser = one_of(AttemptOutcome::word))]
        outcome: AttemptOutcome,
        /// How it was tried
        attempt: String,
        /// What shows the outcome
        #[arg(long, value_name = "TEXT")]
        evidence: Option<String>,
        /// An event of the log that shows it; can be repeated
        #[arg(long, value_name = "SEQUENCE")]
        cite_event: Vec<i64>,
        /// What you conclude. It becomes a belief, which waits for approval
        #[arg(long, value_name = "TEXT")]
        lesson: Option<String>,
    },
    /// List attempts, latest first
    List { capability: Option<String> },
    /// Show the confidence in each capability
    Capabilities,
    /// List the beliefs that wait for a verdict
    Beliefs,
    /// Make a belief one of the project's memories, and print the memory's id
    Approve { belief: String },
    /// Drop a belief, until new experience brings it back
    Reject { belief: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let work = self.place.work(target).await?;
        match self.action {
            Action::Add { capability, outcome, attempt, evidence, cite_event, lesson } => {
                let [evidence, lesson] = [evidence, lesson].map(Option::unwrap_or_default);
                let outcome = outcome.into();
                let event_sequences = cite_event;
                let made = Experience {
                    capability,
                    outcome,
                    attempt,
                    evidence,
                    event_sequences,
                    lesson,
                    ..Default::default()
                };
                let made = work.record(made).await?;
                let capability = made.capability.unwrap_or_default();
                let record = json!({ "id": made.experience_id, "capability": capability_record(&capability) });
                output.created(
                    &record,
                    &format!("The confidence in {} is now {:.2}.", capability.name, capability.confidence),
                )
            }
            Action::List { capability } => {
                let columns = ["create_time", "capability", "outcome", "attempt", "evidence", "lesson"];
                output.list(&columns, work.experiences(&capability.unwrap_or_default()), record).await
            }
            Action::Capabilities => {
                output
                    .list(&["name", "successes", "failures", "confidence"], work.capabilities(), capability_record)
                    .await
            }
            Action::Beliefs => {
                output.list(&["id", "capability", "support", "text"], work.beliefs(), belief_record).await
            }
            Action::Approve { belief } => {
                output.created(&json!({ "id": work.review(&belief, Verdict::Approve).await? }), "It is now a memory.")
            }
            Action::Reject { belief } => {
                work.review(&belief, Verdict::Reject).await?;
                output.result(&json!({ "id": belief, "rejected": true }), "Rejected.")
            }
        }
    }
}

fn record(experience: &Experience) -> Value {
    json!({
        "id": experience.id,
        "capability": experience.capability,
        "outcome": experience.outcome().word(),
        "attempt": experience.attempt,
        "evidence": experience.evidence,
        "event_sequences": experience.event_sequences,
        "lesson": experience.lesson,
        "author_id": experience.author_id,
        "chat_id": id_or_null(&experience.conversation_id),
        "create_time": time(experience.create_time),
    })
}

fn belief_record(belief: &Belief) -> Value {
    let capability = belief.capability.as_ref().map(|one| &one.name);
    let ids = &belief.experience_ids;
    json!({ "id": belief.id, "text": belief.text, "capability": capability, "support": belief.support_count, "experience_ids": ids })
}
