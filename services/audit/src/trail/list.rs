//! Lists the events that match a filter.

use chrono::{DateTime, Utc};
use custody_proto::audit::v1 as pb;
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::ids::parse_optional,
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Row, time};

#[derive(Debug)]
pub struct Filter {
    actor: Option<Uuid>,
    resource: Option<Uuid>,
    action: Option<i32>,
    outcome: Option<i32>,
    start: Option<DateTime<Utc>>,
    end: Option<DateTime<Utc>>,
}

impl Filter {
    pub fn of(request: &pb::ListEventsRequest) -> Result<Self> {
        Ok(Self {
            actor: parse_optional("actor_id", &request.actor_id)?,
            resource: parse_optional("resource_id", &request.resource_id)?,
            action: Some(request.action).filter(|action| *action != 0),
            outcome: Some(request.outcome).filter(|outcome| *outcome != 0),
            start: time("start_time", request.start_time)?,
            end: time("end_time", request.end_time)?,
        })
    }
}

pub async fn list(tx: &mut Tx, filter: &Filter, pager: &Pager) -> Result<Page<pb::Event>> {
    // Which index suits the query depends on which filters are set.
    sql::query!("SET LOCAL plan_cache_mode = force_custom_plan").execute(&mut **tx).await?;
    let rows = sql::query_as!(
        Row,
        "SELECT * FROM audit.events
         WHERE tenant_id = $1 AND (occur_time, id) < ($2, $3)
           AND ($4::uuid IS NULL OR actor_id = $4) AND ($5::uuid IS NULL OR resource_id = $5)
           AND ($6::integer IS NULL OR action = $6) AND ($7::integer IS NULL OR outcome = $7)
           AND ($8::timestamptz IS NULL OR occur_time >= $8) AND ($9::timestamptz IS NULL OR occur_time < $9)
         ORDER BY occur_time DESC, id DESC LIMIT $10",
        tx.tenant(),
        pager.before_time()?,
        pager.after_id(),
        filter.actor,
        filter.resource,
        filter.action,
        filter.outcome,
        filter.start,
        filter.end,
        pager.fetch(),
    )
    .fetch_all(&mut **tx)
    .await?;
    Ok(pager.page_of(rows, |row| Cursor::at_time(row.occur_time, row.id)))
}
