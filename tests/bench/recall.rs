//! Recall@10 on LoCoMo: the mean share of a question's evidence among the first ten hits in its
//! conversation. Everything goes through the `custody` command.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use custody_tests::Fleet;
use serde::Deserialize;

const TARGET: f64 = 0.68;

#[derive(Deserialize)]
struct Question {
    evidence: Vec<i64>,
}

pub async fn run() -> Result<()> {
    let folder = PathBuf::from(env::var_os("CUSTODY_DATA").unwrap_or_default()).join("locomo");
    if !folder.is_dir() {
        println!("recall: SKIPPED, because there is no folder {}", folder.display());
        return Ok(());
    }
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

    println!("recall@10 on LoCoMo\n{:<14}{:>10}{:>10}{:>10}", "conversation", "questions", "hybrid", "keyword");
    let (mut all_hybrid, mut all_keyword) = (Vec::new(), Vec::new());
    for (stem, chat) in stems.iter().zip(&chats) {
        let questions = format!("{stem}.questions.jsonl");
        let hybrid = recalls(&fleet, chat, &questions, &[]).await?;
        let keyword = recalls(&fleet, chat, &questions, &["--keyword"]).await?;
        print_row(stem.rsplit('/').next().unwrap_or(stem), &hybrid, &keyword);
        all_hybrid.extend(hybrid);
        all_keyword.extend(keyword);
    }
    print_row("all", &all_hybrid, &all_keyword);
    ensure!(mean(&all_hybrid) >= TARGET, "hybrid recall@10 is under its target of {TARGET}");
    Ok(())
}

/// One figure for each question.
async fn recalls(fleet: &Fleet, chat: &str, file: &str, flags: &[&str]) -> Result<Vec<f64>> {
    let questions: Vec<Question> =
        fs::read_to_string(file)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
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

fn print_row(name: &str, hybrid: &[f64], keyword: &[f64]) {
    println!("{name:<14}{:>10}{:>10.3}{:>10.3}", hybrid.len(), mean(hybrid), mean(keyword));
}

fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}
