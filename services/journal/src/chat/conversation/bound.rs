//! Keeps a bound fork from giving anyone access that the owner of its source has not given.
//!
//! A fork that somebody other than the source's owner made is bound to the source. Its participants are always among the
//! source's: sharing checks that, and whatever ends access to a conversation then calls `confine`.

use custody_runtime::{
    Error, Reason, Result,
    input::ids::{ConversationId, MemberId},
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

/// Refuses to share a bound fork with someone who is not in its source. The fork must be locked.
pub async fn check_share(tx: &mut Tx, fork: ConversationId, member: MemberId) -> Result<()> {
    let is_allowed = sql::query_scalar!(
        r#"SELECT bound_id IS NULL OR journal.takes_part($3, bound_id) AS "allowed!"
           FROM journal.conversations WHERE tenant_id = $1 AND id = $2"#,
        tx.tenant(),
        fork,
        member,
    );
    if is_allowed.fetch_one(&mut **tx).await? {
        return Ok(());
    }
    let remedy =
        "this fork can be shared only with participants of its source; ask that conversation's owner to share it first";
    Err(Error::new(Reason::ForkIsBound, remedy))
}

/// Removes from the forks that are bound to `sources` everyone who has lost the source, and deletes a fork whose owner
/// has. It then does the same for the forks of those.
pub async fn confine(tx: &mut Tx, sources: &[Uuid]) -> Result<()> {
    let mut done = Vec::<Uuid>::new();
    let mut sources = sources.to_vec();
    // Each round looks at every source again, since a fork can be forked while this waits for its lock.
    loop {
        let forks = sql::query_scalar!(
            "SELECT id FROM journal.conversations WHERE tenant_id = $1 AND bound_id = ANY ($2) AND id <> ALL ($3) AND delete_time IS NULL
             ORDER BY id FOR NO KEY UPDATE",
            tx.tenant(),
            &sources,
            &done,
        );
        let forks = forks.fetch_all(&mut **tx).await?;
        if forks.is_empty() {
            return Ok(());
        }
        let losses = sql::query!(
            r#"WITH forks AS (SELECT id, bound_id, owner_id FROM journal.conversations WHERE tenant_id = $1 AND id = ANY ($2)),
                    removed AS (DELETE FROM journal.grants g USING forks f
                                WHERE g.tenant_id = $1 AND g.conversation_id = f.id AND g.member_id <> f.owner_id
                                  AND NOT journal.takes_part(g.member_id, f.bound_id) RETURNING g.conversation_id, g.id)
               SELECT conversation_id AS "fork!", id AS grant_id FROM removed
               UNION ALL SELECT id, NULL FROM forks WHERE NOT journal.takes_part(owner_id, bound_id)"#,
            tx.tenant(),
            &forks,
        );
        let losses = losses.fetch_all(&mut **tx).await?;
        let orphans = Vec::from_iter(losses.iter().filter(|loss| loss.grant_id.is_none()).map(|loss| loss.fork));
        super::end(tx, &orphans, None).await?;
        let events = Vec::from_iter(losses.iter().map(|loss| {
            let event =
                |action| Event::new(tx, Actor::Service, action, Resource::Conversation(ConversationId(loss.fork)));
            loss.grant_id
                .map_or_else(|| event(Action::ConversationDelete), |id| event(Action::ConversationUnshare).related(id))
        }));
        Event::record_all(tx, events).await?;
        done.extend(&forks);
        sources.extend(forks);
    }
}
