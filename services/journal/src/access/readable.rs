//! Queries that filter many rows at once by what a member may read.

use std::collections::HashSet;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::ids::MemberId,
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Permit, Read, member::Member};
use crate::model::conversation::Row;

/// Lists the member's conversations, starting with the one that they joined most recently.
pub async fn conversations(mut permit: Permit<Member, Read>, pager: &Pager) -> Result<Page<pb::Conversation>> {
    let rows = sql::query!(
        "SELECT c.id, c.title, c.owner_id, c.profile, c.head, c.create_time, c.update_time, g.role,
                g.create_time AS grant_time, journal.project_of(c.id, $2) AS project_id
         FROM journal.grants g
         JOIN journal.conversations c ON c.tenant_id = g.tenant_id AND c.id = g.conversation_id
         WHERE g.tenant_id = $1 AND g.member_id = $2 AND c.delete_time IS NULL
           AND (g.create_time, g.conversation_id) < ($3, $4)
         ORDER BY g.create_time DESC, g.conversation_id DESC LIMIT $5",
        permit.tenant(),
        permit.member,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    )
    .fetch_all(&mut **permit.tx())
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

/// Returns those of the notifications that were derived from something which the member may no longer read.
pub async fn withheld(tx: &mut Tx, member: MemberId, notifications: &[Uuid]) -> Result<HashSet<Uuid>> {
    let withheld = sql::query_scalar!(
        r#"SELECT id AS "id!" FROM unnest($2::uuid[]) AS id WHERE journal.is_withheld(id, $1)"#,
        member,
        notifications,
    );
    Ok(withheld.fetch_all(&mut **tx).await?.into_iter().collect())
}

/// Returns the ids of the conversations, items, versions and projects that a member may read, ignoring any suspension.
pub async fn sources(mut tx: Tx, member: MemberId) -> Result<Vec<Uuid>> {
    let readable = sql::query_scalar!(r#"SELECT DISTINCT id AS "id!" FROM journal.readable_sources($1)"#, member);
    Ok(readable.fetch_all(&mut *tx).await?)
}
