//! The effects of a retraction, both when it is first appended and when it is applied again after a restore.

use custody_proto::journal::v1::{self as pb, entry::Content};
use custody_runtime::{
    Result,
    input::ids::ConversationId,
    record::ledger::{Act, Kind},
    store::{Tx, column, sql},
};
use prost::Message;

use super::place::Row;
use crate::model::{index_work, parcels};

/// Records new retractions in the restore ledger, removes the retracted entries' attachments, and queues the withdrawal
/// of whatever was derived from those entries. `rows` are one conversation's retractions, sorted by sequence.
pub(super) async fn follow(tx: &mut Tx, id: ConversationId, rows: &[&Row<'_>]) -> Result<()> {
    let sequences = Vec::from_iter(rows.iter().filter_map(|row| row.target_sequence));
    let retracted = sql::query!(
        r#"SELECT e.id, e.sequence, e.author_id = r.author AS "by_author!"
           FROM unnest($3::bigint[], $4::uuid[]) AS r (sequence, author),
                LATERAL (SELECT * FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = r.sequence LIMIT 1) e"#,
        tx.tenant(),
        id,
        &sequences,
        &column(rows, |row| row.author),
    );
    let acts = (retracted.fetch_all(&mut **tx).await?.into_iter())
        .map(|entry| Act::new(Kind::Retraction, id).ids([entry.id]).numbers([entry.sequence, entry.by_author.into()]));
    Act::record_all(tx, acts.collect()).await?;
    withdraw(tx, id, sequences, rows.last().map_or(0, |last| last.sequence - 1)).await
}

/// Appends a retraction that a restore lost, unless the entry is missing or already retracted. Its author is the
/// entry's author or the conversation's owner, since nobody else may retract.
pub async fn again(tx: &mut Tx, act: &Act) -> Result<()> {
    let id = ConversationId(act.id);
    let [entry] = act.first_ids()?;
    let [sequence, by_author] = act.first_numbers()?;
    let body = pb::Entry { content: Some(Content::Retraction(pb::Retraction { sequence })), ..Default::default() };
    let appended = sql::query_scalar!(
        "WITH chat AS (
             UPDATE journal.conversations c SET head = head + 1 FROM journal.entries e
             WHERE (c.tenant_id, c.id) = ($1, $2) AND (e.tenant_id, e.conversation_id, e.sequence, e.id) = ($1, $2, $3, $4)
               AND NOT EXISTS (SELECT FROM journal.retractions_of($1, $2, $3))
             RETURNING c.head, CASE WHEN $5 THEN e.author_id ELSE c.owner_id END AS author_id, e.rules_version)
         INSERT INTO journal.entries (conversation_id, sequence, id, author_id, kind, body, target_sequence, rules_version, create_time)
         SELECT $2, head, gen_random_uuid(), author_id, 'retraction', $6, $3, rules_version, clock_timestamp() FROM chat
         RETURNING sequence",
        tx.tenant(),
        id,
        sequence,
        entry,
        by_author > 0,
        body.encode_to_vec(),
    );
    let Some(appended) = appended.fetch_optional(&mut **tx).await? else { return Ok(()) };
    index_work::WORK.push(tx, [index_work::change(id)]).await?;
    withdraw(tx, id, vec![sequence], appended - 1).await
}

/// Removes the entries' attachments, and queues the withdrawal of whatever was derived from the entries while the
/// conversation's last sequence was at most `head`.
async fn withdraw(tx: &mut Tx, id: ConversationId, sequences: Vec<i64>, head: i64) -> Result<()> {
    sql::query!(
        "DELETE FROM journal.attachments WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3)",
        tx.tenant(),
        id,
        &sequences,
    )
    .execute(&mut **tx)
    .await?;
    parcels::follow_retractions(tx, id, sequences, head).await
}
