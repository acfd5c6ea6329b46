//! Reading and changing a tenant's members.

pub mod administrators;
mod grpc;
mod update;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::{ids::MemberId, names::Subject},
    record::audit::{Action, Actor, Event, Resource},
    store::{Db, sql},
};

use crate::{
    access::{Permit, Read, member::Administrator},
    model::member::{self, Row},
};

fn being_erased() -> Error {
    Error::new(Reason::MemberNotFound, "this member is being erased")
}

enum Key {
    Id(MemberId),
    Subject(Subject),
}

async fn inspect(mut permit: Permit<Administrator, Read>, db: &Db, key: Key) -> Result<pb::Member> {
    let (tx, administrator) = permit.parts();
    let id = match key {
        Key::Id(id) => id,
        Key::Subject(subject) => member::find(tx, &subject).await?.ok_or_else(member::not_found)?,
    };
    let member = member::get(tx, id).await?;
    let event = Event::new(tx, Actor::Member(administrator.member), Action::MemberRead, Resource::Member(id)).count(1);
    permit.audit(db, event).await?;
    Ok(member)
}

async fn list(mut permit: Permit<Administrator, Read>, db: &Db, pager: &Pager) -> Result<Page<pb::Member>> {
    let (tx, administrator) = permit.parts();
    let rows = sql::query_as!(
        Row,
        "SELECT id, subject, display_name, administrator, suspended, usage_viewer
         FROM journal.members WHERE tenant_id = $1 AND subject > $2 ORDER BY subject LIMIT $3",
        tx.tenant(),
        pager.after_key(),
        pager.fetch(),
    )
    .fetch_all(&mut **tx)
    .await?;
    let (members, token) = pager.page_of(rows, |row| Cursor::at_key(&row.subject));
    let event =
        Event::new(tx, Actor::Member(administrator.member), Action::MemberRead, Resource::Tenant).count(members.len());
    permit.audit(db, event).await?;
    Ok((members, token))
}
