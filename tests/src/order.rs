//! Shorthands for erasures, clean-ups and retention.

use anyhow::{Result, ensure};
use custody_client::Governance;
use futures::TryStreamExt;

use crate::{
    Fleet, Member, Tenant, eventually,
    pb::{self, StoreCount},
};

pub use crate::pb::{Fate, Order, OrderKind, OrderState, RetentionPolicy, target::Target};

pub const SECOND: Option<custody_proto::Duration> = Some(custody_proto::Duration { seconds: 1, nanos: 0 });

pub fn days(count: i64) -> Option<custody_proto::Duration> {
    Some(custody_proto::Duration { seconds: count * 86_400, nanos: 0 })
}

pub fn subject(subject: &str) -> Target {
    Target::MemberSubject(subject.into())
}

pub fn conversation(id: &str) -> Target {
    Target::ConversationId(id.into())
}

pub fn entries(chat: &str, sequences: &[i64]) -> Target {
    Target::Entries(pb::ChosenEntries {
        conversation_id: chat.into(),
        sequences: sequences.into(),
        entry_ids: Vec::new(),
    })
}

/// All five parts of the member's export, as one text.
pub async fn export(member: &Member) -> Result<String> {
    let parts = member.export_own_data().into_iter().map(|(_, pieces)| pieces.map_ok(|piece| piece.data).try_concat());
    Ok(String::from_utf8_lossy(&futures::future::try_join_all(parts).await?.concat()).into_owned())
}

pub fn count(counts: &[StoreCount], store: &str, fate: Fate) -> i64 {
    counts.iter().filter(|one| one.store == store && one.fate() == fate).map(|one| one.count).sum()
}

impl Tenant {
    /// Returns the operator's client for this tenant's orders, holds and policies.
    pub fn governance(&self) -> Governance {
        self.operator.governance(&self.name).expect("a tenant's name")
    }

    /// Has the operator appoint the member `second` as an administrator, and returns their client.
    pub async fn second_administrator(&self) -> Result<Governance> {
        self.operator.appoint_administrator(&self.name, "second").await?;
        Ok(self.member("second").governance())
    }

    /// Has the operator allow the current redaction policy to be tried on stored text, or applied too.
    pub async fn allow_scan(&self, apply: bool) -> Result<()> {
        let scan = pb::PatternScan { revision: self.admin().get_redaction_policy().await?.revision, apply };
        let asked = self.admin().governance().plan_change(pb::change::Change::PatternScan(scan), "").await?;
        Ok(self.governance().approve_order(&asked.id).await.map(drop)?)
    }

    /// Waits until the order is no longer being planned or carried out, and returns it.
    pub async fn settled(&self, order: &Order) -> Result<Order> {
        eventually("the order is at rest", async || Ok(Some(self.governance().wait_for_order(&order.id).await?))).await
    }

    pub async fn plan(&self, what: Target) -> Result<Order> {
        self.settled(&self.governance().plan_erasure(what, "").await?).await
    }

    pub async fn preview(&self) -> Result<Order> {
        self.settled(&self.governance().plan_clean_up(0).await?).await
    }

    pub async fn apply(&self, planned: &Order) -> Result<Order> {
        let order = self.settled(&self.governance().approve_order(&planned.id).await?).await?;
        ensure!(order.state() == OrderState::Complete, "it is not complete: {order:?}");
        Ok(order)
    }

    pub async fn erase(&self, what: Target) -> Result<Order> {
        self.apply(&self.plan(what).await?).await
    }

    pub async fn clean_up(&self) -> Result<Order> {
        self.apply(&self.preview().await?).await
    }

    /// Replaces the whole retention policy with an empty one that `edit` has filled in.
    pub async fn retain(&self, edit: impl FnOnce(&mut RetentionPolicy)) -> Result<()> {
        let revision = self.governance().get_retention_policy().await?.revision;
        let mut policy = RetentionPolicy { revision, ..Default::default() };
        edit(&mut policy);
        Ok(self.governance().update_retention_policy(policy).await.map(drop)?)
    }
}

impl Fleet {
    /// Returns the object store's keys for a tenant's files and snapshot packs.
    pub async fn keys(&self, tenant_id: &str) -> Result<Vec<String>> {
        let store = self.object_store()?;
        let mut keys = Vec::new();
        for folder in ["library", "snapshots"] {
            let listed = store.list(Some(&format!("{folder}/{tenant_id}").into()));
            keys.extend(listed.map_ok(|object| object.location.to_string()).try_collect::<Vec<_>>().await?);
        }
        Ok(keys)
    }

    /// Returns the columns and index expressions that can hold somebody's words, and of which PostgreSQL's planner
    /// keeps samples.
    pub async fn sampled_words(&self) -> Result<Vec<String>> {
        self.select(
            "SELECT attrelid::regclass || '.' || attname
             FROM pg_statistic JOIN pg_attribute ON (attrelid, attnum) = (starelid, staattnum) JOIN pg_class c ON c.oid = attrelid
             WHERE pg_get_userbyid(relowner) LIKE 'custody%'
               AND (relkind = 'i' AND relname !~ '^erasure_rules' OR col_description(attrelid, attnum) = 'content'
                    OR col_description(attrelid, attnum) IN ('personal', 'projection')
                       AND format_type(atttypid, NULL) ~ 'text|bytea|json|vec')",
        )
        .await
    }

    /// Returns, sorted, the tables in which one of the tenant's rows contains this text.
    pub async fn tables_with(&self, tenant_id: &str, text: &str) -> Result<Vec<String>> {
        let found =
            |table| format!("SELECT '{table}' FROM {table} t WHERE tenant_id = '{tenant_id}' AND t::text ~ '{text}'");
        let all = Vec::from_iter(self.tenants_tables().await?.into_iter().map(found)).join(" UNION ");
        let mut tables = self.select(&all).await?;
        tables.sort();
        Ok(tables)
    }
}
