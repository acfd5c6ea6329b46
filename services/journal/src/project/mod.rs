//! Projects. Deleting one removes its row, and with it the rows of its members, pointers and grants.
//! Its log, its rules and what retrieval holds go soon after, and nobody can reach them meanwhile.

mod grpc;
mod members;
mod pointers;
pub mod roots;

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_redact::Redacted;
use custody_runtime::{
    Result,
    audit::{Action, Actor, Event, Resource},
    ids::ProjectId,
    ledger::{self, Kind},
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use crate::access::{Act, MemberPermit, project::ProjectPermit};

pub struct Row {
    pub id: Uuid,
    pub name: String,
    pub owner_id: Uuid,
    pub create_time: DateTime<Utc>,
    pub roots: Vec<String>,
}

impl From<Row> for pb::Project {
    fn from(Row { id, name, owner_id, create_time, roots }: Row) -> Self {
        Self {
            id: id.to_string(),
            name,
            owner_id: owner_id.to_string(),
            create_time: Some(timestamp(create_time)),
            roots,
        }
    }
}

fn event(tx: &Tx, actor: Actor<'_>, action: Action, project: Uuid) -> Event {
    Event::new(tx, actor, action, Resource::Project(ProjectId(project)))
}

async fn create(
    MemberPermit { mut tx, member, .. }: MemberPermit<Act>,
    attempt: Attempt,
    name: &Redacted,
) -> Result<ProjectId> {
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return made.first_id().map(ProjectId);
    }
    let id = sqlx::query_scalar!(
        "WITH made AS (INSERT INTO journal.projects (owner_id, name, rules_version, joiner_ids) VALUES ($1, $2, $3, ARRAY[$1::uuid]) RETURNING id)
         INSERT INTO journal.project_members (project_id, member_id) SELECT id, $1 FROM made RETURNING project_id",
        member.0,
        name.as_str(),
        name.rules_version(),
    );
    let id = id.fetch_one(&mut *tx).await?;
    event(&tx, Actor::Member(member), Action::ProjectCreate, id).record(&mut tx).await?;
    attempt.record(&mut tx, member.0, Made::id(id)).await?;
    tx.commit().await?;
    Ok(ProjectId(id))
}

async fn list(
    MemberPermit { mut tx, member, .. }: MemberPermit<Act>,
    pager: &Pager,
) -> Result<(Vec<pb::Project>, String)> {
    let rows = sqlx::query_as!(
        Row,
        "SELECT p.id, p.name, p.owner_id, p.create_time, p.roots FROM journal.project_members m
         JOIN journal.projects p ON p.tenant_id = $1 AND p.id = m.project_id
         WHERE m.tenant_id = $1 AND m.member_id = $2 AND (p.create_time, p.id) < ($3, $4)
         ORDER BY p.create_time DESC, p.id DESC LIMIT $5",
        tx.tenant().0,
        member.0,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut *tx).await?;
    Ok(pager.page(rows.into_iter().map(|row| (Cursor::at_time(row.create_time, row.id), pb::Project::from(row)))))
}

async fn rename(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    attempt: Attempt,
    name: Redacted,
) -> Result<Row> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(project);
    }
    sqlx::query!(
        "UPDATE journal.projects SET name = $3, rules_version = $4 WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        project.id,
        name.as_str(),
        name.rules_version(),
    )
    .execute(&mut *tx)
    .await?;
    event(&tx, Actor::Member(member), Action::ProjectRename, project.id).record(&mut tx).await?;
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await?;
    Ok(Row { name: name.into_string(), ..project })
}

async fn delete(ProjectPermit { mut tx, member, project }: ProjectPermit, attempt: Attempt) -> Result<()> {
    remove(&mut tx, project.id).await?;
    ledger::Act::new(Kind::ProjectDeletion, project.id).record(&mut tx).await?;
    event(&tx, Actor::Member(member), Action::ProjectDelete, project.id).record(&mut tx).await?;
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await
}

pub async fn remove(tx: &mut Tx, id: Uuid) -> Result<()> {
    sqlx::query!("DELETE FROM journal.projects WHERE tenant_id = $1 AND id = $2", tx.tenant().0, id)
        .execute(&mut **tx)
        .await?;
    crate::lifecycle::purge::queue(tx, id).await?;
    crate::feed::note_deleted_project(tx, id).await
}
