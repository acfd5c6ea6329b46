//! Registering, refreshing, listing and deleting sources.

use chrono::Utc;
use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Result,
    audit::{Action, Resource},
    caller::Principal,
    ids,
    ledger::{Act, Kind},
    limits::over_quota,
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{Source, not_found, take_turn};
use crate::{Broker, access::Permit, binding, egress::address};

pub async fn register(broker: &Broker, principal: &Principal, request: pb::RegisterSourceRequest) -> Result<Source> {
    let given = request.source.unwrap_or_default();
    let document_url = address::url("source.document_url", &given.document_url)?.into();
    let server_url =
        (!given.server_url.is_empty()).then(|| address::url("source.server_url", &given.server_url)).transpose()?;
    if server_url.as_ref().is_some_and(|url| url.query().is_some() || url.fragment().is_some()) {
        return Err(Error::invalid("source.server_url", "must have no query and no fragment"));
    }
    let binding_id = ids::parse_optional("source.binding_id", &given.binding_id)?;
    let attempt = Attempt::new("RegisterSource", &request.request_id, &given)?;

    let permit = broker.journal.administer(principal).await?;
    if let Some(earlier) = admit(broker, &mut permit.begin(&broker.db).await?, permit, attempt, binding_id).await? {
        return Ok(earlier);
    }
    let (id, now, server_url) = (Uuid::new_v4(), Utc::now(), server_url.map(String::from));
    let draft = Source {
        id,
        document_url,
        server_url,
        binding_id,
        document_digest: Vec::new(),
        create_time: now,
        refresh_time: now,
    };
    let catalog = draft.load(broker).await?;

    let mut tx = broker.journal.administer(principal).await?.begin(&broker.db).await?;
    if let Some(earlier) = admit(broker, &mut tx, permit, attempt, binding_id).await? {
        return Ok(earlier);
    }
    let digest = catalog.document.digest();
    let source = sqlx::query_as!(
        Source,
        "INSERT INTO credential_broker.sources (id, document_url, server_url, binding_id, document_digest)
         VALUES ($1, $2, $3, $4, $5)
         RETURNING id, document_url, server_url, binding_id, document_digest, create_time, refresh_time",
        id,
        draft.document_url,
        draft.server_url,
        binding_id,
        &digest[..],
    );
    let source = source.fetch_one(&mut *tx).await?;
    permit.event(&tx, Action::SourceRegister, Resource::Source(id)).record(&mut tx).await?;
    attempt.record(&mut tx, permit.member.0, Made::id(id)).await?;
    tx.commit().await?;
    broker.documents.keep(&source, catalog).await;
    Ok(source)
}

/// Returns what the first call made, if this is a repeat.
async fn admit(
    broker: &Broker,
    tx: &mut Tx,
    permit: Permit,
    attempt: Attempt,
    binding: Option<Uuid>,
) -> Result<Option<Source>> {
    if let Some(made) = attempt.earlier(tx, permit.member.0).await? {
        return Source::get(tx, made.first_id()?).await.map(Some);
    }
    take_turn(tx).await?;
    if let Some(id) = binding {
        binding::for_sources(tx, id).await?;
    }
    let count = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM credential_broker.sources WHERE tenant_id = $1"#,
        permit.tenant.0
    );
    let most = broker.settings.quota.tenant_sources;
    if count.fetch_one(&mut **tx).await? as u64 >= most {
        return Err(over_quota("the tenant", most, "sources", "delete one", "tenant_sources"));
    }
    Ok(None)
}

pub async fn refresh(broker: &Broker, principal: &Principal, id: Uuid) -> Result<Source> {
    let permit = broker.journal.administer(principal).await?;
    let source = Source::get(&mut permit.begin(&broker.db).await?, id).await?;
    let catalog = source.load(broker).await?;

    let mut tx = broker.journal.administer(principal).await?.begin(&broker.db).await?;
    let digest = catalog.document.digest();
    let source = sqlx::query_as!(
        Source,
        "UPDATE credential_broker.sources SET document_digest = $3, refresh_time = clock_timestamp()
         WHERE tenant_id = $1 AND id = $2
         RETURNING id, document_url, server_url, binding_id, document_digest, create_time, refresh_time",
        permit.tenant.0,
        id,
        &digest[..],
    );
    let source = source.fetch_optional(&mut *tx).await?.ok_or_else(not_found)?;
    permit.event(&tx, Action::SourceRefresh, Resource::Source(id)).record(&mut tx).await?;
    tx.commit().await?;
    broker.documents.keep(&source, catalog).await;
    Ok(source)
}

pub async fn list(broker: &Broker, permit: Permit, request: pb::ListSourcesRequest) -> Result<pb::ListSourcesResponse> {
    let pager =
        Pager::new(&broker.limits, &format!("sources {}", permit.member), request.page_size, &request.page_token)?;
    let rows = sqlx::query_as!(
        Source,
        "SELECT id, document_url, server_url, binding_id, document_digest, create_time, refresh_time
         FROM credential_broker.sources WHERE tenant_id = $1 AND (create_time, id) < ($2, $3)
         ORDER BY create_time DESC, id DESC LIMIT $4",
        permit.tenant.0,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut *permit.begin(&broker.db).await?).await?;
    let (sources, next_page_token) =
        pager.page(rows.into_iter().map(|row| (Cursor::at_time(row.create_time, row.id), row.into_proto())));
    Ok(pb::ListSourcesResponse { sources, next_page_token })
}

pub async fn delete(broker: &Broker, permit: Permit, id: Uuid, attempt: Attempt) -> Result<()> {
    let mut tx = permit.begin(&broker.db).await?;
    if attempt.earlier(&mut tx, permit.member.0).await?.is_some() {
        return Ok(());
    }
    take_turn(&mut tx).await?;
    let deleted =
        sqlx::query!("DELETE FROM credential_broker.sources WHERE tenant_id = $1 AND id = $2", permit.tenant.0, id);
    if deleted.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(not_found());
    }
    Act::new(Kind::SourceRemoval, id).record(&mut tx).await?;
    permit.event(&tx, Action::SourceDelete, Resource::Source(id)).record(&mut tx).await?;
    attempt.record(&mut tx, permit.member.0, Made::default()).await?;
    tx.commit().await
}
