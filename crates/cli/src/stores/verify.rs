//! `custody erasure verify`.

use anyhow::{Result, ensure};
use clap::Args;
use custody_stores::verify::Inspection;
use uuid::Uuid;

use super::Access;
use crate::{
    output::{self, Output, counted, spinner},
    target::Target,
};

#[derive(Args)]
pub struct Verify {
    /// A complete erasure, of any tenant
    id: Uuid,
    #[command(flatten)]
    access: Access,
}

impl Verify {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let working = spinner("Searching the stores");
        let found = Inspection::of(&self.access.open(target)?.0, self.id).await?;
        drop(working);
        output.table(&["place", "count", "verdict", "why"], &found.records())?;
        output::note(&format!("\n{}", found.remarks.join("\n")));
        let left = found.leftovers().len();
        ensure!(
            left == 0,
            "something that the erasure should have removed remains in {}",
            counted(left, "place", "places")
        );
        output::note(&found.conclusion());
        Ok(())
    }
}
