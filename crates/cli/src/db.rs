//! `custody db`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;

use crate::output::Output;

const BOOTSTRAP_SQL: &str = include_str!("../../../migrations/bootstrap.sql");

#[derive(Subcommand)]
pub enum Command {
    /// Print the SQL that creates pgvector, and the services' roles and schemas
    Bootstrap {
        /// Write it to this file instead
        #[arg(long = "output", value_name = "FILE")]
        file: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, output: Output) -> Result<()> {
        let Self::Bootstrap { file } = self;
        match file {
            Some(file) => fs::write(&file, BOOTSTRAP_SQL).with_context(|| format!("cannot write {}", file.display())),
            None => output.result(&json!({ "sql": BOOTSTRAP_SQL }), BOOTSTRAP_SQL.trim_end()),
        }
    }
}
