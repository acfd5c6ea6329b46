//! The scope of an erasure: its target, what was derived from that, and what holds protected from it.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use custody_client::proto::journal::v1::{self as pb, OrderKind, OrderState, target::Target as Named};
use prost::Message;
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use crate::SCHEMAS;

/// Selects the erasure order and all others with the same target. A hold's release finishes an erasure as a new order.
const ORDERS: &str = "
    SELECT id, approve_time, end_time FROM journal.orders
    WHERE tenant_id = $1 AND kind = $2 AND target = $3 AND approve_time IS NOT NULL ORDER BY approve_time";

/// Selects all that the holds cover, as docs/retention.md defines it. A hold that was placed after the erasure ended
/// protected nothing from it, and is ignored.
const HELD: &str = "
    WITH named AS (SELECT unnest(held_id || detached_ids) AS id FROM journal.holds WHERE tenant_id = $1 AND create_time <= $2),
    chats AS (SELECT id FROM journal.conversations WHERE tenant_id = $1 AND (id IN (TABLE named) OR owner_id IN (TABLE named))
              UNION SELECT conversation_id FROM journal.entries WHERE tenant_id = $1 AND author_id IN (TABLE named)
              UNION SELECT conversation_id FROM journal.ratings WHERE tenant_id = $1 AND member_id IN (TABLE named)
              UNION SELECT conversation_id FROM journal.state_spaces
                    WHERE tenant_id = $1 AND member_id IN (TABLE named) AND conversation_id <> '00000000-0000-0000-0000-000000000000'
              UNION SELECT lane_id FROM journal.runs WHERE tenant_id = $1 AND member_id IN (TABLE named)),
    items AS (SELECT id FROM journal.items WHERE tenant_id = $1 AND (id IN (TABLE named) OR owner_id IN (TABLE named))
              UNION SELECT item_id FROM journal.attachments WHERE tenant_id = $1 AND conversation_id IN (TABLE named))
    TABLE named UNION TABLE chats UNION TABLE items
    UNION SELECT id FROM journal.versions WHERE tenant_id = $1 AND item_id IN (TABLE items)
    UNION SELECT unnest(ARRAY[id, grant_id]) FROM journal.runs WHERE tenant_id = $1 AND conversation_id IN (TABLE chats)
    UNION SELECT id FROM journal.state_spaces WHERE tenant_id = $1 AND (member_id IN (TABLE named) OR conversation_id IN (TABLE chats))
    UNION SELECT id FROM sandbox_snapshot.workspaces
          WHERE tenant_id = $1 AND (member_id IN (TABLE named) OR conversation_id IN (TABLE chats))";

/// Selects the places, in forks, of the copies of the entries or conversations `$2`.
pub const COPIES: &str = "
    SELECT conversation_id, sequence FROM journal.copies
    WHERE tenant_id = $1 AND (source_entry_id = ANY ($2) OR source_id = ANY ($2))";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Member,
    Conversation,
    Entries,
    Item,
    Tenant,
}

pub struct Scope {
    pub tenant: Uuid,
    pub kind: Kind,
    pub approve_time: DateTime<Utc>,
    /// The target, and every other id for which the order wrote a tombstone.
    pub erased: Vec<Uuid>,
    /// Whether only the target is known, because the order left no record of what it owned.
    pub only_target: bool,
    /// The rows that have an erased id among their origins.
    pub derived: Vec<Uuid>,
    /// The rows that have a copy of an erased entry among their origins.
    pub derived_from_copies: Vec<Uuid>,
    pub held: Vec<Uuid>,
}

