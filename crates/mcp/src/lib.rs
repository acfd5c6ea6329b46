//! The MCP server that `custody mcp` runs: one member's work on one project, and the operations that they may call, as
//! tools over standard input and output.
//!
//! The server holds the member, the project and the chat. No tool's arguments can name any of them.

mod cache;
mod log;
mod memory;
mod operations;
mod word;

use anyhow::{Context, Result};
use custody_client::{Member, ProjectWork, proto::credential_broker::v1::ListToolsRequest};
use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::router::tool::ToolRouter,
    model::{Implementation, ServerCapabilities, ServerConfig},
    tool_handler,
};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use self::word::Word;

const INSTRUCTIONS: &str = "These tools keep one project's work between sessions. Call `brief` first. As you work, `log` goals, \
    failures, decisions and what you change, and `remember` what will still be true later. Log a checkpoint before you stop.";

#[derive(Clone)]
struct Server {
    member: Member,
    work: ProjectWork,
    tools: ToolRouter<Self>,
}

/// What a tool returns. An error goes to the model as the tool's result, so that the model can read the remedy.
type Answer = Result<String, String>;

fn refusal(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}

/// Formats each record as a line of JSON, with those of `fields` that have a value. Returns `if_none` if there are no
/// records.
fn lines(records: impl IntoIterator<Item = Value>, fields: &[&str], if_none: &str) -> String {
    let is_empty = |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    let lines = Vec::from_iter(records.into_iter().map(|record| {
        let kept = fields.iter().map(|name| (*name, record[name].clone())).filter(|(_, value)| !is_empty(value));
        Value::from_iter(kept).to_string()
    }));
    if lines.is_empty() { if_none.to_owned() } else { lines.join("\n") }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        info().with_instructions(INSTRUCTIONS)
    }
}

/// A server with no project.
#[derive(Clone)]
struct OperationsServer {
    tools: ToolRouter<Self>,
}

#[tool_handler(router = self.tools)]
impl ServerHandler for OperationsServer {
    fn get_info(&self) -> ServerConfig {
        info()
    }
}

fn info() -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("custody", env!("CARGO_PKG_VERSION")))
}

/// Who calls Custody on the model's behalf.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Member,
    /// A worker, through a claim. It gets no tool to set rules or to clean up memories, since a claim may do neither.
    Worker,
}

/// Serves one session, until the client leaves or a signal arrives. Then it distills what the session logged.
pub async fn serve(
    member: Member,
    work: ProjectWork,
    caller: Caller,
    operations: Option<ListToolsRequest>,
) -> Result<()> {
    let work = work.in_session(&Uuid::new_v4().to_string());
    // This call fails for a wrong project or chat. It is better to fail at the start, where the MCP client shows the
    // error, than in the model's first call.
    member.resolve_agent_rules(work.project_id(), work.conversation_id()).await?;
    let mut tools = Server::log_tools() + Server::memory_tools();
    if !work.conversation_id().is_empty() {
        tools += Server::cache_tools();
    }
    if caller == Caller::Worker {
        tools.remove_route("set_rule");
        tools.remove_route("clean_up");
    }
    if let Some(request) = operations {
        operations::add_to(&mut tools, &member, request).await?;
    }
    let served = run(Server { member, work: work.clone(), tools }).await;
    work.distill().await.context("this session's events are in the log, and could not be distilled")?;
    served
}

/// Serves only the approved operations that `request` finds, until the client leaves or a signal arrives.
pub async fn serve_operations(member: Member, request: ListToolsRequest) -> Result<()> {
    let mut tools = ToolRouter::new();
    operations::add_to(&mut tools, &member, request).await?;
    run(OperationsServer { tools }).await
}

async fn run(server: impl ServerHandler) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let serve = async {
        let running = server.serve(rmcp::transport::stdio()).await;
        running.context("no MCP client began a session on standard input")?.waiting().await?;
        anyhow::Ok(())
    };
    tokio::select! {
        served = serve => served,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
    }
}
