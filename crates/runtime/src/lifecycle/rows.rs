//! A member's rows as JSON Lines, one file for each of the schema's export rules.

use std::{collections::HashMap, sync::LazyLock};

use futures::TryStreamExt;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::{Map, Value};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::Archive;
use crate::{
    Error, Result,
    input::ids::{MemberId, TenantId},
    store::Db,
};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;

static PROTOS: LazyLock<Option<DescriptorPool>> =
    LazyLock::new(|| DescriptorPool::decode(custody_proto::DESCRIPTORS).ok());

struct ExportRule {
    relation: String,
    predicate: String,
    hidden: Vec<String>,
    /// A JSON object that maps a column of bytes to "text", or to the name of the protobuf message that it holds.
    decoded: String,
    /// The primary key's columns, separated by commas.
    key: String,
    /// A predicate, from the erasure rules, for the rows that a clean-up of conversations or items removes.
    expired: Option<String>,
}

pub struct Whose {
    pub tenant: TenantId,
    pub member: MemberId,
    pub readable: Vec<Uuid>,
    /// Deleted conversations and items that only a hold has kept from a clean-up. The export leaves out whatever their
    /// clean-up would remove.
    pub overdue: Vec<Uuid>,
}

pub async fn write_all(db: &Db, whose: &Whose, archive: &mut Archive) -> Result<()> {
    let rules = sqlx::query_as_unchecked!(
        ExportRule,
        "SELECT relation, predicate, hidden, decoded::text,
                (SELECT string_agg(quote_ident(attname), ', ' ORDER BY place)
                 FROM pg_index, unnest(indkey) WITH ORDINALITY AS k (number, place), pg_attribute
                 WHERE indrelid = relation::regclass AND indisprimary AND attrelid = indrelid AND attnum = number) AS key,
                (SELECT string_agg('(' || e.predicate || ')', ' OR ') FROM erasure_rules e
                 WHERE e.relation = export_rules.relation AND subject IN ('expired_conversations', 'expired_items')) AS expired
         FROM export_rules ORDER BY relation"
    );
    for rule in rules.fetch_all(db.without_tenant()).await? {
        let mut last = None;
        let mut most = 16;
        loop {
            let page = rule.page(db, whose, last.as_deref(), most).await?;
            if page.is_empty() {
                break;
            }
            if last.is_none() {
                archive.start(format!("{}.jsonl", rule.relation)).await?;
            }
            let lines = page.iter().map(|row| rule.line(row).ok_or_else(|| Error::internal("a row is unreadable")));
            archive.write(lines.collect::<Result<String>>()?.as_bytes()).await?;
            (most, last) = (PAGE_ROWS.min(2 * page.len()), page.into_iter().next_back());
        }
    }
    Ok(())
}

impl ExportRule {
    /// Returns the next page of rows after `last`, each as JSON. The SQL is safe to build as a string, since the parts
    /// that are inserted come from the migrations.
    async fn page(
        &self,
        db: &Db,
        Whose { tenant, member, readable, overdue }: &Whose,
        last: Option<&str>,
        most: usize,
    ) -> Result<Vec<String>> {
        let Self { relation, predicate, key, .. } = self;
        let after = match last {
            Some(_) => format!("AND ({key}) > (SELECT {key} FROM jsonb_populate_record(NULL::{relation}, $3::jsonb))"),
            None => String::new(),
        };
        let unless = self.expired.as_ref().filter(|_| !overdue.is_empty()).map_or(String::new(), |expired| {
            // Adapt the erasure rule's parameters: its ids ($1) are this statement's $4, nothing counts as held, and no
            // entries are named.
            let unheld = [("$2", "'{}'::uuid[]"), ("$4", "NULL::uuid"), ("$5", "NULL"), ("$6", "NULL"), ("$1", "$4")];
            format!(
                "AND ({}) IS NOT TRUE",
                unheld.iter().fold(expired.clone(), |text, (from, to)| text.replace(from, to))
            )
        });
        let query = format!(
            "SELECT to_jsonb(t)::text FROM {relation} t WHERE tenant_id = current_tenant() AND ({predicate}) {unless} {after}
             ORDER BY {key} LIMIT {most}"
        );
        let mut tx = db.begin(*tenant).await?;
        let mut rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(query))
            .persistent(false)
            .bind(member.0)
            .bind(readable)
            .bind(last)
            .bind(overdue)
            .fetch(&mut *tx);
        let mut page = Vec::new();
        let mut bytes = 0;
        while let Some(row) = rows.try_next().await? {
            if bytes < PAGE_BYTES {
                bytes += row.len();
                page.push(row);
            }
        }
        Ok(page)
    }

    fn line(&self, row: &str) -> Option<String> {
        let mut row: Map<String, Value> = serde_json::from_str(row).ok()?;
        row.retain(|name, _| name != "tenant_id" && !self.hidden.contains(name));
        for (name, form) in serde_json::from_str::<HashMap<String, String>>(&self.decoded).ok()? {
            let value = row.get_mut(&name)?;
            let bytes = hex::decode(value.as_str()?.strip_prefix("\\x")?).ok()?;
            *value = if form == "text" { String::from_utf8(bytes).ok()?.into() } else { message(&form, &bytes)? };
        }
        Some(format!("{}\n", Value::Object(row)))
    }
}

fn message(name: &str, bytes: &[u8]) -> Option<Value> {
    let message = DynamicMessage::decode(PROTOS.as_ref()?.get_message_by_name(name)?, bytes).ok()?;
    let options = SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
    message.serialize_with_options(serde_json::value::Serializer, &options).ok()
}
