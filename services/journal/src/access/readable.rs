//! Everything that a member may read: the rule of `Standing::seat`, applied to many rows at once.

use std::collections::HashMap;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    ids::{self, ConversationId},
    paging::{Cursor, Pager},
};

use super::{Act, MemberPermit};
use crate::conversation::Row;

/// Starts with the conversation that the member was given last.
pub async fn conversations(permit: &mut MemberPermit<Act>, pager: &Pager) -> Result<(Vec<pb::Conversation>, String)> {
    let rows = sqlx::query!(
        "SELECT c.id, c.title, c.owner_id, c.head, c.create_time, c.update_time, g.role, g.create_time AS grant_time
         FROM journal.grants g
         JOIN journal.conversations c ON c.tenant_id = g.tenant_id AND c.id = g.conversation_id
         WHERE g.tenant_id = $1 AND g.member_id = $2 AND c.delete_time IS NULL
           AND (g.create_time, g.conversation_id) < ($3, $4)
         ORDER BY g.create_time DESC, g.conversation_id DESC LIMIT $5",
        permit.tx.tenant().0,
        permit.member.0,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    )
    .fetch_all(&mut *permit.tx)
    .await?;
    Ok(pager.page(rows.into_iter().map(|row| {
        let (id, title, owner_id, head) = (row.id, row.title, row.owner_id, row.head);
        let conversation =
            Row { id, title, owner_id, head, create_time: row.create_time, update_time: row.update_time };
        (Cursor::at_time(row.grant_time, id), conversation.seen_as(row.role))
    })))
}

pub async fn entries(
    permit: &mut MemberPermit<Act>,
    asked: &[pb::EntryReference],
) -> Result<pb::FilterReadableEntriesResponse> {
    let (mut conversations, mut sequences, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for entry in asked {
        conversations.push(ConversationId::parse("entries.conversation_id", &entry.conversation_id)?.0);
        sequences.push(entry.sequence);
        entries.push(ids::parse("entries.entry_id", &entry.entry_id)?);
    }
    let rows = sqlx::query!(
        r#"SELECT asked.id AS "id!", c.id AS conversation_id, c.title
           FROM unnest($3::uuid[], $4::bigint[], $5::uuid[]) AS asked (conversation_id, sequence, id),
           LATERAL (SELECT FROM journal.grants
                    WHERE tenant_id = $1 AND conversation_id = asked.conversation_id AND member_id = $2 LIMIT 1) g,
           LATERAL (SELECT id, title FROM journal.conversations
                    WHERE tenant_id = $1 AND id = asked.conversation_id AND delete_time IS NULL LIMIT 1) c,
           LATERAL (SELECT FROM journal.entries
                    WHERE tenant_id = $1 AND conversation_id = asked.conversation_id
                      AND sequence = asked.sequence AND id = asked.id LIMIT 1) e
           WHERE (SELECT true FROM journal.entries
                  WHERE tenant_id = $1 AND conversation_id = asked.conversation_id
                    AND kind = 'retraction' AND target_sequence = asked.sequence LIMIT 1) IS NULL"#,
        permit.tx.tenant().0,
        permit.member.0,
        &conversations,
        &sequences,
        &entries,
    )
    .fetch_all(&mut *permit.tx)
    .await?;
    let entry_ids = rows.iter().map(|row| row.id.to_string()).collect();
    let titles: HashMap<_, _> = rows.into_iter().map(|row| (row.conversation_id.to_string(), row.title)).collect();
    Ok(pb::FilterReadableEntriesResponse { entry_ids, titles: titles.into_iter().collect() })
}
