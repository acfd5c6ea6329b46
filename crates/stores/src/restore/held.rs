//! A restore would destroy what a legal hold has come to cover since the backup. So each tenant with a hold is backed up first.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use custody_objects::ledger::Keys;
use custody_proto::{
    fleet::v1::{Act, ActKind, act::Detail},
    journal::v1::Hold,
    timestamp,
};
use prost::Message;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{
    Stores,
    backup::{self, Backup, Place, Recipient, Request},
    ledger::Named,
};

const REMEDY: &str = "a legal hold covers data that this would replace, and no copy of it can be kept; give --keep-held-in another \
                      place, or --discard-held, which the trail records";

/// Where the backups of the tenants that have a hold are written.
pub enum Held {
    /// Beside the backup that is restored.
    WithTheBackup,
    In(Box<Place>),
    Discarded,
}

/// Returns the holds that are in force, for one tenant or for all, each as the act that would place it.
pub(crate) async fn holds(database: &mut PgConnection, only: Option<Uuid>) -> Result<Vec<Act>> {
    let has_table = sqlx::query_scalar::<_, bool>("SELECT to_regclass('journal.holds') IS NOT NULL");
    if !has_table.fetch_one(&mut *database).await? {
        return Ok(Vec::new());
    }
    let rows = sqlx::query_as::<_, (Uuid, Uuid, Vec<u8>, String, DateTime<Utc>)>(
        "SELECT tenant_id, id, target, reference, create_time FROM journal.holds WHERE tenant_id = coalesce($1, tenant_id)",
    );
    let mut acts = Vec::new();
    for (tenant, id, target, reference, time) in rows.bind(only).fetch_all(database).await? {
        let id = id.to_string();
        let time = Some(timestamp(time));
        let target = Some(Message::decode(&target[..])?);
        let detail = Some(Detail::Hold(Hold { id: id.clone(), target, reference, create_time: time }));
        acts.push(Act {
            kind: ActKind::Hold.into(),
            tenant_id: tenant.to_string(),
            time,
            id,
            detail,
            ..Default::default()
        });
    }
    Ok(acts)
}

async fn tenants(database: &mut PgConnection, only: Option<Uuid>) -> Result<BTreeSet<Uuid>> {
    holds(database, only).await?.iter().map(|act| Ok(act.tenant_id.parse()?)).collect()
}

impl Held {
    /// Returns the place for the copies, and the keys to encrypt them to, which are those of the restored backup.
    fn destination<'a>(&'a self, restored: &'a Backup) -> Result<Option<(&'a Place, Vec<Recipient>)>> {
        let recipients: Result<Vec<_>, &str> = restored.manifest.recipients.iter().map(|name| name.parse()).collect();
        let recipients = recipients.ok().context("a key in the backup's manifest is damaged")?;
        Ok(match self {
            Self::WithTheBackup => Some((&restored.place, recipients)),
            Self::In(place) => Some((place, recipients)),
            Self::Discarded => None,
        })
    }

    /// Fails if the copies could not be written to their place. Call it before anything is stopped.
    pub(crate) async fn check(
        &self,
        stores: &Stores,
        database: &mut PgConnection,
        restored: &Backup,
        only: Option<Uuid>,
    ) -> Result<()> {
        let Some((place, recipients)) = self.destination(restored)? else { return Ok(()) };
        if tenants(database, only).await?.is_empty() {
            return Ok(());
        }
        let id = Named::by(database).await?.id.context("the fleet has not run this release yet").context(REMEDY)?;
        backup::fitting_backups(stores, database, Keys(id), place, &recipients).await.map(drop).context(REMEDY)
    }

    /// Backs up each tenant that has a hold. Returns the backups, or `None` if there is held data and it is to be
    /// discarded. `database` must hold the backup locks, and nothing may be writing to the data.
    pub(crate) async fn keep(
        &self,
        stores: &Stores,
        database: &mut PgConnection,
        restored: &Backup,
        only: Option<Uuid>,
    ) -> Result<Option<Vec<Backup>>> {
        let held = tenants(database, only).await?;
        let mut copies = Vec::new();
        let Some((place, recipients)) = self.destination(restored)? else {
            return Ok(held.is_empty().then_some(copies));
        };
        let request = Request { place, recipients: &recipients, keep: None };
        for tenant in held {
            copies.push(backup::write(stores, database, &request, Some(tenant), true).await.context(REMEDY)?.backup);
        }
        Ok(Some(copies))
    }
}
