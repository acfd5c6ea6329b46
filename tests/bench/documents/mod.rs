//! Search over ordinary documents, beside BM25 and vectors alone. A model wrote the texts and labelled the questions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use custody_tests::Fleet;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    data,
    report::{heading, mean},
};

const WAYS: [(&str, &[&str]); 4] =
    [("hybrid", &[]), ("BM25", &["--keyword"]), ("vectors", &["--vector"]), ("reranked", &["--rerank"])];

#[derive(Deserialize)]
struct Question {
    file: String,
    heading: String,
}

impl Question {
    fn reciprocal_rank(&self, answer: &Value) -> f64 {
        let section = format!(" > {}", self.heading);
        let answers = |hit: &Value| {
            hit["title"] == self.file.as_str() && hit["heading"].as_str().is_some_and(|path| path.ends_with(&section))
        };
        let place = answer["hits"].as_array().and_then(|hits| hits.iter().position(answers));
        place.map_or(0.0, |place| 1.0 / (place + 1) as f64)
    }
}

pub async fn run() -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("bench/documents");
    let fleet = Fleet::with(|options| options.model = true).await?;
    for file in data::files(&folder.join("texts"))? {
        fleet.run(&["doc", "add", file.to_str().context("its path is not UTF-8")?]).await?;
    }
    fleet.run(&["index", "wait"]).await?;

    heading("Mean reciprocal rank of the answering section, in ten hits", &WAYS.map(|(name, _)| name));
    let mut lost = Vec::new();
    for set in ["tuning", "later"] {
        let file = folder.join(format!("{set}.jsonl"));
        let questions = data::read_lines::<Question>(&file)?;
        let file = file.display().to_string();
        let mut figures = Vec::new();
        for (_, flags) in WAYS {
            let answers = fleet.run(&[&["search", "--limit", "10", "--queries", &file], flags].concat()).await?;
            ensure!(answers.len() == questions.len(), "{file}: not one answer for each question");
            figures.push(mean(&Vec::from_iter(
                questions.iter().zip(&answers).map(|(one, answer)| one.reciprocal_rank(answer)),
            )));
        }
        let name = format!("{} {set} questions", questions.len());
        println!("{name:<28}{}", String::from_iter(figures.iter().map(|figure| format!("{figure:>10.3}"))));
        lost.extend((figures[0] <= figures[1].max(figures[2])).then_some(name));
    }
    ensure!(lost.is_empty(), "hybrid search does not beat both of its halves on: {}", lost.join(", "));
    Ok(())
}
