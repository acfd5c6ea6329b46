//! `custody mcp`.

use anyhow::Result;
use clap::Args;
use custody_mcp::Caller;

use crate::{
    continuity::Place,
    target::{Target, has_claim},
};

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    place: Place,
}

impl Mcp {
    pub async fn run(self, target: &Target) -> Result<()> {
        let caller = if has_claim() { Caller::Worker } else { Caller::Member };
        custody_mcp::serve(target.member()?, self.place.work(target).await?, caller).await
    }
}
