//! `custody source`: OpenAPI documents and MCP servers, and the tools that they give.

mod inspect;
pub mod operations;
mod review;

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::credential_broker::v1::Source;
use serde_json::{Value, json};

use crate::{
    binding,
    input::Input,
    output::{Output, id_or_null, time},
    target::Target,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show which operations of a document can be offered to a model, and why the others cannot; needs no fleet
    Inspect {
        /// OpenAPI 2.0, 3.0 or 3.1, as JSON or YAML; - is standard input
        file: Input,
    },
    /// Register the document or the MCP server at a URL, as an administrator
    Add {
        url: String,
        /// The URL is an MCP server's streamable HTTP endpoint
        #[arg(long, conflicts_with = "server")]
        mcp: bool,
        /// Where calls go, in place of the servers that the document names
        #[arg(long, value_name = "URL")]
        server: Option<String>,
        /// A binding whose secret goes with calls that name no credential
        #[arg(long, value_name = "NAME")]
        binding: Option<String>,
    },
    /// List the sources, as an administrator
    List,
    /// Fetch a source's document or list its tools again, as an administrator
    Refresh { id: String },
    /// End a source and its approvals, as an administrator
    Delete { id: String },
    /// List a source's operations and whether each is approved, as an administrator
    Operations { id: String },
    /// Let the tenant call operations as they are now, as an administrator
    Approve {
        #[command(flatten)]
        choice: review::Choice,
        /// Count them as reads or as writes [default: GET, HEAD and OPTIONS read, and all else writes]
        #[arg(long, value_parser = ["read", "write"])]
        effect: Option<String>,
    },
    /// End approvals, as an administrator
    Withdraw(review::Choice),
    /// Find the approved operations that you can use, by keyword
    Search {
        /// With none, all are found
        #[arg(default_value = "", hide_default_value = true)]
        query: String,
        /// Only in this source
        #[arg(long, value_name = "ID")]
        source: Option<String>,
        /// As this chat's profile allows
        #[arg(long, value_name = "ID")]
        chat: Option<String>,
        /// Stop after this many
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Show an operation as a model sees it, with the JSON Schema of its arguments
    Tool {
        /// Its name or id
        operation: String,
        /// Look in this source, as an administrator, so that it need not be approved
        #[arg(long, value_name = "SOURCE")]
        review: Option<String>,
    },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Inspect { file } => inspect::run(&file, output).await,
            Self::Add { url, mcp, server, binding } => {
                let mut source = Source { server_url: server.unwrap_or_default(), ..Default::default() };
                *(if mcp { &mut source.mcp_url } else { &mut source.document_url }) = url;
                if let Some(named) = binding {
                    source.binding_id = binding::id(target, &named).await?;
                }
                let source = target.member()?.register_source(source).await?;
                let id = &source.id;
                let text = match source.awaits_connection {
                    true => format!(
                        "The server lists its tools only to an account. Run `custody credential connect {id}`, or \
                         `custody credential remember --source {id}` for a fixed token. Then run `custody source refresh {id}`."
                    ),
                    false => format!("Nothing is approved yet; `custody source operations {id}` shows what can be."),
                };
                output.created(&record(&source), &text)
            }
            Self::List => {
                output
                    .list(
                        &["id", "document_url", "mcp_url", "server_url", "refresh_time"],
                        target.member()?.list_sources(),
                        record,
                    )
                    .await
            }
            Self::Refresh { id } => {
                let text = "Refreshed. An operation that has changed must be approved again.";
                output.result(&record(&target.member()?.refresh_source(&id).await?), text)
            }
            Self::Delete { id } => {
                target.member()?.delete_source(&id).await?;
                output.result(&json!({ "id": id, "deleted": true }), "Deleted. Receipts and credentials stay.")
            }
            Self::Operations { id } => {
                let columns = ["name", "state", "effect", "hint", "method", "path", "reason"];
                output.list(&columns, target.member()?.list_operations(&id), operations::record).await
            }
            Self::Approve { choice, effect } => choice.approve(&target.member()?, effect.as_deref(), output).await,
            Self::Withdraw(choice) => choice.withdraw(&target.member()?, output).await,
            Self::Search { query, source, chat, limit } => {
                let found =
                    operations::search(&target.member()?, &query, source.as_deref(), chat.as_deref(), limit).await?;
                output.table(
                    &["id", "name", "effect", "summary", "source_id"],
                    &Vec::from_iter(found.iter().map(operations::record)),
                )
            }
            Self::Tool { operation, review } => review::tool(&target.member()?, &operation, review, output).await,
        }
    }
}

fn record(source: &Source) -> Value {
    json!({
        "id": source.id,
        "document_url": id_or_null(&source.document_url),
        "mcp_url": id_or_null(&source.mcp_url),
        "awaits_connection": source.awaits_connection,
        "server_url": id_or_null(&source.server_url),
        "binding_id": id_or_null(&source.binding_id),
        "digest": hex::encode(&source.document_digest),
        "create_time": time(source.create_time),
        "refresh_time": time(source.refresh_time),
    })
}
