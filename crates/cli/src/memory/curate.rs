//! The commands of `custody memory` that maintain a project's or a member's memories as a whole.

use anyhow::{Context, Result};
use clap::{Args, Subcommand, builder::BoolishValueParser, value_parser};
use custody_client::{
    Memories,
    proto::retrieval::v1::{CleanupPolicy, Duplicate, MemorySettings, Verdict},
};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::output::{Output, counted};

#[derive(Subcommand)]
pub enum Action {
    /// Let candidates that came from your words, or your chat, into the project. `list --state candidate` shows them
    Approve {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Remove such candidates
    Reject {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// List the pairs that have the same words, or nearly the same meaning
    Duplicates {
        /// [default: 0.95]
        #[arg(long, value_name = "X")]
        min_similarity: Option<f64>,
    },
    /// Supersede several with one that names them as its sources, and print its id
    Merge {
        #[arg(required = true, num_args = 2..)]
        ids: Vec<String>,
        /// [default: their different texts]
        #[arg(long)]
        text: Option<String>,
    },
    /// Show how well searches are served, from counts alone
    Report {
        #[arg(long, value_name = "N", default_value_t = 30, value_parser = value_parser!(i32).range(1..=366))]
        days: i32,
    },
    /// Count the memories that have outlived their period
    Cleanup {
        /// Remove them, as the owner
        #[arg(long)]
        apply: bool,
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(i32).range(1..=10_000))]
        max_delete: i32,
    },
    /// Show the settings or, as the owner, change them
    Settings(Change),
}

#[derive(Args)]
pub struct Change {
    /// Offer the opening of each later message in the project's chats as a candidate
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    capture: Option<bool>,
    /// With capture, offer whole messages
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    transcripts: Option<bool>,
    /// Link each new memory to those at least this similar; 0 makes no links
    #[arg(long, value_name = "X")]
    link_similarity: Option<f64>,
    /// With off, clean-up finds nothing
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    cleanup: Option<bool>,
    /// A period in days, for a type, low_importance, medium_importance, high_importance or grace; can be repeated
    #[arg(long, value_name = "NAME=DAYS")]
    keep: Vec<String>,
}

impl Action {
    pub async fn run(self, memories: &Memories, output: Output) -> Result<()> {
        match self {
            Self::Approve { ids } => {
                let approved = ids.len();
                let published = memories.review(ids, Verdict::Approve).await?;
                let text = format!("Approved {approved}, and {published} of them wait for nobody else.");
                output.result(&json!({ "approved": approved, "published": published }), &text)
            }
            Self::Reject { ids } => {
                let rejected = ids.len();
                memories.review(ids, Verdict::Reject).await?;
                output.result(&json!({ "rejected": rejected }), "Rejected, and removed.")
            }
            Self::Duplicates { min_similarity } => {
                let record = |one: &Duplicate| json!({ "first_id": one.first_id, "second_id": one.second_id, "similarity": one.similarity });
                output.list(&["first_id", "second_id", "similarity"], memories.duplicates(min_similarity), record).await
            }
            Self::Merge { ids, text } => {
                let merged = try_join_all(ids.iter().map(|id| memories.get(id))).await?;
                super::made(memories, memories.merge(&merged, &text.unwrap_or_default()).await?, output).await
            }
            Self::Report { days } => {
                let report = memories.recall_report(days).await?;
                let share = |part: i64, whole: i64| (whole > 0).then(|| part as f64 / whole as f64);
                let record = json!({
                    "searches": report.search_count,
                    "empty": report.empty_count,
                    "unmatched": report.unmatched_count,
                    "hits_per_search": share(report.hit_count, report.search_count),
                    "memories": report.memory_count,
                    "recalled": report.recalled_count,
                });
                output.table(&["searches", "empty", "unmatched", "hits_per_search", "memories", "recalled"], &[record])
            }
            Self::Cleanup { apply, max_delete } => {
                let done = memories.clean_up(apply, Some(max_delete)).await?;
                let selected = counted(done.selected_count, "memory", "memories");
                let remaining = done.remaining_count;
                let text = match apply {
                    true => format!("Removed {selected}; {remaining} more are eligible."),
                    false => format!(
                        "With --apply, this would remove {selected}, and leave {remaining} more that are eligible."
                    ),
                };
                let deleted = if apply { done.selected_count } else { 0 };
                let record = json!({
                    "applied": apply, "selected": done.selected_count, "deleted": deleted, "remaining": remaining, "ids": done.memory_ids,
                });
                output.result(&record, &text)
            }
            Self::Settings(change) => {
                let before = memories.settings().await?;
                let wanted = change.make(before)?;
                show(if wanted == before { before } else { memories.update_settings(wanted).await? }, output)
            }
        }
    }
}

impl Change {
    fn make(self, mut settings: MemorySettings) -> Result<MemorySettings> {
        settings.capture = self.capture.unwrap_or(settings.capture);
        settings.capture_transcripts = self.transcripts.unwrap_or(settings.capture_transcripts);
        settings.link_similarity = self.link_similarity.unwrap_or(settings.link_similarity);
        let policy = settings.cleanup.get_or_insert_default();
        policy.disabled = self.cleanup.map_or(policy.disabled, |on| !on);
        for given in &self.keep {
            let (name, days) = given.split_once('=').unwrap_or_default();
            let period = periods(policy).into_iter().find(|(known, _)| *known == name).zip(days.parse().ok());
            let ((_, period), days) =
                period.context("write each --keep like lesson=400; `custody memory settings` lists the names")?;
            *period = Some(days);
        }
        Ok(settings)
    }
}

fn periods(policy: &mut CleanupPolicy) -> [(&'static str, &mut Option<i32>); 11] {
    [
        ("conversation", &mut policy.conversation_days),
        ("workspace", &mut policy.workspace_days),
        ("repo", &mut policy.repo_days),
        ("preference", &mut policy.preference_days),
        ("lesson", &mut policy.lesson_days),
        ("episodic", &mut policy.episodic_days),
        ("procedural", &mut policy.procedural_days),
        ("low_importance", &mut policy.low_importance_days),
        ("medium_importance", &mut policy.medium_importance_days),
        ("high_importance", &mut policy.high_importance_days),
        ("grace", &mut policy.grace_days),
    ]
}

fn show(settings: MemorySettings, output: Output) -> Result<()> {
    let mut policy = settings.cleanup.unwrap_or_default();
    let switches =
        [("capture", settings.capture), ("transcripts", settings.capture_transcripts), ("cleanup", !policy.disabled)];
    let days = periods(&mut policy).map(|(name, days)| (name, days.unwrap_or_default()));
    let mut record = Value::from_iter(switches);
    (record["link_similarity"], record["keep_days"]) = (settings.link_similarity.into(), Value::from_iter(days));
    let lines = switches.map(|(name, on)| format!("{name:<24}{}", if on { "on" } else { "off" })).into_iter();
    let lines = lines.chain([format!("{:<24}{}", "link_similarity", settings.link_similarity)]);
    let lines = lines.chain(days.map(|(name, days)| format!("keep {name:<19}{days} days")));
    output.result(&record, &Vec::from_iter(lines).join("\n"))
}
