//! `custody source`: OpenAPI documents, and the tools that they give.

mod inspect;

use anyhow::Result;
use clap::Subcommand;

use crate::{input::Input, output::Output};

#[derive(Subcommand)]
pub enum Command {
    /// Show which operations of a document can be offered to a model, and why the others cannot; needs no fleet
    Inspect {
        /// OpenAPI 2.0, 3.0 or 3.1, as JSON or YAML; - is standard input
        file: Input,
    },
}

impl Command {
    pub async fn run(self, output: Output) -> Result<()> {
        match self {
            Self::Inspect { file } => inspect::run(&file, output).await,
        }
    }
}
