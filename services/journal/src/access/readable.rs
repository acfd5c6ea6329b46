//! Queries that filter many rows at once by what a member may read.

use std::collections::HashSet;

use custody_runtime::{
    Result,
    input::ids::MemberId,
    store::{Tx, sql},
};
use uuid::Uuid;

/// Returns those of the notifications that were derived from something which the member may no longer read.
pub async fn withheld(tx: &mut Tx, member: MemberId, notifications: &[Uuid]) -> Result<HashSet<Uuid>> {
    let withheld = sql::query_scalar!(
        r#"SELECT id AS "id!" FROM unnest($2::uuid[]) AS id WHERE journal.is_withheld(id, $1)"#,
        member,
        notifications,
    );
    Ok(withheld.fetch_all(&mut **tx).await?.into_iter().collect())
}

/// Returns the ids of the conversations, items, versions and projects that a member may read, ignoring any suspension.
pub async fn sources(mut tx: Tx, member: MemberId) -> Result<Vec<Uuid>> {
    let readable = sql::query_scalar!(r#"SELECT DISTINCT id AS "id!" FROM journal.readable_sources($1)"#, member);
    Ok(readable.fetch_all(&mut *tx).await?)
}
