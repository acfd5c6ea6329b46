//! `custody index`.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Subcommand;
use custody_client::{
    Member,
    proto::retrieval::v1::{GetIndexStatusResponse, SearchMode, WaitUntilSearchableRequest},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    output::{Output, counted, spinner},
    search::mode_word,
    target::Target,
};

const POLL: Duration = Duration::from_millis(200);

#[derive(Subcommand)]
pub enum Command {
    /// Wait until the tenant's index has caught up, as the operator
    Wait {
        /// Wait only for what this chat holds now, as the member
        #[arg(long, value_name = "ID")]
        chat: Option<String>,
        /// Fail after this long, such as 90s or 10m
        #[arg(long, value_name = "DURATION", default_value = "1h")]
        timeout: humantime::Duration,
    },
    /// Show how much is indexed and how much is pending, as the operator
    Status,
    /// Order the tenant's index to be made again from the journal, as the operator
    Rebuild,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Wait { chat, timeout } => {
                let wait = async {
                    match &chat {
                        Some(chat) => wait_for_chat(target, chat).await,
                        None => wait_for_tenant(target).await,
                    }
                };
                let waited = tokio::time::timeout(*timeout, wait).await.ok().with_context(|| {
                    format!("the index is still behind after {timeout}; see `custody index status`, or raise --timeout")
                })?;
                output.result(&waited?, "The index has caught up.")
            }
            Self::Status => {
                let status = target.operator()?.get_index_status(&target.tenant()).await?;
                output.table(
                    &["chats", "documents", "passages", "pending_changes", "pending_vectors", "model"],
                    &[record(&status)],
                )
            }
            Self::Rebuild => {
                let queued = target.operator()?.rebuild_index(&target.tenant()).await?;
                let (chats, documents) = (queued.conversation_count, queued.document_count);
                let queued =
                    format!("{} and {}", counted(chats, "chat", "chats"), counted(documents, "document", "documents"));
                let text = format!("Queued {queued}. `custody index wait` returns when the rebuild is done.");
                output.result(&json!({ "chats": chats, "documents": documents }), &text)
            }
        }
    }
}

async fn wait_for_tenant(target: &Target) -> Result<Value> {
    let (operator, tenant, waiting) = (target.operator()?, target.tenant(), spinner("Indexing"));
    loop {
        let status = operator.get_index_status(&tenant).await?;
        match (status.pending_change_count, status.pending_vector_count) {
            (0, 0) => return Ok(record(&status)),
            (changes, vectors) => {
                waiting.set_message(format!("Indexing: {changes} changes and {vectors} vectors to go"))
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn wait_for_chat(target: &Target, chat: &str) -> Result<Value> {
    let (caller, _waiting) = (target.member()?, spinner("Indexing"));
    // The head is fixed first, so that a busy chat cannot put the goal off at each new call.
    let sequence = caller.get_conversation(chat).await?.head;
    let request = WaitUntilSearchableRequest { conversation_id: chat.to_owned(), sequence, ..Default::default() };
    Ok(json!({ "id": chat, "sequence": sequence, "mode": mode_word(wait(&caller, request).await?) }))
}

/// However long it takes.
pub async fn wait(caller: &Member, request: WaitUntilSearchableRequest) -> Result<SearchMode> {
    loop {
        match caller.wait_until_searchable(request.clone()).await {
            Err(error) if error.code() == Code::DeadlineExceeded => {}
            waited => return Ok(waited?.mode()),
        }
    }
}

fn record(status: &GetIndexStatusResponse) -> Value {
    json!({
        "chats": status.conversation_count,
        "documents": status.document_count,
        "passages": status.passage_count,
        "pending_changes": status.pending_change_count,
        "pending_vectors": status.pending_vector_count,
        "model": Some(&status.model).filter(|model| !model.is_empty()),
    })
}
