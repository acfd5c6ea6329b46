//! What a member keeps for themselves. Every statement here names the caller, and none records an event.

use chrono::{Datelike, NaiveDate};
use custody_proto::journal::v1::{self as pb, own_data_service_server::OwnDataService};
use custody_redact::{Policy, Redacted};
use custody_runtime::{
    Error, Reply, Result,
    audit::Action,
    caller::Caller,
    ledger::Kind,
    limits::{Limits, not_negative},
    paging::{Cursor, Pager},
    store::requests::{Attempt, Made},
    text,
};
use tonic::{Request, Response};

use crate::{
    Journal,
    access::{self, Act, MemberPermit},
    restore,
};

const KEY_BYTES: usize = 128;

#[tonic::async_trait]
impl OwnDataService for Journal {
    async fn set_preference(&self, request: Request<pb::SetPreferenceRequest>) -> Reply<pb::SetPreferenceResponse> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        // Two keys that were redacted alike would be one.
        let is_plain = text::name(&self.limits, &Policy::default(), "key", &request.key)?.findings().is_empty();
        if request.key.len() > KEY_BYTES || !is_plain {
            return Err(Error::invalid("key", "must be at most 128 bytes, and hold no secret").into());
        }
        let rules = self.rules(&caller.tenant).await?;
        let value = request
            .value
            .map(|value| text::body(&rules.authored, "value", &value, "preference_bytes", self.limits.preference_bytes))
            .transpose()?;
        request.value = value.as_ref().map(|value| value.as_str().to_owned());
        let attempt = Attempt::new("SetPreference", &request.request_id, &request)?;
        set(access::act_on_self(self, &caller, Action::MemberAct).await?, &self.limits, attempt, &request.key, value)
            .await?;
        Ok(Response::new(pb::SetPreferenceResponse {}))
    }

    async fn list_preferences(
        &self,
        request: Request<pb::ListPreferencesRequest>,
    ) -> Reply<pb::ListPreferencesResponse> {
        let (permit, request) = (access::act(self, &Caller::of(&request)?).await?, request.into_inner());
        let pager = Pager::new(
            &self.limits,
            &format!("preferences {}", permit.member),
            request.page_size,
            &request.page_token,
        )?;
        let (preferences, next_page_token) = preferences(permit, &self.limits, &pager).await?;
        Ok(Response::new(pb::ListPreferencesResponse { preferences, next_page_token }))
    }

    async fn report_compression(
        &self,
        request: Request<pb::ReportCompressionRequest>,
    ) -> Reply<pb::ReportCompressionResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let tokens = [
            not_negative("tokens_before", request.tokens_before)?,
            not_negative("tokens_after", request.tokens_after)?,
        ];
        let attempt = Attempt::new("ReportCompression", &request.request_id, &request)?;
        report(access::act_on_self(self, &caller, Action::MemberAct).await?, attempt, tokens).await?;
        Ok(Response::new(pb::ReportCompressionResponse {}))
    }

    async fn list_compression_days(
        &self,
        request: Request<pb::ListCompressionDaysRequest>,
    ) -> Reply<pb::ListCompressionDaysResponse> {
        let (permit, request) = (access::act(self, &Caller::of(&request)?).await?, request.into_inner());
        let pager = Pager::new(
            &self.limits,
            &format!("compressions {}", permit.member),
            request.page_size,
            &request.page_token,
        )?;
        let (days, next_page_token) = days(permit, &pager).await?;
        Ok(Response::new(pb::ListCompressionDaysResponse { days, next_page_token }))
    }
}

async fn set(
    MemberPermit { mut tx, member, .. }: MemberPermit<Act>,
    limits: &Limits,
    attempt: Attempt,
    key: &str,
    value: Option<Redacted>,
) -> Result<()> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(());
    }
    let tenant = tx.tenant().0;
    tx.take_turn(member.0).await?;
    let removed = sqlx::query!(
        "DELETE FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND key = $3",
        tenant,
        member.0,
        key
    );
    let is_new = removed.execute(&mut *tx).await?.rows_affected() == 0;
    if value.is_none() && !is_new {
        restore::named_deletion(Kind::PreferenceDeletion, member.0, key).record(&mut tx).await?;
    }
    if let Some(value) = value {
        let others = sqlx::query_scalar!(
            r#"WITH made AS (INSERT INTO journal.preferences (member_id, key, value, rules_version) VALUES ($2, $3, $4, $5))
               SELECT count(*) AS "count!" FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND $6"#,
            tenant,
            member.0,
            key,
            value.as_str().as_bytes(),
            value.rules_version(),
            is_new,
        );
        let most = limits.member_preferences;
        if others.fetch_one(&mut *tx).await? as usize >= most {
            let message = format!("the member has {most} preferences; remove some, or raise limits.member_preferences");
            return Err(custody_runtime::limits::full(message, most).with("limit", "limits.member_preferences"));
        }
    }
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await
}

async fn preferences(
    MemberPermit { mut tx, member, .. }: MemberPermit<Act>,
    limits: &Limits,
    pager: &Pager,
) -> Result<(Vec<pb::Preference>, String)> {
    // It reads one row past the page's bytes, and no more.
    let rows = sqlx::query!(
        r#"SELECT key AS "key!", value AS "value!" FROM (
               SELECT key, value, sum(octet_length(value)) OVER (ORDER BY key) - octet_length(value) AS before
               FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND key > $3 ORDER BY key LIMIT $4
           ) sized WHERE before <= $5::bigint"#,
        tx.tenant().0,
        member.0,
        pager.after_key(),
        pager.fetch(),
        (limits.page_bytes + 2 * limits.preference_bytes) as i64,
    );
    let rows = rows.fetch_all(&mut *tx).await?.into_iter();
    let rows = rows
        .map(|row| Ok((Cursor::at_key(&row.key), pb::Preference { key: row.key, value: text::stored(row.value)? })));
    Ok(pager.page(rows.collect::<Result<Vec<_>>>()?))
}

async fn report(
    MemberPermit { mut tx, member, .. }: MemberPermit<Act>,
    attempt: Attempt,
    [before, after]: [i64; 2],
) -> Result<()> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(());
    }
    sqlx::query!(
        "INSERT INTO journal.compressions AS c (member_id, count, tokens_before, tokens_after) VALUES ($1, 1, $2, $3)
         ON CONFLICT (tenant_id, member_id, day) DO UPDATE
         SET count = c.count + 1, tokens_before = c.tokens_before + $2, tokens_after = c.tokens_after + $3",
        member.0,
        before,
        after,
    )
    .execute(&mut *tx)
    .await?;
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await
}

async fn days(
    MemberPermit { mut tx, member, .. }: MemberPermit<Act>,
    pager: &Pager,
) -> Result<(Vec<pb::CompressionDay>, String)> {
    let before =
        pager.after_number().and_then(|number| NaiveDate::from_num_days_from_ce_opt(number.clamp(1, 3_000_000) as i32));
    let rows = sqlx::query!(
        "SELECT day, count, tokens_before, tokens_after FROM journal.compressions
         WHERE tenant_id = $1 AND member_id = $2 AND day < coalesce($3, 'infinity'::date) ORDER BY day DESC LIMIT $4",
        tx.tenant().0,
        member.0,
        before,
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut *tx).await?.into_iter().map(|row| {
        let (day, tokens_before, tokens_after) = (row.day.to_string(), row.tokens_before, row.tokens_after);
        let sums = pb::CompressionDay { day, compression_count: row.count, tokens_before, tokens_after };
        (Cursor::at_number(row.day.num_days_from_ce().into()), sums)
    })))
}
