//! How a sentence transformer must be run, as its own files say. A model that is run in another way still gives vectors,
//! only poor ones, so a model whose files do not say is refused.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

const POOLING: &str = "1_Pooling/config.json";
const MODULES: &str = "modules.json";
const PROMPTS: &str = "config_sentence_transformers.json";
const CARD: &str = "README.md";
/// The digest of the default model's two files. Its repository has no others, and it takes the mean with no prefix.
const DEFAULT_MODEL: &str = "6d6c6962a3eebdf8e3b75cb06519106235d10cd63c33d8b69e9e70e9f10eacb6";

/// The families of models whose prefixes stand only in their cards: what the card has, and the prefixes of a query and
/// of a passage. They are Nomic's, E5 and the English BGE.
const CARD_PREFIXES: [(&[&str], [&str; 2]); 3] = [
    (&["search_query: ", "search_document: "], ["search_query: ", "search_document: "]),
    (&["query: ", "passage: "], ["query: ", "passage: "]),
    (&[BGE_QUERY, "\nlanguage:\n- en\n"], [BGE_QUERY, ""]),
];
const BGE_QUERY: &str = "Represent this sentence for searching relevant passages: ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    Mean,
    FirstToken,
}

#[derive(Debug, PartialEq)]
pub struct Recipe {
    pub pooling: Pooling,
    pub query_prefix: String,
    pub passage_prefix: String,
}

#[derive(Deserialize)]
struct Module {
    r#type: String,
}

#[derive(Deserialize)]
struct Prompts {
    prompts: Option<BTreeMap<String, String>>,
}

impl Recipe {
    pub fn read(folder: &Path, digest: &blake3::Hash) -> Result<Self> {
        if digest.to_hex().as_str() == DEFAULT_MODEL {
            return Ok(Self { pooling: Pooling::Mean, query_prefix: String::new(), passage_prefix: String::new() });
        }
        for module in json::<Vec<Module>>(folder, MODULES)?.unwrap_or_default() {
            let name = module.r#type.rsplit('.').next().unwrap_or_default();
            let is_known = ["Transformer", "Pooling", "Normalize"].contains(&name);
            ensure!(is_known, "{MODULES} has a {name} layer, which Custody cannot run");
        }
        let pooling = pooling(folder)?;
        let [query_prefix, passage_prefix] = prefixes(folder)?;
        Ok(Self { pooling, query_prefix, passage_prefix })
    }

    /// Returns a digest of the model's files and this recipe, since a change to either changes every vector.
    pub fn mixed_into(&self, digest: &blake3::Hash) -> blake3::Hash {
        let recipe = format!("{}\0{}\0{}", self.pooling as u8, self.query_prefix, self.passage_prefix);
        blake3::keyed_hash(digest.as_bytes(), recipe.as_bytes())
    }
}

fn pooling(folder: &Path) -> Result<Pooling> {
    let Some(config) = json::<BTreeMap<String, Value>>(folder, POOLING)? else {
        bail!(
            "there is no {POOLING}, which says how the model's tokens are pooled; copy it from the model's own repository"
        );
    };
    ensure!(
        config.get("include_prompt") != Some(&false.into()),
        "{POOLING} has include_prompt false, which Custody cannot run"
    );
    let switched_on =
        config.iter().filter(|(_, is_on)| **is_on == true).filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
    match Vec::from_iter(switched_on.chain(config.get("pooling_mode").and_then(Value::as_str)))[..] {
        ["mean_tokens" | "mean"] => Ok(Pooling::Mean),
        ["cls_token" | "cls"] => Ok(Pooling::FirstToken),
        ref other => bail!("{POOLING} asks for the pooling {other:?}, and Custody runs only mean_tokens or cls_token"),
    }
}

fn prefixes(folder: &Path) -> Result<[String; 2]> {
    let prompts = json::<Prompts>(folder, PROMPTS)?.and_then(|file| file.prompts);
    let prompt =
        |names: &[&str]| names.iter().find_map(|name| prompts.as_ref()?.get(*name).filter(|one| !one.is_empty()));
    let stated = [prompt(&["query"]), prompt(&["document", "passage", "corpus"])];
    if stated != [None; 2] {
        return Ok(stated.map(|prefix| prefix.cloned().unwrap_or_default()));
    }
    let card = text(folder, CARD)?.map(|card| card.replace("\r\n", "\n"));
    ensure!(
        card.is_some() || prompts.is_some(),
        "there are no prompts in {PROMPTS}, and no {CARD}, to say whether the model needs prefixes; copy both from its own repository"
    );
    let card = card.unwrap_or_default();
    let family =
        CARD_PREFIXES.iter().find(|(signs, _)| signs.iter().all(|sign| card.contains(sign.trim_end_matches(' '))));
    Ok(family.map_or(["", ""], |(_, prefixes)| *prefixes).map(String::from))
}

fn text(folder: &Path, name: &str) -> Result<Option<String>> {
    match fs::read_to_string(folder.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {name}")),
    }
}

fn json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Option<T>> {
    text(folder, name)?
        .map(|text| serde_json::from_str(&text).with_context(|| format!("cannot read {name}")))
        .transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEAN: (&str, &str) = (POOLING, r#"{"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}"#);
    const FIRST: (&str, &str) = (POOLING, r#"{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}"#);
    const NO_PROMPTS: (&str, &str) = (PROMPTS, r#"{"prompts": {}}"#);

    fn read(files: &[(&str, &str)]) -> Result<(Pooling, String, String), String> {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("1_Pooling")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let recipe = Recipe::read(folder.path(), &blake3::hash(b"another model")).map_err(|error| error.to_string())?;
        Ok((recipe.pooling, recipe.query_prefix, recipe.passage_prefix))
    }

    #[test]
    fn pooling_and_prefixes_come_from_the_models_files() {
        let bge = format!("---\r\nlanguage:\r\n- en\r\n---\r\n`{BGE_QUERY}`");
        let prompts = (PROMPTS, r#"{"prompts": {"query": "Q: ", "document": "D: "}}"#);
        let e5 = (CARD, r#"Start each text with "query: " or "passage: "."#);
        for (files, (pooling, query, passage)) in [
            (&[MEAN, NO_PROMPTS][..], (Pooling::Mean, "", "")),
            (&[MEAN, e5], (Pooling::Mean, "query: ", "passage: ")),
            (&[MEAN, e5, prompts], (Pooling::Mean, "Q: ", "D: ")),
            (&[FIRST, NO_PROMPTS, (CARD, &bge)], (Pooling::FirstToken, BGE_QUERY, "")),
        ] {
            assert_eq!(read(files), Ok((pooling, query.to_owned(), passage.to_owned())));
        }
    }

    #[test]
    fn a_model_that_does_not_say_how_it_is_run_or_cannot_be_run_is_refused() {
        let dense = (MODULES, r#"[{"type": "sentence_transformers.models.Dense"}]"#);
        for (files, cause) in [
            (&[NO_PROMPTS][..], "there is no 1_Pooling"),
            (&[MEAN, (PROMPTS, "{}")], "whether the model needs prefixes"),
            (&[MEAN, NO_PROMPTS, dense], "Dense layer"),
            (&[(POOLING, r#"{"pooling_mode_lasttoken": true}"#), NO_PROMPTS], "lasttoken"),
            (&[(POOLING, "{"), NO_PROMPTS], "cannot read 1_Pooling"),
        ] {
            assert!(read(files).is_err_and(|error| error.contains(cause)), "{cause}");
        }
    }
}
