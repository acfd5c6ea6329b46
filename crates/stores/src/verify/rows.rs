//! What an erasure has left in the database.
//!
//! Every statement gets the tenant as `$1`, the erased ids as `$2`, what is held as `$3`, what was derived from the erased
//! as `$4`, the time of the approval as `$5`, and what was derived from copies in forks as `$6`.

use anyhow::Result;
use sqlx::{AssertSqlSafe, PgConnection};

use super::{
    Finding, Verdict,
    scope::{COPIES, Kind, Scope},
};
use crate::catalog::{Column, Table};

const EMPTIED: &str = "an emptied post keeps its place";
const KEPT_FOR_OTHERS: &str = "former members wrote in it, so it stays without its name";
const ONLY_IDS: &str = "it holds only ids, counts and times";

/// The places where an erased id is meant to stay. Each has a prefix of `schema.table.column`, a condition on the row
/// `t`, and the reason. `*` is any schema.
const STAYS: &[(&str, &str, &str)] = &[
    ("audit.", "true", "the trail holds only ids"),
    ("journal.orders.", "true", "orders and their receipts are evidence"),
    ("journal.order_counts.", "true", "orders and their receipts are evidence"),
    ("journal.tenants.", "t.erased", "the tenant's name cannot be used again"),
    ("*.erased.", "true", "a tombstone refuses late writes"),
    ("*.outbox.", "true", "a queue of ids, which empties itself"),
    ("*.tallies.", "true", ONLY_IDS),
    ("*.requests.made_ids", "true", "a request's digest stays until it expires, to answer a repeat"),
    ("journal.entries.id", "t.body = '' OR t.kind = 'retraction'", EMPTIED),
    ("journal.entries.author_id", "t.body = '' OR t.kind = 'retraction'", EMPTIED),
    ("journal.conversations.owner_id", "t.title = ''", KEPT_FOR_OTHERS),
    ("journal.projects.owner_id", "t.name = 'Untitled' AND t.roots = '{}'", KEPT_FOR_OTHERS),
    ("journal.conversations.author_ids", "true", "a room lists the ids of those who have posted"),
    ("journal.conversations.bound_id", "t.delete_time IS NOT NULL", "a deleted fork only points to its source"),
    ("journal.copies.source_", "true", "a fork lists the ids of the entries that it copied"),
    ("journal.members.appointer_ids", "true", "an administrator's record has the id of who appointed them"),
    ("journal.projects.joiner_ids", "true", "a project lists the ids of those who have been in it"),
    ("journal.allowances.resource_id", "t.digest IS NULL", "a run's grant only points there"),
    ("journal.tasks.conversation_id", "true", "a task is its member's own, and only points there"),
    ("journal.usage.conversation_id", "true", "a member's usage has only counts"),
    ("retrieval.scopes.id", "t.passage_count = 0", "an empty part of the index"),
    ("retrieval.memories.awaited_ids", "true", "another's memory still waits for that id's approval"),
];

/// The columns that name a row's owner. A row whose owner is erased must be removed, even if it holds only ids.
const OWNERS: [&str; 5] = ["tenant_id", "member_id", "owner_id", "caller_id", "entry_id"];

/// Rows that refer to an emptied entry `e` by its position and not by its id. Each has the table, a description, and
/// the condition.
const BY_PLACE: &[(&str, &str, &str)] = &[
    ("journal.attachments", "of erased entries", "(t.conversation_id, t.sequence) = (e.conversation_id, e.sequence)"),
    (
        "journal.entries",
        "that sum up erased entries",
        "t.conversation_id = e.conversation_id AND t.kind = 'summary' AND t.sequence > e.sequence AND t.body <> ''
         AND t.create_time < $5",
    ),
    (
        "journal.entries",
        "that answer erased calls",
        "t.conversation_id = e.conversation_id AND t.kind = 'tool_result' AND t.target_sequence = e.sequence
         AND t.body <> '' AND e.author_id <> ALL ($2)",
    ),
    (
        "journal.entries",
        "that are copies of erased entries",
        "(t.conversation_id, t.sequence) = (e.conversation_id, e.sequence) AND t.body <> ''
         AND (t.conversation_id, t.sequence) IN (SELECT conversation_id, sequence FROM journal.copies WHERE tenant_id = $1)",
    ),
    ("journal.ratings", "of erased entries", "(t.conversation_id, t.sequence) = (e.conversation_id, e.sequence)"),
    // A record has no time of its own, so this finds only those in a space that has not been written since the approval.
    // A conversation whose entries were all emptied before the approval lost nothing to this erasure.
    (
        "journal.state_records",
        "that could repeat erased entries",
        "coalesce(t.last_sequence >= e.sequence, true) AND (t.space_id, e.conversation_id) IN (
             SELECT s.id, c.id FROM journal.state_spaces s JOIN journal.conversations c ON (c.tenant_id, c.id) = ($1, s.conversation_id)
             WHERE s.tenant_id = $1 AND s.update_time < $5 AND c.blank_time >= $5)",
    ),
    ("retrieval.passages", "of erased entries", "(t.scope_id, t.sequence) = (e.conversation_id, e.sequence)"),
    ("retrieval.segments", "of erased entries", "t.scope_id = e.conversation_id AND t.sequences @> e.sequence"),
];

