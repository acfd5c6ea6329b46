//! The verdicts, as rows and as one page.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    canary::{Flock, Stage},
    finding::Topic,
    scan::Scanner,
    trial::Trial,
};

const OK: &str = "ok";

/// Which fleet was checked.
#[derive(Serialize)]
pub struct Deployment {
    pub name: String,
    pub journal: String,
    pub database: String,
    /// The keys that the fleet says its checkpoints are signed with.
    pub keys: Vec<String>,
}

pub struct Report<'a> {
    pub deployment: Deployment,
    pub tenant: &'a str,
    pub times: [DateTime<Utc>; 2],
    pub flock: Flock,
    pub trial: Trial,
    pub scanner: Scanner<'a>,
}

impl Report<'_> {
    /// Returns a row for each canary. Its `after` is where the canary was found after the erasure that should remove
    /// it.
    pub fn canaries(&self) -> Vec<Value> {
        let rows = self.flock.canaries.iter().enumerate().map(|(at, canary)| {
            let found = || self.trial.sightings.iter().map(move |(stage, all)| (*stage, &all[at]));
            let after = |wanted| found().find(|(stage, _)| *stage == wanted).map(|(_, places)| places);
            let (topic, fault) = canary.fault(found()).unzip();
            let goes_with = canary.lot.goes_with;
            json!({
                "canary": canary.what,
                "class": canary.class,
                "goes_with": goes_with.name(),
                "may_be": BTreeSet::from_iter(canary.home.iter().chain(canary.also)),
                "not_searched": canary.unsearched,
                "before": after(Stage::Planting),
                "after": after(goes_with),
                "topic": topic,
                "verdict": fault.as_deref().unwrap_or(OK),
            })
        });
        rows.collect()
    }

    pub fn checks(&self) -> Vec<Value> {
        let in_order =
            Topic::ALL.iter().flat_map(|topic| self.trial.findings.iter().filter(move |one| one.topic == *topic));
        in_order
            .map(|one| json!({ "check": one.claim, "topic": one.topic, "verdict": one.fault.as_deref().unwrap_or(OK) }))
            .collect()
    }

    fn faults(&self) -> Vec<Value> {
        self.canaries().into_iter().chain(self.checks()).filter(|row| row["verdict"] != OK).collect()
    }

    pub fn passes(&self) -> bool {
        self.faults().is_empty()
    }

    /// What was not searched, and what was not planted.
    pub fn remarks(&self) -> Vec<String> {
        let unsearched = self.scanner.coverage().into_iter().filter(|(_, how)| how.is_none());
        let unsearched = unsearched
            .map(|(store, _)| format!("{store}: not searched. --stores names Valkey, and --log a file of logs."));
        unsearched.chain(self.flock.skipped.iter().map(ToString::to_string)).collect()
    }

    /// Renders the page. `seal` is the tenant in whose trail the page will be anchored.
    pub fn html(&self, seal: Option<&str>) -> Result<String> {
        let canaries = self.canaries();
        let faults = self.faults();
        let answers = Topic::ALL.map(|topic| {
            json!({ "question": topic.question(), "faults": faults.iter().filter(|row| row["topic"] == json!(topic)).count() })
        });
        let stages = self.trial.orders.iter().map(|(stage, order)| {
            let rows = Vec::from_iter(canaries.iter().filter(|row| row["goes_with"] == stage.name()));
            let done = order.done.iter().map(|one| {
                json!({ "service": one.service().name(), "store": one.store, "fate": one.fate().word(), "count": one.count })
            });
            json!({ "name": stage.name(), "rows": rows, "order": { "id": order.id, "done": Vec::from_iter(done) } })
        });
        let tables = self.scanner.data_map().map(|table| {
            let of = |class: &str| {
                Vec::from_iter(table.columns.iter().filter(|one| one.class == class).map(|one| &one.name))
            };
            json!({ "name": table.full_name(), "classes": (["content", "personal", "projection", "id", "evidence"].map(of)) })
        });
        let [started, ended] = self.times.map(|time| time.format("%-d %B %Y, %H:%M:%S UTC").to_string());
        let facts = json!({
            "deployment": self.deployment,
            "tenant": self.tenant,
            "seal": seal,
            "started": started,
            "ended": ended,
            "release": env!("CARGO_PKG_VERSION"),
            "canary_count": canaries.len(),
            "answers": answers,
            "faults": faults,
            "coverage": self.scanner.coverage(),
            "skipped": self.flock.skipped,
            "checks": self.checks(),
            "stages": Vec::from_iter(stages),
            "tables": Vec::from_iter(tables),
        });
        // The extension `.html` makes the template engine escape every value.
        Ok(minijinja::Environment::new().render_named_str("report.html", include_str!("report.html"), facts)?)
    }
}
