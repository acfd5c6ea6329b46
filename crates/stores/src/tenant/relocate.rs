//! Moves a tenant to another fleet: fences it, copies it, verifies the copy, and stops serving it here.
//!
//! The old fleet marks it as leaving before the new one commits, so the two never both serve it. If the command stops
//! after that mark, running it again finishes the move.

use anyhow::{Context, Result, ensure};
use custody_objects::ledger::may_hold;
use custody_proto::{
    fleet::v1::{BackupRecord, RestoreNotice, RestoreOutcome},
    timestamp,
};
use futures::TryStreamExt;
use object_store::path::Path;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio_util::io::InspectReader;
use uuid::Uuid;

use super::{Tenant, UNKNOWN, fence, load::Load, require_erased, require_name, rows};
use crate::{
    AT_ONCE, Stores, catalog, keys, ledger,
    restore::{notice, objects},
};

#[derive(Default)]
pub struct Moved {
    pub id: Uuid,
    pub name: String,
    /// `rows` and `objects` count what was copied. Both are 0 if an earlier attempt had copied them.
    pub rows: i64,
    pub objects: usize,
    /// How many secrets its rows name: first those in Vault, then those that only a replica of the old broker has.
    pub secrets: [i64; 2],
    /// Whether the move is complete. If not, it will be once the services of both fleets run.
    pub is_finished: bool,
}

