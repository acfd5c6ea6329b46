//! `custody public-search`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1::PublicSearch;
use serde_json::json;

use crate::{
    grant,
    output::{Output, time},
    target::Target,
};

#[derive(Subcommand)]
pub enum Command {
    /// Give an operation to General rooms and withhold it from all others, as an administrator
    Approve {
        operation: String,
        /// Only while the operation has this digest
        #[arg(long, value_name = "HEX", value_parser = grant::digest)]
        digest: Option<[u8; 32]>,
    },
    /// Make it an ordinary operation again, as an administrator
    Withdraw { operation: String },
    /// List the approved operations
    List,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        match self {
            Self::Approve { operation, digest } => {
                caller.approve_public_search(&operation, digest.as_ref().map_or(&[], |digest| digest)).await?;
                output.result(
                    &json!({ "id": operation, "approved": true }),
                    "Approved. Only General rooms can use it now.",
                )
            }
            Self::Withdraw { operation } => {
                let withdrawn = caller.withdraw_public_search(&operation).await?;
                let text = if withdrawn { "Withdrawn." } else { "It was not approved, so nothing changed." };
                output.result(&json!({ "id": operation, "withdrawn": withdrawn }), text)
            }
            Self::List => {
                let record = |search: &PublicSearch| {
                    let digest = (!search.digest.is_empty()).then(|| hex::encode(&search.digest));
                    json!({ "id": search.operation_id, "digest": digest, "approve_time": time(search.approve_time) })
                };
                output.list(&["id", "approve_time", "digest"], caller.list_public_searches(), record).await
            }
        }
    }
}