impl Scope {
    pub async fn of(database: &mut PgConnection, order: Uuid) -> Result<Self> {
        let found = sqlx::query_as("SELECT tenant_id, state, target FROM journal.orders WHERE id = $1 AND kind = $2");
        let found = found.bind(order).bind(OrderKind::Erasure as i32).fetch_optional(&mut *database).await?;
        let (tenant, state, target): (Uuid, i32, Vec<u8>) =
            found.context("these stores have no such erasure; `custody erasure list` shows a tenant's")?;
        ensure!(
            state == OrderState::Complete as i32,
            "the erasure is not complete; `custody erasure show {order}` says why"
        );

        let orders = sqlx::query_as(ORDERS).bind(tenant).bind(OrderKind::Erasure as i32).bind(&target);
        let orders: Vec<(Uuid, DateTime<Utc>, Option<DateTime<Utc>>)> = orders.fetch_all(&mut *database).await?;
        let approve_time = orders.first().context("the erasure was never approved")?.1;
        let mut end_time = DateTime::UNIX_EPOCH;
        for (id, _, ended) in &orders {
            let unfinished = || format!("the erasure goes on as {id}; `custody erasure wait {id}` follows it");
            end_time = end_time.max(ended.with_context(unfinished)?);
        }

        let mut entries = pb::ChosenEntries::default();
        let (kind, named) = match pb::Target::decode(&target[..])?.target {
            Some(Named::MemberId(id)) => (Kind::Member, vec![id]),
            Some(Named::ConversationId(id)) => (Kind::Conversation, vec![id]),
            Some(Named::Entries(chosen)) => {
                entries = chosen;
                (Kind::Entries, entries.entry_ids.clone())
            }
            Some(Named::ItemId(id)) => (Kind::Item, vec![id]),
            Some(Named::Tenant(_)) => (Kind::Tenant, vec![tenant.to_string()]),
            _ => bail!("this program does not know the erasure's kind of target; use the fleet's own release"),
        };
        let buried = in_each(&SCHEMAS, "SELECT id FROM {schema}.erased WHERE tenant_id = $1 AND order_id = ANY ($2)");
        let buried = sqlx::query_scalar(buried).bind(tenant).bind(Vec::from_iter(orders.iter().map(|one| one.0)));
        let mut erased: Vec<Uuid> = buried.fetch_all(&mut *database).await?;
        let only_target = erased.is_empty() && matches!(kind, Kind::Member | Kind::Item);
        for id in named {
            erased.push(id.parse()?);
        }
        erased.sort();
        erased.dedup();

        let mut held: Vec<Uuid> =
            sqlx::query_scalar(HELD).bind(tenant).bind(end_time).fetch_all(&mut *database).await?;
        held.extend(derived_from(database, tenant, &held, &Default::default()).await?);
        let derived = derived_from(database, tenant, &erased, &entries).await?;
        let derived_from_copies = derived_from_copies(database, tenant, &erased).await?;
        Ok(Self { tenant, kind, approve_time, erased, only_target, derived, derived_from_copies, held })
    }
}

/// Returns the rows that have one of these members, conversations, items or entries among their origins. The entries'
/// conversation may be gone.
async fn derived_from(
    database: &mut PgConnection,
    tenant: Uuid,
    ids: &[Uuid],
    entries: &pb::ChosenEntries,
) -> Result<Vec<Uuid>> {
    let query = in_each(
        &["journal", "retrieval"],
        "SELECT derived_id FROM {schema}.origins WHERE tenant_id = $1 AND (
             source_id = ANY ($2) OR author_id = ANY ($2) OR source_id = $3 AND EXISTS (
                 SELECT FROM unnest($4::bigint[]) AS one WHERE one BETWEEN first_sequence AND last_sequence))",
    );
    let query = sqlx::query_scalar(query).bind(tenant).bind(ids).bind(entries.conversation_id.parse::<Uuid>().ok());
    Ok(query.bind(&entries.sequences).fetch_all(database).await?)
}

async fn derived_from_copies(database: &mut PgConnection, tenant: Uuid, erased: &[Uuid]) -> Result<Vec<Uuid>> {
    let query = format!(
        "SELECT derived_id FROM {{schema}}.origins o JOIN ({COPIES}) c ON o.source_id = c.conversation_id
         WHERE o.tenant_id = $1 AND c.sequence BETWEEN o.first_sequence AND o.last_sequence"
    );
    Ok(sqlx::query_scalar(in_each(&["journal", "retrieval"], &query))
        .bind(tenant)
        .bind(erased)
        .fetch_all(database)
        .await?)
}

fn in_each(schemas: &[&str], query: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(Vec::from_iter(schemas.iter().map(|schema| query.replace("{schema}", schema))).join(" UNION "))
}
