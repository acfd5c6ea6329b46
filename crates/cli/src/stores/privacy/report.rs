//! The verdicts, as a table and as one page.

use std::collections::BTreeSet;

use anyhow::Result;
use custody_client::proto::journal::v1::Order;
use serde_json::{Value, json};

use super::{Canary, Sightings, scan::Column};
use crate::{
    lifecycle::show,
    output::{self, Output},
};

pub struct Report {
    pub tenant: String,
    pub canaries: Vec<Canary>,
    pub before: Sightings,
    pub after: Sightings,
    pub order: Order,
    /// The position of the receipt's event.
    pub anchored: Result<i64, String>,
    pub skipped: Vec<String>,
    pub map: Vec<Column>,
}

const OK: &str = "ok";

fn verdict(canary: &Canary, before: &BTreeSet<String>, after: &BTreeSet<String>) -> String {
    let is_stray = |place: &&String| !canary.home.contains(&place.as_str()) && !canary.also.contains(&place.as_str());
    let missing = |found: &BTreeSet<String>| canary.home.iter().find(|place| !found.contains(**place));
    if let Some(place) = before.iter().chain(after).find(is_stray) {
        format!("LEAK in {place}")
    } else if let Some(place) = missing(before) {
        format!("NOT SEEN in {place}, where it belongs")
    } else if let Some(place) = missing(after).filter(|_| canary.stays) {
        format!("LOST from {place}")
    } else if let Some(place) = after.first().filter(|_| !canary.stays) {
        format!("NOT ERASED from {place}")
    } else {
        OK.to_owned()
    }
}

impl Report {
    fn rows(&self) -> Vec<Value> {
        let rows = self.canaries.iter().zip(self.before.iter().zip(&self.after)).map(|(canary, (before, after))| {
            let may_be = BTreeSet::from_iter(canary.home.iter().chain(canary.also));
            let verdict = verdict(canary, before, after);
            json!({ "canary": canary.what, "class": canary.class, "may_be": may_be, "before": before, "after": after, "verdict": verdict })
        });
        rows.collect()
    }

    pub fn passes(&self) -> bool {
        self.rows().iter().all(|row| row["verdict"] == OK)
            && self.anchored.is_ok()
            && self.map.iter().all(|column| column.class != "unclassified")
    }

    fn remarks(&self) -> Vec<String> {
        let anchor = match &self.anchored {
            Ok(position) => format!("The signed trail anchors the erasure's receipt at position {position}."),
            Err(cause) => format!("The erasure's receipt is NOT ANCHORED: {cause}."),
        };
        let unclassified = self.map.iter().filter(|column| column.class == "unclassified");
        let unclassified = unclassified
            .map(|Column { schema, table, name, .. }| format!("{schema}.{table}.{name} is NOT CLASSIFIED."));
        [anchor].into_iter().chain(unclassified).chain(self.skipped.clone()).collect()
    }

    pub fn print(&self, output: Output) -> Result<()> {
        let mut rows = self.rows();
        for row in rows.iter_mut().filter(|_| !output.json) {
            for when in ["before", "after"] {
                // The terminal has room for the tables, and not their columns.
                let places = row[when].as_array().into_iter().flatten().filter_map(Value::as_str);
                let stores =
                    BTreeSet::from_iter(places.map(|place| place.rsplit_once('.').map_or(place, |(table, _)| table)));
                row[when] = json!(Some(Vec::from_iter(stores).join(", ")).filter(|all| !all.is_empty()));
            }
        }
        output.table(&["canary", "class", "before", "after", "verdict"], &rows)?;
        output::note(&format!("\n{}", self.remarks().join("\n")));
        Ok(())
    }

    pub fn html(&self) -> Result<String> {
        let tables = self.map.chunk_by(|a, b| (&a.schema, &a.table) == (&b.schema, &b.table)).map(|columns| {
            let of = |class: &str| {
                Vec::from_iter(columns.iter().filter(|column| column.class == class).map(|column| &column.name))
            };
            let name = format!("{}.{}", columns[0].schema, columns[0].table);
            json!({ "name": name, "classes": (["content", "personal", "projection", "id", "evidence"].map(of)) })
        });
        let facts = json!({
            "passes": self.passes(),
            "tenant": self.tenant,
            "time": chrono::Utc::now().format("%Y-%m-%d %H:%M UTC").to_string(),
            "release": env!("CARGO_PKG_VERSION"),
            "rows": self.rows(),
            "remarks": self.remarks(),
            "counts": show::record(&self.order)["done"],
            "tables": Vec::from_iter(tables),
        });
        // The name's ending makes the engine escape every value.
        Ok(minijinja::Environment::new().render_named_str("report.html", include_str!("report.html"), facts)?)
    }
}
