//! What goes at once when entries are retracted or erased: their attachments and ratings, and the private state that
//! could repeat them. The caller must hold the conversation's lock, which writers of all three take too.

use custody_runtime::{
    Result,
    input::ids::ConversationId,
    store::{Tx, sql},
};
use uuid::Uuid;

/// Stands for an entry that a restore lost. State that was written before the entry can still repeat it.
pub const LOST_ENTRY: &[i64] = &[i64::MAX];

/// How many rows go with some entries.
pub struct Counts {
    pub ratings: i64,
    pub state_records: i64,
}

pub async fn remove(tx: &mut Tx, id: ConversationId, sequences: &[i64]) -> Result<Counts> {
    let counts = sql::query_as!(
        Counts,
        r#"WITH detached AS (DELETE FROM journal.attachments WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3)),
                counted AS (UPDATE journal.conversations SET withdrawals = withdrawals + 1 WHERE tenant_id = $1 AND id = $2),
                ratings AS (DELETE FROM journal.ratings WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3) RETURNING 1),
                records AS (DELETE FROM journal.state_records r WHERE tenant_id = $1 AND journal.could_repeat(r, $4)
                              AND space_id IN (SELECT id FROM journal.state_spaces WHERE tenant_id = $1 AND conversation_id = $2) RETURNING 1)
           SELECT (SELECT count(*) FROM ratings) AS "ratings!", (SELECT count(*) FROM records) AS "state_records!""#,
        tx.tenant(),
        id,
        sequences,
        sequences.iter().min(),
    );
    Ok(counts.fetch_one(&mut **tx).await?)
}

/// Copies to `kept` the records that `remove` would remove and that one of `held` covers. An order calls this, since the
/// trigger that usually does it is off for orders.
pub async fn keep_held(tx: &mut Tx, id: ConversationId, sequences: &[i64], held: &[Uuid]) -> Result<()> {
    sql::query!(
        "WITH spaces AS MATERIALIZED (SELECT id, name, journal.holders(s) AS ids FROM journal.state_spaces s
                                      WHERE tenant_id = $1 AND conversation_id = $2 AND journal.is_held(s, $4))
         INSERT INTO journal.kept (relation, wording, holder_ids)
         SELECT 'state_records', to_jsonb(r) || jsonb_build_object('space_name', s.name), s.ids
         FROM spaces s JOIN journal.state_records r ON (r.tenant_id, r.space_id) = ($1, s.id) WHERE journal.could_repeat(r, $3)",
        tx.tenant(),
        id,
        sequences.iter().min(),
        held,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Counts what `remove` would remove, apart from what belongs to `except`.
pub async fn count(tx: &mut Tx, id: ConversationId, sequences: &[i64], except: Option<Uuid>) -> Result<Counts> {
    let counts = sql::query_as!(
        Counts,
        r#"SELECT (SELECT count(*) FROM journal.ratings
                   WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3) AND member_id IS DISTINCT FROM $5) AS "ratings!",
                  (SELECT count(*) FROM journal.state_spaces s JOIN journal.state_records r ON (r.tenant_id, r.space_id) = ($1, s.id)
                   WHERE s.tenant_id = $1 AND s.conversation_id = $2 AND journal.could_repeat(r, $4)
                     AND s.member_id IS DISTINCT FROM $5) AS "state_records!""#,
        tx.tenant(),
        id,
        sequences,
        sequences.iter().min(),
        except,
    );
    Ok(counts.fetch_one(&mut **tx).await?)
}
