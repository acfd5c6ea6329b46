//! Links to artifacts. A revoked link's row is removed, and a key is never given out twice.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, ResourceKind},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    audit::Action,
    ids::ItemId,
    ledger::{Act, Kind},
    paging::{Cursor, Pager},
    store::requests::{Attempt, Made},
};
use uuid::Uuid;

use super::event;
use crate::access::item::{self, ItemPermit};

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

pub async fn publish(
    ItemPermit { mut tx, member, item }: ItemPermit,
    attempt: Attempt,
    version: Option<i64>,
) -> Result<pb::Link> {
    if item.kind() != ResourceKind::Artifact {
        return Err(Error::invalid("item_id", "must name an artifact; share any other item with a member"));
    }
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        let link = sqlx::query_as!(
            Row,
            "SELECT id, key, version, create_time FROM journal.links WHERE tenant_id = $1 AND item_id = $2 AND id = $3",
            tx.tenant().0,
            item.id,
            made.first_id()?,
        );
        let revoked = || Error::new(Reason::LinkNotFound, "the link that this request made has been revoked");
        return link.fetch_optional(&mut *tx).await?.map(Into::into).ok_or_else(revoked);
    }
    let version = item::made(&mut tx, member, ItemId(item.id), version).await?.number;
    let link = sqlx::query_as!(
        Row,
        "INSERT INTO journal.links (item_id, version, title) VALUES ($1, $2, $3) RETURNING id, key, version, create_time",
        item.id,
        version,
        item.title,
    );
    let link = link.fetch_one(&mut *tx).await?;
    event(&tx, member, Action::LinkPublish, item.id).related(link.id).count(version as usize).record(&mut tx).await?;
    attempt.record(&mut tx, member.0, Made::id(link.id)).await?;
    tx.commit().await?;
    Ok(link.into())
}

/// Whether there was such a link.
pub async fn revoke(ItemPermit { mut tx, member, item }: ItemPermit, attempt: Attempt, link: Uuid) -> Result<bool> {
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return Ok(made.number > 0);
    }
    let revoked = sqlx::query_scalar!(
        "DELETE FROM journal.links WHERE tenant_id = $1 AND item_id = $2 AND id = $3 RETURNING version",
        tx.tenant().0,
        item.id,
        link,
    );
    let revoked = revoked.fetch_optional(&mut *tx).await?;
    if let Some(version) = revoked {
        Act::new(Kind::LinkRevocation, item.id).ids([link]).record(&mut tx).await?;
        event(&tx, member, Action::LinkRevoke, item.id).related(link).count(version as usize).record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, Made { ids: Vec::new(), number: revoked.unwrap_or_default() }).await?;
    tx.commit().await?;
    Ok(revoked.is_some())
}

pub async fn list(ItemPermit { mut tx, item, .. }: ItemPermit, pager: &Pager) -> Result<(Vec<pb::Link>, String)> {
    let rows = sqlx::query_as!(
        Row,
        "SELECT id, key, version, create_time FROM journal.links
         WHERE tenant_id = $1 AND item_id = $2 AND (create_time, id) < ($3, $4) ORDER BY create_time DESC, id DESC LIMIT $5",
        tx.tenant().0,
        item.id,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(
        rows.fetch_all(&mut *tx)
            .await?
            .into_iter()
            .map(|row| (Cursor::at_time(row.create_time, row.id), pb::Link::from(row))),
    ))
}
