//! Writes a group's entries, with their indexing work, usage and request ids, in one statement.

use std::collections::BTreeMap;

use custody_runtime::{
    input::ids::ConversationId,
    store::{column, requests::Unsaved, sql},
};
use prost::Message;
use sqlx::PgExecutor;

use super::place::Row;
use crate::{
    access::unlocked::Unlocked,
    model::{index_work, usage::Tallies},
};

/// Returns each conversation that has rows, with its new head.
pub fn heads(rows: &[Row<'_>]) -> BTreeMap<ConversationId, i64> {
    // A conversation's rows are sorted by sequence, so the map keeps the last one.
    rows.iter().map(|row| (row.conversation, row.sequence)).collect()
}

/// Returns whether it wrote. If the appends were decided without locks, it first takes those, and writes only if nothing
/// has changed since.
pub async fn write(
    database: impl PgExecutor<'_>,
    unlocked: Option<&Unlocked>,
    rows: &[Row<'_>],
    requests: Unsaved,
) -> sqlx::Result<bool> {
    let (changed, heads): (Vec<_>, Vec<_>) = heads(rows).into_iter().unzip();
    let usage = Tallies::of_entries(rows.iter().filter_map(|row| Some((row.author, row.conversation, row.counted?))));
    let seats = unlocked.map_or(&[][..], |read| &read.seats);
    let written = sql::query_scalar!(
        r#"SELECT CASE WHEN CASE WHEN $1::uuid IS NULL THEN true ELSE journal.still_stand($1, $2, $3, $4, $5, $6, $7, $8, $9) END
                       THEN journal.store_entries($10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)
                            AND journal.add_usage(false, $26, $27, $28, $29, $30, $31, $32, $33, $34)
                            AND record_requests($35, $36, $37, $38, $39, $40)
                       ELSE false END AS "written!""#,
        unlocked.map(|read| read.tenant),
        unlocked.map(|read| &read.locks[..]),
        unlocked.map(|read| &read.subjects[..]),
        &column(seats, |seat| seat.conversation),
        &column(seats, |seat| seat.member),
        &column(seats, |seat| seat.role as i32),
        &column(seats, |seat| seat.head),
        &column(seats, |seat| seat.profile as i32),
        unlocked.map(|read| read.revision),
        &changed,
        &heads,
        &column(&changed, |id| index_work::change(*id).encode_to_vec()),
        &column(rows, |row| row.conversation),
        &column(rows, |row| row.sequence),
        &column(rows, |row| row.id),
        &column(rows, |row| row.author),
        &column(rows, |row| row.kind) as _,
        &column(rows, |row| &*row.body) as _,
        &column(rows, |row| row.target_sequence) as _,
        &column(rows, |row| row.call_key) as _,
        &column(rows, |row| row.import_key) as _,
        &column(rows, |row| row.run) as _,
        &column(rows, |row| row.rules_version),
        &column(rows, |row| row.external_key) as _,
        &column(rows, |row| row.parent_sequence) as _,
        &usage.members,
        &usage.conversations,
        &usage.inputs,
        &usage.answered,
        &usage.answer_earlier,
        &usage.waiting,
        &usage.model_calls,
        &usage.input_tokens,
        &usage.output_tokens,
        &requests.callers,
        &requests.keys,
        &requests.digests,
        &requests.lists,
        &requests.numbers,
        requests.seconds,
    );
    written.fetch_one(database).await
}
