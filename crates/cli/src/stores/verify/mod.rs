//! `custody erasure verify`: looks in the stores for what a complete erasure should have removed.
//!
//! It calls no service and uses none of their erasure rules, so a fault in those cannot hide itself. Whatever names an
//! erased thing counts against the erasure, unless `rows::STAYS` or a hold accounts for it.

mod objects;
mod rows;
mod scope;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use sqlx::Connection;
use uuid::Uuid;

use self::scope::Scope;
use super::{Access, Stores, catalog};
use crate::{
    output::{self, Output, counted, spinner},
    target::Target,
};

#[derive(Args)]
pub struct Verify {
    /// A complete erasure, of any tenant
    id: Uuid,
    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Remains,
    Held,
    /// With the reason.
    Stays(&'static str),
}

/// Rows, objects or keys in one place, that name something which was erased.
struct Finding {
    place: String,
    /// Unknown for the planner's samples.
    count: Option<i64>,
    verdict: Verdict,
}

impl Finding {
    fn record(&self) -> Value {
        let (verdict, why) = match self.verdict {
            Verdict::Remains if self.count.is_none() => ("REMAINS", "the planner keeps samples of this column"),
            Verdict::Remains => ("REMAINS", "it should have been removed"),
            Verdict::Held => ("held", "a legal hold covers it"),
            Verdict::Stays(why) => ("stays", why),
        };
        json!({ "place": self.place, "count": self.count, "verdict": verdict, "why": why })
    }
}

pub(super) struct Inspection {
    findings: Vec<Finding>,
    /// What was searched, and what was not.
    remarks: Vec<String>,
}

impl Inspection {
    pub async fn of(stores: &Stores, order: Uuid) -> Result<Self> {
        let mut database = stores.connect().await?;
        let mut tx = database.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let (scope, tables) = (Scope::of(&mut tx, order).await?, catalog::tables(&mut tx).await?);
        let mut findings = rows::search(&mut tx, &tables, &scope).await.context("cannot search the database")?;
        let sampled = catalog::sampled_columns(&mut tx).await?.into_iter();
        findings.extend(sampled.map(|column| Finding {
            place: format!("pg_stats of {column}"),
            count: None,
            verdict: Verdict::Remains,
        }));
        tx.commit().await?;
        findings.extend(objects::in_bucket(stores, &mut database, &scope).await.context("cannot search the bucket")?);

        let ids = counted(scope.erased.len(), "erased id", "erased ids");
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
        remarks
            .push("Not searched: Vault, logs, backups, the write-ahead log, and a bucket's earlier versions.".into());
        Ok(Self { findings, remarks })
    }

    /// The places where something remains.
    pub fn leftovers(&self) -> Vec<&str> {
        self.findings.iter().filter(|one| one.verdict == Verdict::Remains).map(|one| one.place.as_str()).collect()
    }
}

impl Verify {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let working = spinner("Searching the stores");
        let found = Inspection::of(&self.access.open(target)?, self.id).await?;
        drop(working);
        output.table(
            &["place", "count", "verdict", "why"],
            &Vec::from_iter(found.findings.iter().map(Finding::record)),
        )?;
        output::note(&format!("\n{}", found.remarks.join("\n")));
        let left = found.leftovers().len();
        ensure!(
            left == 0,
            "something that the erasure should have removed remains in {}",
            counted(left, "place", "places")
        );
        output::note(match found.findings.iter().any(|one| one.verdict == Verdict::Held) {
            true => "Nothing remains but what a hold covers and what is meant to stay.",
            false => "Nothing remains but what is meant to stay.",
        });
        Ok(())
    }
}
