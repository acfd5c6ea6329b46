//! Recall@10 on LoCoMo: the mean share of a question's evidence among the first ten hits in its
//! conversation. Everything goes through the `custody` command.

use std::fs;

use anyhow::{Context, Result, ensure};
use custody_tests::Fleet;
use serde::Deserialize;

use crate::{data, report::mean};

/// Each way of searching, with its flags and the least recall that it must reach.
const WAYS: [(&str, &[&str], f64); 3] =
    [("hybrid", &[], 0.83), ("reranked", &["--rerank"], 0.8), ("keyword", &["--keyword"], 0.0)];

#[derive(Deserialize)]
struct Question {
    evidence: Vec<i64>,
}

pub async fn run() -> Result<()> {
    let Some(folder) = data::folder("locomo", "recall") else { return Ok(()) };
    let paths =
        fs::read_dir(&folder)?.map(|file| Ok(file?.path().display().to_string())).collect::<Result<Vec<_>>>()?;
    let mut stems: Vec<_> = paths.iter().filter_map(|path| path.strip_suffix(".messages.jsonl")).collect();
    stems.sort();
    ensure!(!stems.is_empty(), "{} has no *.messages.jsonl", folder.display());

    let fleet = Fleet::with(|options| options.model = true).await?;
    let mut chats = Vec::new();
    for stem in &stems {
        let chat = fleet.run(&["chat", "create"]).await?[0]["id"].as_str().context("no id")?.to_owned();
        fleet.run(&["chat", "import", &chat, &format!("{stem}.messages.jsonl")]).await?;
        chats.push(chat);
    }
    fleet.run(&["index", "wait"]).await?;

    let names = String::from_iter(WAYS.map(|(name, ..)| format!("{name:>10}")));
    println!("recall@10 on LoCoMo\n{:<14}{:>10}{names}", "conversation", "questions");
    let mut all = WAYS.map(|_| Vec::new());
    for (stem, chat) in stems.iter().zip(&chats) {
        let mut row = Vec::new();
        for ((_, flags, _), all) in WAYS.iter().zip(&mut all) {
            all.extend_from_slice(
                row.push_mut(recalls(&fleet, chat, &format!("{stem}.questions.jsonl"), flags).await?),
            );
        }
        print_row(stem.rsplit('/').next().unwrap_or(stem), &row);
    }
    print_row("all", &all);
    for ((name, _, least), figures) in WAYS.iter().zip(&all) {
        ensure!(mean(figures) >= *least, "{name} recall@10 is under its target of {least}");
    }
    Ok(())
}

/// Returns the recall of each question.
async fn recalls(fleet: &Fleet, chat: &str, file: &str, flags: &[&str]) -> Result<Vec<f64>> {
    let questions: Vec<Question> = data::read_lines(file.as_ref())?;
    let answers = fleet.run(&[&["search", "--chat", chat, "--limit", "10", "--queries", file], flags].concat()).await?;
    ensure!(answers.len() == questions.len(), "{file}: not one answer for each question");
    let recall = |(Question { evidence }, answer): (Question, serde_json::Value)| {
        let hits = answer["hits"].as_array().context("no hits")?;
        ensure!(hits.len() <= 10 && !evidence.is_empty(), "{file}: too many hits, or a question with no evidence");
        let found = evidence.iter().filter(|&&sequence| hits.iter().any(|hit| hit["sequence"] == sequence)).count();
        Ok(found as f64 / evidence.len() as f64)
    };
    questions.into_iter().zip(answers).map(recall).collect()
}

fn print_row(name: &str, ways: &[Vec<f64>]) {
    let means = String::from_iter(ways.iter().map(|figures| format!("{:>10.3}", mean(figures))));
    println!("{name:<14}{:>10}{means}", ways[0].len());
}
