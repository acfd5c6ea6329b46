//! The tenant's approved operations as tools. Each call goes through the credential broker.

use anyhow::Result;
use custody_client::{
    Member,
    broker::Reply,
    proto::{
        credential_broker::v1::{CallStatus, ListToolsRequest, Operation, ReserveCallRequest},
        journal::v1::Effect,
    },
};
use futures::{FutureExt, TryStreamExt};
use rmcp::{
    handler::server::{
        router::tool::{ToolRoute, ToolRouter},
        tool::ToolCallContext,
    },
    model::{CallToolResponse, CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations},
};
use serde_json::Value;

use crate::refusal;

/// The most of a reply that a model is given.
const MOST_BYTES: usize = 256 << 10;

/// Adds the operations that `request` finds, as they are approved now.
pub async fn add_to<S: Send + Sync + 'static>(
    tools: &mut ToolRouter<S>,
    member: &Member,
    mut request: ListToolsRequest,
) -> Result<()> {
    loop {
        let page = member.list_tools(request.clone()).await?;
        for id in page.unreadable_source_ids.iter().filter(|_| request.page_token.is_empty()) {
            eprintln!("Source {id} is left out, since its document cannot be read now.");
        }
        for tool in page.tools {
            let operation = tool.operation.unwrap_or_default();
            // One of the server's own tools may have the name. Those are all short.
            let name =
                if tools.has_route(&tool.name) { format!("{}_{}", tool.name, &operation.id[..8]) } else { tool.name };
            let schema: JsonObject = serde_json::from_str(&tool.input_schema)?;
            let marks = ToolAnnotations::new().read_only(operation.effect() == Effect::Read);
            let shown = Tool::new(name, tool.description, schema).annotate(marks);
            let (member, chat) = (member.clone(), request.conversation_id.clone());
            tools.add_route(ToolRoute::new_dyn(shown, move |context: ToolCallContext<'_, S>| {
                let called =
                    call(member.clone(), operation.clone(), chat.clone(), context.arguments.unwrap_or_default());
                let result = called.map(|result| result.unwrap_or_else(|error| failure(refusal(error))));
                result.map(|result| Ok(CallToolResponse::Complete(result))).boxed()
            }));
        }
        if page.next_page_token.is_empty() {
            return Ok(());
        }
        request.page_token = page.next_page_token;
    }
}

async fn call(member: Member, operation: Operation, chat: String, arguments: JsonObject) -> Result<CallToolResult> {
    let request = ReserveCallRequest { operation_id: operation.id, conversation_id: chat, ..Default::default() };
    let invoked = member.invoke_call(&member.reserve_call(request).await?, &Value::from(arguments).to_string()).await?;
    let status = invoked.receipt.status();
    let mut result = match invoked.reply {
        Some(reply) => {
            let is_result = operation.method.is_empty() && reply.status == 200;
            // A reply that breaks off does not undo the call, and the error says what became of it.
            let text = text_of(reply).await;
            let text = if status == CallStatus::Succeeded { text.unwrap_or_else(refusal) } else { text? };
            // A result that is cut, or has what this server does not know, goes to the model as text.
            let result = is_result.then(|| serde_json::from_str(&text).ok()).flatten();
            result.unwrap_or_else(|| CallToolResult::success(vec![ContentBlock::text(text)]))
        }
        None => CallToolResult::success(vec![ContentBlock::text("The call was sent, and its reply was lost.")]),
    };
    if status == CallStatus::Unknown {
        let id = invoked.receipt.id;
        let warning =
            format!("This write may or may not have happened. A person must find out, and settle receipt {id}.");
        result.content.push(ContentBlock::text(warning));
    }
    result.is_error = Some(status != CallStatus::Succeeded);
    Ok(result)
}

async fn text_of(mut reply: Reply) -> Result<String> {
    let mut body = Vec::new();
    while body.len() <= MOST_BYTES
        && let Some(chunk) = reply.body.try_next().await?
    {
        body.extend(chunk);
    }
    let status = reply.status;
    let rest = if body.len() > MOST_BYTES { "\n[The reply is cut here. Ask for less.]" } else { "" };
    body.truncate(MOST_BYTES);
    Ok(match String::from_utf8_lossy(&body) {
        text if text.contains('\0') => format!("HTTP {status}, with a body that is not text"),
        text if status == 200 && !text.is_empty() => format!("{text}{rest}"),
        text => format!("HTTP {status}\n{text}{rest}"),
    })
}

fn failure(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}
