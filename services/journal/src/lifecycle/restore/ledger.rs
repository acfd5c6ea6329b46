//! Reads and writes the restore ledger's objects, and compares the database with them.
//!
//! The ledger is a series of numbered segments, each a batch of acts, and one head object. The head holds a copy of the
//! mark, a counter in the database that rises with each segment and each minute.
//!
//! The database is always updated first. It fixes ("seals") the list of a segment's acts before the segment is written,
//! and raises the mark before the head is written. So the database is behind the ledger only if it has been restored.

use chrono::Utc;
use custody_objects::{
    Objects, Path,
    ledger::{self, Keys, PREFIX},
};
use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Context, Error, Reason, Result,
    input::ids::{self, TenantId},
    record::ledger::ACTS,
    store::{Db, Tx, sql},
};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use uuid::Uuid;

use crate::model::settings::Settings;

const SEGMENT_ACTS: i64 = 250;
/// How many objects are read at once.
pub(super) const AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Ledger {
    pub(super) db: Db,
    pub(super) objects: Objects,
    pub(super) mirror: Option<Objects>,
    /// Whether every copy of the ledger is in the same bucket as members' data.
    pub(super) is_with_the_data: bool,
}

/// The database's own record of its place in the ledger.
pub(super) struct Own {
    pub ledger_id: Option<Uuid>,
    pub epoch: i64,
    pub mark: i64,
    pub position: i64,
    pub replays: i64,
    /// Whether a minute has passed since `mark` was last raised, so that it is time to raise it again.
    pub is_due: bool,
    /// The acts that have been chosen for the next segment, which may not have been written yet.
    pub sealed: Vec<Vec<u8>>,
    pub has_acts: bool,
    pub has_notices: bool,
}

/// How the database compares with the ledger.
pub(super) enum Standing {
    Level(Keys),
    Restored(Keys, fleet::LedgerHead),
    /// The ledger cannot show what the database has missed, for the cause given.
    Unusable(&'static str),
}

pub(super) async fn read<M: Message + Default>(objects: &Objects, key: &Path) -> Result<Option<M>> {
    let decode =
        |bytes: Vec<u8>| M::decode(&bytes[..]).map_err(|_| Error::internal("an object of the ledger is unreadable"));
    objects.get(key).await?.map(decode).transpose()
}

impl Ledger {
    pub fn open(context: &Context, settings: &Settings) -> anyhow::Result<Self> {
        let store = settings.ledger.clone().map(|own| own.in_section("service.ledger")).or(settings.objects.clone());
        let mirror = settings.ledger_mirror.clone().map(|mirror| mirror.in_section("service.ledger_mirror"));
        let is_with_the_data = (store.iter().chain(&mirror))
            .all(|copy| settings.objects.as_ref().is_some_and(|data| data.shares_a_bucket_with(copy)));
        let mirror = mirror.map(|mirror| Objects::open(context, Some(mirror), PREFIX)).transpose()?;
        Ok(Self { db: context.db.clone(), objects: Objects::open(context, store, PREFIX)?, mirror, is_with_the_data })
    }

    pub(super) async fn own(&self) -> Result<Own> {
        let own = sql::query_as!(
            Own,
            r#"SELECT ledger_id, epoch, mark, position, replays, mark_time < now() - interval '1 minute' AS "is_due!",
                      ARRAY(SELECT item FROM outbox WHERE id = ANY (sealed) ORDER BY id) AS "sealed!",
                      EXISTS (SELECT FROM outbox WHERE consumer = $1) AS "has_acts!",
                      EXISTS (SELECT FROM outbox WHERE consumer = $2 AND tenant_id <> nobody()) AS "has_notices!"
               FROM journal.installation"#,
            ACTS.consumer,
            ledger::NOTICES,
        );
        Ok(own.fetch_one(self.db.without_tenant()).await?)
    }

    pub(super) async fn compare(&self) -> Result<(Own, Standing)> {
        let before = self.own().await?;
        let Some(keys) = before.ledger_id.map(Keys) else {
            return match self.name().await? {
                true => Box::pin(self.compare()).await,
                false => Ok((before, Standing::Unusable("the store has no ledger, though this database has used one"))),
            };
        };
        let head = keys.head();
        let next = keys.segment(before.position + 1);
        let (head, next) = tokio::try_join!(
            read::<fleet::LedgerHead>(&self.objects, &head),
            read::<fleet::LedgerSegment>(&self.objects, &next)
        )?;
        // Read the database again, since another replica may have written the head or the segment meanwhile.
        let own = self.own().await?;
        let lacks_next = next.is_some_and(|next| own.position == before.position && next.acts != own.sealed);
        let standing = match head {
            None if self.objects.get(&ledger::current()).await?.is_some() => {
                Standing::Unusable("the store has another fleet's ledger, and not this database's")
            }
            None => Standing::Unusable("the store does not have this database's ledger"),
            Some(head)
                if head.position < before.position
                    && self.objects.get(&keys.segment(before.position)).await?.is_none() =>
            {
                Standing::Unusable("the ledger is behind the database, so it has been restored or damaged")
            }
            Some(head) if own.mark < head.mark || lacks_next => Standing::Restored(keys, head),
            Some(_) => Standing::Level(keys),
        };
        Ok((own, standing))
    }

