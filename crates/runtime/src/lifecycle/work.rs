//! One parcel, and the erasure rules that apply to it. migrations/shared/0005_rules.sql describes those rules.

use chrono::{DateTime, Utc};
use custody_proto::{
    date_time,
    fleet::v1::PullParcelResponse,
    journal::v1::{Fate, StoreCount},
};
use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow};
use uuid::Uuid;

use super::Steward;
use crate::{
    Result,
    input::ids::{self, TenantId},
    record::ledger::Act,
    store::{Db, Tx, sql},
};

pub use custody_proto::fleet::v1::ParcelKind;

const ROWS_AT_ONCE: i32 = 5000;

pub struct Work {
    db: Db,
    pub tenant: TenantId,
    pub(super) id: Uuid,
    pub order: Option<Uuid>,
    pub kind: ParcelKind,
    pub ids: Vec<Uuid>,
    pub held: Vec<Uuid>,
    pub conversation: Option<Uuid>,
    pub sequences: Vec<i64>,
    /// The tenant has moved to another fleet.
    pub moved: bool,
    acts: Vec<Act>,
    head: i64,
    cutoff: Option<DateTime<Utc>>,
    counting: bool,
    rules: Vec<ErasureRule>,
    /// The member whose erasure the parcel is part of, or to whom items have passed.
    pub member: Option<Uuid>,
    /// Set when a member's erasure is being planned: the erasure rules of the parcel for the member themselves. They
    /// are needed so that this parcel does not count the same rows again.
    members_rules: Vec<ErasureRule>,
}

/// What an erasure rule does with the rows that it matches.
#[derive(PartialEq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
enum Action {
    Remove,
    /// The rows are removed, but those that a hold covers are first copied to the table `kept`.
    Withdraw,
    /// The service's own code removes them.
    Own,
    /// They stay, and the receipt counts them as evidence.
    Keep,
    /// They are only counted, in a plan, as things that other members will lose.
    Shared,
}

struct ErasureRule {
    relation: String,
    action: Action,
    predicate: String,
}

async fn rules(tx: &mut Tx, kind: ParcelKind) -> Result<Vec<ErasureRule>> {
    let rules = sqlx::query_as_unchecked!(ErasureRule, "SELECT * FROM rules_for($1)", kind.word());
    Ok(rules.fetch_all(&mut **tx).await?)
}

impl Work {
    pub(super) async fn open(db: &Db, pulled: PullParcelResponse) -> Result<Option<Self>> {
        let Some(parcel) = pulled.parcel else { return Ok(None) };
        let tenant = TenantId::parse("tenant_id", &pulled.tenant_id)?;
        let mut tx = db.begin(tenant).await?;
        // A parcel of a kind that only a later release knows fails here, and is left to a replica of that release.
        let kind =
            ParcelKind::try_from(parcel.kind).map_err(|_| crate::Error::internal("an unknown kind of parcel"))?;
        let member = ids::parse_optional("member_id", &parcel.member_id)?;
        let overlaps = parcel.counting && member.is_some() && kind != ParcelKind::Member;
        Ok(Some(Self {
            db: db.clone(),
            tenant,
            id: ids::parse("id", &parcel.id)?,
            order: ids::parse_optional("order_id", &parcel.order_id)?,
            kind,
            ids: ids::parse_all("ids", &parcel.ids)?,
            held: ids::parse_all("held_ids", &pulled.held_ids)?,
            conversation: ids::parse_optional("conversation_id", &parcel.conversation_id)?,
            sequences: parcel.sequences,
            moved: parcel.moved,
            acts: parcel.acts.into_iter().map(Act::parse).collect::<Result<_>>()?,
            head: if parcel.head == 0 { i64::MAX } else { parcel.head },
            cutoff: parcel.cutoff_time.and_then(date_time),
            counting: parcel.counting,
            rules: rules(&mut tx, kind).await?,
            member,
            members_rules: if overlaps { rules(&mut tx, ParcelKind::Member).await? } else { Vec::new() },
        }))
    }

    pub async fn begin(&self) -> Result<Tx> {
        self.db.begin(self.tenant).await
    }

