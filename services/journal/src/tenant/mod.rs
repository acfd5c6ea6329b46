//! Tenants, and the directory that turns a tenant's name into its id.

mod grpc;

use std::{collections::HashMap, sync::RwLock, time::Instant};

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Workload,
    epoch,
    ids::TenantId,
    names::{Subject, TenantName},
    paging::{Cursor, Pager},
    store::{
        Db, TENANT_LEASE, Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

/// A name is looked up again after `TENANT_LEASE`, so whoever fences a tenant knows when every replica has noticed.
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

    /// Fails unless the tenant is being served.
    pub async fn id(&self, name: &TenantName) -> Result<TenantId> {
        Ok(self.find(name).await?.id)
    }

    /// Whether its search index is being rebuilt.
    pub async fn is_rebuilding(&self, name: &TenantName) -> Result<bool> {
        Ok(self.find(name).await?.is_rebuilding)
    }

    /// After this replica has changed the tenant's row.
    pub fn forget(&self, name: &TenantName) {
        if let Ok(mut known) = self.known.write() {
            known.remove(name);
        }
    }

    async fn find(&self, name: &TenantName) -> Result<Known> {
        epoch::refuse_if_restoring()?;
        let (epoch, since) = (epoch::number(), Instant::now());
        let earlier = self.known.read().ok().and_then(|known| known.get(name).copied());
        if let Some(known) = earlier.filter(|known| known.epoch == epoch && since < known.since + TENANT_LEASE) {
            return Ok(known);
        }
        let found = sqlx::query!(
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
}

struct Row {
    id: Uuid,
    name: String,
    create_time: DateTime<Utc>,
    secrets_waived: bool,
}

impl From<Row> for pb::Tenant {
    fn from(row: Row) -> Self {
        Self {
            id: row.id.to_string(),
            name: row.name,
            create_time: Some(timestamp(row.create_time)),
            secrets_waived: row.secrets_waived,
        }
    }
}

async fn create(
    db: &Db,
    operator: &Workload,
    attempt: Attempt,
    name: &TenantName,
    administrator: &Subject,
) -> Result<pb::Tenant> {
    let mut tx = db.begin(TenantId::INSTALLATION).await?;
    if let Some(made) = attempt.earlier(&mut tx, operator.id).await? {
        let row = sqlx::query_as!(
            Row,
            "SELECT id, name, create_time, secrets_waived FROM journal.tenants WHERE id = $1",
            made.first_id()?
        );
        return Ok(row.fetch_one(&mut *tx).await?.into());
    }
    let row = sqlx::query_as!(
        Row,
        "INSERT INTO journal.tenants (id, name) VALUES (gen_random_uuid(), $1)
         ON CONFLICT (name) DO NOTHING RETURNING id, name, create_time, secrets_waived",
        name.as_str()
    )
    .fetch_optional(&mut *tx)
    .await?
    .ok_or_else(|| Error::new(Reason::TenantExists, "a tenant already has this name; use it, or choose another"))?;
    attempt.record(&mut tx, operator.id, Made::id(row.id)).await?;

    tx.enter(TenantId(row.id)).await?;
    Event::new(&tx, Actor::Operator(operator), Action::TenantCreate, Resource::Tenant).record(&mut tx).await?;
    crate::member::administrators::appoint(&mut tx, operator, administrator).await?;
    tx.commit().await?;
    Ok(row.into())
}

async fn list(db: &Db, operator: &Workload, pager: &Pager) -> Result<(Vec<pb::Tenant>, String)> {
    let allowed: Option<Vec<_>> =
        operator.tenants.as_ref().map(|names| names.iter().map(|name| name.as_str().to_owned()).collect());
    let rows = sqlx::query_as!(
        Row,
        "SELECT id, name, create_time, secrets_waived FROM journal.tenants
         WHERE name > $1 AND NOT erased AND ($2::text[] IS NULL OR name = ANY ($2)) ORDER BY name LIMIT $3",
        pager.after_key(),
        allowed.as_deref(),
        pager.fetch(),
    )
    .fetch_all(db.without_tenant())
    .await?;
    Ok(pager.page(rows.into_iter().map(|row| (Cursor::at_key(&row.name), row.into()))))
}
