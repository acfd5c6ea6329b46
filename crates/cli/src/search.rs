//! `custody search`.

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args, value_parser};
use custody_client::proto::{
    Timestamp,
    retrieval::v1::{Hit, SearchMode, SearchRequest, SearchResponse, SearchSource, hit::Source},
};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::{
    audit::parse_timestamp,
    input::{Input, numbered_lines},
    output::{self, Output, one_line, progress, time},
    project,
    target::Target,
    words::one_of,
};

const IN_FLIGHT: usize = 4;
pub const KEYWORD_ONLY: &str =
    "note: there is no embedding model, or its provider failed, so it searched by keyword only";

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Search {
    /// Plain words, with no operators
    #[arg(group = "what")]
    query: Option<String>,
    /// One query a line, plain or as {"query": ...}; - is standard input
    #[arg(long, value_name = "FILE", group = "what")]
    queries: Option<Input>,
    /// Search only this chat
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    chat: Option<String>,
    /// Search only this document
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    doc: Option<String>,
    /// Search only this project's memories, and what it points to or has been granted
    #[arg(long)]
    project: Option<String>,
    /// Search one kind of source [default: all]
    #[arg(long, value_parser = one_of(SearchSource::word))]
    only: Option<SearchSource>,
    /// Only messages said at or after this: a time, a day, or a time ago such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_timestamp, conflicts_with = "doc")]
    since: Option<Timestamp>,
    /// Only messages said before this
    #[arg(long, value_name = "TIME", value_parser = parse_timestamp, conflicts_with = "doc")]
    until: Option<Timestamp>,
    /// Only messages of this speaker. Give it again for another
    #[arg(long = "speaker", value_name = "NAME", conflicts_with = "doc")]
    speakers: Vec<String>,
    #[command(flatten)]
    how: How,
}

#[derive(Args)]
#[command(next_help_heading = "Ranking")]
pub struct How {
    /// The chat that the answer will enter: search only what everyone there may read
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub room: Option<String>,
    /// The most hits for each query
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(i32).range(1..))]
    pub limit: i32,
    /// Rank by words alone, and not by meaning
    #[arg(long)]
    keyword: bool,
    /// Rank by meaning alone, and not by words
    #[arg(long, conflicts_with = "keyword")]
    vector: bool,
    /// Have a cross-encoder order the best hits again, which is slower
    #[arg(long)]
    pub rerank: bool,
    /// Leave out the hits whose relevance, from 0 to 1, is less than this. Try 0.3
    #[arg(long, value_name = "FLOOR")]
    pub min_relevance: Option<f64>,
}

impl How {
    pub fn mode(&self) -> SearchMode {
        match (self.keyword, self.vector) {
            (true, _) => SearchMode::Keyword,
            (_, true) => SearchMode::Vector,
            _ => SearchMode::Hybrid,
        }
    }
}

impl Search {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let (queries, searching) = match &self.queries {
            Some(file) => {
                let queries = parse_queries(&file.read()?).with_context(|| format!("cannot search with {file}"))?;
                let searching = progress("Searching", queries.len());
                (queries, searching)
            }
            None => (vec![(1, self.query.clone().unwrap_or_default())], ProgressBar::hidden()),
        };
        let caller = target.member()?;
        let asked = self.how.mode();
        let project_id = match &self.project {
            Some(named) => project::id(&caller, named).await?,
            None => String::new(),
        };
        let search = |(_, query): &(usize, String)| {
            caller.search(SearchRequest {
                query: query.clone(),
                conversation_id: self.chat.clone().unwrap_or_default(),
                limit: self.how.limit,
                rerank: self.how.rerank,
                mode: asked.into(),
                room_id: self.how.room.clone().unwrap_or_default(),
                project_id: project_id.clone(),
                document_id: self.doc.clone().unwrap_or_default(),
                source: self.only.unwrap_or_default().into(),
                start_time: self.since,
                end_time: self.until,
                speakers: self.speakers.clone(),
                min_relevance: self.how.min_relevance.unwrap_or_default(),
            })
        };
        let mut answers = stream::iter(&queries).map(search).buffered(IN_FLIGHT).zip(stream::iter(&queries));
        let mut warned = false;
        while let Some((answer, (line, query))) = answers.next().await {
            let answer = match &self.queries {
                Some(file) => answer.with_context(|| format!("the search for line {line} of {file} failed"))?,
                None => answer?,
            };
            searching.suspend(|| {
                if answer.mode() != asked && !std::mem::replace(&mut warned, true) {
                    output::note(KEYWORD_ONLY);
                }
                self.print(query, &answer, output)
            })?;
            searching.inc(1);
        }
        Ok(())
    }

    fn print(&self, query: &str, answer: &SearchResponse, output: Output) -> Result<()> {
        if self.queries.is_some() && !output.json {
            output::line(&format!("\n> {}", one_line(query)))?;
        }
        let only_messages = answer.hits.iter().all(|hit| matches!(hit.source, Some(Source::Message(_))));
        let known = if only_messages { &["chat_id", "title"][..] } else { &["chat_id"] };
        print(query, answer, if self.chat.is_some() { known } else { &[] }, output)
    }
}

