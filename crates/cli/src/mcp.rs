//! `custody mcp`.

use anyhow::Result;
use clap::Args;
use custody_client::proto::credential_broker::v1::ListToolsRequest;
use custody_mcp::Caller;

use crate::{
    continuity::Place,
    target::{Target, has_claim},
};

#[derive(Args)]
pub struct Mcp {
    /// Offer the approved operations that these keywords find, or all of them. --project is then optional
    #[arg(long, value_name = "QUERY", num_args = 0..=1, default_missing_value = "")]
    tools: Option<String>,
    /// Offer only this source's operations
    #[arg(long, value_name = "ID", requires = "tools")]
    source: Option<String>,
    #[command(flatten)]
    place: Place,
}

impl Mcp {
    pub async fn run(self, target: &Target) -> Result<()> {
        let caller = if has_claim() { Caller::Worker } else { Caller::Member };
        let operations = self.tools.map(|query| ListToolsRequest {
            query,
            source_id: self.source.unwrap_or_default(),
            conversation_id: self.place.chat.clone().unwrap_or_default(),
            page_size: 1000,
            page_token: String::new(),
        });
        match operations {
            Some(operations) if self.place.project.is_none() => {
                custody_mcp::serve_operations(target.member()?, operations).await
            }
            _ => custody_mcp::serve(target.member()?, self.place.work(target).await?, caller, operations).await,
        }
    }
}
