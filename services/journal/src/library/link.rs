//! Links to artifacts. A revoked link's row is removed, and a key is never given out twice.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, ResourceKind},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::ids::ItemId,
    record::{
        audit::Action,
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::event;
use crate::access::{
    Permit, Read, Write,
    item::{self, OwnItem},
};

struct Row {
    id: Uuid,
    key: Uuid,
    version: i64,
    create_time: DateTime<Utc>,
}

impl From<Row> for pb::Link {
    fn from(Row { id, key, version, create_time }: Row) -> Self {
        Self { id: id.to_string(), key: key.to_string(), version, create_time: Some(timestamp(create_time)) }
    }
}

pub async fn publish(permit: Permit<OwnItem, Write>, attempt: Attempt, version: Option<i64>) -> Result<pb::Link> {
    if permit.item.kind() != ResourceKind::Artifact {
        return Err(Error::invalid("item_id", "must name an artifact; share any other item with a member"));
    }
    let work = async |tx: &mut Tx, &OwnItem { member, ref item }: &OwnItem| {
        let version = item::made(tx, member, ItemId(item.id), version).await?.number;
        let id = sql::query_scalar!(
            "INSERT INTO journal.links (item_id, version, title) VALUES ($1, $2, $3) RETURNING id",
            item.id,
            version,
            item.title,
        );
        let id = id.fetch_one(&mut **tx).await?;
        Ok(Done::with(event(tx, member, Action::LinkPublish, item.id).related(id).count(version as usize))
            .made(Made::id(id)))
    };
    let answer = async |tx: &mut Tx, OwnItem { item, .. }: &OwnItem, made: Made| {
        let link = sql::query_as!(
            Row,
            "SELECT id, key, version, create_time FROM journal.links WHERE tenant_id = $1 AND item_id = $2 AND id = $3",
            tx.tenant(),
            item.id,
            made.first_id()?,
        );
        let revoked = || Error::new(Reason::LinkNotFound, "the link that this request made has been revoked");
        link.fetch_optional(&mut **tx).await?.map(Into::into).ok_or_else(revoked)
    };
    permit.once_then(attempt, work, answer).await
}

/// Revokes a link, and returns whether it existed.
pub async fn revoke(permit: Permit<OwnItem, Write>, attempt: Attempt, link: Uuid) -> Result<bool> {
    let work = async |tx: &mut Tx, &OwnItem { member, ref item }: &OwnItem| {
        let revoked = sql::query_scalar!(
            "DELETE FROM journal.links WHERE tenant_id = $1 AND item_id = $2 AND id = $3 RETURNING version",
            tx.tenant(),
            item.id,
            link,
        );
        let Some(version) = revoked.fetch_optional(&mut **tx).await? else { return Ok(Done::default()) };
        Act::new(Kind::LinkRevocation, item.id).ids([link]).record(tx).await?;
        let event = event(tx, member, Action::LinkRevoke, item.id).related(link).count(version as usize);
        Ok(Done::with(event).made(Made::number(version)))
    };
    Ok(permit.once(attempt, work).await?.number > 0)
}

pub async fn list(mut permit: Permit<OwnItem, Read>, pager: &Pager) -> Result<Page<pb::Link>> {
    let (tx, OwnItem { item, .. }) = permit.parts();
    let rows = sql::query_as!(
        Row,
        "SELECT id, key, version, create_time FROM journal.links
         WHERE tenant_id = $1 AND item_id = $2 AND (create_time, id) < ($3, $4) ORDER BY create_time DESC, id DESC LIMIT $5",
        tx.tenant(),
        item.id,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page_of(rows.fetch_all(&mut **tx).await?, |row| Cursor::at_time(row.create_time, row.id)))
}
