//! Who is in a project. An event names a membership and never its holder.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor},
    ledger::{Act, Kind},
    names::Subject,
    paging::{Cursor, Pager},
    store::requests::{Attempt, Made},
};
use uuid::Uuid;

use super::event;
use crate::{access::project::ProjectPermit, member};

pub async fn add(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    attempt: Attempt,
    subject: &Subject,
) -> Result<pb::ProjectMember> {
    let added = member::ensure(&mut tx, subject).await?;
    let pb::Member { id: member_id, subject, display_name, .. } = member::get(&mut tx, added).await?;
    let described = |grant: Uuid| pb::ProjectMember { member_id, subject, display_name, grant_id: grant.to_string() };
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return made.first_id().map(described);
    }
    let place = sqlx::query!(
        r#"WITH made AS (INSERT INTO journal.project_members (project_id, member_id) VALUES ($2, $3) ON CONFLICT DO NOTHING RETURNING id),
                noted AS (UPDATE journal.projects SET joiner_ids = joiner_ids || $3::uuid WHERE tenant_id = $1 AND id = $2 AND $3 <> ALL (joiner_ids))
           SELECT id AS "id!", true AS "is_new!" FROM made
           UNION ALL SELECT id, false FROM journal.project_members WHERE tenant_id = $1 AND project_id = $2 AND member_id = $3"#,
        tx.tenant().0,
        project.id,
        added.0,
    );
    let place = place.fetch_one(&mut *tx).await?;
    if place.is_new {
        event(&tx, Actor::Member(member), Action::ProjectAddMember, project.id)
            .related(place.id)
            .record(&mut tx)
            .await?;
    }
    attempt.record(&mut tx, member.0, Made::id(place.id)).await?;
    tx.commit().await?;
    Ok(described(place.id))
}

/// The membership that ended, if there was one.
pub async fn remove(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    attempt: Attempt,
    subject: &Subject,
) -> Result<Option<Uuid>> {
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return Ok(made.ids.first().copied());
    }
    let removed = member::find(&mut tx, subject).await?;
    if removed.is_some_and(|removed| removed.0 == project.owner_id) {
        return Err(Error::new(Reason::OwnerIsFixed, "the owner cannot leave a project; they can delete it"));
    }
    let ended = sqlx::query_scalar!(
        "DELETE FROM journal.project_members WHERE tenant_id = $1 AND project_id = $2 AND member_id = $3 RETURNING id",
        tx.tenant().0,
        project.id,
        removed.map(|removed| removed.0),
    );
    let ended = ended.fetch_optional(&mut *tx).await?;
    if let Some(grant) = ended {
        Act::new(Kind::ProjectLeaving, project.id).ids([grant]).record(&mut tx).await?;
        let actor = if removed == Some(member) { Actor::Participant } else { Actor::Member(member) };
        event(&tx, actor, Action::ProjectRemoveMember, project.id).related(grant).record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, ended.map(Made::id).unwrap_or_default()).await?;
    tx.commit().await?;
    Ok(ended)
}

pub async fn list(
    ProjectPermit { mut tx, project, .. }: ProjectPermit,
    pager: &Pager,
) -> Result<(Vec<pb::ProjectMember>, String)> {
    let rows = sqlx::query_as!(
        pb::ProjectMember,
        r#"SELECT m.id::text AS "member_id!", m.subject, m.display_name, p.id::text AS "grant_id!"
           FROM journal.project_members p JOIN journal.members m ON m.tenant_id = $1 AND m.id = p.member_id
           WHERE p.tenant_id = $1 AND p.project_id = $2 AND p.member_id > $3 ORDER BY p.member_id LIMIT $4"#,
        tx.tenant().0,
        project.id,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut *tx).await?.into_iter().map(|row| (Cursor::at_key(&row.member_id), row))))
}
