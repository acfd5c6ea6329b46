//! Limits a worker's reads to what its whole audience may read. The audience is everyone whom the worker's answer can
//! reach. A grant can lift this limit for one resource by setting `disclose` on it.

use custody_proto::journal::v1::{Effect, ResourceKind};
use custody_runtime::{
    Result,
    input::ids::{ConversationId, MemberId},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Denial, Verdict, claim::Delegate};
use crate::model::item::{Seen, is_file};

/// Returns the audience, apart from `member`: the participants of `room`, of the claim's own conversation, and of every
/// conversation that the claim may write to.
pub(super) async fn others(
    tx: &mut Tx,
    member: MemberId,
    room: Option<ConversationId>,
    delegate: Option<&Delegate>,
) -> Result<Vec<Uuid>> {
    if room.is_none() && delegate.is_none() {
        return Ok(Vec::new());
    }
    let rooms = room.into_iter().chain(delegate.and_then(|delegate| delegate.room.conversation));
    let others = sql::query_scalar!(
        "SELECT DISTINCT member_id FROM journal.grants
         WHERE tenant_id = $1 AND member_id <> $2 AND conversation_id = ANY ($3 || ARRAY(
             SELECT resource_id FROM journal.allowances WHERE tenant_id = $1 AND grant_id = $4 AND kind = $5 AND effect = $6))",
        tx.tenant(),
        member,
        &Vec::from_iter(rooms),
        delegate.map(|delegate| delegate.grant),
        ResourceKind::Conversation as i32,
        Effect::Write as i32,
    );
    Ok(others.fetch_all(&mut **tx).await?)
}

/// Checks that everyone whom the run's answer can reach may read a conversation or its workspace, unless the grant sets
/// `disclose` on that resource. The run's own conversation always passes. Returns whether the worker may also read what
/// only its member may: their tool payloads and private parts.
pub(super) async fn conversation(tx: &mut Tx, delegate: &Delegate, kind: ResourceKind, id: Uuid) -> Verdict<bool> {
    if delegate.room.conversation == Some(ConversationId(id)) {
        return Ok(true);
    }
    let others = others(tx, delegate.member, None, Some(delegate)).await?;
    let found = sql::query!(
        r#"SELECT cardinality($3::uuid[]) = (SELECT count(*) FROM journal.grants
                                             WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = ANY ($3)) AS "is_open!",
                  EXISTS (SELECT FROM journal.allowances
                          WHERE tenant_id = $1 AND grant_id = $4 AND kind = $5 AND resource_id = $2 AND disclosed) AS "is_disclosed!""#,
        tx.tenant(),
        id,
        &others,
        delegate.grant,
        kind as i32,
    );
    let found = found.fetch_one(&mut **tx).await?;
    allow(found.is_open || found.is_disclosed).map(|()| others.is_empty() || found.is_disclosed)
}

/// Checks that everyone whom the run's answer can reach may read an item, unless the grant sets `disclose` on the item.
///
/// Only files are checked, since prompts and agents are the member's instructions for the run. A version also passes if
/// its owner attached it in the run's own conversation, or in a conversation on which the grant sets `disclose`.
pub(super) async fn item(tx: &mut Tx, delegate: &Delegate, item: &Seen) -> Verdict<()> {
    if !is_file(item.kind()) {
        return Ok(());
    }
    let is_disclosed = sql::query_scalar!(
        r#"WITH disclosed AS (SELECT resource_id FROM journal.allowances WHERE tenant_id = $1 AND grant_id = $2 AND disclosed AND kind <> RESOURCE_KIND_WORKSPACE())
           SELECT $3::uuid IN (TABLE disclosed) OR EXISTS (
               SELECT FROM journal.attachments WHERE tenant_id = $1 AND item_id = $3 AND version = $4 AND by_owner
                 AND (conversation_id = $5 OR conversation_id IN (TABLE disclosed))) AS "disclosed!""#,
        tx.tenant(),
        delegate.grant,
        item.id,
        item.number,
        delegate.room.conversation,
    );
    if is_disclosed.fetch_one(&mut **tx).await? {
        return Ok(());
    }
    let others = others(tx, delegate.member, None, Some(delegate)).await?;
    allow(is_open_to(tx, delegate, item, &others).await?)
}

/// Checks that a worker may attach an item in `room`. Attaching shares it, so either this run wrote that version, or
/// the whole audience can already read it.
pub(super) async fn attachment(tx: &mut Tx, delegate: &Delegate, item: &Seen, room: ConversationId) -> Verdict<()> {
    let others = others(tx, delegate.member, Some(room), None).await?;
    allow(is_open_to(tx, delegate, item, &others).await?)
}

async fn is_open_to(tx: &mut Tx, delegate: &Delegate, item: &Seen, others: &[Uuid]) -> Result<bool> {
    let is_open = sql::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM journal.versions WHERE tenant_id = $1 AND item_id = $2 AND number = $3 AND run_id = $4)
               OR NOT EXISTS (SELECT FROM journal.lacking($5, $2, $3)) AS "open!""#,
        tx.tenant(),
        item.id,
        item.number,
        delegate.run,
        others,
    );
    Ok(is_open.fetch_one(&mut **tx).await?)
}

fn allow(is_open: bool) -> Verdict<()> {
    if is_open { Ok(()) } else { Err(Denial::RoomLacksAccess.into()) }
}
