//! Members. Only this table holds a subject or a display name; everything else holds a random id.

pub mod administrators;
mod grpc;
mod update;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    ids::MemberId,
    names::Subject,
    paging::{Cursor, Pager},
    store::Tx,
};
use uuid::Uuid;

use crate::access::{Administer, MemberPermit};

struct Row {
    id: Uuid,
    subject: String,
    display_name: String,
    administrator: bool,
    suspended: bool,
    usage_viewer: bool,
}

impl From<Row> for pb::Member {
    fn from(Row { id, subject, display_name, administrator, suspended, usage_viewer }: Row) -> Self {
        Self { id: id.to_string(), subject, display_name, administrator, suspended, usage_viewer }
    }
}

pub async fn find(tx: &mut Tx, subject: &Subject) -> Result<Option<MemberId>> {
    let id = sqlx::query_scalar!(
        "SELECT id FROM journal.members WHERE tenant_id = $1 AND subject = $2",
        tx.tenant().0,
        subject.as_str()
    );
    Ok(id.fetch_optional(&mut **tx).await?.map(MemberId))
}

/// The member with this subject, who is made if there is none.
pub async fn ensure(tx: &mut Tx, subject: &Subject) -> Result<MemberId> {
    loop {
        if let Some(id) = find(tx, subject).await? {
            return Ok(id);
        }
        // The lock makes the tenant's erasure wait for this member, and so find them.
        let is_open = sqlx::query!(
            "WITH open AS (SELECT FROM journal.tenants WHERE id = $1 AND NOT erased FOR SHARE),
                  made AS (INSERT INTO journal.members (subject) SELECT $2 FROM open ON CONFLICT DO NOTHING)
             SELECT FROM open",
            tx.tenant().0,
            subject.as_str(),
        );
        if is_open.execute(&mut **tx).await?.rows_affected() == 0 {
            return Err(Error::new(Reason::TenantNotFound, "this tenant has been erased"));
        }
    }
}

pub async fn get(tx: &mut Tx, id: MemberId) -> Result<pb::Member> {
    let row = sqlx::query_as!(
        Row,
        "SELECT id, subject, display_name, administrator, suspended, usage_viewer
         FROM journal.members WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        id.0,
    );
    row.fetch_optional(&mut **tx).await?.map(Into::into).ok_or_else(not_found)
}

fn not_found() -> Error {
    Error::new(Reason::MemberNotFound, "the tenant has no such member; a first call or a share makes one")
}

fn being_erased() -> Error {
    Error::new(Reason::MemberNotFound, "this member is being erased")
}

enum Key {
    Id(MemberId),
    Subject(Subject),
}

async fn inspect(permit: MemberPermit<Administer>, key: Key) -> Result<pb::Member> {
    let (mut tx, actor) = (permit.tx, Actor::Member(permit.member));
    let id = match key {
        Key::Id(id) => id,
        Key::Subject(subject) => find(&mut tx, &subject).await?.ok_or_else(not_found)?,
    };
    let member = get(&mut tx, id).await?;
    Event::new(&tx, actor, Action::MemberRead, Resource::Member(id)).count(1).record(&mut tx).await?;
    tx.commit().await?;
    Ok(member)
}

async fn list(permit: MemberPermit<Administer>, pager: &Pager) -> Result<(Vec<pb::Member>, String)> {
    let (mut tx, actor) = (permit.tx, Actor::Member(permit.member));
    let rows = sqlx::query_as!(
        Row,
        "SELECT id, subject, display_name, administrator, suspended, usage_viewer
         FROM journal.members WHERE tenant_id = $1 AND subject > $2 ORDER BY subject LIMIT $3",
        tx.tenant().0,
        pager.after_key(),
        pager.fetch(),
    )
    .fetch_all(&mut *tx)
    .await?;
    let (members, token) =
        pager.page(rows.into_iter().map(|row| (Cursor::at_key(&row.subject), pb::Member::from(row))));
    Event::new(&tx, actor, Action::MemberRead, Resource::Tenant).count(members.len()).record(&mut tx).await?;
    tx.commit().await?;
    Ok((members, token))
}
