//! `custody backup`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use clap::{Args, Subcommand};
use custody_stores::{
    backup::{self, Made, Place, Pruned, Recipient, Request},
    ledger,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Access, BARS, Unlock};
use crate::{
    output::{self, Output, counted, id_or_null, one_line, time},
    target::Target,
};

#[derive(Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Backup {
    /// A folder, or an address such as s3://bucket/prefix. It is new, or has this fleet's earlier backups
    #[arg(required = true)]
    place: Option<PathBuf>,
    #[command(flatten)]
    how: How,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
pub struct How {
    /// Encrypt it to this public key from `age-keygen`; can be repeated
    #[arg(long = "recipient", value_name = "KEY")]
    recipients: Vec<Recipient>,
    /// When it expires, such as 30d. The place's expired backups are then removed
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    keep: Option<Duration>,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum Action {
    /// List the fleet's registered backups, or those in a place
    List {
        /// A folder or an address. It then needs no fleet
        place: Option<PathBuf>,
    },
    /// Prove that a backup is whole; needs no fleet
    Verify {
        /// A folder or an address
        place: PathBuf,
        /// Which of its backups [default: the newest]
        #[arg(long, value_name = "ID")]
        backup: Option<Uuid>,
        #[command(flatten)]
        unlock: Unlock,
    },
    /// Remove a place's expired backups, and the objects that only they had
    Prune {
        /// A folder or an address
        place: PathBuf,
        /// Also remove those that are older than this, such as 30d
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// Also remove this one, unless it was made for a hold and this fleet has a hold on its tenant
        #[arg(long, value_name = "ID")]
        backup: Option<Uuid>,
    },
    /// Take a backup that you have destroyed yourself out of the register
    Forget {
        /// As `custody backup list` shows it
        id: Uuid,
    },
}

const COLUMNS: &[&str] = &["id", "time", "expire_time", "tenant_id", "complete", "place"];

impl Backup {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let access = &self.how.access;
        match self.action {
            None => self.how.run(&self.place.context("name a place")?, None, target, output).await,
            Some(Action::List { place }) => {
                let records = match place {
                    Some(place) => {
                        let place = Place::open(&place, access.settings_if_any(target)?.as_ref())?;
                        place.backups(&Default::default()).await?.iter().rev().map(backup::Backup::record).collect()
                    }
                    None => ledger::backups(&access.open(target)?.0).await?,
                };
                let records = records.iter().map(|one| {
                    json!({ "id": one.id, "time": time(one.time), "expire_time": time(one.expire_time),
                            "tenant_id": id_or_null(&one.tenant_id), "complete": one.complete, "place": one.place })
                });
                output.table(COLUMNS, &Vec::from_iter(records))
            }
            Some(Action::Verify { place, backup, unlock }) => {
                let place = Place::open(&place, access.settings_if_any(target)?.as_ref())?;
                let backup = place.choose(backup, &unlock.read()?).await?.remove(0);
                backup.check(BARS).await?;
                ensure!(backup.manifest.missing == 0, "every file is as it was written, but {}", lacks(&backup));
                let decrypted = backup.is_encrypted() && !backup.identities.is_empty();
                let keys = match (backup.is_encrypted(), decrypted) {
                    (false, _) => "It is not encrypted.",
                    (true, false) => "It is encrypted; --identity would also show that your key opens it.",
                    (true, true) => "Your key opens every file.",
                };
                let when = when(backup.manifest.time);
                let objects = counted(backup.object_count(), "object", "objects");
                let text = format!("The backup of {when} is whole, with {objects}. {keys}");
                output.result(&record(&backup, json!({ "whole": true, "decrypted": decrypted })), &text)
            }
            Some(Action::Prune { place, older_than, backup }) => {
                let stores = access.open(target)?.0;
                let Pruned { ids, kept, kept_for_holds, objects } =
                    backup::prune(&stores, &Place::open(&place, Some(&stores.settings))?, older_than, backup).await?;
                let gone = counted(ids.len(), "backup", "backups");
                let files = counted(objects, "object", "objects");
                for id in kept_for_holds {
                    output::note(&format!(
                        "The backup {id} is kept, since it was made for a legal hold that may be in force."
                    ));
                }
                let text = format!("Removed {gone} and {files}, and kept {kept}.");
                output.result(&json!({ "removed_ids": ids, "removed_objects": objects, "kept": kept }), &text)
            }
            Some(Action::Forget { id }) => {
                ledger::forget(&access.open(target)?.0, id).await?;
                output.result(&json!({ "id": id }), "It is no longer registered, so no receipt will list it.")
            }
        }
    }
}

pub fn lacks(backup: &backup::Backup) -> String {
    format!(
        "the backup lacks {} that the fleet's stores had lost",
        counted(backup.manifest.missing, "object", "objects")
    )
}

pub fn when(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Returns a backup's record, with the fields of `more` added.
pub fn record(backup: &backup::Backup, more: Value) -> Value {
    let manifest = &backup.manifest;
    let own = json!({
        "id": Some(manifest.id).filter(|id| !id.is_nil()),
        "time": manifest.time,
        "expire_time": manifest.expire_time,
        "encrypted": backup.is_encrypted(),
        "objects": backup.object_count(),
    });
    Value::Object([own, more].into_iter().filter_map(|fields| fields.as_object().cloned()).flatten().collect())
}

impl How {
    /// Makes a backup of `tenant` or, if that is `None`, of all tenants.
    pub async fn run(&self, place: &Path, tenant: Option<&str>, target: &Target, output: Output) -> Result<()> {
        let stores = self.access.open(target)?.0;
        let dir = one_line(&place.to_string_lossy());
        let place = Place::create(place, &stores.settings)?;
        let request = Request { place: &place, recipients: &self.recipients, keep: self.keep };
        let Made { backup, copied } = backup::make(&stores, request, tenant).await?;
        let missing = backup.manifest.missing;
        if missing > 0 {
            output::note(&format!("warning: {}, so no earlier backup is pruned", lacks(&backup)));
        }
        let pruned = match self.keep.filter(|_| missing == 0) {
            Some(_) => {
                backup::prune(&stores, &place, None, None)
                    .await
                    .context("the backup is whole, but the expired ones remain")?
                    .ids
            }
            None => Vec::new(),
        };
        let whose = tenant.map_or("every tenant".to_owned(), |name| format!("the tenant {name}"));
        let mut text = format!(
            "Backed up {whose} to {dir} as {}, with {}, of which {copied} had to be copied. It is {}encrypted.",
            backup.manifest.id,
            counted(backup.object_count(), "object", "objects"),
            if backup.is_encrypted() { "" } else { "not " },
        );
        if !pruned.is_empty() {
            text += &format!(" Removed {}.", counted(pruned.len(), "expired backup", "expired backups"));
        }
        output.result(
            &record(&backup, json!({ "dir": dir, "copied": copied, "missing": missing, "pruned_ids": pruned })),
            &text,
        )
    }
}
