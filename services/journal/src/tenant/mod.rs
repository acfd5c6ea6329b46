//! Tenants, and what belongs to a tenant as a whole: its members, its policies and its usage.

mod grpc;
pub mod member;
mod own_data;
pub mod passing;
mod public_search;
pub mod redaction;
mod usage;

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    call::{
        caller::Workload,
        paging::{Cursor, Page, Pager},
    },
    input::{
        ids::TenantId,
        names::{Subject, TenantName},
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Db, Tx,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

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
    let work = async |tx: &mut Tx| {
        let id = sql::query_scalar!(
            "INSERT INTO journal.tenants (id, name) VALUES (gen_random_uuid(), $1) ON CONFLICT (name) DO NOTHING RETURNING id",
            name.as_str()
        );
        let taken = || Error::new(Reason::TenantExists, "a tenant already has this name; use it, or choose another");
        let id = id.fetch_optional(&mut **tx).await?.ok_or_else(taken)?;
        tx.enter(TenantId(id)).await?;
        Event::new(tx, Actor::Operator(operator), Action::TenantCreate, Resource::Tenant).record(tx).await?;
        member::administrators::appoint(tx, operator, administrator).await?;
        // The request is recorded under no tenant, since a repeat does not know the new tenant's id.
        tx.enter(TenantId::INSTALLATION).await?;
        Ok(Made::id(id).into())
    };
    let answer = async |tx: &mut Tx, made: Made| {
        let row = sql::query_as!(
            Row,
            "SELECT id, name, create_time, secrets_waived FROM journal.tenants WHERE id = $1",
            made.first_id()?
        );
        Ok(row.fetch_one(&mut **tx).await?.into())
    };
    attempt.once_then(db.begin(TenantId::INSTALLATION).await?, operator.id, work, answer).await
}

async fn list(db: &Db, operator: &Workload, pager: &Pager) -> Result<Page<pb::Tenant>> {
    let allowed: Option<Vec<_>> =
        operator.tenants.as_ref().map(|names| names.iter().map(|name| name.as_str().to_owned()).collect());
    let rows = sql::query_as!(
        Row,
        "SELECT id, name, create_time, secrets_waived FROM journal.tenants
         WHERE name > $1 AND NOT erased AND ($2::text[] IS NULL OR name = ANY ($2)) ORDER BY name LIMIT $3",
        pager.after_key(),
        allowed.as_deref(),
        pager.fetch(),
    )
    .fetch_all(db.without_tenant())
    .await?;
    Ok(pager.page_of(rows, |row| Cursor::at_key(&row.name)))
}
