//! Lists a server's tools, without the secret that they were listed with.

use custody_runtime::{Error, Reason, Result, background::compute};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::Semaphore;

use super::{Line, unreadable};
use crate::{Broker, connection::Connect, reply, secret::InHand};

/// The most that all the pages of a list may take.
pub const BYTES: usize = 4 << 20;
const TOOLS: usize = 2000;
const PAGES: usize = 200;

/// Scrubbing and parsing a page can take forty times its length in memory.
static PARSES: Semaphore = Semaphore::const_new(2);

pub struct Listed {
    /// The tool's definition, as JSON.
    pub text: Box<RawValue>,
    pub digest: [u8; 32],
}

/// Lists a server's tools in a session that ends afterwards.
pub async fn list_once(broker: &Broker, mut line: Line) -> Result<Vec<Listed>> {
    let listing = async {
        if let Some(hand) = &mut line.hand
            && hand.is_stale()?
        {
            hand.renew(broker).await?;
        }
        line.open(broker).await?;
        list(broker, &mut line).await
    };
    let listed = listing.await;
    line.close(broker);
    listed.map_err(|error: Error| match error.reason() {
        Reason::DestinationUnreachable => unreadable(error),
        _ => Connect::explain(line.connect, error),
    })
}

pub(super) async fn list(broker: &Broker, line: &mut Line) -> Result<Vec<Listed>> {
    let mut tools = Vec::new();
    let mut bytes = 0;
    let mut params = json!({});
    for _ in 0..PAGES {
        let (page, _) = line.ask(broker, "tools/list", params).await?;
        bytes += page.get().len();
        let hand = line.hand.clone();
        let parsing = PARSES.acquire().await;
        let (listed, cursor) = compute(move || {
            let _parsing = parsing;
            parse(&page, hand.as_ref())
        })
        .await?;
        tools.extend(listed);
        if bytes > BYTES || tools.len() > TOOLS {
            break;
        }
        let Some(cursor) = cursor else { return Ok(tools) };
        params = json!({ "cursor": cursor });
    }
    Err(unreadable(format!("the list has over {TOOLS} tools, {PAGES} pages or {BYTES} bytes")))
}

/// Returns a page's tools, and the cursor of the next page.
fn parse(page: &RawValue, hand: Option<&InHand>) -> Result<(Vec<Listed>, Option<String>)> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        tools: Vec<Box<RawValue>>,
        next_cursor: Option<String>,
    }
    let malformed = |_| unreadable("its answer is not a list of tools");
    let page = reply::needles(hand)?.scrub(page.get().as_bytes());
    let Page { tools, next_cursor } = serde_json::from_slice(&page).map_err(malformed)?;
    let listed = tools.into_iter().take(TOOLS + 1).map(|text| {
        let digest = custody_openapi::tool_digest(&serde_json::from_str::<Value>(text.get()).map_err(malformed)?);
        Ok(Listed { text, digest })
    });
    Ok((listed.collect::<Result<_>>()?, next_cursor.filter(|cursor| !cursor.is_empty())))
}
