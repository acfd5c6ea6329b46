//! What a member may read, of many rows at once.

use std::collections::HashSet;

use custody_proto::journal::v1::{self as pb, ResourceKind};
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

/// Those of the member's runs that could use something which they have since lost: a conversation or an item that
/// the grant names, or a document that a search returned.
pub async fn runs_with_lost_sources(
    permit: &mut MemberPermit<Act>,
    runs: &[Uuid],
    grants: &[Uuid],
) -> Result<HashSet<Uuid>> {
    let lost = sqlx::query_scalar!(
        r#"SELECT run AS "run!" FROM unnest($3::uuid[], $4::uuid[]) AS asked (run, run_grant)
           WHERE EXISTS (
               SELECT FROM journal.allowances a
               WHERE a.tenant_id = $1 AND a.grant_id = run_grant AND a.kind IN ($5, $6) AND NOT EXISTS (
                   SELECT FROM journal.searchable_conversations($2, '{}', NULL) WHERE id = a.resource_id))
              OR EXISTS (
               SELECT FROM journal.allowances a
               WHERE a.tenant_id = $1 AND a.grant_id = run_grant AND a.kind = 11
                 AND a.resource_id <> '00000000-0000-0000-0000-000000000000' AND NOT EXISTS (
                   SELECT FROM journal.project_members WHERE tenant_id = $1 AND project_id = a.resource_id AND member_id = $2))
              OR EXISTS (
               SELECT FROM (SELECT item_id FROM journal.granted(run_grant) WHERE kind <> $7
                            UNION ALL SELECT item_id FROM journal.run_files WHERE tenant_id = $1 AND run_id = run) used
               WHERE NOT EXISTS (SELECT FROM journal.reach($2) WHERE item_id = used.item_id OFFSET 0))"#,
        permit.tx.tenant().0,
        permit.member.0,
        runs,
        grants,
        ResourceKind::Conversation as i32,
        ResourceKind::Workspace as i32,
        ResourceKind::Library as i32,
    );
    Ok(lost.fetch_all(&mut *permit.tx).await?.into_iter().collect())
}
