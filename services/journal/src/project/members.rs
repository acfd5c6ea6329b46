//! Who is in a project. An audit event names the membership's id and never the member.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::{ids::MemberId, names::Subject},
    record::{
        audit::{Action, Actor},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};

use super::event;
use crate::{
    access::{
        Permit, Read, Write,
        project::{InProject, OwnProject, Removal},
    },
    model::member,
};

pub async fn add(
    mut permit: Permit<OwnProject, Write>,
    attempt: Attempt,
    subject: &Subject,
) -> Result<pb::ProjectMember> {
    let added = member::ensure(permit.tx(), subject).await?;
    let pb::Member { id: member_id, subject, display_name, .. } = member::get(permit.tx(), added).await?;
    let work = async |tx: &mut Tx, OwnProject { member, project }: &OwnProject| {
        let place = sql::query!(
            r#"WITH made AS (INSERT INTO journal.project_members (project_id, member_id) VALUES ($2, $3) ON CONFLICT DO NOTHING RETURNING id),
                noted AS (UPDATE journal.projects SET joiner_ids = joiner_ids || $3::uuid WHERE tenant_id = $1 AND id = $2 AND $3 <> ALL (joiner_ids))
           SELECT id AS "id!", true AS "is_new!" FROM made
           UNION ALL SELECT id, false FROM journal.project_members WHERE tenant_id = $1 AND project_id = $2 AND member_id = $3"#,
            tx.tenant(),
            project.id,
            added,
        );
        let place = place.fetch_one(&mut **tx).await?;
        let event = place
            .is_new
            .then(|| event(tx, Actor::Member(*member), Action::ProjectAddMember, project.id).related(place.id));
        Ok(Done::with(event).made(Made::id(place.id)))
    };
    let membership = permit.once(attempt, work).await?.first_id()?;
    Ok(pb::ProjectMember { member_id, subject, display_name, grant_id: membership.to_string() })
}

/// Removes a member from a project. The result holds the id of the membership that ended, if there was one.
pub async fn remove(tx: &mut Tx, Removal { member, project, subject }: &Removal) -> Result<Done> {
    let removed = member::find(tx, subject).await?;
    if removed == Some(MemberId(project.owner_id)) {
        return Err(Error::new(Reason::OwnerIsFixed, "the owner cannot leave a project; they can delete it"));
    }
    let ended = sql::query_scalar!(
        "DELETE FROM journal.project_members WHERE tenant_id = $1 AND project_id = $2 AND member_id = $3 RETURNING id",
        tx.tenant(),
        project.id,
        removed,
    );
    let Some(membership) = ended.fetch_optional(&mut **tx).await? else { return Ok(Done::default()) };
    Act::new(Kind::ProjectLeaving, project.id).ids([membership]).record(tx).await?;
    let actor = if removed == Some(*member) { Actor::Participant } else { Actor::Member(*member) };
    Ok(Done::with(event(tx, actor, Action::ProjectRemoveMember, project.id).related(membership))
        .made(Made::id(membership)))
}

pub async fn list(mut permit: Permit<InProject, Read>, pager: &Pager) -> Result<Page<pb::ProjectMember>> {
    let (tx, InProject { project, .. }) = permit.parts();
    let rows = sql::query_as!(
        pb::ProjectMember,
        r#"SELECT m.id::text AS "member_id!", m.subject, m.display_name, p.id::text AS "grant_id!"
           FROM journal.project_members p JOIN journal.members m ON m.tenant_id = $1 AND m.id = p.member_id
           WHERE p.tenant_id = $1 AND p.project_id = $2 AND p.member_id > $3 ORDER BY p.member_id LIMIT $4"#,
        tx.tenant(),
        project.id,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page_of(rows.fetch_all(&mut **tx).await?, |row| Cursor::at_key(&row.member_id)))
}
