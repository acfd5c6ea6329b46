//! The tools for the context cache. The server offers them only if it was started with a chat.

use custody_client::proto::retrieval::v1::{
    CacheItem, CacheItemKind, FetchCacheItemsRequest, fetch_cache_items_request::Selector,
};
use custody_records::project::{NOT_CACHED, cache_item_record};
use rmcp::{handler::server::wrapper::Parameters, schemars, tool, tool_router};
use serde::Deserialize;

use crate::{Answer, Server, Word, lines, refusal};

/// The most text that one answer gives of one item.
const MOST_BYTES: usize = 64 << 10;
const FIELDS: &[&str] = &["id", "kind", "name", "first_line", "last_cached_line", "text"];

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Put {
    kind: Word<CacheItemKind>,
    /// The file's path, which a file_read needs, or the tool's name.
    #[serde(default)]
    name: String,
    text: String,
    /// The number of the text's first line, if it is not 1.
    #[serde(default)]
    first_line: i32,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Fetch {
    /// A file's path, exactly as it was cached.
    path: String,
    /// The id that `cache` returned.
    id: String,
    last_error: bool,
    decisions: bool,
    /// 0 means the start or, of the last error, its last lines.
    first_line: i32,
    /// 0 means 200.
    line_count: i32,
}

#[tool_router(router = cache_tools, vis = "pub(super)")]
impl Server {
    /// Keeps a file that you read, a tool's output, an error or a decision for this chat, so that you can fetch a part of it
    /// after it has left your context. A file replaces its earlier copy, and the oldest items make room.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn cache(&self, Parameters(Put { kind, name, text, first_line }): Parameters<Put>) -> Answer {
        let item =
            self.work.cache(CacheItem { kind: kind.0.into(), name, text, first_line, ..Default::default() }).await;
        Ok(lines([cache_item_record(&item.map_err(refusal)?)], FIELDS, ""))
    }

    /// Returns lines of a cached item, redacted. Give one of `path`, `id`, `last_error` and `decisions`.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn fetch_cached(&self, Parameters(given): Parameters<Fetch>) -> Answer {
        let Fetch { path, id, last_error, decisions, first_line, line_count } = given;
        let selectors = [
            (!path.is_empty()).then_some(Selector::Path(path)),
            (!id.is_empty()).then_some(Selector::ItemId(id)),
            last_error.then_some(Selector::LastError(true)),
            decisions.then_some(Selector::Decisions(true)),
        ];
        let Ok([selector]) = <[_; 1]>::try_from(Vec::from_iter(selectors.into_iter().flatten())) else {
            return Err("give exactly one of path, id, last_error and decisions".to_owned());
        };
        let request = FetchCacheItemsRequest { selector: Some(selector), first_line, line_count, ..Default::default() };
        let mut items = self.work.fetch(request).await.map_err(refusal)?;
        for item in items.iter_mut().filter(|item| item.text.len() > MOST_BYTES) {
            item.text.truncate(item.text.floor_char_boundary(MOST_BYTES));
            item.text += "\n(cut at 64 KiB; ask for fewer lines)";
        }
        Ok(lines(items.iter().map(cache_item_record), FIELDS, NOT_CACHED))
    }
}
