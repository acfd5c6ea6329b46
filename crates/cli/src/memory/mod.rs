//! `custody memory`.

mod curate;
mod export;
mod fields;
mod import;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, builder::NonEmptyStringValueParser, value_parser};
use custody_client::{
    Memories,
    proto::retrieval::v1::{
        LinkType, Memory, MemoryLink, MemoryState, RecallRelatedMemoriesRequest, SearchMemoriesRequest, SearchMode,
        SearchResponse,
    },
};
use custody_records::memory::record;
use serde_json::{Value, json};

use self::fields::{Fields, Filter, Sources};
use crate::{
    output::{self, Output},
    project, search,
    target::Target,
    words::one_of,
};

const COLUMNS: &[&str] = &["id", "type", "importance", "tags", "summary"];
const SUMMARY_CHARACTERS: usize = 100;

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    /// The project whose memories these are: its id or its name
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new(), help_heading = "Scope")]
    project: Option<String>,
    /// Your own memories, in place of a project's
    #[arg(long, global = true, conflicts_with = "project", help_heading = "Scope")]
    own: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Save a memory, and print its id
    Add {
        text: String,
        #[command(flatten)]
        fields: Fields,
        #[command(flatten)]
        sources: Sources,
        /// Save it even if you have already saved the same memory from the same sources
        #[arg(long)]
        allow_duplicate: bool,
    },
    /// Save the memories in a file of JSON or JSON Lines
    Import(import::Import),
    /// List memories, latest first
    List {
        #[arg(long, default_value = "active", value_parser = one_of(MemoryState::word))]
        state: MemoryState,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show one in full
    Get { id: String },
    /// Find memories by their words and their meaning
    Search {
        query: String,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        how: search::How,
    },
    /// Change the fields that are given
    Update {
        id: String,
        #[arg(long)]
        text: Option<String>,
        #[command(flatten)]
        fields: Fields,
        /// Refuse unless it is still at this version
        #[arg(long, value_name = "N")]
        if_version: Option<i64>,
    },
    /// Save a memory in another's place. It has the old one's fields, except those that are given
    Supersede {
        id: String,
        text: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Remove one at once
    Delete { id: String },
    /// Link two memories
    Link(Link),
    /// Remove a link
    Unlink(Link),
    /// List the links of one memory, or of all
    Links { id: Option<String> },
    /// Follow links from a memory
    Related {
        id: String,
        #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(i32).range(1..=5))]
        depth: i32,
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(i32).range(1..))]
        limit: i32,
    },
    /// Write them to a folder, as linked Markdown that Obsidian opens
    Export(export::Export),
    #[command(flatten)]
    Curate(curate::Action),
}

