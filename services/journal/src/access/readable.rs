//! What a member may read, of many rows at once.

use std::collections::HashSet;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    paging::{Cursor, Pager},
};
use uuid::Uuid;

use super::{Act, MemberPermit};
use crate::conversation::Row;

/// Starts with the conversation that the member was given last.
pub async fn conversations(mut permit: MemberPermit<Act>, pager: &Pager) -> Result<(Vec<pb::Conversation>, String)> {
    let rows = sqlx::query!(
        "SELECT c.id, c.title, c.owner_id, c.profile, c.head, c.create_time, c.update_time, g.role,
                g.create_time AS grant_time, journal.project_of(c.id, $2) AS project_id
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
        let conversation = Row {
            id: row.id,
            title: row.title,
            owner_id: row.owner_id,
            profile: row.profile,
            head: row.head,
            create_time: row.create_time,
            update_time: row.update_time,
            project_id: row.project_id,
        };
        (Cursor::at_time(row.grant_time, row.id), conversation.seen_as(row.role))
    })))
}

/// Those of the member's runs that could use something which they have since lost.
pub async fn runs_with_lost_sources(
    permit: &mut MemberPermit<Act>,
    runs: &[Uuid],
    grants: &[Uuid],
) -> Result<HashSet<Uuid>> {
    let lost = sqlx::query_scalar!(
        r#"SELECT run AS "run!" FROM unnest($2::uuid[], $3::uuid[]) AS asked (run, run_grant)
           WHERE journal.has_lost_sources($1, run, run_grant)"#,
        permit.member.0,
        runs,
        grants,
    );
    Ok(lost.fetch_all(&mut *permit.tx).await?.into_iter().collect())
}