pub async fn relocate(from: &Stores, to: &Stores, name: &str, new_name: Option<&str>) -> Result<Moved> {
    let mut old = from.connect().await?;
    let mut new = to.connect().await?;
    let old_keys = from.require_ledger(&mut old).await?;
    let new_keys = to.require_ledger(&mut new).await?;
    ensure!(old_keys != new_keys, "--to names this fleet, or one that was restored from its backup and has its ledger");
    ensure!(
        !from.settings.objects.overlaps(&to.settings.objects),
        "the two fleets keep their objects in one place, so erasing the old copy would take the new; give them their own"
    );
    ensure!(
        catalog::schema_digest(&mut old).await? == catalog::schema_digest(&mut new).await?,
        "the two fleets have had different migrations; bring both to one release first"
    );
    let id = Tenant::named(&mut old, name).await?.context(UNKNOWN)?.id;
    let mut moved = Moved { id, name: new_name.unwrap_or(name).to_owned(), ..Default::default() };
    // Check before fencing, so that an obvious mistake does not pause the tenant. It is checked again once fenced.
    has_arrived(&mut old, &mut new, &moved).await?;
    Load::require_privilege(&mut new).await?;
    fence::raise(to, &mut new, id).await?;
    fence::raise(from, &mut old, id).await?;
    let secrets =
        "SELECT count(*) FILTER (WHERE replica_id IS NULL), count(replica_id) FROM credential_broker.credentials
                   WHERE tenant_id = $1 AND secret_id IS NOT NULL";
    moved.secrets = sqlx::query_as::<_, (i64, i64)>(secrets).bind(id).fetch_one(&mut old).await?.into();
    let notice = |outcome: RestoreOutcome| RestoreNotice {
        tenant_id: id.to_string(),
        order_id: Uuid::now_v7().to_string(),
        with_trail: outcome == RestoreOutcome::MovedIn,
        outcome: outcome.into(),
        ..Default::default()
    };

    if !has_arrived(&mut old, &mut new, &moved).await? {
        let added = objects::Added::new()?;
        let copied = async {
            moved.objects = copy_objects(from, &mut old, to, &added, id).await?;
            moved.rows = copy_rows(from, &mut old, &mut new, &moved).await?;
            sqlx::raw_sql(AssertSqlSafe(notice::statement(&notice(RestoreOutcome::MovedIn)))).execute(&mut new).await?;
            // Register the old fleet's backups in the new ledger, since an erasure there must list them.
            let made = sqlx::query_scalar("SELECT create_time FROM journal.tenants WHERE id = $1")
                .bind(id)
                .fetch_one(&mut old)
                .await?;
            let times = [made, chrono::Utc::now()].map(timestamp);
            for record in ledger::registered(from, old_keys).await?.into_iter().filter(|one| may_hold(one, id, times)) {
                ledger::register(to, new_keys, &BackupRecord { tenant_id: id.to_string(), ..record }).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = copied.await {
            return Err(added.take_back(to, error.context("the tenant has not moved")).await);
        }
        let committed = async {
            sqlx::query("UPDATE journal.tenants SET state = 'leaving' WHERE id = $1")
                .bind(id)
                .execute(&mut old)
                .await?;
            sqlx::raw_sql("COMMIT").execute(&mut new).await
        };
        committed.await.context(UNFINISHED)?;
    }
    let mut left = notice::statement(&notice(RestoreOutcome::MovedOut));
    // Delete the tenant's queued work, which has moved with it. Doing it here too could remove secrets that the new
    // fleet still needs.
    left += &format!(
        "DELETE FROM journal.outbox WHERE tenant_id = '{id}' AND consumer ~ '^(orders|parcels)';
         DELETE FROM credential_broker.outbox WHERE tenant_id = '{id}' AND consumer = 'vault';"
    );
    sqlx::raw_sql(AssertSqlSafe(left)).execute(&mut old).await.context(UNFINISHED)?;
    let (is_served, is_erased) = tokio::try_join!(
        fence::lower(to, &mut new, id, fence::IS_SERVED),
        fence::lower(from, &mut old, id, fence::IS_ERASED)
    )?;
    Ok(Moved { is_finished: is_served && is_erased, ..moved })
}

const UNFINISHED: &str = "the move is not finished; run this again";

/// Whether an earlier try has committed in the new fleet. It fails if the tenant cannot move.
async fn has_arrived(old: &mut PgConnection, new: &mut PgConnection, moved: &Moved) -> Result<bool> {
    let here = Tenant::with_id(old, moved.id).await?.context(UNKNOWN)?;
    ensure!(!here.has_left(), "the tenant has moved already");
    ensure!(["open", "leaving"].contains(&&*here.state), "the tenant is being restored; try again once that has ended");
    require_name(new, moved.id, &moved.name).await?;
    let Some(there) = Tenant::with_id(new, moved.id).await? else { return Ok(false) };
    if !there.has_left() {
        ensure!(
            here.state == "leaving",
            "the other fleet already has this tenant, as {}, and a move would replace that copy",
            there.name
        );
        return Ok(true);
    }
    require_erased(new, moved.id).await.map(|()| false)
}

/// Copies the tenant's objects, and reads each one back to verify it. Returns how many there were.
async fn copy_objects(
    from: &Stores,
    old: &mut PgConnection,
    to: &Stores,
    added: &objects::Added,
    tenant: Uuid,
) -> Result<usize> {
    let count = keys::open_named(old, Some(tenant)).await?;
    let copying = (from.bars.count)("Copying objects", count);
    let copy = async |key: String| {
        // A missing object is being erased, so it is skipped.
        if let Some(bytes) = keys::get(&*from.objects, &Path::parse(&key)?).await? {
            added.put(to, &key, bytes.clone()).await?;
            ensure!(
                keys::get(&*to.objects, &Path::parse(&key)?).await? == Some(bytes),
                "the copy of the object {key} differs"
            );
        }
        copying.inc(1);
        Ok(())
    };
    keys::read(old).try_for_each_concurrent(AT_ONCE, &copy).await.map(|()| count)
}

/// Copies and verifies the tenant's rows, including the search index, and returns their count. It leaves the new
/// fleet's transaction open.
async fn copy_rows(from: &Stores, old: &mut PgConnection, new: &mut PgConnection, moved: &Moved) -> Result<i64> {
    let (mut out, sql) = tokio::io::duplex(1 << 20);
    let copying = (from.bars.bytes)("Copying rows");
    let sql = BufReader::new(InspectReader::new(sql, |bytes: &[u8]| copying.inc(bytes.len() as u64)));
    let write = async {
        sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").execute(&mut *old).await?;
        rows::write_rows(old, moved.id, true, &mut out).await?;
        out.shutdown().await?;
        let summary = rows::summary(old, moved.id).await?;
        sqlx::raw_sql("COMMIT").execute(&mut *old).await?;
        anyhow::Ok(summary)
    };
    let load = async {
        Load::begin(new).await?;
        Load { tenant: moved.id, name: &moved.name, with_trail: true }.run(new, sql).await?;
        rows::summary(new, moved.id).await
    };
    let (sent, found) = tokio::try_join!(write, load)?;
    for (sent, found) in sent.iter().zip(&found) {
        ensure!(sent == found, "the copy of {} differs from the original", sent.0);
    }
    Ok(sent.iter().map(|(_, count, _)| count).sum())
}
