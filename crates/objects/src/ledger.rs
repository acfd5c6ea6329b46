//! The object keys of the restore ledger. The journal writes it, and backups and restores read it. docs/ledger.md gives
//! the format.

use custody_proto::fleet::v1::{self as fleet, ActKind, act::Detail};
use prost::{DecodeError, Message};
use uuid::Uuid;

use crate::Path;

pub const PREFIX: &str = "ledger";
/// The journal's queue of `RestoreNotice`s.
pub const NOTICES: &str = "restores";
/// The values of `journal.installation.mark` that say the database has been restored: `UNINDEXED` without its search
/// index, and `INDEXED` with it.
pub const UNINDEXED: i64 = -1;
pub const INDEXED: i64 = -2;

/// The keys of the ledger with this id.
#[derive(Clone, Copy, PartialEq)]
pub struct Keys(pub Uuid);

impl Keys {
    fn key(self, parts: &[&str]) -> Path {
        Path::from_iter([PREFIX, &self.0.to_string()].iter().chain(parts).copied())
    }

    pub fn head(self) -> Path {
        self.key(&["head"])
    }

    /// Returns a segment's key. The position is padded with zeros, so that the keys sort by position.
    pub fn segment(self, position: i64) -> Path {
        self.key(&["acts", &format!("{position:012}")])
    }

    pub fn backups(self) -> Path {
        self.key(&["backups"])
    }

    pub fn backup(self, id: &str) -> Path {
        self.key(&["backups", id])
    }
}

/// Returns the key of the object that holds the current ledger's id. A database that names no ledger adopts that one.
pub fn current() -> Path {
    Path::from_iter([PREFIX, "current"])
}

/// Returns the folder in which release 0.1.0 kept each erasure. They stay there, and count as the ledger's first acts.
pub fn first_erasures() -> Path {
    Path::from_iter([PREFIX, "erasures"])
}

/// Returns the key of the head that release 0.1.0 kept.
pub fn first_head() -> Path {
    Path::from_iter([PREFIX, "mark"])
}

/// Decodes an object in the folder `first_erasures` as an act.
pub fn first_erasure(bytes: &[u8]) -> Result<fleet::Act, DecodeError> {
    let erasure = fleet::RecordedErasure::decode(bytes)?;
    Ok(fleet::Act {
        kind: ActKind::Erasure.into(),
        tenant_id: erasure.tenant_id.clone(),
        time: Some(Default::default()),
        id: erasure.order_id.clone(),
        detail: Some(Detail::Erasure(erasure)),
        ..Default::default()
    })
}

/// Returns whether a backup may contain the tenant's data: it covers that tenant, and was made between the two times.
pub fn may_hold(backup: &fleet::BackupRecord, tenant: Uuid, [from, until]: [custody_proto::Timestamp; 2]) -> bool {
    let time = backup.time.and_then(custody_proto::date_time);
    let is_of_tenant = backup.tenant_id.is_empty() || backup.tenant_id == tenant.to_string();
    is_of_tenant && (custody_proto::date_time(from)..=custody_proto::date_time(until)).contains(&time)
}
