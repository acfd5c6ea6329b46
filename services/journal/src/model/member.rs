//! Members' rows. Only this table holds a subject or a display name; everything else holds a random id.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    input::{ids::MemberId, names::Subject},
    store::{Tx, sql},
};
use uuid::Uuid;

pub struct Row {
    pub id: Uuid,
    pub subject: String,
    pub display_name: String,
    pub administrator: bool,
    pub suspended: bool,
    pub usage_viewer: bool,
}

impl From<Row> for pb::Member {
    fn from(Row { id, subject, display_name, administrator, suspended, usage_viewer }: Row) -> Self {
        Self { id: id.to_string(), subject, display_name, administrator, suspended, usage_viewer }
    }
}

pub async fn find(tx: &mut Tx, subject: &Subject) -> Result<Option<MemberId>> {
    let id = sql::query_scalar!(
        "SELECT id FROM journal.members WHERE tenant_id = $1 AND subject = $2",
        tx.tenant(),
        subject.as_str()
    );
    Ok(id.fetch_optional(&mut **tx).await?.map(MemberId))
}

/// Returns the id of the member with this subject, and creates the member if there is none.
pub async fn ensure(tx: &mut Tx, subject: &Subject) -> Result<MemberId> {
    loop {
        if let Some(id) = find(tx, subject).await? {
            return Ok(id);
        }
        // Locking the tenant's row makes an erasure of the tenant wait for this insert, so it finds the new member.
        let is_open = sql::query!(
            "WITH open AS (SELECT FROM journal.tenants WHERE id = $1 AND NOT erased FOR SHARE),
                  made AS (INSERT INTO journal.members (subject) SELECT $2 FROM open ON CONFLICT DO NOTHING)
             SELECT FROM open",
            tx.tenant(),
            subject.as_str(),
        );
        if is_open.execute(&mut **tx).await?.rows_affected() == 0 {
            return Err(Error::new(Reason::TenantNotFound, "this tenant has been erased"));
        }
    }
}

pub async fn get(tx: &mut Tx, id: MemberId) -> Result<pb::Member> {
    let row = sql::query_as!(
        Row,
        "SELECT id, subject, display_name, administrator, suspended, usage_viewer
         FROM journal.members WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        id,
    );
    row.fetch_optional(&mut **tx).await?.map(Into::into).ok_or_else(not_found)
}

pub fn not_found() -> Error {
    Error::new(Reason::MemberNotFound, "the tenant has no such member; a first call or a share makes one")
}