/// Prints the hits. A table leaves out the `known` columns, and those that no hit has.
pub fn print(query: &str, answer: &SearchResponse, known: &[&str], output: Output) -> Result<()> {
    let hits = Vec::from_iter(answer.hits.iter().map(record));
    let mode = answer.mode().word();
    if output.json {
        let record = json!({ "query": query, "mode": mode, "index_rebuilding": answer.index_rebuilding, "hits": hits });
        return output.result(&record, "");
    }
    if answer.index_rebuilding {
        output::note("note: the index is being rebuilt, so hits may be missing");
    }
    if hits.is_empty() {
        return output::line("No hits.");
    }
    let columns =
        ["score", "chat_id", "document_id", "memory_id", "title", "sequence", "speaker", "page", "heading", "text"];
    let tells =
        |column: &&str| !known.contains(column) && hits.iter().any(|hit| !hit[*column].is_null() && hit[*column] != "");
    output.table(&Vec::from_iter(columns.into_iter().filter(tells)), &hits)
}

fn record(hit: &Hit) -> Value {
    let mut record = json!({ "text": hit.text, "score": hit.score, "relevance": hit.relevance, "title": hit.title });
    if let Some(Source::Message(message)) = &hit.source {
        record["sequence"] = json!(message.sequence);
        record["chat_id"] = json!(message.conversation_id);
        record["entry_id"] = json!(message.entry_id);
        record["speaker"] = json!(message.speaker);
        record["time"] = json!(time(message.occur_time));
    }
    if let Some(Source::Document(document)) = &hit.source {
        record["document_id"] = json!(document.document_id);
        record["version"] = json!(document.version);
        record["digest"] = json!(hex::encode(&document.digest));
        record["page"] = json!(Some(document.page).filter(|page| *page > 0));
        record["heading"] = json!(Some(&document.heading).filter(|heading| !heading.is_empty()));
        record["start_offset"] = json!(document.start_offset);
        record["end_offset"] = json!(document.end_offset);
    }
    if let Some(Source::Memory(memory)) = &hit.source {
        record["memory_id"] = json!(memory.id);
        record["memory"] = custody_records::memory::record(memory);
    }
    record
}

/// Returns each query of a file, with the number of its line.
fn parse_queries(text: &str) -> Result<Vec<(usize, String)>> {
    // Detect a JSON array. Read line by line, it would be taken for plain queries full of punctuation.
    let is_array = serde_json::from_str::<Vec<Value>>(text.trim_start_matches('\u{feff}')).is_ok();
    ensure!(!is_array, "it is a JSON array; put one query or one object on each line");
    let parse = |(number, line): (usize, &str)| {
        if !line.starts_with('{') {
            return Ok((number, line.to_owned()));
        }
        match serde_json::from_str::<Value>(line).as_ref().map(|object| object["query"].as_str()) {
            Ok(Some(query)) if !query.trim().is_empty() => Ok((number, query.to_owned())),
            Ok(_) => bail!("line {number}: the object needs a \"query\" with some text"),
            Err(error) => {
                bail!("line {number}: invalid JSON at column {}; put one whole object on each line", error.column())
            }
        }
    };
    let queries: Vec<_> = numbered_lines(text).map(parse).collect::<Result<_>>()?;
    ensure!(!queries.is_empty(), "it holds no queries");
    // A comment or a code fence in a file of objects would otherwise shift every answer unnoticed.
    if let Some((number, _)) = numbered_lines(text).find(|(_, line)| !line.starts_with('{'))
        && numbered_lines(text).any(|(_, line)| line.starts_with('{'))
    {
        output::note(&format!("note: line {number} is not JSON, as other lines are; it is searched for as it stands"));
    }
    Ok(queries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_are_plain_or_json_and_keep_their_line_numbers() {
        let text = "\u{feff}{\"query\": \"when?\", \"evidence\": [3]}\r\n\r\n [draft] budget \r2024";
        let expected = [(1, "when?"), (3, "[draft] budget"), (4, "2024")].map(|(line, query)| (line, query.to_owned()));
        assert_eq!(parse_queries(text).unwrap(), expected);
    }

    #[test]
    fn input_that_holds_no_query_is_refused_and_not_searched_for() {
        let refusal = |text| parse_queries(text).unwrap_err().to_string();
        assert!(refusal("fine\n{\"question\": \"when?\"}").starts_with("line 2: the object needs"));
        assert!(refusal("\n\n{\"query\": ").starts_with("line 3: invalid JSON"));
        assert!(refusal("[\n\"when?\"\n]").starts_with("it is a JSON array"));
        assert_eq!(refusal(" \n"), "it holds no queries");
    }
}
