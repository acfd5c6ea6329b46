//! A member's own data: preferences and compression counts. Every query is limited to the caller, and none is audited.

use chrono::{Datelike, NaiveDate};
use custody_proto::journal::v1::{self as pb, own_data_service_server::OwnDataService};
use custody_runtime::{
    Error, Reply, Result,
    call::{
        caller::Caller,
        paging::{Cursor, Page, Pager},
    },
    input::{
        ids::MemberId,
        limits::{Limits, not_negative},
        redaction::{Authored, Redacted},
        text,
    },
    record::{audit::Action, ledger::Kind},
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};
use tonic::{Request, Response};

use crate::{
    Journal,
    access::{self, Permit, Read, member::Member},
    model::acts,
};

const KEY_BYTES: usize = 128;

#[tonic::async_trait]
impl OwnDataService for Journal {
    async fn set_preference(&self, request: Request<pb::SetPreferenceRequest>) -> Reply<pb::SetPreferenceResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let redactor = self.redactors.current(&caller.tenant).await?;
        // A key is checked but not redacted, since two keys could be redacted to the same text.
        text::name(&self.limits, &redactor.authored, "key", &request.key)?;
        let is_plain = custody_redact::redact(&request.key).findings().is_empty();
        if request.key.len() > KEY_BYTES || !is_plain {
            return Err(Error::invalid("key", "must be at most 128 bytes, and hold no secret").into());
        }

        let value = request
            .value
            .map(|value| {
                text::body(&redactor.authored, "value", &value, "preference_bytes", self.limits.preference_bytes)
            })
            .transpose()?;
        request.value = value.as_ref().map(|value| value.as_str().to_owned());
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write(&self.tenants, &caller, Action::MemberAct).await?;
        permit.once(attempt, async |tx, own| set(tx, own.member, &self.limits, &request.key, value).await).await?;
        Ok(Response::new(pb::SetPreferenceResponse {}))
    }

    async fn list_preferences(
        &self,
        request: Request<pb::ListPreferencesRequest>,
    ) -> Reply<pb::ListPreferencesResponse> {
        let permit = access::member::read(&self.tenants, &Caller::of(&request)?).await?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, &format!("preferences {}", permit.member))?;
        let (preferences, next_page_token) = preferences(permit, &self.limits, &pager).await?;
        Ok(Response::new(pb::ListPreferencesResponse { preferences, next_page_token }))
    }

    async fn report_compression(
        &self,
        request: Request<pb::ReportCompressionRequest>,
    ) -> Reply<pb::ReportCompressionResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let tokens = [
            not_negative("tokens_before", request.tokens_before)?,
            not_negative("tokens_after", request.tokens_after)?,
        ];
        let attempt = Attempt::of(&request)?;
        let permit = access::member::write(&self.tenants, &caller, Action::MemberAct).await?;
        permit.once(attempt, async |tx, own| report(tx, own.member, tokens).await).await?;
        Ok(Response::new(pb::ReportCompressionResponse {}))
    }

    async fn list_compression_days(
        &self,
        request: Request<pb::ListCompressionDaysRequest>,
    ) -> Reply<pb::ListCompressionDaysResponse> {
        let permit = access::member::read(&self.tenants, &Caller::of(&request)?).await?;
        let request = request.into_inner();
        let pager = Pager::new(&self.limits, &request, &format!("compressions {}", permit.member))?;
        let (days, next_page_token) = days(permit, &pager).await?;
        Ok(Response::new(pb::ListCompressionDaysResponse { days, next_page_token }))
    }
}

async fn set(
    tx: &mut Tx,
    member: MemberId,
    limits: &Limits,
    key: &str,
    value: Option<Redacted<Authored>>,
) -> Result<Done> {
    let tenant = tx.tenant().0;
    tx.lock(member.0).await?;
    let removed = sql::query!(
        "DELETE FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND key = $3",
        tenant,
        member,
        key
    );
    let is_new = removed.execute(&mut **tx).await?.rows_affected() == 0;
    if value.is_none() && !is_new {
        acts::named_deletion(Kind::PreferenceDeletion, member.0, key).record(tx).await?;
    }
    if let Some(value) = value {
        let others = sql::query_scalar!(
            r#"WITH made AS (INSERT INTO journal.preferences (member_id, key, value, rules_version) VALUES ($2, $3, $4, $5))
               SELECT count(*) AS "count!" FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND $6"#,
            tenant,
            member,
            key,
            value.as_str().as_bytes(),
            value.rules_version(),
            is_new,
        );
        let most = limits.member_preferences;
        if others.fetch_one(&mut **tx).await? as usize >= most {
            let message = format!("the member has {most} preferences; remove some, or raise limits.member_preferences");
            return Err(custody_runtime::input::limits::full(message, most).with("limit", "limits.member_preferences"));
        }
    }
    Ok(Done::default())
}

async fn preferences(mut permit: Permit<Member, Read>, limits: &Limits, pager: &Pager) -> Result<Page<pb::Preference>> {
    let (tx, &Member { member }) = permit.parts();
    // The query reads only enough values to fill the page's bytes and to show whether more follow.
    let rows = sql::query!(
        r#"SELECT key AS "key!", value AS "value!" FROM (
               SELECT key, value, sum(octet_length(value)) OVER (ORDER BY key) - octet_length(value) AS before
               FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND key > $3 ORDER BY key LIMIT $4
           ) sized WHERE before <= $5::bigint"#,
        tx.tenant(),
        member,
        pager.after_key(),
        pager.fetch(),
        (limits.page_bytes + 2 * limits.preference_bytes) as i64,
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    let rows = rows
        .map(|row| Ok((Cursor::at_key(&row.key), pb::Preference { key: row.key, value: text::stored(row.value)? })));
    Ok(pager.page(rows.collect::<Result<Vec<_>>>()?))
}

async fn report(tx: &mut Tx, member: MemberId, [before, after]: [i64; 2]) -> Result<Done> {
    sql::query!(
        "INSERT INTO journal.compressions AS c (member_id, count, tokens_before, tokens_after) VALUES ($1, 1, $2, $3)
         ON CONFLICT (tenant_id, member_id, day) DO UPDATE
         SET count = c.count + 1, tokens_before = c.tokens_before + $2, tokens_after = c.tokens_after + $3",
        member,
        before,
        after,
    )
    .execute(&mut **tx)
    .await?;
    Ok(Done::default())
}

async fn days(mut permit: Permit<Member, Read>, pager: &Pager) -> Result<Page<pb::CompressionDay>> {
    let (tx, &Member { member }) = permit.parts();
    let before =
        pager.after_number().and_then(|number| NaiveDate::from_num_days_from_ce_opt(number.clamp(1, 3_000_000) as i32));
    let rows = sql::query!(
        "SELECT day, count, tokens_before, tokens_after FROM journal.compressions
         WHERE tenant_id = $1 AND member_id = $2 AND day < coalesce($3, 'infinity'::date) ORDER BY day DESC LIMIT $4",
        tx.tenant(),
        member,
        before,
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let day = row.day.to_string();
        let tokens_before = row.tokens_before;
        let tokens_after = row.tokens_after;
        let sums = pb::CompressionDay { day, compression_count: row.count, tokens_before, tokens_after };
        (Cursor::at_number(row.day.num_days_from_ce().into()), sums)
    })))
}
