//! The `custody` command. The command is public; this library is internal.

mod application;
mod audit;
mod binding;
mod call;
mod chat;
mod continuity;
mod credential;
mod db;
mod doctor;
mod fleet;
mod grant;
mod hint;
mod index;
mod input;
mod library;
mod lifecycle;
mod mcp;
mod member;
mod memory;
mod mount;
mod notification;
mod output;
mod own_data;
mod presence;
mod project;
mod public_search;
mod receipt;
mod redaction;
mod run;
mod search;
mod secret;
#[cfg(feature = "services")]
mod service;
mod snapshot;
mod source;
#[cfg(feature = "services")]
mod stores;
mod target;
mod task;
mod tenant;
mod usage;
mod words;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use custody_client::proto::journal::v1::ResourceKind;

use crate::{
    output::{ClosedPipe, Output},
    target::Target,
};

#[derive(Parser)]
#[command(name = "custody", version, about = "Try and operate a Custody fleet. Start with `custody up`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// Start a local fleet, and return when it is ready
    Up(fleet::Up),
    /// Stop the local fleet, and keep its data
    Down,
    /// Show the local fleet's processes, and fail if any is stopped
    Status,
    /// Print the export lines that point clients at the local fleet
    Env,
    /// Install the programs and the model that a local fleet needs, and start nothing
    Setup(fleet::Setup),
    /// Examine a fleet, as the operator, and give the remedy for each fault
    Doctor,
    /// Prepare a PostgreSQL database of your own; needs no fleet
    #[command(subcommand)]
    Db(db::Command),
    /// Create, list and measure tenants, as the operator
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Manage a tenant's members, as an administrator
    #[command(subcommand)]
    Member(member::Command),
    /// Write, read and share conversations
    #[command(subcommand)]
    Chat(chat::Command),
    /// Upload, share and delete documents, which search finds
    #[command(subcommand)]
    Doc(library::Doc),
    /// Keep the files that you and your agents make, and publish them as links
    #[command(subcommand)]
    Artifact(library::Artifact),
    /// Keep and share prompts
    #[command(subcommand)]
    Prompt(library::Text),
    /// Keep and share agents' definitions
    #[command(subcommand)]
    Agent(library::Text),
    /// Gather items of the Library
    #[command(subcommand)]
    Collection(library::Collection),
    /// Work with others on chats and documents
    #[command(subcommand)]
    Project(project::Command),
    /// Say and see who is in a chat now
    #[command(subcommand)]
    Presence(presence::Command),
    /// Keep settings that nobody else sees
    #[command(subcommand)]
    Preference(own_data::Preference),
    /// Keep statistics of your client's context compression, which nobody else sees
    #[command(subcommand)]
    Compression(own_data::Compression),
    /// Show each member's usage, as an administrator who is a usage viewer
    Usage(usage::Usage),
    /// Keep, find and govern what agents remember
    Memory(memory::Command),
    /// Keep a project's log: goals, work, failures, decisions, checkpoints and summaries
    Log(continuity::log::Command),
    /// Set standing instructions for agents, for the tenant, a project or a chat
    Rule(continuity::rule::Command),
    /// Print what a fresh agent on a project should know
    Brief(continuity::Brief),
    /// Record what agents try, and approve the beliefs that it adds up to
    Experience(continuity::experience::Command),
    /// Keep file reads and tool output for one chat, and fetch parts of them
    Cache(continuity::cache::Command),
    /// Serve a project's log and memories, and approved operations, to an MCP client over standard input and output
    Mcp(mcp::Mcp),
    /// Find messages, documents and a project's memories by their words and their meaning
    Search(search::Search),
    /// Look after the search index
    #[command(subcommand)]
    Index(index::Command),
    /// Save and restore a sandbox's files, in your own workspace of a chat
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Put attachments and search results beside a sandbox, as a worker
    Mount(mount::Mount),
    /// Schedule work for an agent
    #[command(subcommand)]
    Task(task::Command),
    /// Start turns and follow runs, or claim one as a worker
    #[command(subcommand)]
    Run(run::Command),
    /// See how your tasks' runs ended
    #[command(subcommand)]
    Notification(notification::Command),
    /// Choose the web searches that General rooms may use
    #[command(subcommand)]
    PublicSearch(public_search::Command),
    /// Register OpenAPI documents and MCP servers, approve their operations, and find them as tools
    #[command(subcommand)]
    Source(source::Command),
    /// Register the OAuth applications through which members connect their accounts
    Application(application::Command),
    /// Connect your accounts, and have the broker remember your secrets for outside APIs
    #[command(subcommand)]
    Credential(credential::Command),
    /// Call an approved operation of an outside API, through the broker
    Call(call::Call),
    /// See what became of your calls
    #[command(subcommand)]
    Receipt(receipt::Command),
    /// Connect a tenant to providers, such as a model's API
    #[command(subcommand)]
    Binding(binding::Command),
    /// Read, export and verify the audit trail, as an administrator
    Audit(audit::Command),
    /// Choose how long the tenant keeps things, and clean up, as an administrator
    Retention(lifecycle::retention::Command),
    /// Place and release legal holds, as an administrator
    Hold(lifecycle::hold::Command),
    /// Review and approve what takes two people
    Order(lifecycle::order::Command),
    /// Destroy a member's, a chat's or a document's data in all five services, with a receipt
    Erasure(lifecycle::erasure::Command),
    /// Take a copy of all that the fleet holds about you
    Export(lifecycle::export::Export),
    /// Back up every tenant while the fleet runs, or check and prune backups, as the operator
    #[cfg(feature = "services")]
    Backup(stores::backup::Backup),
    /// Replace all data with a backup's, as the operator. What was taken away since stays away
    #[cfg(feature = "services")]
    Restore(stores::restore::Restore),
    /// Show where each class of data is stored and that erasure removes it, as the operator
    #[cfg(feature = "services")]
    PrivacyCheck(stores::privacy::Check),
    /// Replace the secrets and personal data in a text with markers; needs no fleet
    Redact(redaction::Redact),
    /// Choose what the tenant redacts, and apply that to old data, as an administrator
    #[command(subcommand)]
    Redaction(redaction::Command),
    /// Print a script that completes this command in a shell; needs no fleet
    Completions { shell: clap_complete::Shell },
    /// Run one of the embedded services
    #[cfg(feature = "services")]
    #[command(hide = true)]
    Service(service::Service),
}

