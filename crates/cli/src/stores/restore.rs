//! `custody restore`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Utc};
use clap::Args;
use custody_client::proto::common::v1::{Check, CheckStatus};
use custody_local_fleet::{LocalFleet, Process};
use custody_stores::{
    Stores,
    backup::{Backup, Identities, Place},
    ledger::{Remedies, Source},
    restore::{self, Basis, Held, Options, Plan, Restored},
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Access, Consent, Unlock, backup};
use crate::{
    audit::parse_time,
    output::{self, Output, one_line, spinner},
    target::Target,
};

#[derive(Args)]
pub struct Restore {
    /// A folder or an address that `custody backup` wrote to
    #[arg(required_unless_present = "in_place")]
    place: Option<PathBuf>,
    /// Load no backup, since your own tools have restored the database, or its ledger has been lost
    #[arg(long, conflicts_with_all = ["place", "backup", "whole_fleet"])]
    in_place: bool,
    /// Take a backup of one tenant too. That tenant is then all that the fleet has
    #[arg(long)]
    whole_fleet: bool,
    #[command(flatten)]
    how: How,
}

#[derive(Args)]
pub struct How {
    /// Which of the place's backups [default: the newest, or the last before --undo-deletions-after]
    #[arg(long, value_name = "ID")]
    backup: Option<Uuid>,
    #[command(flatten)]
    pub unlock: Unlock,
    /// Where there is a copy of the ledger: its mirror, or the place of a newer backup; can be repeated
    #[arg(long, value_name = "PLACE")]
    ledger_from: Vec<PathBuf>,
    /// Go on without a whole ledger. What was erased or revoked since may come back, and each trail records this
    #[arg(long)]
    accept_ledger_loss: bool,
    /// Leave the deletions after this time unapplied, such as 2025-03-04T09:30:00Z or 2h. Erasures always apply
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, Utc::now()))]
    undo_deletions_after: Option<DateTime<Utc>>,
    /// Where to back up each tenant that has a legal hold, before its data is replaced [default: the backup's place]
    #[arg(long, value_name = "PLACE")]
    keep_held_in: Option<PathBuf>,
    /// Keep no such copy. What holds have come to cover since the backup is destroyed, and the trail records this
    #[arg(long, conflicts_with = "keep_held_in")]
    discard_held: bool,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub access: Access,
}

impl How {
    /// Returns the backups that the restore can choose from, newest first.
    pub async fn backups(
        &self,
        place: &std::path::Path,
        stores: &Stores,
        identities: &Identities,
    ) -> Result<Vec<Backup>> {
        let mut all = Place::open(place, Some(&stores.settings))?.choose(self.backup, identities).await?;
        if let Some(time) = self.undo_deletions_after {
            let oldest = all.last().map(|oldest| oldest.manifest.time.to_rfc3339()).unwrap_or_default();
            all.retain(|backup| backup.manifest.time <= time);
            ensure!(
                !all.is_empty(),
                "a backup does not have what was deleted before it, so --undo-deletions-after must be {oldest} or later"
            );
        }
        Ok(all)
    }

    pub async fn options(&self, stores: &Stores, identities: &Identities) -> Result<Options> {
        ensure!(
            self.undo_deletions_after.is_none_or(|time| time <= Utc::now()),
            "--undo-deletions-after is in the future"
        );
        let mut remedies = Remedies { accepts_loss: self.accept_ledger_loss, sources: Vec::new() };
        for place in &self.ledger_from {
            let place = Place::open(place, Some(&stores.settings)).context("--ledger-from")?;
            remedies.sources.push(Source::at(place, identities).await?);
        }
        let held = match &self.keep_held_in {
            Some(place) => Held::In(Place::create(place, &stores.settings)?.into()),
            None if self.discard_held => Held::Discarded,
            None => Held::WithTheBackup,
        };
        Ok(Options { remedies, undo_time: self.undo_deletions_after, held })
    }

    /// Describes what the restore applied again from the ledger, as the end of a sentence and as JSON fields. It claims
    /// no more than the ledger showed.
    pub fn applied(&self, basis: &Basis) -> (String, Value) {
        let mut text = match (&basis.loss, basis.known_until) {
            (Some(loss), _) => {
                format!("but what was erased or taken away since may be back, as {loss}. The trail records that.")
            }
            (None, _) if basis.is_first_release => {
                "with the ledger applied again. Release 0.1.0 recorded only erasures, so its other changes are undone."
                    .to_owned()
            }
            (None, Some(time)) => {
                format!(
                    "with what was erased or taken away until {} applied again. The copies of the ledger that it was given end there.",
                    backup::when(time)
                )
            }
            (None, None) => "with all that was erased or taken away since applied again.".to_owned(),
        };
        if let Some(time) = self.undo_deletions_after {
            text += &format!(
                " Deletions after {} are undone, which the trail records. Make a new backup, to keep what came back.",
                backup::when(time)
            );
        }
        (text, json!({ "ledger_loss": basis.loss, "ledger_time": basis.known_until }))
    }
}

