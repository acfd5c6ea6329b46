//! Registering, refreshing, listing and deleting sources.

use chrono::Utc;
use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{ids, limits::over_quota},
    peers::journal::{Allowed, Permit, Sources, Write},
    record::{
        audit::{Action, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{Source, lock_sources, not_found};
use crate::{
    Broker, binding,
    egress::address::{self, CheckedUrl},
};

pub async fn register(broker: &Broker, principal: &Principal, request: pb::RegisterSourceRequest) -> Result<Source> {
    let given = request.source.unwrap_or_default();
    let document_url = address::url("source.document_url", &given.document_url)?;
    let server_url =
        (!given.server_url.is_empty()).then(|| address::url("source.server_url", &given.server_url)).transpose()?;
    if server_url.as_ref().is_some_and(|url| url.query().is_some() || url.fragment().is_some()) {
        return Err(Error::invalid("source.server_url", "must have no query and no fragment"));
    }
    let binding_id = ids::parse_optional("source.binding_id", &given.binding_id)?;
    let attempt = Attempt::new("RegisterSource", &request.request_id, &given)?;

    let permit = broker.journal.to_write_sources(principal).await?;
    // A repeat, or a source that would be refused, is answered before its document is fetched.
    let mut tx = permit.read().await?;
    if let Some(made) = attempt.earlier(&mut tx, permit.member).await? {
        return Source::get(&mut tx, made.first_id()?).await;
    }
    admit(broker, &mut tx, binding_id).await?;
    drop(tx);

    let id = Uuid::new_v4();
    let now = Utc::now();
    let draft = Source {
        id,
        document_url: document_url.to_string(),
        server_url: server_url.as_ref().map(|url| url.to_string()),
        binding_id,
        document_digest: Vec::new(),
        create_time: now,
        refresh_time: now,
    };
    let catalog = draft.load(broker).await?;
    let register = async |tx: &mut Tx| {
        admit(broker, tx, binding_id).await?;
        insert(tx, id, &document_url, server_url.as_ref(), binding_id, &catalog.document.digest()[..]).await?;
        Ok(Done::with(permit.event(tx, Action::SourceRegister, Resource::Source(id))).made(Made::id(id)))
    };
    let read = async |tx: &mut Tx, made: Made| Source::get(tx, made.first_id()?).await;
    let source = permit.begin().await?.once_then(attempt, register, read).await?;
    // The catalog's operation ids are derived from `id`. A repeated request returns the source that the first attempt
    // made, which has another id, so the catalog is not cached for it.
    if source.id == id {
        broker.documents.keep(&source, catalog).await;
    }
    Ok(source)
}

async fn insert(
    tx: &mut Tx,
    id: Uuid,
    document_url: &CheckedUrl,
    server_url: Option<&CheckedUrl>,
    binding_id: Option<Uuid>,
    digest: &[u8],
) -> Result<()> {
    sql::query!(
        "INSERT INTO credential_broker.sources (id, document_url, server_url, binding_id, document_digest)
         VALUES ($1, $2, $3, $4, $5)",
        id,
        document_url.as_str(),
        server_url.map(|url| url.as_str()),
        binding_id,
        digest
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Checks that a new source's binding has `serves_sources` set, and that the tenant's quota allows one more source.
async fn admit(broker: &Broker, tx: &mut Tx, binding: Option<Uuid>) -> Result<()> {
    lock_sources(tx).await?;
    if let Some(id) = binding {
        binding::for_sources(tx, id).await?;
    }
    let count = sql::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM credential_broker.sources WHERE tenant_id = $1"#,
        tx.tenant()
    );
    let most = broker.settings.quota.tenant_sources;
    if count.fetch_one(&mut **tx).await? as u64 >= most {
        return Err(over_quota("the tenant", most, "sources", "delete one", "tenant_sources"));
    }
    Ok(())
}

pub async fn refresh(broker: &Broker, principal: &Principal, id: Uuid) -> Result<Source> {
    let permit = broker.journal.to_write_sources(principal).await?;
    let source = Source::get(&mut *permit.read().await?, id).await?;
    let catalog = source.load(broker).await?;

    let mut tx = permit.begin().await?;
    let digest = catalog.document.digest();
    let source = sql::query_as!(
        Source,
        "UPDATE credential_broker.sources SET document_digest = $3, refresh_time = clock_timestamp()
         WHERE tenant_id = $1 AND id = $2
         RETURNING id, document_url, server_url, binding_id, document_digest, create_time, refresh_time",
        permit.tenant,
        id,
        &digest[..],
    );
    let source = source.fetch_optional(&mut **tx).await?.ok_or_else(not_found)?;
    permit.event(&tx, Action::SourceRefresh, Resource::Source(id)).record(&mut tx).await?;
    tx.commit().await?;
    broker.documents.keep(&source, catalog).await;
    Ok(source)
}

pub async fn list(
    broker: &Broker,
    permit: &Allowed,
    request: pb::ListSourcesRequest,
) -> Result<pb::ListSourcesResponse> {
    let pager = Pager::new(&broker.limits, &request, &format!("sources {}", permit.member))?;
    let rows = sql::query_as!(
        Source,
        "SELECT id, document_url, server_url, binding_id, document_digest, create_time, refresh_time
         FROM credential_broker.sources WHERE tenant_id = $1 AND (create_time, id) < ($2, $3)
         ORDER BY create_time DESC, id DESC LIMIT $4",
        permit.tenant,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **permit.read().await?).await?;
    let (sources, next_page_token) = pager.page_of(rows, |row| Cursor::at_time(row.create_time, row.id));
    Ok(pb::ListSourcesResponse { sources, next_page_token })
}

pub async fn delete(permit: &Permit<Sources, Write>, id: Uuid, attempt: Attempt) -> Result<()> {
    let delete = async |tx: &mut Tx| {
        lock_sources(tx).await?;
        let deleted =
            sql::query!("DELETE FROM credential_broker.sources WHERE tenant_id = $1 AND id = $2", permit.tenant, id);
        if deleted.execute(&mut **tx).await?.rows_affected() == 0 {
            return Err(not_found());
        }
        Act::new(Kind::SourceRemoval, id).record(tx).await?;
        Ok(Done::with(permit.event(tx, Action::SourceDelete, Resource::Source(id))))
    };
    permit.begin().await?.once(attempt, delete).await.map(drop)
}
