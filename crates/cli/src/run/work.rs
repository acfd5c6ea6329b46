//! The worker's side of `custody run`. A token comes in `CUSTODY_CLAIM`, and never as an argument.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use custody_client::proto::journal::v1::{self as pb, ErrorClass};
use custody_records::enum_values;
use serde_json::json;

use super::{COLUMNS, record};
use crate::{
    chat::entry,
    grant,
    output::{self, Output, time, to_the_second},
    target::Target,
    words::among,
};

#[derive(Subcommand)]
#[group(id = "work")]
pub enum Command {
    /// As a worker: claim a run, and print the token to export as CUSTODY_CLAIM
    Claim {
        /// Without it, the task's run that has waited longest
        id: Option<String>,
        #[command(flatten)]
        lease: Lease,
    },
    /// With a claim: start its lease afresh
    Renew(Lease),
    /// With a claim: print what the run's model is to be given
    Context,
    /// With a claim, or as a member: succeed if a resource may be used now
    Check {
        /// As for `start --allow`
        #[arg(value_name = "KIND:ID[,..]", value_parser = grant::allowance)]
        resource: pb::Allowance,
        /// For a member: the chat that the use is for
        #[arg(long, value_name = "ID")]
        chat: Option<String>,
    },
    /// With a claim: end the run
    Complete {
        /// The run failed, in this way
        #[arg(long, value_name = "CLASS", value_parser = among(enum_values().filter(|class| *class < ErrorClass::LeaseLapsed).collect(), ErrorClass::word))]
        failed: Option<ErrorClass>,
        /// Queue it again, if it has an attempt left
        #[arg(long, requires = "failed")]
        retry: bool,
        /// For a task's run: the text of its notification
        #[arg(long, value_name = "TEXT")]
        notify: Option<String>,
    },
}

#[derive(Args)]
pub struct Lease {
    /// How long the claim lasts unless it is renewed
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    lease: Duration,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Claim { id, lease } => claim(target, id, lease.lease, output).await,
            Self::Renew(Lease { lease }) => {
                let until = time(Some(target.claim()?.renew(lease).await?)).unwrap_or_default();
                output.result(&json!({ "lease_expire_time": until }), &format!("Held until {}.", to_the_second(&until)))
            }
            Self::Context => print_context(target.claim()?.read_context(Default::default()).await?, output),
            Self::Check { resource: pb::Allowance { resource, effects, credential_id, .. }, chat } => {
                let asked = pb::Use { resource, effect: 0, credential_id, conversation_id: chat.unwrap_or_default() };
                let caller = target.member()?;
                for effect in effects {
                    caller.check_resource(pb::Use { effect, ..asked.clone() }).await?;
                }
                output.result(&json!({ "allowed": true }), "Allowed.")
            }
            Self::Complete { failed, retry, notify } => {
                let error_class = failed.unwrap_or_default().into();
                let notification_text = notify.unwrap_or_default();
                let request =
                    pb::CompleteRunRequest { request_id: String::new(), error_class, retry, notification_text };
                output.table(COLUMNS, &[record(&target.claim()?.complete(request).await?)])
            }
        }
    }
}

async fn claim(target: &Target, id: Option<String>, lease: Duration, output: Output) -> Result<()> {
    let worker = target.worker()?;
    let tenant = target.tenant();
    let claim = match id {
        Some(id) => worker.claim_run(&tenant, &id, lease).await?,
        None => worker
            .claim_next_run(Some(&tenant), lease)
            .await?
            .context("no task's run is waiting; a turn is claimed by its id")?,
    };
    let pb::Claim { id, token, lease_expire_time, run, .. } = claim.granted().clone();
    let token = token.unwrap_or_default().value;
    let run = run.unwrap_or_default();
    if !output.json {
        output::note(&format!("Claimed run {}.", run.id));
    }
    output.result(
        &json!({ "id": id, "token": token, "lease_expire_time": time(lease_expire_time), "run": record(&run) }),
        &token,
    )
}

fn print_context(context: pb::ReadRunContextResponse, output: Output) -> Result<()> {
    let entries = || context.history.iter().flat_map(|history| &history.entries);
    let record = json!({
        "run": context.run.as_ref().map(record),
        "instructions": context.instructions,
        "private_context": context.private_context,
        "entries": Vec::from_iter(entries().map(custody_records::entry::record)),
    });
    let given = [("Instructions", &context.instructions), ("Private context", &context.private_context)];
    let given = given.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("{name}: {text}"));
    output.result(
        &record,
        &Vec::from_iter(given.chain(entries().map(|entry| entry::text(entry, &entry.author_id)))).join("\n"),
    )
}
