//! The effects of a retraction, both when it is first appended and when it is applied again after a restore.

use custody_proto::journal::v1::{self as pb, entry::Content};
use custody_runtime::{
    Result,
    input::ids::ConversationId,
    record::ledger::{Act, Kind},
    store::{Tx, column, sql},
};
use prost::Message;
use uuid::Uuid;

use super::place::Row;
use crate::{
    chat::withdrawal,
    model::{index_work, parcels},
};

/// An entry to retract. `id` guards against another entry that a restore has given the same sequence.
struct Retracted {
    id: Uuid,
    sequence: i64,
    by_author: bool,
}

/// Records new retractions in the restore ledger, and takes back what came from the retracted entries. `rows` are one
/// conversation's retractions, sorted by sequence. Returns the forks that got retractions too.
pub(super) async fn follow(tx: &mut Tx, id: ConversationId, rows: &[&Row<'_>]) -> Result<Vec<ConversationId>> {
    let sequences = Vec::from_iter(rows.iter().filter_map(|row| row.target_sequence));
    let retracted = sql::query_as!(
        Retracted,
        r#"SELECT e.id, e.sequence, e.author_id = r.author AS "by_author!"
           FROM unnest($3::bigint[], $4::uuid[]) AS r (sequence, author),
                LATERAL (SELECT * FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = r.sequence LIMIT 1) e"#,
        tx.tenant(),
        id,
        &sequences,
        &column(rows, |row| row.author),
    );
    let retracted = retracted.fetch_all(&mut **tx).await?;
    let acts = (retracted.iter())
        .map(|entry| Act::new(Kind::Retraction, id).ids([entry.id]).numbers([entry.sequence, entry.by_author.into()]));
    Act::record_all(tx, acts.collect()).await?;
    withdraw(tx, id, sequences, rows.last().map_or(0, |last| last.sequence - 1)).await?;
    retract_copies(tx, id, &retracted).await
}

/// Appends a retraction that a restore lost. Copies and state go even if the backup lacks the entry itself.
pub async fn again(tx: &mut Tx, act: &Act) -> Result<()> {
    let id = ConversationId(act.id);
    let [entry] = act.first_ids()?;
    let [sequence, by_author] = act.first_numbers()?;
    let retracted = [Retracted { id: entry, sequence, by_author: by_author > 0 }];
    append(tx, id, &retracted).await?;
    let is_lost = sql::query_scalar!(
        r#"SELECT NOT EXISTS (SELECT FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = $3 AND id = $4) AS "lost!""#,
        tx.tenant(),
        id,
        sequence,
        entry,
    );
    if is_lost.fetch_one(&mut **tx).await? {
        withdrawal::remove(tx, id, withdrawal::LOST_ENTRY).await?;
    }
    retract_copies(tx, id, &retracted).await.map(drop)
}

/// Retracts the entries' copies in forks, and returns those forks.
async fn retract_copies(tx: &mut Tx, source: ConversationId, entries: &[Retracted]) -> Result<Vec<ConversationId>> {
    let lost = sql::query!(
        r#"SELECT conversation_id AS "fork!", sequences AS "sequences!", head AS "head!" FROM journal.lost_copies_of($1, $2, $3)"#,
        source,
        &column(entries, |entry| entry.sequence),
        &column(entries, |entry| entry.id),
    );
    for lost in lost.fetch_all(&mut **tx).await? {
        parcels::follow_retractions(tx, ConversationId(lost.fork), lost.sequences, lost.head).await?;
    }
    let mut forks = Vec::new();
    // A fork can be forked while this waits for its lock, so look again until no copy is left.
    loop {
        let copies = sql::query!(
            r#"SELECT e.conversation_id, e.id, e.sequence, r.by_author AS "by_author!"
               FROM unnest($3::bigint[], $4::uuid[], $5::boolean[]) AS r (sequence, id, by_author)
               JOIN journal.copies c ON (c.tenant_id, c.source_id, c.source_sequence, c.source_entry_id) = ($1, $2, r.sequence, r.id)
               JOIN journal.entries e ON (e.tenant_id, e.conversation_id, e.sequence) = ($1, c.conversation_id, c.sequence)
               WHERE c.conversation_id <> ALL ($6) AND c.blank_head IS NULL ORDER BY e.conversation_id, e.sequence"#,
            tx.tenant(),
            source,
            &column(entries, |entry| entry.sequence),
            &column(entries, |entry| entry.id),
            &column(entries, |entry| entry.by_author),
            &forks,
        );
        let copies = copies.fetch_all(&mut **tx).await?;
        if copies.is_empty() {
            return Ok(forks);
        }
        for of_fork in copies.chunk_by(|one, next| one.conversation_id == next.conversation_id) {
            let fork = ConversationId(of_fork[0].conversation_id);
            let copies =
                column(of_fork, |copy| Retracted { id: copy.id, sequence: copy.sequence, by_author: copy.by_author });
            append(tx, fork, &copies).await?;
            forks.push(fork);
        }
    }
}

/// Appends retractions that no caller sent, skipping entries that are missing or already retracted. The author of each
/// is the entry's author or the conversation's owner, since nobody else may retract.
async fn append(tx: &mut Tx, id: ConversationId, entries: &[Retracted]) -> Result<()> {
    let head = sql::query_scalar!(
        "SELECT head FROM journal.conversations WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE",
        tx.tenant(),
        id,
    );
    let Some(head) = head.fetch_optional(&mut **tx).await? else { return Ok(()) };
    let body = |entry: &Retracted| {
        let content = Some(Content::Retraction(pb::Retraction { sequence: entry.sequence }));
        pb::Entry { content, ..Default::default() }.encode_to_vec()
    };
    let sequences = sql::query_scalar!(
        r#"WITH made AS (
               INSERT INTO journal.entries (conversation_id, sequence, id, author_id, kind, body, target_sequence, rules_version, create_time)
               SELECT $2, $3::bigint + row_number() OVER (ORDER BY e.sequence), gen_random_uuid(),
                      CASE WHEN r.by_author THEN e.author_id ELSE c.owner_id END, 'retraction', r.body, e.sequence, e.rules_version,
                      statement_timestamp()
               FROM (SELECT DISTINCT ON (sequence) * FROM unnest($4::bigint[], $5::uuid[], $6::boolean[], $7::bytea[])
                                                          AS r (sequence, id, by_author, body)) r
               JOIN journal.entries e ON (e.tenant_id, e.conversation_id, e.sequence, e.id) = ($1, $2, r.sequence, r.id)
               JOIN journal.conversations c ON (c.tenant_id, c.id) = ($1, $2)
               WHERE NOT EXISTS (SELECT FROM journal.retractions_of($1, $2, e.sequence))
               RETURNING target_sequence),
           moved AS (UPDATE journal.conversations SET head = head + (SELECT count(*) FROM made) WHERE tenant_id = $1 AND id = $2)
           SELECT target_sequence AS "sequence!" FROM made"#,
        tx.tenant(),
        id,
        head,
        &column(entries, |entry| entry.sequence),
        &column(entries, |entry| entry.id),
        &column(entries, |entry| entry.by_author),
        &column(entries, body),
    );
    let sequences = sequences.fetch_all(&mut **tx).await?;
    if sequences.is_empty() {
        return Ok(());
    }
    index_work::WORK.push(tx, [index_work::change(id)]).await?;
    let before_last = head + sequences.len() as i64 - 1;
    withdraw(tx, id, sequences, before_last).await
}

/// Removes what goes with the entries at once, and queues the withdrawal of whatever was derived from them while the
/// conversation's last sequence was at most `head`.
async fn withdraw(tx: &mut Tx, id: ConversationId, sequences: Vec<i64>, head: i64) -> Result<()> {
    withdrawal::remove(tx, id, &sequences).await?;
    parcels::follow_retractions(tx, id, sequences, head).await
}
