//! Holds exports to docs/export.md. An export is made of table rows, so a renamed column would otherwise rename a field.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Read,
};

use anyhow::Context;
use custody_tests::{memory::Notes, *};
use heck::ToShoutySnakeCase;
use prost_reflect::DescriptorPool;
use regex::Regex;
use serde_json::Value;

use crate::runtime::everything;

/// A file's path, or a path and one of its fields, with a space between them.
type Names = BTreeSet<String>;

/// The page's tables by the heading above them. Each maps a row's first cell, which is in backticks, to its second.
struct Page(BTreeMap<String, BTreeMap<String, String>>);

impl Page {
    fn read() -> Result<Self> {
        let mut tables = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut heading = String::new();
        for line in fs::read_to_string("../docs/export.md")?.lines() {
            if line.starts_with('#') {
                heading = line.trim_matches(['#', ' ', '`']).to_owned();
            } else if let Some((name, rest)) = line.strip_prefix("| `").and_then(|row| row.split_once("` |")) {
                let meaning = rest.trim_matches([' ', '|']);
                assert!(!meaning.is_empty(), "docs/export.md says nothing about {name}, under {heading}");
                tables.entry(heading.clone()).or_default().insert(name.to_owned(), meaning.to_owned());
            }
        }
        Ok(Self(tables))
    }

    /// The files that have fields, each with its fields and their meanings.
    fn json_files(&self) -> impl Iterator<Item = (&String, &BTreeMap<String, String>)> {
        self.0.iter().filter(|(heading, _)| heading.ends_with(".jsonl") || heading.ends_with(".json"))
    }

    fn names(&self) -> Names {
        let mut names = Names::from_iter(self.0["Files that are not tables"].keys().cloned());
        for (path, fields) in self.json_files() {
            names.insert(path.clone());
            names.extend(fields.keys().map(|field| format!("{path} {field}")));
        }
        names
    }
}

/// A real export's files, each with its JSON objects. A path that has ids in it is given as the page's pattern for it.
struct Export(BTreeMap<String, Vec<Value>>);

impl Export {
    /// Takes the export of a member who has something in every file. The fleet needs Vault, for a remembered credential.
    async fn take(fleet: &Fleet) -> Result<Self> {
        let Sandbox { tenant, owner, .. } = &everything::fill(fleet).await?;
        let memories = owner.own_memories();
        let [one, other] = memories.add(["a quokka", "a wombat"]).await?;
        memories.link(memory::link(&one, &other)).await?;
        memories.configure(|settings| settings.link_similarity = 0.99).await?;
        memories.find("quokka").await?;
        let counted = async || Ok((memories.recall_report(0).await?.search_count > 0).then_some(()));
        eventually("the search is counted", counted).await?;
        let api = api::Api::start(fleet).await?;
        let (_, operations) = desk::approve_all(tenant, api.source()).await?;
        desk::remember(owner, &[&operations["getItem"]], desk::bearer("a token")).await?;

        let folder = tempfile::tempdir()?;
        let path = folder.path().join("export.zip");
        fleet.run(&["export", path.to_str().unwrap(), "--tenant", &tenant.name, "--as", "owner"]).await?;
        Self::read(File::open(path)?)
    }

    fn read(archive: File) -> Result<Self> {
        let upload = Regex::new("/[0-9a-f-]{36}/[0-9]+$")?;
        let id = Regex::new("[0-9a-f-]{36}")?;
        let mut archive = zip::ZipArchive::new(archive)?;
        let mut files = BTreeMap::new();
        for index in 0..archive.len() {
            let mut file = archive.by_index(index)?;
            let path = id.replace(&upload.replace(&file.name()?, "/<item>/<version>"), "<id>").into_owned();
            let mut bytes = Vec::new();
            if path.contains(".json") {
                file.read_to_end(&mut bytes)?;
            }
            files.insert(path, serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?);
        }
        Ok(Self(files))
    }

    fn names(&self) -> Names {
        let mut names = Names::from_iter(self.0.keys().cloned());
        for (path, objects) in &self.0 {
            names.extend(objects.iter().flat_map(keys).map(|field| format!("{path} {field}")));
        }
        let listed = self.0["manifest.json"][0]["files"].as_array().into_iter().flatten();
        names.extend(listed.flat_map(keys).map(|field| format!("manifest.json files[].{field}")));
        names
    }
}

