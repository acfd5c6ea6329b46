//! `custody memory export`.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use anyhow::{Result, bail};
use clap::Args;
use custody_client::{
    ErrorReason, Member, Memories,
    proto::retrieval::v1::{MemoryFilter, MemoryLink, MemoryState, memory_scope::Scope},
};
use custody_wiki::{Folder, Kept, NOTICE};
use futures::TryStreamExt;
use serde_json::json;

use super::fields::Filter;
use crate::output::{self, Output, counted, one_line, spinner};

#[derive(Args)]
pub struct Export {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    // A filtered export also includes the memories that the matching ones are linked to.
    #[command(flatten)]
    filter: Filter,
}

impl Export {
    pub async fn run(self, caller: &Member, memories: &Memories, output: Output) -> Result<()> {
        let Some(Scope::ProjectId(id)) = memories.scope().and_then(|scope| scope.scope) else {
            bail!("an export is of one project; give --project");
        };
        let project = caller.get_project(&id).await?;
        let filter = self.filter.into_proto()?;
        let working = spinner("Exporting");
        let folder = Folder::open(&self.folder, &project.id)?;
        let links: Vec<MemoryLink> = memories.links(None).try_collect().await?;
        let mut all: Vec<_> = memories.list(MemoryState::Active, filter.clone()).try_collect().await?;
        if filter != MemoryFilter::default() {
            let chosen = HashSet::<String>::from_iter(all.iter().map(|memory| memory.id.clone()));
            let ends = links.iter().flat_map(|link| [(&link.from_id, &link.to_id), (&link.to_id, &link.from_id)]);
            let neighbours = ends.filter(|(near, far)| chosen.contains(*near) && !chosen.contains(*far));
            for id in BTreeSet::from_iter(neighbours.map(|(_, far)| far)) {
                match memories.get(id).await {
                    Err(error) if error.reason() == Some(ErrorReason::MemoryNotFound) => {}
                    found => all.extend(Some(found?).filter(|memory| memory.state() == MemoryState::Active)),
                }
            }
        }
        drop(working);
        let mut kept = Vec::new();
        let done = folder.write(&project.name, &all, &links, |Kept { page, kept_as, is_edited }| {
            let why = if is_edited { "was edited" } else { "may have been edited" };
            output::note(&format!("note: {page} {why}, so it is kept as {kept_as}"));
            kept.push(kept_as);
        })?;
        let place = one_line(&self.folder.to_string_lossy());
        let text = format!(
            "Wrote {} to {place}, and removed {} earlier pages.",
            counted(all.len(), "memory", "memories"),
            done.pruned
        );
        let record =
            json!({ "dir": place, "memories": all.len(), "pruned": done.pruned, "kept": kept, "notice": NOTICE });
        output.result(&record, &text)?;
        output::note(&format!("note: {NOTICE}"));
        Ok(())
    }
}
