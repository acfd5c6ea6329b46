//! Finds operations by the names that people know them by.

use anyhow::{Result, bail, ensure};
use custody_client::{
    Member,
    proto::credential_broker::v1::{GetToolRequest, Operation, OperationState, SearchOperationsRequest},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::output::{self, id_or_null, one_line};

/// Searches the operations that the caller could use, and returns the best `most`.
pub async fn search(
    caller: &Member,
    query: &str,
    source: Option<&str>,
    chat: Option<&str>,
    most: usize,
) -> Result<Vec<Operation>> {
    let [query, source_id, conversation_id] =
        [Some(query), source, chat].map(|text| text.unwrap_or_default().to_owned());
    let mut request = SearchOperationsRequest {
        query,
        source_id,
        conversation_id,
        page_size: most.min(1000) as i32,
        page_token: String::new(),
    };
    let mut found = Vec::new();
    loop {
        let page = caller.search_operations(request.clone()).await?;
        if request.page_token.is_empty() {
            page.unreadable_source_ids.iter().for_each(|id| {
                output::note(&format!("Source {id} is left out, since its document cannot be read now."))
            });
        }
        found.extend(page.operations);
        if page.next_page_token.is_empty() || found.len() >= most {
            found.truncate(most);
            return Ok(found);
        }
        request.page_token = page.next_page_token;
    }
}

/// Returns an operation that the caller could use, given its name or its id.
pub async fn usable(caller: &Member, named: &str, chat: Option<&str>) -> Result<Operation> {
    if Uuid::try_parse(named).is_ok() {
        let request = GetToolRequest {
            operation_id: named.to_owned(),
            conversation_id: chat.unwrap_or_default().to_owned(),
            ..Default::default()
        };
        return Ok(caller.get_tool(request).await?.operation.unwrap_or_default());
    }
    let mut found = search(caller, named, None, chat, 1000).await?;
    found.retain(|one| one.name == named);
    ensure!(
        found.len() < 2,
        "several sources have an operation of that name; give its id, which `custody source search` shows"
    );
    let Some(operation) = found.pop() else {
        bail!("no approved operation that you can use is named {}; `custody source search` finds them", one_line(named))
    };
    Ok(operation)
}

/// Returns an operation's id, given its name or its id. An id is not looked up, so that the call which uses it can say
/// exactly why it is refused.
pub async fn id(caller: &Member, named: &str, chat: Option<&str>) -> Result<String> {
    if Uuid::try_parse(named).is_ok() { Ok(named.to_owned()) } else { Ok(usable(caller, named, chat).await?.id) }
}

/// Returns the operation in `all` that has this name or id.
pub fn pick(all: &[Operation], named: &str) -> Result<Operation> {
    let Some(operation) = all.iter().find(|one| one.name == named || one.id.eq_ignore_ascii_case(named)) else {
        bail!("the source has no operation {}; `custody source operations` lists them", one_line(named))
    };
    Ok(operation.clone())
}

pub fn record(operation: &Operation) -> Value {
    let mut record = json!({
        "id": operation.id,
        "source_id": operation.source_id,
        "name": operation.name,
        "state": operation.state().word(),
        "reason": id_or_null(&operation.omit_reason),
    });
    if operation.state() != OperationState::Omitted {
        let Operation { method, path, summary, destination, .. } = operation;
        let effect = &operation.effect().word();
        let digest = &hex::encode(&operation.schema_digest);
        let more = [
            ("effect", effect),
            ("method", method),
            ("path", path),
            ("summary", summary),
            ("destination", destination),
            ("digest", digest),
        ];
        more.into_iter().for_each(|(name, value)| record[name] = json!(value));
    }
    if operation.hinted_effect != 0 {
        record["hint"] = operation.hinted_effect().word().into();
    }
    record
}