#[derive(Args)]
struct Link {
    from: String,
    to: String,
    #[arg(long = "type", value_name = "TYPE", default_value = "related", value_parser = one_of(LinkType::word))]
    kind: LinkType,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        ensure!(self.own || self.project.is_some(), "say whose memories: --project PROJECT, or --own");
        let caller = target.member()?;
        let memories = match &self.project {
            Some(named) => caller.project_memories(&project::id(&caller, named).await?),
            None => caller.own_memories(),
        };
        match self.action {
            Action::Add { text, fields, sources, allow_duplicate } => {
                let mut memory = sources.add_to(Memory { text, ..Default::default() });
                fields.set(&mut memory)?;
                let memories = memories.allowing_duplicates(allow_duplicate);
                let saved = memories.save_memory(memory).await?;
                if saved.already_saved {
                    output::note(
                        "note: you had already saved it, so this is that memory; --allow-duplicate saves another",
                    );
                }
                made(&memories, saved.memory.unwrap_or_default(), output).await
            }
            Action::Import(import) => import.run(target, self.project.as_deref(), output).await,
            Action::List { state, filter } => {
                output.list(COLUMNS, memories.list(state, filter.into_proto()?), |memory| row(memory, output)).await
            }
            Action::Get { id } => describe(&memories.get(&id).await?, output),
            Action::Search { query, filter, how } => {
                let filter = Some(filter.into_proto()?);
                let limit = how.limit;
                let rerank = how.rerank;
                let mode = how.mode().into();
                let room_id = how.room.clone().unwrap_or_default();
                let request = SearchMemoriesRequest {
                    scope: None,
                    query: query.clone(),
                    filter,
                    limit,
                    mode,
                    room_id,
                    rerank,
                    min_relevance: how.min_relevance.unwrap_or_default(),
                    ..Default::default()
                };
                let found = memories.search(request).await?;
                if found.mode() == SearchMode::Keyword && how.mode() != SearchMode::Keyword {
                    output::note(search::KEYWORD_ONLY);
                }
                let mode = found.mode;
                let index_rebuilding = found.index_rebuilding;
                search::print(&query, &SearchResponse { hits: found.hits, mode, index_rebuilding }, &[], output)
            }
            Action::Update { id, text, fields, if_version } => {
                let mut memory = memories.get(&id).await?;
                let mut changed = fields.set(&mut memory)?;
                changed.extend(text.map(|text| memory.text = text).map(|()| "text"));
                ensure!(!changed.is_empty(), "give a field to change, such as --text or --importance");
                memory.version = if_version.unwrap_or(memory.version);
                describe(&memories.update(memory, &changed).await?, output)
            }
            Action::Supersede { id, text, fields } => {
                let old = memories.get(&id).await?;
                let Memory { title, r#type, importance, tags, metadata, expire_time, .. } = old.clone();
                let mut new =
                    Memory { text, title, r#type, importance, tags, metadata, expire_time, ..Default::default() };
                fields.set(&mut new)?;
                made(&memories, memories.supersede(&old, new).await?, output).await
            }
            Action::Delete { id } => {
                let deleted = memories.delete(&id).await?;
                let text = if deleted { "Deleted." } else { "This scope has no such memory, so nothing changed." };
                output.result(&json!({ "id": id, "deleted": deleted }), text)
            }
            Action::Link(link) => output.result(&link_record(&memories.link(link.into()).await?), "Linked."),
            Action::Unlink(link) => {
                let deleted = memories.unlink(link.into()).await?;
                let text = if deleted { "Unlinked." } else { "There was no such link, so nothing changed." };
                output.result(&json!({ "deleted": deleted }), text)
            }
            Action::Links { id } => {
                output
                    .list(&["from_id", "type", "to_id", "similarity"], memories.links(id.as_deref()), link_record)
                    .await
            }
            Action::Related { id, depth, limit } => {
                let request = RecallRelatedMemoriesRequest { memory_id: id, depth, limit, ..Default::default() };
                let rows = memories.related(request).await?.into_iter().map(|related| {
                    let mut record = row(&related.memory.unwrap_or_default(), output);
                    (record["depth"], record["link"]) =
                        (related.depth.into(), related.link.map(|link| link.r#type().word()).into());
                    record
                });
                output.table(&["id", "depth", "link", "summary"], &Vec::from_iter(rows))
            }
            Action::Export(export) => export.run(&caller, &memories, output).await,
            Action::Curate(action) => action.run(&memories, output).await,
        }
    }
}

impl From<Link> for MemoryLink {
    fn from(Link { from, to, kind }: Link) -> Self {
        Self { from_id: from, to_id: to, r#type: kind.into(), similarity: None }
    }
}

/// Prints a memory that was just saved. It waits a moment for the embedding, so that a search straight afterwards finds
/// the memory by meaning.
async fn made(memories: &Memories, memory: Memory, output: Output) -> Result<()> {
    _ = tokio::time::timeout(std::time::Duration::from_secs(2), memories.wait_until_searchable()).await;
    output.result(&record(&memory), &memory.id)?;
    if memory.state() == MemoryState::Candidate {
        output::note("note: it is a candidate, until those whom it awaits run `custody memory approve`");
    }
    Ok(())
}

fn describe(memory: &Memory, output: Output) -> Result<()> {
    let record = record(memory);
    let fields = record.as_object().context("a record is an object")?.iter();
    let is_empty = |value: &Value| value.is_null() || [json!(""), json!([]), json!({})].contains(value);
    let lines = fields.filter(|(name, value)| *name != "text" && !is_empty(value)).map(|(name, value)| {
        format!("{name:<18}{}\n", output::one_line(&value.as_str().map_or_else(|| value.to_string(), String::from)))
    });
    output.result(&record, &format!("{}\n{}", String::from_iter(lines), memory.text.replace("\r\n", "\n").trim_end()))
}

/// Returns a memory's record for a list. When the output is a table, the tags are joined and the text is shortened.
fn row(memory: &Memory, output: Output) -> Value {
    let mut record = record(memory);
    if !output.json {
        let words = if memory.title.is_empty() { memory.text.trim() } else { &memory.title };
        let more = if words.chars().nth(SUMMARY_CHARACTERS).is_some() { "…" } else { "" };
        record["summary"] = (String::from_iter(words.chars().take(SUMMARY_CHARACTERS)) + more).into();
        record["tags"] = memory.tags.join(", ").into();
    }
    record
}

fn link_record(link: &MemoryLink) -> Value {
    json!({ "from_id": link.from_id, "to_id": link.to_id, "type": link.r#type().word(), "similarity": link.similarity })
}
