//! Decides which files a run may mount in its sandbox.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    call::caller::Claimant,
    input::ids::{ConversationId, ItemId},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{
    Denial, Permit, Read, Tried, Verdict, Write, audience,
    claim::{self, Delegate},
    resource, sources,
};
use crate::model::{directory::Directory, item::Seen, resource::Use};

/// An item, and the digest of one of its versions.
pub type Choice = (ItemId, Vec<u8>);

/// The files that a claim may mount.
pub struct Mounts {
    pub delegate: Delegate,
    pub files: Vec<Seen>,
}

/// Allows a claim to mount all of `choices`. It takes the claim's locks, so that two concurrent calls cannot each stay
/// under a limit that they exceed together.
pub async fn all(
    tenants: &Directory,
    claimant: &Claimant,
    room: ConversationId,
    choices: &[Choice],
) -> Result<Permit<Mounts, Write>> {
    let decision = async {
        let (mut tx, delegate) = claim::write(tenants, claimant).await?.open();
        resource::by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Workspace, room, Effect::Read)).await?;
        if delegate.room.conversation != Some(room) {
            return Err(Denial::NotMountable.into());
        }
        let others = audience::others(&mut tx, delegate.member, None, Some(&delegate)).await?;
        let mut files = Vec::new();
        for choice in choices {
            files.push(one(&mut tx, &delegate, &others, choice).await?);
        }
        Ok(Permit::new(tx, delegate.member, Mounts { delegate, files }))
    };
    Tried::ByClaim(claimant).decide(tenants, decision).await
}

/// Returns the chosen version if it is attached in the run's own conversation and that has no other participant, or if
/// one of the run's searches found it. A search hit counts only while the same search could still return it, since the
/// run's answer may now reach more people.
async fn one(tx: &mut Tx, delegate: &Delegate, others: &[uuid::Uuid], (id, digest): &Choice) -> Verdict<Seen> {
    let found = sqlx::query_as_unchecked!(
        Seen,
        "SELECT * FROM (
             SELECT s.* FROM journal.seen($2) s WHERE s.id = $3 AND s.digest = $4
               AND EXISTS (SELECT FROM journal.attachments
                           WHERE tenant_id = $1 AND conversation_id = $5 AND item_id = $3 AND version = s.number)
               AND EXISTS (SELECT FROM journal.granted($8) WHERE item_id = $3 AND coalesce(version, s.number) = s.number)
               AND NOT EXISTS (SELECT FROM journal.grants WHERE tenant_id = $1 AND conversation_id = $5 AND member_id <> $2)
             UNION ALL SELECT s.* FROM journal.searchable_versions($2, $7, $8) s WHERE s.id = $3 AND s.digest = $4
               AND EXISTS (SELECT FROM journal.run_files
                           WHERE tenant_id = $1 AND run_id = $6 AND item_id = $3 AND version = s.number AND found)
         ) mountable ORDER BY number DESC LIMIT 1",
        tx.tenant(),
        delegate.member,
        id,
        digest,
        delegate.room.conversation,
        delegate.run,
        others,
        delegate.grant,
    );
    Ok(found.fetch_optional(&mut **tx).await?.ok_or(Denial::NotMountable)?)
}

/// Records which document versions a worker's search found. This lets the worker's run mount those versions in its
/// sandbox. It also adds them to the claim's sources, since the worker has now seen text from them.
pub async fn record_hits(permit: Permit<Delegate, Read>, versions: &[Uuid]) -> Result<()> {
    let (mut tx, delegate) = permit.open();
    sql::query!(
        "INSERT INTO journal.run_files (run_id, item_id, version, found)
         SELECT $2, item_id, number, true FROM journal.versions WHERE tenant_id = $1 AND id = ANY ($3) ORDER BY item_id, number
         ON CONFLICT (tenant_id, run_id, item_id, version) DO UPDATE SET found = true",
        tx.tenant(),
        delegate.run,
        versions,
    )
    .execute(&mut *tx)
    .await?;
    sources::note(&mut tx, delegate.claim, versions).await?;
    tx.commit().await
}
