//! Registering, refreshing, listing and deleting sources.

use std::sync::Arc;

use chrono::Utc;
use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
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

use super::{Source, catalog::Catalog, lock_sources, not_found};
use crate::{Broker, binding, egress::address};

pub async fn register(broker: &Broker, principal: &Principal, request: pb::RegisterSourceRequest) -> Result<Source> {
    let given = request.source.unwrap_or_default();
    let is_mcp = !given.mcp_url.is_empty();
    if is_mcp && !(given.document_url.is_empty() && given.server_url.is_empty()) {
        return Err(Error::invalid("source.mcp_url", "must come without document_url and server_url"));
    }
    let document_url = match is_mcp {
        true => address::url("source.mcp_url", &given.mcp_url)?,
        false => address::url("source.document_url", &given.document_url)?,
    };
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
        tenant_id: permit.tenant.0,
        id,
        is_mcp,
        document_url: document_url.to_string(),
        server_url: server_url.as_ref().map(|url| url.to_string()),
        binding_id,
        document_digest: Vec::new(),
        create_time: now,
        refresh_time: now,
    };
    let fetched = match fetch(broker, &permit, &draft).await {
        Err(error) if error.reason() == Reason::ConnectionNeeded => None,
        fetched => Some(fetched?),
    };
    let register = async |tx: &mut Tx| {
        admit(broker, tx, binding_id).await?;
        insert(tx, &draft, fetched.as_ref()).await?;
        Ok(Done::with(permit.event(tx, Action::SourceRegister, Resource::Source(id))).made(Made::id(id)))
    };
    let read = async |tx: &mut Tx, made: Made| Source::get(tx, made.first_id()?).await;
    let source = permit.begin().await?.once_then(attempt, register, read).await?;
    // The catalog's operation ids are derived from `id`. A repeated request returns the source that the first attempt
    // made, which has another id, so the catalog is not cached for it.
    if let Some(fetched) = fetched.filter(|_| source.id == id) {
        fetched.keep(broker, &source).await;
    }
    Ok(source)
}

/// A source's document, or an MCP server's tools.
struct Fetched {
    catalog: Arc<Catalog>,
    tools: Option<Vec<u8>>,
}

impl Fetched {
    /// Caches a document. An MCP server's catalog is quick to make from the database, and is left to its first use.
    async fn keep(self, broker: &Broker, source: &Source) {
        if self.tools.is_none() {
            broker.documents.keep(source, self.catalog).await;
        }
    }
}

async fn fetch(broker: &Broker, permit: &Allowed, source: &Source) -> Result<Fetched> {
    let Some(server) = source.mcp_server()? else {
        return Ok(Fetched { catalog: source.load(broker).await?, tools: None });
    };
    let (tools, catalog) = source.list_tools(broker, permit, server).await?;
    Ok(Fetched { catalog, tools: Some(tools) })
}

async fn insert(tx: &mut Tx, source: &Source, fetched: Option<&Fetched>) -> Result<()> {
    sql::query!(
        "INSERT INTO credential_broker.sources (id, is_mcp, document_url, server_url, binding_id, document_digest, tools)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
        source.id,
        source.is_mcp,
        source.document_url,
        source.server_url,
        source.binding_id,
        fetched.map(|fetched| fetched.catalog.document.digest().to_vec()).unwrap_or_default(),
        fetched.and_then(|fetched| fetched.tools.as_deref()),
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
    let fetched = fetch(broker, &permit, &source).await?;

    let mut tx = permit.begin().await?;
    let digest = fetched.catalog.document.digest();
    let source = sql::query_as!(
        Source,
        "UPDATE credential_broker.sources SET document_digest = $3, tools = $4, refresh_time = clock_timestamp()
         WHERE tenant_id = $1 AND id = $2
         RETURNING tenant_id, id, is_mcp, document_url, server_url, binding_id, document_digest, create_time, refresh_time",
        permit.tenant,
        id,
        &digest[..],
        fetched.tools.as_deref(),
    );
    let source = source.fetch_optional(&mut **tx).await?.ok_or_else(not_found)?;
    permit.event(&tx, Action::SourceRefresh, Resource::Source(id)).record(&mut tx).await?;
    tx.commit().await?;
    fetched.keep(broker, &source).await;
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
        "SELECT tenant_id, id, is_mcp, document_url, server_url, binding_id, document_digest, create_time, refresh_time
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
