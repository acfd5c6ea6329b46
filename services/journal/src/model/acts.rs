//! Builds restore ledger records (acts) for things that have a name but no id. The ledger gets only a hash of the name.

use custody_runtime::{
    input::ids,
    record::ledger::{Act, Kind},
};
use uuid::Uuid;

/// Makes the act for the deletion of a preference or an agent rule.
pub fn named_deletion(kind: Kind, owner: Uuid, name: &str) -> Act {
    Act::new(kind, owner).ids([name_key(owner, name)])
}

/// Returns the hash that stands for a name in the restore ledger.
pub fn name_key(owner: Uuid, name: &str) -> Uuid {
    ids::hashed(&[owner.as_bytes(), name.as_bytes()])
}
