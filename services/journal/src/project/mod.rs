//! Projects. Deleting one removes its row, and with it the rows of its members, pointers and shares. Its log, its agent
//! rules and what retrieval holds are removed soon after, and nobody can reach them meanwhile.

pub mod agent_rule;
mod grpc;
pub mod log;
mod members;
mod pointers;
mod roots;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    input::{
        ids::ProjectId,
        redaction::{Derived, Redacted},
    },
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Done, Made},
        sql,
    },
};
use uuid::Uuid;

use crate::{
    access::{Permit, Read, member::Member, project::OwnProject},
    model::{self, index_work, project::Row},
};

fn event(tx: &Tx, actor: Actor<'_>, action: Action, project: Uuid) -> Event {
    Event::new(tx, actor, action, Resource::Project(ProjectId(project)))
}

async fn create(tx: &mut Tx, &Member { member }: &Member, name: &Redacted<Derived>) -> Result<Done> {
    let id = sql::query_scalar!(
        "WITH made AS (INSERT INTO journal.projects (owner_id, name, rules_version, joiner_ids) VALUES ($1, $2, $3, ARRAY[$1::uuid]) RETURNING id)
         INSERT INTO journal.project_members (project_id, member_id) SELECT id, $1 FROM made RETURNING project_id",
        member,
        name.as_str(),
        name.rules_version(),
    );
    let id = id.fetch_one(&mut **tx).await?;
    Ok(Done::with(event(tx, Actor::Member(member), Action::ProjectCreate, id)).made(Made::id(id)))
}

async fn list(mut permit: Permit<Member, Read>, pager: &Pager) -> Result<Page<pb::Project>> {
    let (tx, &Member { member }) = permit.parts();
    let rows = sql::query_as!(
        Row,
        "SELECT p.id, p.name, p.owner_id, p.create_time, p.roots, p.kept_kinds FROM journal.project_members m
         JOIN journal.projects p ON p.tenant_id = $1 AND p.id = m.project_id
         WHERE m.tenant_id = $1 AND m.member_id = $2 AND (p.create_time, p.id) < ($3, $4)
         ORDER BY p.create_time DESC, p.id DESC LIMIT $5",
        tx.tenant(),
        member,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    Ok(pager.page_of(rows, |row| Cursor::at_time(row.create_time, row.id)))
}

async fn rename(tx: &mut Tx, OwnProject { member, project }: &OwnProject, name: &Redacted<Derived>) -> Result<Done> {
    sql::query!(
        "UPDATE journal.projects SET name = $3, rules_version = $4 WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        project.id,
        name.as_str(),
        name.rules_version(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(Done::with(event(tx, Actor::Member(*member), Action::ProjectRename, project.id)))
}

/// Reads the project again, for the response to a change.
async fn describe(tx: &mut Tx, OwnProject { project, .. }: &OwnProject, _: Made) -> Result<pb::Project> {
    let row = sql::query_as!(
        Row,
        "SELECT id, name, owner_id, create_time, roots, kept_kinds FROM journal.projects WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        project.id,
    );
    Ok(row.fetch_one(&mut **tx).await?.into())
}

async fn delete(tx: &mut Tx, OwnProject { member, project }: &OwnProject) -> Result<Done> {
    remove(tx, project.id).await?;
    Act::new(Kind::ProjectDeletion, project.id).record(tx).await?;
    Ok(Done::with(event(tx, Actor::Member(*member), Action::ProjectDelete, project.id)))
}

pub async fn remove(tx: &mut Tx, id: Uuid) -> Result<()> {
    sql::query!("DELETE FROM journal.projects WHERE tenant_id = $1 AND id = $2", tx.tenant(), id)
        .execute(&mut **tx)
        .await?;
    model::project::queue_purge(tx, id).await?;
    index_work::note_deleted_project(tx, id).await
}