fn keys(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().unwrap_or_else(|| panic!("{object} should be an object")).keys()
}

fn released_names() -> Result<Names> {
    let mut names = Names::new();
    for line in fs::read_to_string("contract/lifecycle/export-names.txt")?.lines().filter(|line| !line.starts_with('#'))
    {
        let mut words = line.split_whitespace();
        if let Some(path) = words.next() {
            names.insert(path.to_owned());
            names.extend(words.map(|field| format!("{path} {field}")));
        }
    }
    assert!(names.contains("journal/entries.jsonl body"));
    Ok(names)
}

#[track_caller]
fn assert_none(names: Names, what: &str) {
    assert!(names.is_empty(), "{what}: {names:#?}");
}

#[tokio::test]
async fn an_export_has_the_files_and_fields_of_its_page_and_of_every_release() -> Result<()> {
    let page = Page::read()?;

    let export = Export::take(Fleet::shared_with_vault().await?).await?;

    assert_none(&released_names()? - &export.names(), "a release exported these, and this one does not");
    assert_none(&export.names() - &page.names(), "the export has these, and docs/export.md does not");
    assert_none(&page.names() - &export.names(), "docs/export.md has these, and the export does not");

    // Some fields hold a protobuf message, which the page names. `buf breaking` keeps the names of its fields.
    let protos = DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    for (path, fields) in page.json_files() {
        for (field, meaning) in fields {
            let Some(name) = meaning.split('`').find(|word| word.starts_with("custody.")) else { continue };
            let message = protos.get_message_by_name(name).with_context(|| format!("there is no message {name}"))?;
            let used = Names::from_iter(export.0[path].iter().flat_map(|row| keys(&row[field])).cloned());
            let known = Names::from_iter(message.fields().map(|one| one.name().to_owned()));
            assert!(!used.is_empty(), "{field} of {path} is always empty");
            assert_none(&used - &known, &format!("{field} of {path} has these, and {name} does not"));
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_table_is_exported_or_the_page_says_why_not() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let page = Page::read()?;
    let mut files = Names::new();
    let mut without_rule = Names::new();
    for service in Service::ALL {
        let schema = service.schema();
        let rules = format!("SELECT relation FROM {schema}.export_rules");
        files.extend(fleet.select(&rules).await?.iter().map(|table| format!("{service}/{table}.jsonl")));
        let others = format!(
            "SELECT schemaname || '.' || tablename FROM pg_tables
             WHERE schemaname = '{schema}' AND tablename NOT IN ('_migrations', '_shared_migrations') AND tablename NOT IN ({rules})"
        );
        without_rule.extend(fleet.select(&others).await?);
    }

    // A table is explained under its own name, or as `*.table` for every schema that has it.
    let explained = Names::from_iter(page.0["Tables that are not exported"].keys().cloned());
    let as_on_page = |table: String| {
        let in_any_schema = format!("*.{}", table.split_once('.').unwrap().1);
        if explained.contains(&in_any_schema) { in_any_schema } else { table }
    };
    let without_rule = Names::from_iter(without_rule.into_iter().map(as_on_page));
    assert_none(&without_rule - &explained, "call `export_by` for these tables, or say in docs/export.md why not");
    assert_none(&explained - &without_rule, "docs/export.md leaves these out, but they are exported or do not exist");
    // The test above would miss a new rule if its member had no row in that table.
    assert_none(&files - &page.names(), "these files have an export rule, and are not in docs/export.md");
    Ok(())
}

#[test]
fn the_page_gives_the_protos_numbers_for_each_enum() -> Result<()> {
    let protos = DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    for (name, on_page) in &Page::read()?.0["Enum numbers"] {
        let definition = protos.get_enum_by_name(name).with_context(|| format!("there is no enum {name}"))?;
        let prefix = format!("{}_", definition.name().to_shouty_snake_case());
        let mut values = Vec::from_iter(definition.values().filter(|value| value.number() != 0));
        values.sort_by_key(|value| value.number());
        let words =
            values.iter().map(|value| format!("{} {}", value.number(), value.name().trim_start_matches(&prefix)));
        assert_eq!(*on_page, Vec::from_iter(words).join(", ").to_lowercase(), "{name} in docs/export.md");
    }
    Ok(())
}
