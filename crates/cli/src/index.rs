//! `custody index`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use custody_client::{
    Member,
    proto::retrieval::v1::{EmbeddingProvider, GetIndexStatusResponse, SearchMode, WaitUntilSearchableRequest},
};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    output::{Output, counted, spinner},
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
        #[arg(long, value_name = "TIME", default_value = "1h")]
        timeout: humantime::Duration,
    },
    /// Show how much is indexed and how much is pending or has failed, as the operator
    Status,
    /// Order the tenant's index to be made again from the journal, as the operator
    Rebuild,
    /// Try again the indexing that kept failing and was given up, as the operator
    Retry {
        /// For every tenant that has any
        #[arg(long)]
        all_tenants: bool,
    },
    /// Choose where the tenant's vectors come from, as the operator. All are then made again
    Provider {
        /// The name of a binding that reaches an OpenAI-compatible API
        #[arg(required_unless_present = "local", requires = "model")]
        binding: Option<String>,
        /// As the provider names it
        #[arg(long)]
        model: Option<String>,
        /// Ask the provider for vectors of this size
        #[arg(long, value_name = "N")]
        dimensions: Option<i32>,
        /// [default: /v1/embeddings]
        #[arg(long)]
        path: Option<String>,
        /// Go back to the fleet's own model
        #[arg(long, conflicts_with_all = ["binding", "model", "dimensions", "path"])]
        local: bool,
    },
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
                    &[
                        "chats",
                        "documents",
                        "memories",
                        "passages",
                        "pending_changes",
                        "pending_vectors",
                        "failed",
                        "model",
                    ],
                    &[record(&status)],
                )
            }
            Self::Provider { binding, model, dimensions, path, local: _ } => {
                let operator = target.operator()?;
                let tenant = target.tenant();
                let mut provider = None;
                if let Some(name) = binding {
                    let bindings: Vec<_> = operator.list_bindings(&tenant).try_collect().await?;
                    let found = bindings.into_iter().find(|one| one.name == name || one.id == name);
                    let binding_id =
                        found.context("the tenant has no such binding; `custody binding put` makes one")?.id;
                    let model = model.unwrap_or_default();
                    let path = path.unwrap_or_default();
                    let dimensions = dimensions.unwrap_or_default();
                    provider = Some(EmbeddingProvider { binding_id, path, model, dimensions, vector_size: 0 });
                }
                let size =
                    operator.set_embedding_provider(&tenant, provider).await?.map(|provider| provider.vector_size);
                let source = size
                    .map_or("the fleet's own model".to_owned(), |size| format!("the provider, in {size} dimensions"));
                let text =
                    format!("Vectors now come from {source}. `custody index wait` returns when all are made again.");
                output.result(&json!({ "vector_size": size }), &text)
            }
            Self::Retry { all_tenants } => retry(target, all_tenants, output).await,
            Self::Rebuild => {
                let queued = target.operator()?.rebuild_index(&target.tenant()).await?;
                let chats = queued.conversation_count;
                let documents = queued.document_count;
                let queued =
                    format!("{} and {}", counted(chats, "chat", "chats"), counted(documents, "document", "documents"));
                let text = format!("Queued {queued}. `custody index wait` returns when the rebuild is done.");
                output.result(&json!({ "chats": chats, "documents": documents }), &text)
            }
        }
    }
}

async fn retry(target: &Target, all_tenants: bool, output: Output) -> Result<()> {
    let operator = target.operator()?;
    let mut retried = 0;
    let tenants = match all_tenants {
        true => operator.list_tenants().map_ok(|tenant| tenant.name).try_collect().await?,
        false => vec![target.tenant()],
    };
    for tenant in tenants {
        if operator.get_index_status(&tenant).await?.failed_count > 0 {
            retried += operator.retry_index(&tenant).await?.retried_count;
        }
    }
    let text = match retried {
        0 => "Nothing had been given up.".to_owned(),
        _ => {
            format!("Queued {} again. `custody index wait` returns when that is done.", counted(retried, "job", "jobs"))
        }
    };
    output.result(&json!({ "retried": retried }), &text)
}

async fn wait_for_tenant(target: &Target) -> Result<Value> {
    let operator = target.operator()?;
    let tenant = target.tenant();
    let waiting = spinner("Indexing");
    loop {
        let status = operator.get_index_status(&tenant).await?;
        match (status.pending_change_count, status.pending_vector_count) {
            (0, 0) if status.failed_count > 0 => bail!(
                "indexing was given up for {}; see `custody doctor`, and then run `custody index retry`",
                counted(
                    status.failed_count,
                    "chat, document or scope of memories",
                    "chats, documents or scopes of memories"
                )
            ),
            (0, 0) => return Ok(record(&status)),
            (changes, vectors) => {
                waiting.set_message(format!("Indexing: {changes} changes and {vectors} vectors to go"))
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn wait_for_chat(target: &Target, chat: &str) -> Result<Value> {
    let caller = target.member()?;
    let _waiting = spinner("Indexing");
    // Read the head once. If each retry waited for the latest entry, the wait might never end in a busy chat.
    let sequence = caller.get_conversation(chat).await?.head;
    let request = WaitUntilSearchableRequest { conversation_id: chat.to_owned(), sequence, ..Default::default() };
    Ok(json!({ "id": chat, "sequence": sequence, "mode": wait(&caller, request).await?.word() }))
}

/// Waits until the request's entries or document can be searched, and asks again after each timeout.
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
        "memories": status.memory_count,
        "passages": status.passage_count,
        "pending_changes": status.pending_change_count,
        "pending_vectors": status.pending_vector_count,
        "failed": status.failed_count,
        "model": Some(status.provider.as_ref().map_or(&status.model, |provider| &provider.model)).filter(|model| !model.is_empty()),
        "binding_id": status.provider.as_ref().map(|provider| &provider.binding_id),
    })
}