/// Prints what else the operator has to know about the restore, and adds it to `fields`. `is_served` says that the
/// ledger has been applied.
pub async fn report(
    stores: &Stores,
    backup: Option<&Backup>,
    restored: &Restored,
    is_served: bool,
    fields: &mut Value,
) -> Result<()> {
    if let Some(backup) = backup {
        output::note("The search index is rebuilt in the background, and a search says so until then.");
        if backup.manifest.missing > 0 {
            output::note(&format!("warning: {}", backup::lacks(backup)));
        }
    }
    for Backup { manifest, place, .. } in &restored.held {
        let tenant = manifest.tenant_id.unwrap_or_default();
        let id = manifest.id;
        let place = one_line(&place.name);
        output::note(&format!(
            "The tenant {tenant} has a legal hold, so what was replaced is kept as the backup {id} in {place}."
        ));
    }
    let leaderless = if is_served { restore::leaderless_tenants(stores).await? } else { Vec::new() };
    for name in &leaderless {
        output::note(&format!(
            "warning: the tenant {name} has no active administrator; `custody member appoint` gives it one"
        ));
    }
    fields["removed_objects"] = restored.removed_objects.into();
    fields["held_backup_ids"] = json!(Vec::from_iter(restored.held.iter().map(|backup| backup.manifest.id)));
    fields["without_administrator"] = json!(leaderless);
    Ok(())
}

impl Restore {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        ensure!(
            !target.names_a_tenant(),
            "this replaces every tenant's data, so it takes no --tenant; `custody tenant restore` restores one"
        );
        let (stores, local) = self.how.access.open(target)?;
        let identities = self.how.unlock.read()?;
        let backup = match &self.place {
            Some(place) => {
                let mut all = self.how.backups(place, &stores, &identities).await?.into_iter();
                let found = all.find(|one| self.whole_fleet || one.manifest.tenant_id.is_none());
                Some(found.context("that is a backup of one tenant, which `custody tenant restore` restores")?)
            }
            None => None,
        };
        let options = self.how.options(&stores, &identities).await?;
        let plan = Plan::new(&stores, backup.as_ref(), &options).await?;
        self.how.consent.ask(&match &backup {
            Some(backup) => {
                format!("this replaces every tenant's data with that of {}", backup::when(backup.manifest.time))
            }
            None => "this treats the database as restored, which ends every open run".to_owned(),
        })?;

        let services = Vec::from_iter(local.iter().flat_map(LocalFleet::status).map(|one| one.process));
        let services = Vec::from_iter(services.into_iter().filter(|process| matches!(process, Process::Service(..))));
        match &local {
            Some(fleet) => {
                _ = futures::future::try_join_all(services.iter().map(|process| fleet.stop(*process))).await?
            }
            None => plan.require_stopped().await?,
        }
        let restored = plan.run().await;
        let (applied, mut fields) = self.how.applied(&plan.basis());
        let (restored, text) = match &local {
            Some(fleet) => {
                let _starting = spinner("Applying the ledger");
                // Start the services even if the restore failed, since a failure leaves either the old data or the new.
                let started = tokio::select! {
                    started = fleet.migrate_and_start(&services) => started,
                    refusal = until_refused(target), if restored.is_ok() => return Err(refusal),
                };
                if started.is_err() && restored.is_err() {
                    output::note("note: the services are stopped; `custody up` starts them");
                }
                let restored = restored?;
                started.context("the data is restored; `custody up` starts the services")?;
                until_open(target).await?;
                (restored, format!("Restored, {applied}"))
            }
            None => (
                restored?,
                format!("Loaded. Start the services. They serve nobody until the data is restored, {applied}"),
            ),
        };
        report(&stores, backup.as_ref(), &restored, local.is_some(), &mut fields).await?;
        output.result(&backup.as_ref().map_or(fields.clone(), |backup| backup::record(backup, fields)), &text)
    }
}

fn refusal(checks: &[Check]) -> Option<anyhow::Error> {
    let check = checks.iter().find(|check| check.name == "ledger" && check.status() == CheckStatus::Failed)?;
    Some(anyhow!("the data is loaded, but nobody is served, since {}; {}", check.finding, check.remedy))
}

/// Polls the services' checks, and returns once the journal refuses its ledger. Such a journal never becomes ready, so
/// waiting for it would be in vain.
async fn until_refused(target: &Target) -> anyhow::Error {
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        for service in target.operator().iter().flat_map(|operator| operator.diagnostics()) {
            if let Some(refusal) = service.run_checks().await.ok().and_then(|report| refusal(&report.checks)) {
                return refusal;
            }
        }
    }
}

/// Waits until every service has heard that the restore is over.
async fn until_open(target: &Target) -> Result<()> {
    for service in target.operator()?.diagnostics() {
        let mut peer_waits = 0;
        loop {
            let checks = service.run_checks().await?.checks;
            // A peer becomes ready a moment after the restore ends. One that stays away is waited for only five seconds or so.
            let awaits_peer =
                checks.iter().any(|check| check.name.starts_with("peers.") && check.status() == CheckStatus::Failed);
            peer_waits += usize::from(awaits_peer);
            if !checks.iter().any(|check| check.name == "restore") && (!awaits_peer || peer_waits > 50) {
                break;
            }
            refusal(&checks).map_or(Ok(()), Err)?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}
