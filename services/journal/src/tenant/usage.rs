//! Lists each member's usage counts, which are updated as entries and steps commit. The list holds no ids.

use chrono::{Datelike, NaiveDate};
use custody_proto::journal::v1::{self as pb, usage_service_server::UsageService};
use custody_redact::Policy;
use custody_runtime::{
    Error, Reply, Result,
    call::{
        caller::Caller,
        paging::{Cursor, Page, Pager},
    },
    input::limits::within,
    record::audit::{Action, Actor, Event, Resource},
    store::{Db, sql},
};
use tonic::{Request, Response};

use crate::{
    Journal,
    access::{self, Permit, Read, member::UsageViewer},
};

#[tonic::async_trait]
impl UsageService for Journal {
    async fn list_usage(&self, request: Request<pb::ListUsageRequest>) -> Reply<pb::ListUsageResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let first = day("first_day", &request.first_day)?;
        let last = day("last_day", &request.last_day)?;
        let days = usize::try_from((last - first).num_days())
            .map_err(|_| Error::invalid("last_day", "must not be before first_day"))?;
        within("the range of days", days + 1, "usage_days", self.limits.usage_days)?;
        let pager = Pager::new(&self.limits, &request, &format!("usage {first} {last}"))?;
        let (usages, next_page_token) =
            list(access::member::view_usage(&self.tenants, &caller).await?, &self.db, [first, last], &pager).await?;
        Ok(Response::new(pb::ListUsageResponse { usages, next_page_token }))
    }
}

fn day(field: &str, text: &str) -> Result<NaiveDate> {
    let day = text.parse::<NaiveDate>().ok().filter(|day| (1970..=9999).contains(&day.year()));
    day.ok_or_else(|| Error::invalid(field, "must be a day such as 2025-03-04"))
}

/// Lists usage by member. The page token holds a row offset, since a member's id or name in it would identify a row.
async fn list(
    mut permit: Permit<UsageViewer, Read>,
    db: &Db,
    [first, last]: [NaiveDate; 2],
    pager: &Pager,
) -> Result<Page<pb::Usage>> {
    let (tx, &UsageViewer { member }) = permit.parts();
    let skipped = pager.after_number().unwrap_or_default().clamp(0, i32::MAX.into());
    let rows = sql::query!(
        r#"SELECT m.name AS "name!", u.days AS "days!", u.conversations AS "conversations!", u.inputs AS "inputs!",
                  u.answered AS "answered!", u.calls AS "calls!", u.input_tokens AS "input_tokens!", u.output_tokens AS "output_tokens!"
           FROM (SELECT id, CASE WHEN display_name = subject THEN '' ELSE display_name END AS name FROM journal.members
                 WHERE tenant_id = $1 ORDER BY 2, md5(id::text) OFFSET $4 LIMIT $5) m,
           LATERAL (SELECT count(DISTINCT day) FILTER (WHERE inputs > 0) AS days,
                           count(DISTINCT conversation_id) FILTER (WHERE inputs > 0) AS conversations,
                           coalesce(sum(inputs), 0)::bigint AS inputs, coalesce(sum(answered), 0)::bigint AS answered,
                           coalesce(sum(calls), 0)::bigint AS calls,
                           least(coalesce(sum(input_tokens), 0), 9e18)::bigint AS input_tokens,
                           least(coalesce(sum(output_tokens), 0), 9e18)::bigint AS output_tokens
                    FROM (SELECT day, conversation_id, max(inputs) AS inputs, max(answered) AS answered, max(model_calls) AS calls,
                                 max(input_tokens) AS input_tokens, max(output_tokens) AS output_tokens
                          FROM journal.usage WHERE tenant_id = $1 AND member_id = m.id AND day BETWEEN $2 AND $3
                          GROUP BY day, conversation_id) daily) u
           ORDER BY m.name, md5(m.id::text)"#,
        tx.tenant(),
        first,
        last,
        skipped,
        pager.fetch(),
    );
    // Every kind of personal data is redacted from display names, whatever the tenant's policy, so that the usage list
    // shows nobody's address.
    let impersonal = Policy::all_kinds();
    let rows = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| pb::Usage {
        display_name: impersonal.redact(&row.name).into_string(),
        active_day_count: row.days as i32,
        conversation_count: row.conversations,
        input_count: row.inputs,
        completion_ratio: row.answered as f64 / row.inputs.max(1) as f64,
        model_call_count: row.calls,
        input_tokens: row.input_tokens,
        output_tokens: row.output_tokens,
    });
    let (usages, token) = pager.page((skipped + 1..).map(Cursor::at_number).zip(rows));
    let event = Event::new(tx, Actor::Member(member), Action::UsageRead, Resource::Tenant).count(usages.len());
    permit.audit(db, event).await?;
    Ok((usages, token))
}
