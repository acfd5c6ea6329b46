//! Tenants, and the directory that turns a tenant's name into its id.

mod grpc;

use std::{collections::HashMap, sync::RwLock};

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Workload,
    ids::TenantId,
    names::{Subject, TenantName},
    paging::{Cursor, Pager},
    store::{
        Db, Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

/// Within an epoch a name never moves to another tenant, so what is found once is kept.
pub struct Directory {
    db: Db,
    known: RwLock<HashMap<TenantName, (i64, TenantId)>>,
}

impl Directory {
    pub fn new(db: Db) -> Self {
        Self { db, known: RwLock::default() }
    }

    pub async fn id(&self, name: &TenantName) -> Result<TenantId> {
        custody_runtime::epoch::refuse_if_restoring()?;
        let epoch = custody_runtime::epoch::number();
        if let Some((_, id)) =
            self.known.read().ok().and_then(|known| known.get(name).copied()).filter(|(then, _)| *then == epoch)
        {
            return Ok(id);
        }
        let found = sqlx::query_scalar!("SELECT id FROM journal.tenants WHERE name = $1", name.as_str());
        let id = found.fetch_optional(self.db.without_tenant()).await?.map(TenantId).ok_or_else(|| {
            Error::new(Reason::TenantNotFound, "no tenant has this name; check it, or have an operator create it")
        })?;
        if let Ok(mut known) = self.known.write() {
            known.insert(name.clone(), (epoch, id));
        }
        Ok(id)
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
