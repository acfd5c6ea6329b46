//! A small worker. With a run's id it takes that turn, and with none it serves tasks until it is stopped.
//!
//! ```sh
//! eval "$(custody env)"
//! cargo run --example worker -- [RUN_ID]
//! ```

use std::{
    env,
    error::Error,
    time::{Duration, SystemTime},
};

use custody_client::{
    Claim, Client, Config, Result,
    proto::journal::v1::{self as pb, entry::Content, reference::Target},
};

const LEASE: Duration = Duration::from_secs(30);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let worker = Client::connect(&Config::worker_from_env()?)?.worker();
    if let Some(run_id) = env::args().nth(1) {
        return Ok(serve(&worker.claim_run(&env::var("CUSTODY_TENANT")?, &run_id, LEASE).await?).await?);
    }
    loop {
        let outcome = match worker.claim_next_run(None, LEASE).await {
            Ok(Some(claim)) => serve(&claim).await,
            idle => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                idle.map(drop)
            }
        };
        if let Err(error) = outcome {
            eprintln!("{error}");
        }
    }
}

async fn serve(claim: &Claim) -> Result<()> {
    let run = match claim.while_renewing(LEASE, answer(claim)).await? {
        Ok(text) => claim.complete(pb::CompleteRunRequest { notification_text: text, ..Default::default() }).await?,
        Err(error) => {
            eprintln!("{error}");
            claim.fail(pb::ErrorClass::Internal, true).await?
        }
    };
    println!("{} {:?}", run.id, run.state());
    Ok(())
}

async fn answer(claim: &Claim) -> Result<String> {
    let context =
        claim.read_context(pb::ReadRunContextRequest { max_entries: 50, max_tokens: 0, ..Default::default() }).await?;
    let run = context.run.unwrap_or_default();
    let history = context.history.unwrap_or_default();
    let mut step = pb::Step {
        kind: pb::StepKind::ModelCall.into(),
        status: pb::StepStatus::Succeeded.into(),
        start_time: Some(SystemTime::now().into()),
        input_tokens: history.token_count,
        ..Default::default()
    };
    // A real worker calls its model here.
    let text = format!("I have read {} entries.", history.entries.len());
    step.end_time = Some(SystemTime::now().into());

    if !run.conversation_id.is_empty() {
        let message = pb::Message { role: pb::MessageRole::Assistant.into(), text: text.clone(), ..Default::default() };
        // With the run's id as its key, an attempt that follows a crash does not answer twice.
        let entry = pb::Entry { import_key: run.id, content: Some(Content::Message(message)), ..Default::default() };
        let conversation_id = run.conversation_id;
        let request = pb::AppendEntriesRequest {
            conversation_id: conversation_id.clone(),
            entries: vec![entry],
            ..Default::default()
        };
        if let Some(pb::AppendedEntry { id, sequence }) = claim.member().append_entries(request).await?.entries.pop() {
            let entry = pb::EntryReference { conversation_id, sequence, entry_id: id };
            step.references.push(pb::Reference { target: Some(Target::Entry(entry)) });
        }
    }
    claim.record_steps(vec![step]).await?;
    Ok(text)
}
