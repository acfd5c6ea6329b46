//! What a run may bring into its sandbox.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    caller::Claimant,
    ids::{ConversationId, ItemId},
    store::Tx,
};

use super::{
    Denial, Tried, Verdict, audience,
    claim::{self, ClaimPermit, Delegate},
    resource,
};
use crate::{Journal, library::Seen, resource::Use};

/// An item, and the digest of one of its versions.
pub type Choice = (ItemId, Vec<u8>);

/// Decides under the claim's locks, so that two calls cannot each stay under a limit that they pass together.
pub async fn all(
    journal: &Journal,
    claimant: &Claimant,
    room: ConversationId,
    choices: &[Choice],
) -> Result<(ClaimPermit, Vec<Seen>)> {
    let decision = async {
        let ClaimPermit { mut tx, delegate } = claim::change(journal, claimant).await?;
        resource::by_claim(&mut tx, &delegate, &Use::of(ResourceKind::Workspace, room, Effect::Read)).await?;
        if delegate.room.conversation != Some(room) {
            return Err(Denial::NotMountable.into());
        }
        let (others, mut files) =
            (audience::others(&mut tx, delegate.member, None, Some(&delegate)).await?, Vec::new());
        for choice in choices {
            files.push(one(&mut tx, &delegate, &others, choice).await?);
        }
        Ok((ClaimPermit { tx, delegate }, files))
    };
    Tried::ByClaim(claimant).decide(journal, decision).await
}

/// A hit counts only while the same search could return it: the room may have grown since.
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
        tx.tenant().0,
        delegate.member.0,
        id.0,
        digest,
        delegate.room.conversation.map(|room| room.0),
        delegate.run.0,
        others,
        delegate.grant,
    );
    Ok(found.fetch_optional(&mut **tx).await?.ok_or(Denial::NotMountable)?)
}
