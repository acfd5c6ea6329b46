//! A restore would destroy what a legal hold has come to cover since the backup. So each tenant with a hold is backed up first.

use anyhow::{Context, Result};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{
    Stores,
    backup::{self, Backup, Place, Recipient, Request},
    ledger::Named,
};

const REMEDY: &str = "a legal hold covers data that this would replace, and no copy of it can be kept; give --keep-held-in another \
                      place, or --discard-held, which the trail records";

/// Where the copies go.
#[derive(Default)]
pub enum Held {
    /// Beside the backup that is restored.
    #[default]
    WithTheBackup,
    In(Box<Place>),
    Discarded,
}

/// The tenants that have a hold, of one or of all.
async fn tenants(database: &mut PgConnection, only: Option<Uuid>) -> Result<Vec<Uuid>> {
    let has_table = sqlx::query_scalar::<_, bool>("SELECT to_regclass('journal.holds') IS NOT NULL");
    if !has_table.fetch_one(&mut *database).await? {
        return Ok(Vec::new());
    }
    let held =
        sqlx::query_scalar("SELECT DISTINCT tenant_id FROM journal.holds WHERE tenant_id = coalesce($1, tenant_id)");
    Ok(held.bind(only).fetch_all(database).await?)
}

impl Held {
    /// They are encrypted as the backup is.
    fn destination<'a>(&'a self, restored: &'a Backup) -> Result<Option<(&'a Place, Vec<Recipient>)>> {
        let recipients: Result<Vec<_>, &str> = restored.manifest.recipients.iter().map(|name| name.parse()).collect();
        let recipients = recipients.ok().context("a key in the backup's manifest is damaged")?;
        Ok(match self {
            Self::WithTheBackup => Some((&restored.place, recipients)),
            Self::In(place) => Some((place, recipients)),
            Self::Discarded => None,
        })
    }

    /// Fails, before anything is stopped, if the place will not take them.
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
        Named::by(database).await?.id.context("the fleet has not run this release yet").context(REMEDY)?;
        backup::fitting_backups(stores, database, place, &recipients).await.map(drop).context(REMEDY)
    }

    /// `database` has the backups' turn, and nobody writes. Returns the copies, or `None` if there is held data and it is discarded.
    pub(crate) async fn keep(
        &self,
        stores: &Stores,
        database: &mut PgConnection,
        restored: &Backup,
        only: Option<Uuid>,
    ) -> Result<Option<Vec<Backup>>> {
        let (held, mut copies) = (tenants(database, only).await?, Vec::new());
        let Some((place, recipients)) = self.destination(restored)? else {
            return Ok(held.is_empty().then_some(copies));
        };
        let request = Request { place, tenant: None, recipients: &recipients, keep: None };
        for tenant in held {
            copies.push(backup::write(stores, database, &request, Some(tenant), true).await.context(REMEDY)?.backup);
        }
        Ok(Some(copies))
    }
}