    /// Selects `columns` of at most `most` rows that the service's own code must remove from `relation`: those that
    /// match its erasure rule with the action `own`.
    pub async fn own<T>(&self, relation: &str, columns: &'static str, most: u32) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        let Some(rule) = self.rules.iter().find(|rule| rule.relation == relation && rule.action == Action::Own) else {
            return Ok(Vec::new());
        };
        self.select(&mut self.begin().await?, columns, rule, &format!("LIMIT {most}"), &self.held).await
    }

    /// Adds to the parcel's count of what was removed from `store`. Call it in the transaction that does the removal.
    pub async fn tally(&self, tx: &mut Tx, store: &str, count: usize) -> Result<()> {
        sql::query!(
            "INSERT INTO tallies AS t (parcel_id, store, count) VALUES ($1, $2, $3)
             ON CONFLICT (tenant_id, parcel_id, store) DO UPDATE SET count = t.count + $3",
            self.id,
            store,
            count as i64,
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }

    /// Does one batch. Returns the parcel's final counts if nothing was left to do, and otherwise `None`.
    pub(super) async fn advance(&self, steward: &dyn Steward) -> Result<Option<Vec<StoreCount>>> {
        if self.kind == ParcelKind::Acts {
            for act in &self.acts {
                steward.redo(self, act).await?;
            }
            return Ok(Some(Vec::new()));
        }
        let mut removed = Vec::new();
        if self.counting {
            removed.extend(steward.count(self).await?.into_iter().map(|(store, count)| (store.to_owned(), count)));
        } else {
            self.bury().await?;
            self.await_derivations().await?;
            if steward.remove(self).await? || self.apply_rules().await? {
                return Ok(None);
            }
            steward.forget(self).await?;
        }
        let mut tx = self.begin().await?;
        let tallies = sql::query!("SELECT store, count FROM tallies WHERE parcel_id = $1", self.id);
        removed.extend(tallies.fetch_all(&mut *tx).await?.into_iter().map(|row| (row.store, row.count)));
        let mut counts = Vec::from_iter(removed.into_iter().map(|(store, count)| (store, Fate::Removed, count)));
        for rule in self.rules.iter().filter(|rule| self.counting && rule.action == Action::Shared) {
            counts.push((rule.relation.clone(), Fate::LostToOthers, self.size(&mut tx, rule, &self.held).await?));
        }
        // Nobody reads the counts of a parcel that has no order.
        for rule in self.rules.iter().filter(|rule| self.order.is_some() && rule.action != Action::Shared) {
            let store = || rule.relation.clone();
            let is_kept = rule.action == Action::Keep;
            let left = self.size(&mut tx, rule, &self.held).await?;
            if is_kept || self.counting {
                counts.push((store(), if is_kept { Fate::Evidence } else { Fate::Removed }, left));
            }
            if !self.held.is_empty() {
                counts.push((store(), Fate::Held, self.size(&mut tx, rule, &[]).await? - left));
            }
        }
        counts.retain(|(.., count)| *count > 0);
        let count = |(store, fate, count)| StoreCount { store, fate: fate as i32, count, ..Default::default() };
        Ok(Some(counts.into_iter().map(count).collect()))
    }

    /// Writes a tombstone for each of the parcel's ids. This waits for every write that has already passed `is_erased`,
    /// and makes all later ones fail that check.
    async fn bury(&self) -> Result<()> {
        if self.ids.is_empty() || matches!(self.kind, ParcelKind::Evidence | ParcelKind::Passed) {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        sql::query!(
            "WITH new AS (INSERT INTO erased (id, order_id, subject) SELECT unnest($1::uuid[]), $2, $3 ON CONFLICT DO NOTHING RETURNING id)
             SELECT FROM new, pg_advisory_xact_lock(hashtextextended(id::text, 0))",
            &self.ids,
            self.order,
            self.kind.word(),
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await
    }

    /// Waits for the open transactions that write derived rows. Those rows may be derived from what this parcel
    /// removes, so they must be committed before the next batch looks for them.
    async fn await_derivations(&self) -> Result<()> {
        let mut tx = self.begin().await?;
        sql::query!("SELECT FROM pg_advisory_xact_lock(derivation_lock())").execute(&mut *tx).await?;
        tx.commit().await
    }

    async fn apply_rules(&self) -> Result<bool> {
        let mut tx = self.begin().await?;
        let found = sql::query_scalar!(
            r#"SELECT erase_rows($1, $2, $3, $4, $5, $6, $7, $8, $9) AS "found!""#,
            self.id,
            self.kind.word(),
            &self.ids,
            &self.held,
            self.cutoff,
            self.conversation,
            &self.sequences,
            self.head,
            ROWS_AT_ONCE,
        );
        let found = found.fetch_one(&mut *tx).await?;
        tx.commit().await.map(|()| found > 0)
    }

    async fn size(&self, tx: &mut Tx, rule: &ErasureRule, held: &[Uuid]) -> Result<i64> {
        let twice = self
            .members_rules
            .iter()
            .find(|theirs| theirs.relation == rule.relation && theirs.action != Action::Shared);
        let once = twice.map_or(String::new(), |theirs| {
            format!("AND ({}) IS NOT TRUE", theirs.predicate.replace("$1", "ARRAY[$7]").replace("$4", "NULL::uuid"))
        });
        Ok(self.select::<(i64,)>(tx, "count(*)", rule, &once, held).await?.first().map_or(0, |row| row.0))
    }

    /// Selects from the rows that match an erasure rule. The SQL is safe to build as a string, since all of it comes
    /// from the migrations and the code.
    async fn select<T>(
        &self,
        tx: &mut Tx,
        columns: &str,
        rule: &ErasureRule,
        more: &str,
        held: &[Uuid],
    ) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        let ErasureRule { relation, predicate, .. } = rule;
        let query =
            format!("SELECT {columns} FROM {relation} t WHERE tenant_id = current_tenant() AND ({predicate}) {more}");
        let query = sqlx::query_as(AssertSqlSafe(query)).persistent(false).bind(&self.ids).bind(held).bind(self.cutoff);
        Ok(query
            .bind(self.conversation)
            .bind(&self.sequences)
            .bind(self.head)
            .bind(self.member)
            .fetch_all(&mut **tx)
            .await?)
    }

    /// Deletes the parcel's counts. Call it once they have been reported to the journal.
    pub(super) async fn forget(&self) -> Result<()> {
        let mut tx = self.begin().await?;
        sql::query!("DELETE FROM tallies WHERE parcel_id = $1", self.id).execute(&mut *tx).await?;
        tx.commit().await
    }
}
