//! The `custody` command. The command is public; this library is internal.

mod audit;
mod binding;
mod call;
mod chat;
mod credential;
mod db;
mod doctor;
mod fleet;
mod grant;
mod index;
mod input;
mod member;
mod notification;
mod output;
mod public_search;
mod receipt;
mod redact;
mod run;
mod search;
mod secret;
#[cfg(feature = "services")]
mod service;
mod snapshot;
mod source;
mod target;
mod task;
mod tenant;
mod words;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use custody_client::ErrorReason;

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
    /// Find messages by their words and their meaning
    Search(search::Search),
    /// Look after the search index
    #[command(subcommand)]
    Index(index::Command),
    /// Save and restore a sandbox's files, in your own workspace of a chat
    #[command(subcommand)]
    Snapshot(snapshot::Command),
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
    /// Register OpenAPI documents, approve their operations, and find them as tools
    #[command(subcommand)]
    Source(source::Command),
    /// Have the broker remember your secrets for outside APIs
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
    /// Read the audit trail, as an administrator
    #[command(subcommand)]
    Audit(audit::Command),
    /// Replace the secrets and personal data in a text with markers; needs no fleet
    Redact(redact::Redact),
    /// Run one of the embedded services
    #[cfg(feature = "services")]
    #[command(hide = true)]
    Service(service::Service),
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
        Command::Search(search) => block_on(search.run(&target, output)),
        Command::Index(command) => block_on(command.run(&target, output)),
        Command::Snapshot(command) => block_on(command.run(&target, output)),
        Command::Task(command) => block_on(command.run(&target, output)),
        Command::Run(command) => block_on(command.run(&target, output)),
        Command::Notification(command) => block_on(command.run(&target, output)),
        Command::PublicSearch(command) => block_on(command.run(&target, output)),
        Command::Source(command) => block_on(command.run(&target, output)),
        Command::Credential(command) => block_on(command.run(&target, output)),
        Command::Call(call) => block_on(call.run(&target, output)),
        Command::Receipt(command) => block_on(command.run(&target, output)),
        Command::Binding(command) => block_on(command.run(&target, output)),
        Command::Audit(command) => block_on(command.run(&target, output)),
        Command::Redact(redact) => block_on(redact.run(output)),
        #[cfg(feature = "services")]
        Command::Service(service) => return service.run(),
    };
    match outcome {
        Err(error) if !error.is::<ClosedPipe>() => {
            output::note(&format!("error: {error:#}"));
            if let Some(hint) = error.downcast_ref().and_then(hint) {
                output::note(&format!("hint: {hint}"));
            }
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A service makes its own runtime, so none is made before the command is known.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read of standard input may never end.
    runtime.shutdown_background();
    outcome
}

/// A service's message cannot name this command's flags, so the remedy in their terms is added here.
fn hint(error: &custody_client::Error) -> Option<&'static str> {
    const NO_ANSWER: &str = "for a local fleet, `custody up` starts whatever is stopped; for any other, check the \
                             CUSTODY_* variables";
    match error.reason() {
        Some(ErrorReason::TenantNotFound) => Some("`custody tenant list` shows the tenants, and --tenant chooses one"),
        Some(ErrorReason::ConversationNotFound) => {
            Some("`custody chat list` shows a member's chats, and --as chooses the member")
        }
        Some(ErrorReason::ParticipantRoleTooLow) => Some(
            "`custody chat participants` shows the roles, and the owner changes one with `custody chat share --role`",
        ),
        Some(ErrorReason::EarlierEntryMissing) => Some("`custody chat read` shows each entry's sequence"),
        Some(ErrorReason::SnapshotNotFound) => Some("`custody snapshot list` shows a member's snapshots in a chat"),
        Some(ErrorReason::PathNotFound | ErrorReason::NotAFile) => Some("`custody snapshot files` shows the paths"),
        Some(ErrorReason::ParentStale) => Some("`--parent latest` saves these files as the latest all the same"),
        Some(ErrorReason::SnapshotDamaged) => Some("`custody snapshot verify` names the files"),
        Some(ErrorReason::TaskNotFound) => {
            Some("`custody task list` shows a member's tasks, and --as chooses the member")
        }
        Some(ErrorReason::RunNotFound | ErrorReason::RunActive) => Some("`custody run list` shows a member's runs"),
        Some(ErrorReason::NotGranted) => Some("--allow adds to the grant of a new turn or task"),
        Some(ErrorReason::RoleNotAdmitted | ErrorReason::ClaimLost | ErrorReason::ClaimInvalid)
            if target::has_claim() =>
        {
            Some("CUSTODY_CLAIM is set, so this ran as a worker; unset it to act as a member")
        }
        Some(ErrorReason::EgressRefused) => {
            Some("for a local fleet, `custody up --allow ORIGIN` opens one to the broker")
        }
        Some(ErrorReason::OutcomeUnknown) => {
            Some("`custody receipt settle ID done`, or `not-done`, records what you find")
        }
        Some(ErrorReason::ArgumentsInvalid) => Some("`custody source tool` shows the schema"),
        Some(ErrorReason::SourceNotFound) => Some("`custody source list` shows the sources"),
        Some(ErrorReason::CredentialNotFound) => Some("`custody credential list` shows a member's credentials"),
        Some(ErrorReason::AdministratorRequired) => Some("name an administrator with --as"),
        Some(ErrorReason::PeerUnavailable | ErrorReason::StoreUnavailable) => Some(NO_ANSWER),
        Some(_) => None,
        None => std::error::Error::source(error.status()).map(|_| NO_ANSWER),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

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
