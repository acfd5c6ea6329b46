//! `custody cache`.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use custody_client::proto::retrieval::v1::{
    CacheItem, CacheItemKind as Kind, FetchCacheItemsRequest, fetch_cache_items_request::Selector,
};
use custody_records::project::{NOT_CACHED, cache_item_record};

use super::Place;
use crate::{input::Input, output::Output, target::Target, words::one_of};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: Place,
}

#[derive(Subcommand)]
enum Action {
    /// Cache a file's text, and print the item's id
    Put {
        file: Input,
        #[arg(long, default_value = "file_read", value_parser = one_of(Kind::word))]
        kind: Kind,
        /// The path to find it by, or the tool's name [default: FILE, for a file read]
        #[arg(long)]
        name: Option<String>,
        /// The number of the text's first line
        #[arg(long, value_name = "N", default_value_t = 1)]
        first_line: i32,
    },
    /// Print a region of a file or of another item, the end of the last error, or the decisions
    #[command(group = ArgGroup::new("what").required(true))]
    Get {
        /// Exactly as it was cached
        #[arg(group = "what")]
        path: Option<String>,
        /// The id that `put` printed
        #[arg(long, value_name = "ID", group = "what")]
        item: Option<String>,
        /// The latest item of the kind error
        #[arg(long, group = "what")]
        last_error: bool,
        /// The latest 50 decisions
        #[arg(long, group = "what")]
        decisions: bool,
        /// The region's first line
        #[arg(long, value_name = "N")]
        from: Option<i32>,
        /// The region's length
        #[arg(long, value_name = "N", default_value_t = 200)]
        lines: i32,
    },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        ensure!(self.place.chat.is_some(), "say whose cache: --chat ID");
        let work = self.place.work(target).await?;
        match self.action {
            Action::Put { file, kind, name, first_line } => {
                let path = || Some(file.to_string()).filter(|_| kind == Kind::FileRead && !file.is_standard());
                let name = name.or_else(path).unwrap_or_default();
                let text = file.read()?;
                let item =
                    work.cache(CacheItem { kind: kind.into(), name, text, first_line, ..Default::default() }).await?;
                output.result(&cache_item_record(&item), &item.id)
            }
            Action::Get { path, item, last_error, from, lines, .. } => {
                let other = if last_error { Selector::LastError(true) } else { Selector::Decisions(true) };
                let selector = path.map(Selector::Path).or(item.map(Selector::ItemId)).or(Some(other));
                let first_line = from.unwrap_or_default();
                let line_count = lines;
                let items = work
                    .fetch(FetchCacheItemsRequest { selector, first_line, line_count, ..Default::default() })
                    .await?;
                ensure!(!items.is_empty(), "{NOT_CACHED}");
                items.iter().try_for_each(|item| {
                    output.result(&cache_item_record(item), &Vec::from_iter(item.text.lines()).join("\n"))
                })
            }
        }
    }
}
