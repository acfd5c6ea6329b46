//! The commands that carry a project's work from one agent to the next.

pub mod cache;
pub mod experience;
pub mod log;
pub mod rule;

use anyhow::{Context, Result};
use clap::{Args, builder::NonEmptyStringValueParser};
use custody_client::{
    ProjectWork,
    proto::retrieval::v1::{BriefItem, brief_item::Source},
};
use custody_records::project::{EMPTY_BRIEF, rule_record};
use serde_json::{Value, json};

use crate::{output::Output, project, target::Target};

#[derive(Args)]
#[command(next_help_heading = "Scope")]
pub struct Place {
    /// The project: its id or its name
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub project: Option<String>,
    /// The chat in which the work is done
    #[arg(long, global = true, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub chat: Option<String>,
}

impl Place {
    pub async fn work(&self, target: &Target) -> Result<ProjectWork> {
        let named = self.project.as_deref().context("say which project: --project PROJECT")?;
        let caller = target.member()?;
        Ok(caller
            .work_on(&project::id(&caller, named).await?)
            .in_conversation(self.chat.as_deref().unwrap_or_default()))
    }
}

#[derive(Args)]
pub struct Brief {
    /// What the memories should bear on [default: the latest goal]
    query: Option<String>,
    /// From 200 to 100000, at three bytes to a token
    #[arg(long, value_name = "N", default_value_t = 2000)]
    tokens: i32,
    #[command(flatten)]
    place: Place,
}

impl Brief {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let brief = self.place.work(target).await?.brief(&self.query.unwrap_or_default(), self.tokens).await?;
        let record = json!({
            "text": brief.text,
            "token_count": brief.token_count,
            "omitted_count": brief.omitted_count,
            "omitted_rule_count": brief.omitted_rule_count,
            "items": Vec::from_iter(brief.items.iter().map(item_record)),
        });
        output.result(&record, if brief.text.is_empty() { EMPTY_BRIEF } else { brief.text.trim_end() })
    }
}

fn item_record(item: &BriefItem) -> Value {
    let mut record = json!({ "section": item.section().word(), "text": item.text });
    match &item.source {
        Some(Source::Rule(one)) => record["rule"] = rule_record(one),
        Some(Source::EventSequence(sequence)) => record["sequence"] = (*sequence).into(),
        Some(Source::MemoryId(id)) => record["memory_id"] = id.as_str().into(),
        None => {}
    }
    record
}
