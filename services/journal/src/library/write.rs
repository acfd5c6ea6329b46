//! Making, changing and deleting items.

use chrono::{DateTime, Utc};
use custody_proto::journal::v1::{IndexState, ResourceKind};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{ItemId, RunId},
        redaction::{Authored, Redacted},
    },
    record::{
        audit::{Action, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{event, index};
use crate::{
    access::{
        Permit, Write,
        item::{self, NewVersion, OwnItem},
    },
    model::{
        item::Seen,
        wake::{Topic, Wake},
    },
};

/// What a new version holds: a file that is in the object store, or a text.
pub struct Content {
    pub id: Uuid,
    pub file_name: Option<Redacted<Authored>>,
    pub media_type: Option<Redacted<Authored>>,
    pub text: Option<Redacted<Authored>>,
    pub size: usize,
    pub digest: Vec<u8>,
}

impl Content {
    pub fn of_text(text: Redacted<Authored>) -> Self {
        let size = text.as_str().len();
        let digest = Sha256::digest(text.as_str()).to_vec();
        Self { id: Uuid::new_v4(), file_name: None, media_type: None, text: Some(text), size, digest }
    }
}

/// Creates an item, or updates the permit's item. It sets `title` and adds `content` as a new version, if they are
/// given.
pub async fn put(
    permit: Permit<NewVersion, Write>,
    wake: &Wake,
    attempt: Attempt,
    kind: ResourceKind,
    title: Option<&Redacted<Authored>>,
    content: Option<Content>,
) -> Result<Seen> {
    let work = async |tx: &mut Tx, new: &NewVersion| {
        let &NewVersion { member, ref delegate, item: ref before } = new;
        let id = before.as_ref().map_or_else(Uuid::new_v4, |item| item.id);
        let run = delegate.as_ref().map(|delegate| delegate.run);
        if let Some(title) = title {
            sql::query!(
            "INSERT INTO journal.items (id, owner_id, kind, title, rules_version, run_id) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (tenant_id, id) DO UPDATE SET title = $4, rules_version = $5",
            id,
            member,
            kind as i32,
            title.as_str(),
            title.rules_version(),
            run,
        ).execute(&mut **tx).await?;
        }
        let number = before.as_ref().map_or(0, |item| item.number) + i64::from(content.is_some());
        if let Some(content) = content {
            add_version(tx, id, number, kind, content, run).await?;
        }
        let action = if before.is_some() { Action::ItemUpdate } else { Action::ItemCreate };
        let mut event = Event::new(tx, new.actor(), action, Resource::Item(ItemId(id))).count(number as usize);
        if let Some(delegate) = delegate {
            event = event.related(delegate.grant);
        }
        Ok::<_, Error>(Done::with(event).made(Made { ids: vec![id], number }))
    };
    let answer = async |tx: &mut Tx, new: &NewVersion, made: Made| {
        item::made(tx, new.member, ItemId(made.first_id()?), Some(made.number)).await
    };
    let item = permit.once_then(attempt, work, answer).await?;
    wake.announce((kind == ResourceKind::Document).then_some(Topic::DOCUMENTS));
    Ok(item)
}

async fn add_version(
    tx: &mut Tx,
    item: Uuid,
    number: i64,
    kind: ResourceKind,
    content: Content,
    run: Option<RunId>,
) -> Result<()> {
    let is_document = kind == ResourceKind::Document;
    sql::query!(
        "INSERT INTO journal.versions (item_id, number, id, file_name, media_type, text, rules_version, size, digest, index_state, run_id)
         SELECT id, $3, $4, coalesce($11, title), $5, $6, $7, $8, $9, $10, $12 FROM journal.items WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        item,
        number,
        content.id,
        content.media_type.as_ref().map_or("", |text| text.as_str()),
        content.text.as_ref().map_or("", |text| text.as_str()).as_bytes(),
        content.text.iter().chain(&content.media_type).next().map_or(0, |text| text.rules_version()),
        content.size as i64,
        content.digest,
        if is_document { IndexState::Pending } else { IndexState::Unspecified } as i32,
        content.file_name.as_ref().map(|text| text.as_str()),
        run,
    )
    .execute(&mut **tx)
    .await?;
    if is_document { index::note_version(tx, item, number, content.id).await } else { Ok(()) }
}

/// Adds items to a collection and removes others. `access::item::collect` has checked that the owner may read `added`.
pub async fn collect(permit: Permit<OwnItem, Write>, attempt: Attempt, added: &[Uuid], removed: &[Uuid]) -> Result<()> {
    if permit.item.kind() != ResourceKind::Collection {
        return Err(Error::invalid("collection_id", "must name a collection"));
    }
    let work = async |tx: &mut Tx, &OwnItem { member, ref item }: &OwnItem| {
        sql::query!(
        "WITH removed AS (DELETE FROM journal.collected WHERE tenant_id = $1 AND collection_id = $2 AND item_id = ANY ($4))
         INSERT INTO journal.collected (collection_id, item_id) SELECT $2, unnest($3::uuid[]) ON CONFLICT DO NOTHING",
        tx.tenant(),
        item.id,
        added,
        removed,
    ).execute(&mut **tx).await?;
        if !removed.is_empty() {
            Act::new(Kind::CollectionRemoval, item.id).ids(removed.iter().copied()).record(tx).await?;
        }
        Ok(Done::with(event(tx, member, Action::ItemUpdate, item.id).count(item.number as usize)))
    };
    permit.once(attempt, work).await.map(drop)
}

pub async fn delete(tx: &mut Tx, OwnItem { member, item }: &OwnItem) -> Result<Done> {
    mark_deleted(tx, item.id, None).await?;
    Act::new(Kind::ItemDeletion, item.id).record(tx).await?;
    Ok(Done::with(event(tx, *member, Action::ItemDelete, item.id)))
}

/// Marks an item as deleted at `time`, or else now, and ends its shares, links and attachments. An artifact stays
/// attached in conversations that have other participants. Does nothing if the item is already deleted or does not
/// exist.
pub async fn mark_deleted(tx: &mut Tx, id: Uuid, time: Option<DateTime<Utc>>) -> Result<()> {
    let marked = sql::query!(
        "WITH ended AS (UPDATE journal.items SET delete_time = coalesce($3, clock_timestamp())
                        WHERE tenant_id = $1 AND id = $2 AND delete_time IS NULL RETURNING id, owner_id, kind),
              unshared AS (DELETE FROM journal.shares WHERE tenant_id = $1 AND item_id = $2),
              unlinked AS (DELETE FROM journal.links WHERE tenant_id = $1 AND item_id = $2),
              detached AS (DELETE FROM journal.attachments a USING ended
                           WHERE tenant_id = $1 AND item_id = $2 AND NOT (ended.kind = $4 AND EXISTS (
                               SELECT FROM journal.grants
                               WHERE tenant_id = $1 AND conversation_id = a.conversation_id AND member_id <> ended.owner_id)))
         SELECT id FROM ended",
        tx.tenant(),
        id,
        time,
        ResourceKind::Artifact as i32,
    );
    if marked.fetch_optional(&mut **tx).await?.is_none() {
        return Ok(());
    }
    index::note_deletion(tx, id).await
}
