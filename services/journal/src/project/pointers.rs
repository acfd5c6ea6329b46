//! A project's pointers to conversations and items. A pointer gives no access, so a list of them is filtered for each
//! reader.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    record::{
        audit::{Action, Actor},
        ledger::{Act, Kind},
    },
    store::{Tx, requests::Done, sql},
};
use uuid::Uuid;

use super::event;
use crate::access::{
    Permit, Read,
    project::{InProject, NewPointer},
};

pub async fn add(tx: &mut Tx, &NewPointer { member, project, kind, target }: &NewPointer) -> Result<Done> {
    let pointer = sql::query_scalar!(
        r#"WITH made AS (INSERT INTO journal.pointers (project_id, resource_id, kind, member_id) VALUES ($2, $3, $4, $5)
                         ON CONFLICT DO NOTHING RETURNING kind)
           SELECT true AS "is_new!" FROM made
           UNION ALL SELECT false FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = $3"#,
        tx.tenant(),
        project,
        target,
        kind as i32,
        member,
    );
    let taken = || {
        Error::new(Reason::ConversationHasProject, "the conversation is in another project; remove that pointer first")
    };
    let is_new = pointer.fetch_optional(&mut **tx).await?.ok_or_else(taken)?;
    Ok(Done::with(is_new.then(|| event(tx, Actor::Participant, Action::ProjectAddPointer, project.into()))))
}

/// Removes a pointer, if the caller added it or owns the project.
pub async fn remove(tx: &mut Tx, &InProject { member, ref project }: &InProject, target: Uuid) -> Result<Done> {
    let removed = sql::query!(
        "DELETE FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = $3 AND (member_id = $4 OR $4 = $5::uuid)",
        tx.tenant(),
        project.id,
        target,
        member,
        project.owner_id,
    );
    if removed.execute(&mut **tx).await?.rows_affected() == 0 {
        return Ok(Done::default());
    }
    Act::new(Kind::PointerRemoval, project.id).ids([target]).record(tx).await?;
    Ok(Done::with(event(tx, Actor::Participant, Action::ProjectRemovePointer, project.id)))
}

pub async fn list(mut permit: Permit<InProject, Read>, pager: &Pager) -> Result<Page<pb::Pointer>> {
    let (tx, &InProject { member, ref project }) = permit.parts();
    let rows = sql::query!(
        r#"SELECT p.resource_id, p.kind, target.title AS "title!" FROM journal.pointers p,
           LATERAL ((SELECT title FROM journal.searchable_conversations($3, '{}', NULL) WHERE id = p.resource_id LIMIT 1)
                    UNION ALL (SELECT title FROM journal.seen($3) WHERE id = p.resource_id AND NOT deleted
                               ORDER BY number DESC LIMIT 1)) target
           WHERE p.tenant_id = $1 AND p.project_id = $2 AND p.resource_id > $4 ORDER BY p.resource_id LIMIT $5"#,
        tx.tenant(),
        project.id,
        member,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let resource = Some(pb::Resource { kind: row.kind, id: row.resource_id.to_string(), ..Default::default() });
        (Cursor::at_key(row.resource_id), pb::Pointer { resource, title: row.title })
    })))
}
