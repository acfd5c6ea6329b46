//! Copying one branch of a conversation into a new one. The table `copies` ties each copy to its original.

use custody_proto::journal::v1::ParticipantRole;
use custody_runtime::{
    Error, Reason, Result,
    input::{
        ids::{self, ConversationId},
        limits::{Limits, require, within},
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Done, Made},
        sql,
    },
};

use super::create::{self, Labels, New};
use crate::{
    access::conversation::{Seat, Viewer},
    chat::entry::Sequences,
    model::index_work,
};

/// The source stays locked while it is copied, so this bounds how long its appends can wait.
const MOST_BYTES: i64 = 128 << 20;

pub async fn fork(
    tx: &mut Tx,
    seat: &Seat<Viewer>,
    limits: &Limits,
    leaf: i64,
    labels: &Labels,
    external_id: &str,
) -> Result<Done> {
    let branch = Sequences::branch(tx, seat, leaf).await?;
    within("the branch", branch.count(), "fork_entries", limits.fork_entries)?;
    let (firsts, lasts) = branch.bounds();
    let source = sql::query!(
        r#"SELECT bound_id, family, author_ids, (SELECT coalesce(sum(octet_length(body)), 0)
                             FROM unnest($3::bigint[], $4::bigint[]) AS range (first, last)
                             JOIN journal.entries e ON e.tenant_id = $1 AND conversation_id = $2 AND sequence BETWEEN first AND last) AS "bytes!"
           FROM journal.conversations WHERE tenant_id = $1 AND id = $2"#,
        tx.tenant(),
        seat.conversation,
        &firsts,
        &lasts,
    );
    let source = source.fetch_one(&mut **tx).await?;
    require(source.bytes <= MOST_BYTES, "branch_sequence", "must name a branch of at most 128 MiB")?;
    // A retraction reaches every fork before it commits, so their number is bounded.
    let family = source.family.unwrap_or_else(|| ids::hashed(&[b"family", seat.conversation.0.as_bytes()]));
    let forks = sql::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM journal.conversations WHERE tenant_id = $1 AND family = $2"#,
        tx.tenant(),
        family,
    );
    within("the number of forks", forks.fetch_one(&mut **tx).await? as usize + 1, "forks", limits.forks)?;
    if create::lock_external_id(tx, seat.member, external_id).await?.is_some() {
        return Err(Error::new(
            Reason::ExternalIdTaken,
            "this member has a conversation with that external_id; choose another",
        ));
    }
    // An owner's fork may be shared as widely as its source could be.
    let bound =
        if seat.role == ParticipantRole::Owner { source.bound_id.map(ConversationId) } else { Some(seat.conversation) };
    let new = New { owner: seat.member, labels, external_id, profile: seat.profile, bound, family: Some(family) };
    let (id, created) = create::insert(tx, new).await?;

    // An erasure passes through its member's entries only once. So none of theirs is copied after it has begun, and this
    // lock keeps one from beginning until the copies are committed.
    let authors = sql::query_scalar!(
        "SELECT id FROM journal.members WHERE tenant_id = $1 AND id = ANY ($2) AND NOT erasing ORDER BY id FOR SHARE",
        tx.tenant(),
        &source.author_ids,
    );
    let authors = authors.fetch_all(&mut **tx).await?;

    // An item that is deleted meanwhile must lose these attachments too.
    sql::query!(
        "SELECT FROM journal.items WHERE tenant_id = $1
           AND id IN (SELECT item_id FROM journal.attachments WHERE tenant_id = $1 AND conversation_id = $2) ORDER BY id FOR SHARE",
        tx.tenant(),
        seat.conversation,
    )
    .execute(&mut **tx)
    .await?;

    // As in a context window, a tool's call and its result are copied together or not at all, unless the call has no
    // result yet.
    let count = sql::query_scalar!(
        r#"WITH branch AS MATERIALIZED (
               SELECT sequence, kind, target_sequence, body <> '' AND author_id = ANY ($6)
                      AND NOT EXISTS (SELECT FROM journal.retractions_of($1, $2, e.sequence) OFFSET 0) AS readable
               FROM unnest($4::bigint[], $5::bigint[]) AS range (first, last),
                    LATERAL (SELECT * FROM journal.entries
                             WHERE tenant_id = $1 AND conversation_id = $2 AND sequence BETWEEN first AND last OFFSET 0) e
               WHERE kind IN ('message', 'tool_call', 'tool_result')),
           grouped AS (
               SELECT sequence, target_sequence, bool_and(readable) OVER pair AND bool_or(kind <> 'tool_result') OVER pair AS is_whole
               FROM branch WINDOW pair AS (PARTITION BY coalesce(target_sequence, sequence))),
           numbered AS (SELECT sequence, target_sequence, row_number() OVER (ORDER BY sequence) AS place FROM grouped WHERE is_whole),
           placed AS MATERIALIZED (
               SELECT sequence, place, nullif(min(place) OVER (PARTITION BY coalesce(target_sequence, sequence)), place) AS call_place
               FROM numbered),
           originals AS MATERIALIZED (
               SELECT e.*, place, call_place FROM placed p,
                      LATERAL (SELECT * FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = p.sequence LIMIT 1) e),
           entries AS (
               INSERT INTO journal.entries (conversation_id, sequence, id, author_id, run_id, kind, body, rules_version, target_sequence,
                                            call_key, import_key, external_key, create_time)
               SELECT $3, place, gen_random_uuid(), author_id, run_id, kind, body, rules_version, call_place, call_key, import_key,
                      external_key, create_time
               FROM originals),
           copies AS (
               INSERT INTO journal.copies (conversation_id, sequence, source_id, source_sequence, source_entry_id)
               SELECT $3, place, $2, sequence, id FROM originals
               UNION ALL SELECT $3, place, c.* FROM placed p,
                   LATERAL (SELECT source_id, source_sequence, source_entry_id FROM journal.copies
                            WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = p.sequence OFFSET 0) c),
           attachments AS (
               INSERT INTO journal.attachments (conversation_id, sequence, item_id, version, by_owner, title)
               SELECT $3, place, a.* FROM placed p,
                   LATERAL (SELECT item_id, version, by_owner, title FROM journal.attachments
                            WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = p.sequence OFFSET 0) a)
           UPDATE journal.conversations SET head = (SELECT count(*) FROM placed), author_ids = ARRAY(SELECT DISTINCT author_id FROM originals)
           WHERE tenant_id = $1 AND id = $3 RETURNING head"#,
        tx.tenant(),
        seat.conversation,
        id,
        &firsts,
        &lasts,
        &authors,
    );
    let count = count.fetch_one(&mut **tx).await?;
    index_work::WORK.push(tx, [index_work::change(id)]).await?;
    let forked =
        Event::new(tx, Actor::Participant, Action::ConversationFork, Resource::Conversation(seat.conversation));
    Ok(Done::with(created).and(forked.count(count as usize)).made(Made::id(id)))
}
