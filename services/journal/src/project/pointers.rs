//! Pointers. They give no right, so a list of them is checked for each reader.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor},
    ledger::{Act, Kind},
    paging::{Cursor, Pager},
    store::requests::{Attempt, Made},
};
use uuid::Uuid;

use super::event;
use crate::access::project::ProjectPermit;

pub async fn add(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    attempt: Attempt,
    kind: i32,
    target: Uuid,
) -> Result<()> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(());
    }
    let pointer = sqlx::query_scalar!(
        r#"WITH made AS (INSERT INTO journal.pointers (project_id, resource_id, kind, member_id) VALUES ($2, $3, $4, $5)
                         ON CONFLICT DO NOTHING RETURNING kind)
           SELECT true AS "is_new!" FROM made
           UNION ALL SELECT false FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = $3"#,
        tx.tenant().0,
        project.id,
        target,
        kind,
        member.0,
    );
    let taken = || {
        Error::new(Reason::ConversationHasProject, "the conversation is in another project; remove that pointer first")
    };
    if pointer.fetch_optional(&mut *tx).await?.ok_or_else(taken)? {
        event(&tx, Actor::Participant, Action::ProjectAddPointer, project.id).record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await
}

pub async fn remove(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    attempt: Attempt,
    target: Uuid,
) -> Result<()> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(());
    }
    let removed = sqlx::query!(
        "DELETE FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = $3 AND (member_id = $4 OR $4 = $5::uuid)",
        tx.tenant().0,
        project.id,
        target,
        member.0,
        project.owner_id,
    );
    if removed.execute(&mut *tx).await?.rows_affected() > 0 {
        Act::new(Kind::PointerRemoval, project.id).ids([target]).record(&mut tx).await?;
        event(&tx, Actor::Participant, Action::ProjectRemovePointer, project.id).record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await
}

pub async fn list(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    pager: &Pager,
) -> Result<(Vec<pb::Pointer>, String)> {
    let rows = sqlx::query!(
        r#"SELECT p.resource_id, p.kind, target.title AS "title!" FROM journal.pointers p,
           LATERAL ((SELECT title FROM journal.searchable_conversations($3, '{}', NULL) WHERE id = p.resource_id LIMIT 1)
                    UNION ALL (SELECT title FROM journal.seen($3) WHERE id = p.resource_id AND NOT deleted
                               ORDER BY number DESC LIMIT 1)) target
           WHERE p.tenant_id = $1 AND p.project_id = $2 AND p.resource_id > $4 ORDER BY p.resource_id LIMIT $5"#,
        tx.tenant().0,
        project.id,
        member.0,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut *tx).await?.into_iter().map(|row| {
        let resource = Some(pb::Resource { kind: row.kind, id: row.resource_id.to_string(), ..Default::default() });
        (Cursor::at_key(row.resource_id), pb::Pointer { resource, title: row.title })
    })))
}