    /// Chooses a ledger for a database that has no ledger id, because it is new or from release 0.1.0. The database
    /// adopts the object store's current ledger if there is one. Otherwise a new ledger begins where release 0.1.0's
    /// ended. Returns false if the database has used a ledger and the store has none.
    async fn name(&self) -> Result<bool> {
        let mut tx = self.db.begin(TenantId::INSTALLATION).await?;
        let own =
            sql::query!("SELECT ledger_id, mark FROM journal.installation FOR UPDATE").fetch_one(&mut *tx).await?;
        let id = match (own.ledger_id, self.objects.get(&ledger::current()).await?) {
            (Some(_), _) => return Ok(true),
            (None, Some(current)) => ids::parse("ledger/current", String::from_utf8_lossy(&current).trim())?,
            (None, None) => {
                let head = read::<fleet::LedgerHead>(&self.objects, &ledger::first_head()).await?;
                // The mark is raised once before the first head is written, so only a mark above 1 shows that a head
                // has been lost.
                if head.is_none() && own.mark > 1 {
                    return Ok(false);
                }
                let id = Uuid::new_v4();
                let head =
                    fleet::LedgerHead { time: Some(custody_proto::timestamp(Utc::now())), ..head.unwrap_or_default() };
                self.objects.put(&Keys(id).head(), head.encode_to_vec()).await?;
                self.objects.put(&ledger::current(), id.to_string().into()).await.map(|()| id)?
            }
        };
        sql::query!("UPDATE journal.installation SET ledger_id = $1", id).execute(&mut *tx).await?;
        tx.commit().await.map(|()| true)
    }

    /// Writes the oldest waiting acts as the next segment. The caller must have checked that `own` is in step with the
    /// ledger (`Standing::Level`).
    pub(super) async fn publish(&self, keys: Keys, own: &Own) -> Result<()> {
        sql::query!(
            "UPDATE journal.installation SET sealed = ARRAY(SELECT id FROM outbox WHERE consumer = $2 ORDER BY id LIMIT $3)
             WHERE position = $1 AND sealed = '{}' AND mark >= 0",
            own.position,
            ACTS.consumer,
            SEGMENT_ACTS,
        )
        .execute(self.db.without_tenant())
        .await?;
        let Own { position, sealed: acts, .. } = self.own().await?;
        if position != own.position || acts.is_empty() {
            return Ok(());
        }
        self.objects.put(&keys.segment(position + 1), fleet::LedgerSegment { acts }.encode_to_vec()).await?;
        sql::query!(
            "WITH before AS (SELECT sealed FROM journal.installation WHERE position = $1 FOR UPDATE),
                  written AS (DELETE FROM outbox WHERE id = ANY (ARRAY(SELECT unnest(sealed) FROM before)))
             UPDATE journal.installation SET position = $1 + 1, sealed = '{}' FROM before",
            position,
        )
        .persistent(false)
        .execute(self.db.without_tenant())
        .await?;
        self.advance(keys, own.mark).await
    }

    pub(super) async fn has_a_full_segment(&self) -> Result<bool> {
        let last =
            sql::query!("SELECT id FROM outbox WHERE consumer = $1 OFFSET $2 LIMIT 1", ACTS.consumer, SEGMENT_ACTS);
        Ok(last.fetch_optional(self.db.without_tenant()).await?.is_some())
    }

    /// Increments the database's counter `mark`, and then copies it to the ledger's head object. A database that is
    /// later restored has a lower mark than the head, which is how the restore is noticed.
    ///
    /// `seen` is the mark that the caller last read. If the mark is now lower, the database has been restored since, so
    /// nothing is written.
    pub(super) async fn advance(&self, keys: Keys, seen: i64) -> Result<()> {
        let raised = sql::query!(
            "UPDATE journal.installation SET mark = mark + 1, mark_time = now() WHERE mark >= $1 RETURNING epoch, mark, position",
            seen
        );
        let Some(own) = raised.fetch_optional(self.db.without_tenant()).await? else { return Ok(()) };
        let time = Some(custody_proto::timestamp(Utc::now()));
        let head = fleet::LedgerHead { epoch: own.epoch, mark: own.mark, position: own.position, time };
        self.objects.put(&keys.head(), head.encode_to_vec()).await
    }

    /// Returns once the ledger has every act that the journal had committed before the call.
    pub async fn publish_all(&self) -> Result<()> {
        let last = sql::query_scalar!("SELECT max(id) FROM outbox WHERE consumer = $1", ACTS.consumer);
        let last = last.fetch_one(self.db.without_tenant()).await?;
        let waiting =
            || sql::query!("SELECT id FROM outbox WHERE consumer = $1 AND id <= $2 LIMIT 1", ACTS.consumer, last);
        while waiting().fetch_optional(self.db.without_tenant()).await?.is_some() {
            let (own, Standing::Level(keys)) = self.compare().await? else {
                return Err(Error::new(Reason::Restoring, "the database is not level with the ledger"));
            };
            self.publish(keys, &own).await?;
        }
        Ok(())
    }

    /// Returns the registered backups, oldest first.
    pub async fn backups(&self, tx: &mut Tx) -> Result<Vec<fleet::BackupRecord>> {
        let id = sql::query_scalar!("SELECT ledger_id FROM journal.installation").fetch_one(&mut **tx).await?;
        self.registered(Keys(id.unwrap_or_default())).await
    }

    pub(super) async fn registered(&self, keys: Keys) -> Result<Vec<fleet::BackupRecord>> {
        let mut listed = self.objects.list(&keys.backups()).await?;
        listed.sort();
        let records = stream::iter(listed).map(|key| async move { read(&self.objects, &key).await });
        let records: Vec<_> = records.buffered(AT_ONCE).try_collect().await?;
        Ok(records.into_iter().flatten().collect())
    }
}
