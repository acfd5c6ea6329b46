//! Loads the facts that a decision about a conversation needs: the member, any suspension, and their role.

use custody_proto::journal::v1::{AssistantProfile, ParticipantRole};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{ConversationId, MemberId, TenantId},
        names::Subject,
    },
    store::{Db, Tx, column, lock_numbers, sql},
};
use uuid::Uuid;

use super::member;

/// A member and a conversation to load the standing for.
pub type Asked<'a> = (&'a Subject, ConversationId);

/// A member's status in the tenant, and their participation in one conversation.
#[derive(Clone, Copy)]
pub struct Standing {
    pub conversation: ConversationId,
    pub member: Option<MemberId>,
    pub suspended: bool,
    /// The member's role, and the conversation's profile and head. `None` if the member is no participant, or the
    /// conversation is deleted.
    pub place: Option<(ParticipantRole, AssistantProfile, i64)>,
}

struct Row {
    member: Option<Uuid>,
    suspended: Option<bool>,
    role: Option<i32>,
    head: Option<i64>,
    profile: Option<i32>,
    revision: Option<i32>,
}

impl Row {
    fn standing(self, conversation: ConversationId) -> Standing {
        Standing {
            conversation,
            member: self.member.map(MemberId),
            suspended: self.suspended == Some(true),
            place: self.role.and_then(|role| Some((role.try_into().ok()?, self.profile?.try_into().ok()?, self.head?))),
        }
    }
}

pub async fn read(tx: &mut Tx, (subject, id): Asked<'_>) -> Result<Standing> {
    let row = sql::query_as!(
        Row,
        "SELECT member, suspended, role, head, profile, NULL::integer AS revision
         FROM journal.standings(ARRAY[$1::text], ARRAY[$2::uuid])",
        subject.as_str(),
        id,
    );
    Ok(row.fetch_one(&mut **tx).await?.standing(id))
}

pub async fn lock(tx: &mut Tx, asked: Asked<'_>) -> Result<Standing> {
    Ok(lock_with_revision(tx, asked).await?.0)
}

pub async fn lock_with_revision(tx: &mut Tx, asked: Asked<'_>) -> Result<(Standing, i32)> {
    let (mut standings, revision) = lock_all(tx, &[asked]).await?;
    Ok((standings.pop().ok_or_else(|| Error::internal("a question had no answer"))?, revision))
}

/// Takes the members' locks shared, locks the conversations' rows, and returns the standings. It also returns the
/// revision of the tenant's redaction policy, which saves an append one round trip.
pub async fn lock_all(tx: &mut Tx, asked: &[Asked<'_>]) -> Result<(Vec<Standing>, i32)> {
    let tenant = tx.tenant();
    let rows = sql::query_as!(
        Row,
        "SELECT member, suspended, role, head, profile, revision FROM journal.locked_standings($1, $2, $3) ORDER BY place",
        &locks(tenant, asked),
        &column(asked, |(subject, _)| subject.as_str()) as _,
        &column(asked, |(_, id)| *id),
    );
    Ok(with_revision(rows.fetch_all(&mut **tx).await?, asked))
}

/// Returns what `lock_all` would, in a statement of its own and with no lock.
pub async fn read_unlocked(db: &Db, tenant: TenantId, asked: &[Asked<'_>]) -> Result<(Vec<Standing>, i32)> {
    let rows = sql::query_as!(
        Row,
        "SELECT member, suspended, role, head, profile, revision FROM journal.unlocked_standings($1, $2, $3) ORDER BY place",
        tenant,
        &column(asked, |(subject, _)| subject.as_str()) as _,
        &column(asked, |(_, id)| *id),
    );
    Ok(with_revision(rows.fetch_all(db.without_tenant()).await?, asked))
}

fn with_revision(rows: Vec<Row>, asked: &[Asked<'_>]) -> (Vec<Standing>, i32) {
    let revision = rows.first().and_then(|row| row.revision).unwrap_or_default();
    (rows.into_iter().zip(asked).map(|(row, (_, id))| row.standing(*id)).collect(), revision)
}

pub fn locks(tenant: TenantId, asked: &[Asked<'_>]) -> Vec<i64> {
    lock_numbers(asked.iter().map(|(subject, _)| member::lock_key(tenant, subject)))
}
