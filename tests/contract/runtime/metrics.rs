use std::{collections::BTreeSet, fs};

use custody_tests::*;
use regex::Regex;
use serde_json::Value;

const CANARY: &str = "xylocanary";

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Every string under `key`, at any depth.
fn under<'a>(value: &'a Value, key: &str) -> Vec<&'a str> {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => Vec::new(),
    };
    value[key].as_str().into_iter().chain(children.into_iter().flat_map(|child| under(child, key))).collect()
}

fn alerts() -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string("../helm/custody/files/alerts.yaml")?)?)
}

/// What Prometheus would read from a fleet that has every part, and has been called by `CANARY`.
async fn scrape() -> Result<String> {
    let fleet = Fleet::with(|options| {
        (options.vault, options.model) = (true, true);
        override_all(options, STATUS);
    })
    .await?;
    let owner = fleet.tenant_named(CANARY).await?.member(CANARY);
    owner.searchable(&owner.chat(&[CANARY]).await?).await?;
    assert_eq!(owner.read(CANARY).await.reason(), Reason::FieldInvalid);
    let gateway = fleet.config("gateway");
    assert!(
        raw::call(gateway.channel(&gateway.journal_url)?, &format!("{CANARY}/{CANARY}"), &[], vec![]).await.is_err()
    );
    let mut all = String::new();
    for service in Service::ALL {
        let status = fleet.status_of(Process::Service(service, 0))?;
        if service != Service::Audit {
            status.reaches("custody_outbox_rows", &[], |_| true).await?;
        }
        all += &status.metrics().await?;
    }
    Ok(all)
}

#[tokio::test]
async fn the_alerts_the_dashboard_and_the_manual_name_just_the_metrics_that_a_fleet_has() -> Result<()> {
    let scraped = scrape().await?;
    let dashboard: Value = fs::read_to_string("../helm/custody/files/dashboard.json")?.parse()?;
    let queries = [under(&alerts()?, "expr").join("\n"), under(&dashboard, "expr").join("\n")].join("\n");
    let metrics = found(r"(?m)^(\w+)\{", &scraped);
    let labels = found(r#"[{,](\w+)=""#, &scraped);

    // Outside a query's quotes, a word with an underscore is a metric, a label, a function or a variable of Grafana's.
    let unquoted = String::from_iter(queries.split('"').step_by(2));
    let named = found(r"[^\w$]([a-z]+_\w+)\b(?:[^(]|$)", &unquoted);
    assert!(named.len() > 20, "{named:?}");
    assert_eq!(&(&named - &metrics) - &labels, BTreeSet::new());
    for label in ["service", "consumer", "state"] {
        let wanted = found(&format!(r#"\b{label}=~?"([^"$]+)""#), &queries);
        let wanted: BTreeSet<_> = wanted.iter().flat_map(|any| any.split('|')).map(str::to_owned).collect();
        let present = found(&format!(r#"\b{label}="([^"]+)""#), &scraped);
        assert!(!wanted.is_empty() && wanted.is_subset(&present), "{wanted:?} {present:?}");
    }

    let manual = fs::read_to_string("../docs/operations.md")?;
    let section = manual.split("\n## ").find(|section| section.starts_with("Metrics"));
    let mut families = found(r"(?m)^# TYPE (\w+)", &scraped);
    families.remove("target_info");
    assert_eq!(found(r"`((?:custody|rpc_server)_\w+)`", section.unwrap()), families);

    let fixed = "certificate consumer job_name le reason rpc_method rpc_response_status_code service state";
    let of_process = |label: &&String| label.starts_with("service_") || label.starts_with("telemetry_sdk_");
    assert_eq!(labels.iter().filter(|label| !of_process(label)).cloned().collect::<Vec<_>>().join(" "), fixed);
    assert!(!scraped.contains(CANARY));
    Ok(())
}

#[test]
fn each_alert_has_a_runbook_entry() -> Result<()> {
    let alerts: BTreeSet<_> = under(&alerts()?, "alert").into_iter().map(str::to_owned).collect();
    assert!(!alerts.is_empty());
    assert_eq!(found(r"(?m)^### (Custody\w+)$", &fs::read_to_string("../docs/operations.md")?), alerts);
    Ok(())
}
