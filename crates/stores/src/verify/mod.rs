//! Looks in the stores for what a complete erasure should have removed.
//!
//! It calls no service and uses none of their erasure rules, so a fault in those cannot hide itself. Whatever names an
//! erased thing counts against the erasure, unless `rows::STAYS` or a hold accounts for it.

mod backups;
mod objects;
mod rows;
mod scope;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sqlx::Connection;
use uuid::Uuid;

use self::scope::Scope;
use crate::{Stores, catalog};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Remains,
    Held,
    /// The data is in a backup that has not expired. `Overdue` is for one that has.
    InBackup,
    Overdue,
    /// It is meant to stay, for this reason.
    Stays(&'static str),
}

/// Rows, objects or keys in one place, that name something which was erased.
struct Finding {
    place: String,
    /// `None` for the planner's samples, which cannot be counted.
    count: Option<i64>,
    verdict: Verdict,
}

impl Finding {
    fn record(&self) -> Value {
        let (verdict, why) = match self.verdict {
            Verdict::Remains if self.count.is_none() => ("REMAINS", "the planner keeps samples of this column"),
            Verdict::Remains => ("REMAINS", "it should have been removed"),
            Verdict::Held => ("held", "a legal hold covers it"),
            Verdict::InBackup => ("backup", "it is from before the erasure's end, and has not expired"),
            Verdict::Overdue => ("REMAINS", "this backup has expired; `custody backup prune` removes it"),
            Verdict::Stays(why) => ("stays", why),
        };
        json!({ "place": self.place, "count": self.count, "verdict": verdict, "why": why })
    }
}

pub struct Inspection {
    findings: Vec<Finding>,
    /// What was searched, and what was not.
    pub remarks: Vec<String>,
}

impl Inspection {
    pub async fn of(stores: &Stores, order: Uuid) -> Result<Self> {
        let mut database = stores.connect().await?;
        let mut tx = database.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let scope = Scope::of(&mut tx, order).await?;
        let tables = catalog::tables(&mut tx).await?;
        let mut findings = rows::search(&mut tx, &tables, &scope).await.context("cannot search the database")?;
        let sampled = catalog::sampled_columns(&mut tx).await?.into_iter();
        findings.extend(sampled.map(|column| Finding {
            place: format!("pg_stats of {column}"),
            count: None,
            verdict: Verdict::Remains,
        }));
        tx.commit().await?;
        findings.extend(objects::in_bucket(stores, &mut database, &scope).await.context("cannot search the bucket")?);

        let ids = format!("{} erased {}", scope.erased.len(), if scope.erased.len() == 1 { "id" } else { "ids" });
        let mut remarks = vec![format!("Searched {} tables, pg_stats and the bucket for {ids}.", tables.len())];
        remarks.push(match &stores.settings.valkey {
            Some(valkey) => {
                findings.extend(objects::in_valkey(valkey, &scope).await.context("cannot search Valkey")?);
                "Valkey was searched too.".into()
            }
            None => "Valkey was not searched, since --stores names none.".into(),
        });
        if scope.only_target {
            remarks.push("No tombstone names this order, so only its target is known, and not what that owned.".into());
        }
        let (in_backups, remark) = backups::search(stores, &mut database, order, scope.tenant).await?;
        findings.extend(in_backups);
        remarks.push(remark);
        remarks.push(
            "Not searched: Vault, logs, backups by other tools, the write-ahead log, and a bucket's earlier versions."
                .into(),
        );
        Ok(Self { findings, remarks })
    }

    /// The places where something remains.
    pub fn leftovers(&self) -> Vec<&str> {
        let left = self.findings.iter().filter(|one| matches!(one.verdict, Verdict::Remains | Verdict::Overdue));
        left.map(|one| one.place.as_str()).collect()
    }

    pub fn records(&self) -> Vec<Value> {
        self.findings.iter().map(Finding::record).collect()
    }

    /// Returns the closing sentence for an inspection that found no leftovers.
    pub fn conclusion(&self) -> String {
        let causes = [(Verdict::Held, "what a hold covers and "), (Verdict::InBackup, "what is in those backups and ")];
        let found = causes.iter().filter(|(verdict, _)| self.findings.iter().any(|one| one.verdict == *verdict));
        format!("Nothing remains but {}what is meant to stay.", String::from_iter(found.map(|(_, words)| *words)))
    }
}
