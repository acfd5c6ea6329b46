//! The directory, which turns a tenant's name into its id and begins transactions in it.

use std::{collections::HashMap, sync::RwLock, time::Instant};

use custody_runtime::{
    Error, Reason, Result,
    input::{ids::TenantId, names::TenantName},
    store::{Db, TENANT_LEASE, Tx, epoch, sql},
};

/// Caches each tenant's id by name. An entry expires after `TENANT_LEASE`, so whoever fences a tenant knows when every
/// replica has noticed.
pub struct Directory {
    db: Db,
    known: RwLock<HashMap<TenantName, Known>>,
}

#[derive(Clone, Copy)]
struct Known {
    id: TenantId,
    is_rebuilding: bool,
    epoch: i64,
    since: Instant,
}

impl Directory {
    pub fn new(db: Db) -> Self {
        Self { db, known: RwLock::default() }
    }

    /// Returns the tenant's id. Fails unless this fleet is serving the tenant.
    pub async fn id(&self, name: &TenantName) -> Result<TenantId> {
        Ok(self.find(name).await?.id)
    }

    /// Returns whether the tenant's search index is being rebuilt.
    pub async fn is_rebuilding(&self, name: &TenantName) -> Result<bool> {
        Ok(self.find(name).await?.is_rebuilding)
    }

    /// Drops the tenant from the cache. Call it after this replica has changed the tenant's row.
    pub fn forget(&self, name: &TenantName) {
        if let Ok(mut known) = self.known.write() {
            known.remove(name);
        }
    }

    async fn find(&self, name: &TenantName) -> Result<Known> {
        epoch::refuse_if_restoring()?;
        let epoch = epoch::number();
        let since = Instant::now();
        let earlier = self.known.read().ok().and_then(|known| known.get(name).copied());
        if let Some(known) = earlier.filter(|known| known.epoch == epoch && since < known.since + TENANT_LEASE) {
            return Ok(known);
        }
        let found = sql::query!(
            r#"SELECT id, state, rebuilding, journal.is_admitted(id) AS "is_admitted!" FROM journal.tenants WHERE name = $1"#,
            name.as_str()
        );
        let found = found.fetch_optional(self.db.without_tenant()).await?.ok_or_else(|| {
            Error::new(Reason::TenantNotFound, "no tenant has this name; check it, or have an operator create it")
        })?;
        if found.state == "moved" {
            return Err(Error::new(Reason::TenantMoved, "this tenant has moved to another fleet; call that one"));
        }
        if found.state == "vacated" {
            let remedy = "this tenant came back to the fleet after the backup that was restored; have an operator restore the tenant";
            return Err(Error::new(Reason::TenantNotFound, remedy));
        }
        if found.state != "open" || !found.is_admitted {
            return Err(Error::fenced());
        }
        let found = Known { id: TenantId(found.id), is_rebuilding: found.rebuilding, epoch, since };
        if let Ok(mut known) = self.known.write() {
            known.insert(name.clone(), found);
        }
        Ok(found)
    }

    pub async fn begin(&self, name: &TenantName) -> Result<Tx> {
        self.db.begin(self.id(name).await?).await
    }

    /// Begins a transaction for a hot path. See [`Db::begin_by_index`].
    pub async fn begin_by_index(&self, tenant: &TenantName) -> Result<Tx> {
        self.db.begin_by_index(self.id(tenant).await?).await
    }
}
