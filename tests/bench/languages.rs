//! How often a question's own paragraph comes first, in each language of XQuAD.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_proto::retrieval::v1::{SearchMode, SearchRequest, hit::Source};
use custody_tests::{
    Chats, Fleet, Member,
    library::Shelves,
    memory::{ask, note},
};
use serde::Deserialize;

use crate::{data, report::heading};

const MULTILINGUAL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
const MODES: [SearchMode; 3] = [SearchMode::Hybrid, SearchMode::Keyword, SearchMode::Vector];
/// A model that does not know a language puts the right paragraph first far less often than this.
const LEAST_BY_MEANING: f64 = 0.6;

/// A language and a kind of data, with its figure in each of `MODES`.
type Row = (String, [f64; 3]);

#[derive(Deserialize)]
struct Paragraph {
    text: String,
    questions: Vec<String>,
}

pub async fn run() -> Result<()> {
    let Some(folder) = data::folder("xquad", "languages") else { return Ok(()) };
    let mut files = data::files(&folder)?;
    files.retain(|path| path.extension().is_some_and(|it| it == "jsonl"));
    ensure!(!files.is_empty(), "{} has no *.jsonl", folder.display());
    let by_default = measure(&files, None).await?;
    let multilingual = measure(&files, Some(MULTILINGUAL)).await?;
    let names = |rows: &[Row], is_bad: fn([f64; 3]) -> bool| {
        Vec::from_iter(rows.iter().filter(|(_, figures)| is_bad(*figures)).map(|(name, _)| name.as_str())).join(", ")
    };
    let lost = names(&by_default, |[hybrid, keyword, vector]| hybrid < keyword.max(vector));
    ensure!(lost.is_empty(), "the default search is worse than one of its halves on: {lost}");
    let unknown = names(&multilingual, |[.., vector]| vector < LEAST_BY_MEANING);
    ensure!(unknown.is_empty(), "the multilingual model does not understand: {unknown}");
    Ok(())
}

/// Keeps the paragraphs as memories, as documents, and as chats of one message.
async fn measure(files: &[PathBuf], model: Option<&str>) -> Result<Vec<Row>> {
    let fleet = Fleet::with(|options| (options.model, options.chosen_model) = (true, model.map(String::from))).await?;
    let title = format!("The right paragraph comes first, with {}", model.unwrap_or("the default model"));
    heading(&title, &["hybrid", "keyword", "vector"]);
    let mut rows = Vec::new();
    for file in files {
        let paragraphs = data::read_lines::<Paragraph>(file)?;
        let tenant = fleet.new_tenant().await?;
        let kinds = ["memories", "documents", "messages"].map(|kind| (kind, tenant.member(kind)));
        let mut ids = [
            kinds[0].1.own_memories().save_all(paragraphs.iter().map(|one| note(&one.text)).collect()).await?,
            Vec::new(),
            Vec::new(),
        ];
        for Paragraph { text, .. } in &paragraphs {
            ids[1].push(kinds[1].1.document("paragraph.txt", text).await?.id);
            ids[2].push(kinds[2].1.chat(&[text]).await?);
        }
        tenant.indexed().await?;
        for ((kind, member), ids) in kinds.iter().zip(ids) {
            let mut figures = [0.0; 3];
            for (mode, figure) in MODES.into_iter().zip(&mut figures) {
                let mut rights = Vec::new();
                for (paragraph, id) in paragraphs.iter().zip(&ids) {
                    for question in &paragraph.questions {
                        rights.push(f64::from(first(member, *kind == "memories", question, mode).await? == *id));
                    }
                }
                *figure = crate::report::mean(&rights);
            }
            let name = format!("{} {kind}", file.file_stem().unwrap_or_default().display());
            println!("{name:<32}{}", String::from_iter(figures.iter().map(|figure| format!("{figure:>11.3}"))));
            rows.push((name, figures));
        }
    }
    Ok(rows)
}

/// Returns the id of the memory, the document or the chat that the first hit is from.
async fn first(member: &Member, of_memories: bool, query: &str, mode: SearchMode) -> Result<String> {
    let hits = match of_memories {
        true => member.own_memories().search(ask(query, mode)).await?.hits,
        false => {
            member.search(SearchRequest { query: query.into(), mode: mode.into(), ..Default::default() }).await?.hits
        }
    };
    Ok(match hits.into_iter().next().and_then(|hit| hit.source) {
        Some(Source::Memory(memory)) => memory.id,
        Some(Source::Document(document)) => document.document_id,
        Some(Source::Message(message)) => message.conversation_id,
        None => String::new(),
    })
}