/// Rows of the index that belong to a held memory, but do not contain its id.
const HELD_BY_PLACE: &[(&str, &str)] = &[
    (
        "retrieval.segments",
        "t.sequences <@ retrieval.as_ranges(ARRAY(SELECT sequence FROM retrieval.memories
                                                  WHERE tenant_id = $1 AND scope_id = t.scope_id AND id = ANY ($3) AND sequence IS NOT NULL))",
    ),
    ("retrieval.scopes", "t.id IN (SELECT scope_id FROM retrieval.memories WHERE tenant_id = $1 AND id = ANY ($3))"),
];

/// One query that counts a table's rows which refer to something erased.
struct Probe<'a> {
    table: &'a Table,
    place: String,
    names_erased: String,
    /// The condition under which such a row may stay, and the reason.
    stays: Option<(&'static str, &'static str)>,
}

pub async fn search(database: &mut PgConnection, tables: &[Table], scope: &Scope) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for probe in tables.iter().flat_map(|table| probes(table, scope.kind)) {
        let Probe { table, place, names_erased, stays } = probe;
        let (may_stay, why) = stays.unwrap_or(("false", ""));
        let by_place =
            HELD_BY_PLACE.iter().filter(|(of, _)| *of == table.full_name()).map(|(_, held)| held.to_string());
        let is_held = Vec::from_iter(ids(table).map(|column| names(column, "$3")).chain(by_place)).join(" OR ");
        let query = format!(
            "SELECT count(*) FILTER (WHERE NOT stays AND NOT held), count(*) FILTER (WHERE NOT stays AND held),
                    count(*) FILTER (WHERE stays)
             FROM (SELECT ({may_stay}) IS TRUE AS stays, ({is_held}) IS TRUE AS held FROM {} t
                   WHERE {} AND ({names_erased})) found",
            table.quoted,
            table.of_tenant(),
        );
        let counts = sqlx::query_as(AssertSqlSafe(query)).persistent(false).bind(scope.tenant).bind(&scope.erased);
        let counts =
            counts.bind(&scope.held).bind(&scope.derived).bind(scope.approve_time).bind(&scope.derived_from_copies);
        let (remaining, held, staying): (i64, i64, i64) = counts.fetch_one(&mut *database).await?;
        for (count, verdict) in [(remaining, Verdict::Remains), (held, Verdict::Held), (staying, Verdict::Stays(why))] {
            findings.extend((count > 0).then(|| Finding { place: place.clone(), count: Some(count), verdict }));
        }
    }
    Ok(findings)
}

fn probes(table: &Table, kind: Kind) -> Vec<Probe<'_>> {
    let name = table.full_name();
    let has_content = table.columns.iter().any(|column| !["id", "evidence"].contains(&&*column.class));
    let mut probes = Vec::new();
    for column in ids(table) {
        let place = table.place(column);
        let in_any_schema = format!("*.{}.{}", table.name, column.name);
        let listed = STAYS.iter().find(|(start, ..)| place.starts_with(start) || in_any_schema.starts_with(start));
        let is_harmless = !has_content && !OWNERS.contains(&&*column.name);
        let listed = listed.map(|(_, condition, why)| (*condition, *why));
        if ["id", "memory_id"].contains(&&*column.name) {
            let names_erased = format!(
                "{} AND {} OR {} AND {}",
                names(column, "$4"),
                could_draw_on(table, kind),
                names(column, "$6"),
                could_draw_on(table, Kind::Entries)
            );
            probes.push(Probe {
                table,
                place: format!("{name} derived from what was erased"),
                names_erased,
                stays: listed,
            });
        }
        let stays = listed.or(is_harmless.then_some(("true", ONLY_IDS)));
        probes.push(Probe { table, place, names_erased: names(column, "$2"), stays });
    }
    let is_emptied = match kind {
        // A copy keeps its author.
        Kind::Member => "e.author_id = ANY ($2)".to_owned(),
        Kind::Entries | Kind::Conversation => format!("(e.conversation_id, e.sequence) IN ({COPIES})"),
        Kind::Item | Kind::Tenant => return probes,
    };
    for (_, what, condition) in BY_PLACE.iter().filter(|(of, ..)| *of == name) {
        let names_erased = format!(
            "EXISTS (SELECT FROM journal.entries e WHERE e.tenant_id = $1 AND (e.id = ANY ($2) OR {is_emptied})
                       AND e.kind <> 'retraction' AND {condition})"
        );
        probes.push(Probe { table, place: format!("{name} {what}"), names_erased, stays: None });
    }
    probes
}

/// Returns a condition that the row `t` could have used what was erased. An origin gives a range of entries, which can
/// span one that had been emptied before the row was written.
fn could_draw_on(table: &Table, kind: Kind) -> String {
    let has = |name: &&str| table.columns.iter().any(|column| column.name == *name);
    match (kind, ["update_time", "create_time"].into_iter().find(has)) {
        (Kind::Entries, Some(time)) => format!("t.{time} < $5"),
        // Such a row has no time of its own, and is removed only along with a memory.
        (Kind::Entries, None) => "false".into(),
        _ => "true".into(),
    }
}

fn ids(table: &Table) -> impl Iterator<Item = &Column> {
    table.columns.iter().filter(|column| column.kind.starts_with("uuid"))
}

/// A condition that the row `t` has one of `ids` in this column.
fn names(column: &Column, ids: &str) -> String {
    match &*column.kind {
        "uuid" => format!("t.{} = ANY ({ids})", column.quoted),
        _ => format!("t.{} && {ids}", column.quoted),
    }
}