/// Returns clap's definition of every command and option.
pub fn definition() -> clap::Command {
    Cli::command()
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, target, output } = Cli::parse();
    let outcome = match command {
        Command::Up(up) => block_on(up.run(&target, output)),
        Command::Down => block_on(fleet::down(&target, output)),
        Command::Status => fleet::status(&target, output),
        Command::Env => fleet::env(&target, output),
        Command::Setup(setup) => block_on(setup.run(output)),
        Command::Doctor => block_on(doctor::run(&target, output)),
        Command::Db(command) => command.run(output),
        Command::Tenant(command) => block_on(command.run(&target, output)),
        Command::Member(command) => block_on(command.run(&target, output)),
        Command::Chat(command) => block_on(command.run(&target, output)),
        Command::Doc(command) => block_on(command.run(&target, output)),
        Command::Artifact(command) => block_on(command.run(&target, output)),
        Command::Prompt(command) => block_on(command.run(ResourceKind::Prompt, &target, output)),
        Command::Agent(command) => block_on(command.run(ResourceKind::Agent, &target, output)),
        Command::Collection(command) => block_on(command.run(&target, output)),
        Command::Project(command) => block_on(command.run(&target, output)),
        Command::Presence(command) => block_on(command.run(&target, output)),
        Command::Preference(command) => block_on(command.run(&target, output)),
        Command::Compression(command) => block_on(command.run(&target, output)),
        Command::Usage(command) => block_on(command.run(&target, output)),
        Command::Mount(command) => block_on(command.run(&target, output)),
        Command::Memory(command) => block_on(command.run(&target, output)),
        Command::Log(command) => block_on(command.run(&target, output)),
        Command::Rule(command) => block_on(command.run(&target, output)),
        Command::Brief(command) => block_on(command.run(&target, output)),
        Command::Experience(command) => block_on(command.run(&target, output)),
        Command::Cache(command) => block_on(command.run(&target, output)),
        Command::Mcp(command) => block_on(command.run(&target)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "custody", &mut script);
            output::raw(&script)
        }
        Command::Search(search) => block_on(search.run(&target, output)),
        Command::Index(command) => block_on(command.run(&target, output)),
        Command::Snapshot(command) => block_on(command.run(&target, output)),
        Command::Task(command) => block_on(command.run(&target, output)),
        Command::Run(command) => block_on(command.run(&target, output)),
        Command::Notification(command) => block_on(command.run(&target, output)),
        Command::PublicSearch(command) => block_on(command.run(&target, output)),
        Command::Source(command) => block_on(command.run(&target, output)),
        Command::Application(command) => block_on(command.run(&target, output)),
        Command::Credential(command) => block_on(command.run(&target, output)),
        Command::Call(call) => block_on(call.run(&target, output)),
        Command::Receipt(command) => block_on(command.run(&target, output)),
        Command::Binding(command) => block_on(command.run(&target, output)),
        Command::Audit(command) => block_on(command.run(&target, output)),
        Command::Retention(command) => block_on(command.run(&target, output)),
        Command::Order(command) => block_on(command.run(&target, output)),
        Command::Hold(command) => block_on(command.run(&target, output)),
        Command::Erasure(command) => block_on(command.run(&target, output)),
        Command::Export(command) => block_on(command.run(&target, output)),
        #[cfg(feature = "services")]
        Command::Backup(command) => block_on(command.run(&target, output)),
        #[cfg(feature = "services")]
        Command::Restore(command) => block_on(command.run(&target, output)),
        #[cfg(feature = "services")]
        Command::PrivacyCheck(command) => block_on(command.run(&target, output)),
        Command::Redact(redact) => block_on(redact.run(&target, output)),
        Command::Redaction(command) => block_on(command.run(&target, output)),
        #[cfg(feature = "services")]
        Command::Service(service) => return service.run(),
    };
    match outcome {
        Err(error) if !error.is::<ClosedPipe>() => {
            output::note(&format!("error: {error:#}"));
            if let Some(hint) = error.downcast_ref().and_then(hint::hint) {
                output::note(&format!("hint: {hint}"));
            }
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Runs a command on a new Tokio runtime. `main` cannot make one up front, because an embedded service makes its own.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Do not wait for blocking tasks, since a read of standard input may never end.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn global_options_go_before_or_after_the_subcommand() {
        Cli::command().debug_assert();
        for line in ["custody --as designer --json chat list", "custody chat list --as designer --json"] {
            let cli = Cli::try_parse_from(line.split(' ')).unwrap();
            assert_eq!((cli.target.subject.as_str(), cli.output.json), ("designer", true));
        }
    }
}
