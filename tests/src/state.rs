//! Requests that write and read private state.

use anyhow::Result;
use custody_client::Member;

use crate::pb::{self, state_record::Value};

/// Names a space. `chat` is empty for one that is in no conversation.
pub fn space(chat: &str, name: &str) -> pb::StateSpace {
    pb::StateSpace { conversation_id: chat.into(), name: name.into() }
}

fn put_value(key: &str, value: Value) -> pb::StatePut {
    pb::StatePut {
        record: Some(pb::StateRecord { key: key.into(), value: Some(value), ..Default::default() }),
        ..Default::default()
    }
}

pub fn put(key: &str, text: &str) -> pb::StatePut {
    put_value(key, Value::Text(text.into()))
}

pub fn block(key: &str, text: &str, sealed: &[&str]) -> pb::StatePut {
    put_value(
        key,
        Value::Block(pb::ProviderBlock {
            text: text.into(),
            sealed: sealed.iter().map(|one| one.to_string()).collect(),
        }),
    )
}

/// A request with no request id.
pub fn write(space: &pb::StateSpace, puts: impl Into<Vec<pb::StatePut>>) -> pb::WriteStateRequest {
    pb::WriteStateRequest { space: Some(space.clone()), puts: puts.into(), ..Default::default() }
}

pub fn all(space: &pb::StateSpace) -> pb::ReadStateRequest {
    pb::ReadStateRequest { space: Some(space.clone()), ..Default::default() }
}

/// Reads every page, and returns the keys.
pub async fn keys(reader: &Member, mut request: pb::ReadStateRequest) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    loop {
        let page = reader.read_state(request.clone()).await?;
        keys.extend(page.records.into_iter().map(|record| record.key));
        if page.next_page_token.is_empty() {
            return Ok(keys);
        }
        request.page_token = page.next_page_token;
    }
}
