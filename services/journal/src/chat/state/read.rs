//! Reading a space's records, and listing spaces.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, state_record::Value},
    timestamp,
};
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::{ids, limits::Limits, text},
    store::{column, sql},
};
use uuid::Uuid;

use super::space;
use crate::access::{Permit, Read, state::OwnState};

struct Row {
    key: Vec<u8>,
    version: i64,
    expire_time: Option<DateTime<Utc>>,
    /// `None` once the page is full.
    text: Option<Vec<u8>>,
    sealed: Option<Vec<String>>,
}

/// The keys from `first` up to `end`, which is excluded.
struct Range {
    first: Vec<u8>,
    end: Vec<u8>,
}

impl Range {
    fn of_prefix(prefix: &str) -> Self {
        // No UTF-8 has the byte 255.
        Self { first: prefix.into(), end: [prefix.as_bytes(), &[u8::MAX]].concat() }
    }

    fn after(self, key: Option<&[u8]>) -> Self {
        Self { first: key.map(|key| [key, &[0]].concat()).unwrap_or_default().max(self.first), ..self }
    }

    fn before(self, key: Option<&[u8]>) -> Self {
        Self { end: key.map_or(&self.end[..], |key| key.min(&self.end)).to_vec(), ..self }
    }
}

fn at(key: &str) -> Cursor {
    Cursor::at_path(Uuid::nil(), key.as_bytes())
}

pub async fn records(
    mut permit: Permit<OwnState, Read>,
    limits: &Limits,
    name: &str,
    request: &pb::ReadStateRequest,
    pager: &Pager,
) -> Result<pb::ReadStateResponse> {
    let (tx, own) = permit.parts();
    // The space is read before its records, so that the basis and the version are never newer than they are.
    let found = space::find(tx, own, name).await?;
    let response =
        pb::ReadStateResponse { version: found.version, basis: found.basis().to_string(), ..Default::default() };
    let Some(space) = found.id else { return Ok(response) };
    let [after, before] =
        [&request.after_key, &request.before_key].map(|key| Some(key.as_bytes()).filter(|key| !key.is_empty()));
    let range = Range::of_prefix(&request.key_prefix).after(after).before(before);
    let range = if request.backwards { range.before(pager.after_path()) } else { range.after(pager.after_path()) };

    // Just one of the three ways of choosing runs. A value's length is known without reading it, so only the values that
    // fit are read.
    let rows = sqlx::query_as_unchecked!(
        Row,
        "WITH current AS NOT MATERIALIZED (
             SELECT * FROM journal.state_records WHERE tenant_id = $1 AND space_id = $2 AND journal.is_current(expire_time)
         ), chosen AS (
             (SELECT * FROM current WHERE $6 = '{}' AND NOT $5 AND key >= $3 AND key < $4 ORDER BY key LIMIT (SELECT $7::bigint))
             UNION ALL (SELECT * FROM current WHERE $6 = '{}' AND $5 AND key >= $3 AND key < $4 ORDER BY key DESC LIMIT (SELECT $7))
             UNION ALL SELECT r.* FROM (SELECT DISTINCT unnest((SELECT $6::bytea[]))) AS wanted (key),
                                       LATERAL (SELECT * FROM current WHERE key = wanted.key LIMIT 1) r
                       WHERE wanted.key >= $3 AND wanted.key < $4
         ), sized AS (
             SELECT *, row_number() OVER upto AS place,
                    row_number() OVER upto = 1 OR sum(octet_length(text) + coalesce(pg_column_size(sealed), 0)) OVER upto <= $8::bigint AS fits
             FROM chosen WINDOW upto AS (ORDER BY CASE WHEN $5 THEN key END DESC, key)
         )
         SELECT key, version, expire_time, CASE WHEN fits THEN text END AS text, CASE WHEN fits THEN sealed END AS sealed
         FROM sized WHERE place <= $7 ORDER BY place",
        tx.tenant(),
        space,
        range.first,
        range.end,
        request.backwards,
        column(&request.keys, |key| key.as_bytes()),
        pager.fetch(),
        limits.page_bytes as i64,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    let is_cut = rows.iter().any(|row| row.text.is_none());
    let records = rows.into_iter().map_while(|row| {
        let text = row.text?;
        Some(record(row.key, text, row.sealed, row.version, row.expire_time))
    });
    let (records, mut next_page_token) = pager.page(records.collect::<Result<Vec<_>>>()?);
    if let Some(last) = records.last().filter(|_| is_cut) {
        next_page_token = pager.token(&at(&last.key));
    }
    Ok(pb::ReadStateResponse { records, next_page_token, ..response })
}

fn record(
    key: Vec<u8>,
    text: Vec<u8>,
    sealed: Option<Vec<String>>,
    version: i64,
    expire_time: Option<DateTime<Utc>>,
) -> Result<(Cursor, pb::StateRecord)> {
    let key = text::stored(key)?;
    let text = text::stored(text)?;
    let value = match sealed {
        Some(sealed) => Value::Block(pb::ProviderBlock { text, sealed }),
        None => Value::Text(text),
    };
    Ok((at(&key), pb::StateRecord { key, value: Some(value), version, expire_time: expire_time.map(timestamp) }))
}

pub async fn spaces(mut permit: Permit<OwnState, Read>, prefix: &str, pager: &Pager) -> Result<Page<pb::StateSpace>> {
    let (tx, own) = permit.parts();
    let range = Range::of_prefix(prefix).after(pager.after_path());
    let names = sql::query_scalar!(
        "SELECT name FROM journal.state_spaces s
         WHERE tenant_id = $1 AND member_id = $2 AND conversation_id = $3 AND name >= $4 AND name < $5 AND NOT journal.is_forfeit(s)
         ORDER BY name LIMIT $6",
        tx.tenant(),
        own.member,
        own.conversation,
        range.first,
        range.end,
        pager.fetch(),
    );
    let conversation_id = ids::text_or_empty(Some(own.conversation).filter(|id| !id.is_nil()));
    let spaces = names.fetch_all(&mut **tx).await?.into_iter().map(|name| {
        let name = text::stored(name)?;
        Ok((at(&name), pb::StateSpace { conversation_id: conversation_id.clone(), name }))
    });
    Ok(pager.page(spaces.collect::<Result<Vec<_>>>()?))
}
