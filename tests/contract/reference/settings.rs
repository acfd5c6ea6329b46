use std::{collections::BTreeSet, fs};

use custody_tests::*;
use regex::Regex;

use crate::runtime::settings::complaint;

/// Discovers every setting of a service, by giving it an unknown name in each table and reading the names that it
/// expects.
async fn settings(fleet: &Fleet, service: Service) -> Result<BTreeSet<String>> {
    let quoted = Regex::new("`([a-z_0-9]+)`")?;
    let mut found = BTreeSet::new();
    let mut tables = vec![String::new()];
    while let Some(table) = tables.pop() {
        let variable = format!("{table}unheard_of").replace('.', "__").to_uppercase();
        let message = complaint(fleet, service, &[(&variable, "1")]).await?;
        match message.split_once("unknown field `unheard_of`, expected") {
            Some((_, known)) => {
                let known = known.split(" for key ").next().unwrap_or_default();
                tables.extend(quoted.captures_iter(known).map(|name| format!("{table}{}.", &name[1])));
            }
            None => _ = found.insert(table.trim_end_matches('.').to_owned()),
        }
    }
    Ok(found)
}

#[tokio::test]
async fn the_settings_page_has_every_setting_and_no_other() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let page = fs::read_to_string("../docs/settings.md")?;
    let quoted = Regex::new("`([a-z_0-9.]+)`")?;
    let mut documented = BTreeSet::new();
    for section in page.split("\n## ").skip(1) {
        let heading = section.lines().next().unwrap_or_default();
        let cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
        documented.extend(
            cells.flat_map(|cell| quoted.captures_iter(cell)).map(|name| (heading.to_owned(), name[1].to_owned())),
        );
    }

    let mut real = BTreeSet::new();
    for service in Service::ALL {
        for setting in settings(fleet, service).await? {
            let sections = [
                ("service.objects.", "The object store"),
                ("service.ledger.", "The object store"),
                ("service.ledger_mirror.", "The object store"),
                ("service.", service.name()),
            ];
            let sections = sections.into_iter().chain([("limits.", "Limits"), ("", "Settings")]);
            real.extend(
                sections
                    .filter_map(|(table, heading)| Some((heading.to_owned(), setting.strip_prefix(table)?.to_owned())))
                    .next(),
            );
        }
    }

    assert!(real.len() > 100, "{real:?}");
    assert_eq!(Vec::from_iter(real.difference(&documented)), [] as [&(String, String); 0], "these are not documented");
    assert_eq!(Vec::from_iter(documented.difference(&real)), [] as [&(String, String); 0], "these are not settings");
    Ok(())
}
