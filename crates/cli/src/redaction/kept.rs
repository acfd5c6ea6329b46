//! `custody redaction keep`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;

use super::{Chosen, list, parse_kinds};
use crate::{output::Output, target::Target};

#[derive(Args)]
#[command(group = ArgGroup::new("scope").required(true))]
pub struct Keep {
    /// The kinds not to redact from now on: none, or such as ip,path. The tenant's policy must list them as keepable
    #[arg(value_name = "LIST", value_parser = parse_kinds)]
    kinds: Option<Chosen>,
    /// A project, by its id or name: its memories, log and agent rules. Only its owner chooses
    #[arg(long, group = "scope", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    project: Option<String>,
    /// Your own memories
    #[arg(long, group = "scope")]
    own: bool,
}

impl Keep {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let project = match &self.project {
            Some(project) => Some(crate::project::id(&caller, project).await?),
            None => None,
        };
        let kept = match self.kinds {
            Some(Chosen(chosen)) => caller.set_kept_kinds(project.as_deref(), chosen.kinds).await?,
            None => caller.get_kept_kinds(project.as_deref()).await?,
        };
        let text = format!("kept      {}\nkeepable  {}", list(&kept.kinds), list(&kept.keepable));
        output.result(&json!({ "kept": kept.kinds, "keepable": kept.keepable }), &text)
    }
}
