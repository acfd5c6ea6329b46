//! Finding a space, and the basis that shows what a writer had seen of it.

use std::fmt;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    input::{ids::ConversationId, text},
    store::{Tx, epoch, sql},
};
use uuid::Uuid;

use crate::access::state::OwnState;

/// A space as a request names it.
pub struct Named {
    pub room: Option<ConversationId>,
    pub name: String,
}

impl Named {
    pub fn parse(space: Option<&pb::StateSpace>) -> Result<Self> {
        let pb::StateSpace { conversation_id, name } = space.ok_or_else(|| Error::invalid("space", "is required"))?;
        text::own_id("space.name", name)?;
        Ok(Self { room: ConversationId::parse_optional("space.conversation_id", conversation_id)?, name: name.clone() })
    }
}

pub struct Found {
    /// `None` if there is no such space, or it is forfeit.
    pub id: Option<Uuid>,
    pub version: i64,
    /// The space, if it is still stored but counts as gone. The SQL function `is_forfeit` says when that is.
    pub forfeit: Option<Uuid>,
    withdrawals: i64,
}

pub async fn find(tx: &mut Tx, own: &OwnState, name: &str) -> Result<Found> {
    let row = sql::query!(
        r#"SELECT s.id AS "id?", s.version AS "version?", s.is_forfeit AS "is_forfeit?",
                  coalesce((SELECT withdrawals FROM journal.conversations WHERE tenant_id = $1 AND id = $3), 0) AS "withdrawals!"
           FROM (SELECT) AS one LEFT JOIN (
               SELECT id, version, CASE WHEN EXISTS (SELECT FROM journal.origins WHERE tenant_id = $1 AND derived_id = s.id)
                                        THEN journal.is_forfeit(s) ELSE false END AS is_forfeit
               FROM journal.state_spaces s WHERE tenant_id = $1 AND member_id = $2 AND conversation_id = $3 AND name = $4) s ON true"#,
        tx.tenant(),
        own.member,
        own.conversation,
        name.as_bytes(),
    );
    let row = row.fetch_one(&mut **tx).await?;
    let withdrawals = row.withdrawals;
    Ok(match row.is_forfeit {
        Some(true) => Found { id: None, version: 0, forfeit: row.id, withdrawals },
        _ => Found { id: row.id, version: row.version.unwrap_or_default(), forfeit: None, withdrawals },
    })
}

/// Finds a space, and keeps others from writing or creating it until `tx` ends.
pub async fn lock(tx: &mut Tx, own: &OwnState, name: &str) -> Result<Found> {
    // The advisory lock covers a space that does not exist yet. The row's lock keeps off removals, which know only ids.
    sql::query!(
        "SELECT FROM pg_advisory_xact_lock(hashtextextended(concat($2::uuid, $3::uuid, $4::bytea), 0)) LEFT JOIN (
             SELECT FROM journal.state_spaces WHERE tenant_id = $1 AND member_id = $2 AND conversation_id = $3 AND name = $4
             FOR NO KEY UPDATE) s ON true",
        tx.tenant(),
        own.member,
        own.conversation,
        name.as_bytes(),
    )
    .execute(&mut **tx)
    .await?;
    find(tx, own, name).await
}

impl Found {
    pub fn basis(&self) -> Basis {
        Basis { epoch: epoch::number(), withdrawals: self.withdrawals, space: self.id.unwrap_or_default() }
    }
}

/// What had been taken away when a space was read.
pub struct Basis {
    pub epoch: i64,
    pub withdrawals: i64,
    /// Nil if the space did not exist.
    pub space: Uuid,
}

impl Basis {
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let read = || {
            let [epoch, withdrawals, space] = Vec::from_iter(text.splitn(3, '.')).try_into().ok()?;
            Some(Self {
                epoch: epoch.parse().ok()?,
                withdrawals: withdrawals.parse().ok()?,
                space: space.parse().ok()?,
            })
        };
        (!text.is_empty())
            .then(|| read().ok_or_else(|| Error::invalid("basis", "must be one that a response gave")))
            .transpose()
    }

    /// Fails if anything has been taken away between this basis and `now`.
    pub fn check(&self, now: &Self) -> Result<()> {
        if (self.epoch, self.withdrawals) == (now.epoch, now.withdrawals)
            && (self.space.is_nil() || self.space == now.space)
        {
            return Ok(());
        }
        let remedy = "an entry or the space has been taken away, or the fleet restored, since this basis was given; discard \
                      what was read then, and read again";
        Err(Error::new(Reason::SourceWithdrawn, remedy))
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.epoch, self.withdrawals, self.space.simple())
    }
}
