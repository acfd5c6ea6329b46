//! Finding a space, and the basis that shows what a writer had seen of it.

use std::{collections::HashMap, fmt};

use chrono::{DateTime, Utc};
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

/// What a write needs to know of a record that is stored, or that it is about to store.
#[derive(Clone, Copy)]
pub struct Known {
    pub version: i64,
    pub expire_time: Option<DateTime<Utc>>,
}

pub async fn find(tx: &mut Tx, own: &OwnState, name: &str) -> Result<Found> {
    let row =
        sql::query!("SELECT * FROM journal.space_named($1, $2, $3)", own.member, own.conversation, name.as_bytes());
    let row = row.fetch_one(&mut **tx).await?;
    Ok(Found::new(row.id, row.version, row.is_forfeit, row.withdrawals))
}

/// Finds a space, and keeps others from writing or creating it until `tx` ends. It also returns those of `keys` that the
/// space has.
pub async fn lock(tx: &mut Tx, own: &OwnState, name: &str, keys: &[&[u8]]) -> Result<(Found, HashMap<String, Known>)> {
    let rows = sql::query!(
        "SELECT * FROM journal.locked_space($1, $2, $3, $4)",
        own.member,
        own.conversation,
        name.as_bytes(),
        keys as _,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    let first = rows.first().ok_or_else(|| Error::internal("a question had no answer"))?;
    let found = Found::new(first.id, first.version, first.is_forfeit, first.withdrawals);
    let known = rows.into_iter().filter_map(|row| {
        let known = Known { version: row.key_version?, expire_time: row.expire_time };
        Some(text::stored(row.key?).map(|key| (key, known)))
    });
    Ok((found, known.collect::<Result<_>>()?))
}

impl Found {
    fn new(id: Option<Uuid>, version: Option<i64>, is_forfeit: Option<bool>, withdrawals: Option<i64>) -> Self {
        let withdrawals = withdrawals.unwrap_or_default();
        match is_forfeit {
            Some(true) => Self { id: None, version: 0, forfeit: id, withdrawals },
            _ => Self { id, version: version.unwrap_or_default(), forfeit: None, withdrawals },
        }
    }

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
