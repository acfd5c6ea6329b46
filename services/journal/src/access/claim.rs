//! Verifies claim tokens. A token is valid only while its claim is the run's latest, its lease holds, it comes from the
//! workload that claimed the run, and the member could still start that run.

use std::collections::HashSet;

use custody_proto::{fleet::v1 as fleet, journal::v1::AssistantProfile};
use custody_runtime::{
    Result,
    call::caller::Claimant,
    input::{
        ids::{ConversationId, MemberId, RunId},
        names::Subject,
    },
    store::{Tx, requests::Attempt, sql},
};
use uuid::Uuid;

use super::{
    Denial, Permit, Read, Refusal, Room, Tried, Verdict, Write,
    conversation::{self, Contributor},
};
use crate::model::{self, directory::Directory};

/// A claim that has just been verified, through which a worker acts for a member. Only this module makes one.
#[derive(Clone)]
pub struct Delegate {
    pub claim: Uuid,
    pub run: RunId,
    pub worker: Uuid,
    pub member: MemberId,
    pub subject: Subject,
    pub room: Room,
    pub grant: Uuid,
    pub fence: fleet::Fence,
    digest: [u8; 32],
}

/// Allows a read under a claim.
pub async fn read(tenants: &Directory, claimant: &Claimant) -> Result<Permit<Delegate, Read>> {
    let decision = async {
        let mut tx = tenants.begin(&claimant.tenant).await?;
        let delegate = verify(&mut tx, claimant).await?;
        Ok(Permit::new(tx, delegate.member, delegate))
    };
    Tried::ByClaim(claimant).decide(tenants, decision).await
}

/// Allows a write under a claim. Until the permit ends, the run cannot be ended or claimed again.
pub async fn write(tenants: &Directory, claimant: &Claimant) -> Result<Permit<Delegate, Write>> {
    let decision = async {
        let mut tx = lock(tenants, claimant).await?;
        let delegate = verify(&mut tx, claimant).await?;
        Ok(Permit::new(tx, delegate.member, delegate))
    };
    Tried::ByClaim(claimant).decide(tenants, decision).await
}

/// The decision about the write that ends a claim.
pub enum Ending {
    Allowed(Permit<Delegate, Write>),
    /// This request has ended the claim already. Its sender may still read the run.
    Repeat(Permit<Delegate, Read>),
}

/// Allows the write that ends a claim, or recognizes a repeat of it.
pub async fn end(tenants: &Directory, claimant: &Claimant, attempt: Attempt) -> Result<Ending> {
    let decision = async {
        let mut tx = lock(tenants, claimant).await?;
        let (delegate, is_live) = find(&mut tx, claimant).await?;
        let is_repeat = attempt.earlier(&mut tx, delegate.member).await?.is_some();
        if !is_live && !is_repeat {
            return Err(Denial::ClaimLost.into());
        }
        still_stands(&mut tx, &delegate).await?;
        Ok(match is_repeat {
            true => Ending::Repeat(Permit::new(tx, delegate.member, delegate)),
            false => Ending::Allowed(Permit::new(tx, delegate.member, delegate)),
        })
    };
    Tried::ByClaim(claimant).decide(tenants, decision).await
}

/// Begins a transaction that has locked the claim's member, conversation and run.
async fn lock(tenants: &Directory, claimant: &Claimant) -> Verdict<Tx> {
    let mut tx = tenants.begin(&claimant.tenant).await?;
    let (seen, _) = find(&mut tx, claimant).await?;
    let room = seen.room.conversation.unwrap_or(ConversationId(Uuid::nil()));
    super::standing::lock(&mut tx, (&seen.subject, room)).await?;
    model::run::lock(&mut tx, seen.run).await?;
    Ok(tx)
}

/// Checks that the token's claim is live and that its member could still start the run. It takes no lock.
pub(super) async fn verify(tx: &mut Tx, claimant: &Claimant) -> Verdict<Delegate> {
    let (delegate, true) = find(tx, claimant).await? else { return Err(Denial::ClaimLost.into()) };
    still_stands(tx, &delegate).await?;
    Ok(delegate)
}

/// Returns the token's claim, and whether the claim is still live.
async fn find(tx: &mut Tx, claimant: &Claimant) -> Verdict<(Delegate, bool)> {
    let digest = claimant.token.digest();
    let worker = claimant.workload;
    let found = sql::query!(
        r#"SELECT c.id, c.run_id, c.fence, r.member_id, r.conversation_id, r.lane_id, r.profile, r.grant_id, m.subject,
                  journal.is_live(r, c.id) AS "live!"
           FROM journal.claims c
           JOIN journal.runs r ON r.tenant_id = $1 AND r.id = c.run_id
           JOIN journal.members m ON m.tenant_id = $1 AND m.id = r.member_id
           WHERE c.tenant_id = $1 AND c.token_digest = $2 AND c.worker_id = $3"#,
        tx.tenant(),
        &digest[..],
        worker,
    );
    let row = found.fetch_optional(&mut **tx).await?.ok_or(Denial::ClaimInvalid)?;
    let profile = AssistantProfile::try_from(row.profile).map_err(|_| Denial::ClaimInvalid)?;
    let delegate = Delegate {
        claim: row.id,
        run: RunId(row.run_id),
        worker,
        member: MemberId(row.member_id),
        subject: Subject::parse("subject", &row.subject)?,
        room: Room { conversation: row.conversation_id.map(ConversationId), profile },
        grant: row.grant_id,
        fence: fleet::Fence { lane_id: row.lane_id.to_string(), number: row.fence },
        digest,
    };
    Ok((delegate, row.live))
}

/// Returns whether the member could start a run in this conversation now.
pub async fn may_run(tx: &mut Tx, member: MemberId, room: Option<ConversationId>) -> Result<bool> {
    match stands(tx, member, room).await {
        Ok(()) => Ok(true),
        Err(Refusal::Denied(_)) => Ok(false),
        Err(Refusal::Failed(error)) => Err(error),
    }
}

/// Checks that the claim's member could still start the run. If the run has a conversation, checking the member's role
/// there is enough, since that check also refuses a suspended member.
async fn still_stands(tx: &mut Tx, delegate: &Delegate) -> Verdict<()> {
    match delegate.room.conversation {
        Some(room) => conversation::seat::<Contributor>(tx, &delegate.subject, room).await.map(drop),
        None => stands(tx, delegate.member, None).await,
    }
}

async fn stands(tx: &mut Tx, member: MemberId, room: Option<ConversationId>) -> Verdict<()> {
    let found = sql::query_scalar!(
        "SELECT subject FROM journal.members WHERE tenant_id = $1 AND id = $2 AND NOT suspended",
        tx.tenant(),
        member,
    );
    let subject = Subject::parse("subject", &found.fetch_optional(&mut **tx).await?.ok_or(Denial::Suspended)?)?;
    if let Some(room) = room {
        conversation::seat::<Contributor>(tx, &subject, room).await?;
    }
    Ok(())
}

/// Returns, for each append of a group, whether its claim (if it has one) is still live. Until the transaction ends,
/// the runs of the live claims cannot be claimed again or ended.
pub async fn still_live(tx: &mut Tx, delegates: &[Option<&Delegate>]) -> Result<Vec<bool>> {
    let (runs, digests): (Vec<_>, Vec<_>) =
        delegates.iter().flatten().map(|delegate| (delegate.run.0, delegate.digest.to_vec())).unzip();
    let mut live = HashSet::new();
    if !runs.is_empty() {
        let tenant = tx.tenant().0;
        sql::query!(
            "SELECT FROM journal.runs WHERE tenant_id = $1 AND id = ANY ($2) ORDER BY id FOR SHARE",
            tenant,
            &runs
        )
        .execute(&mut **tx)
        .await?;
        let found = sql::query_scalar!(
            "SELECT c.token_digest FROM journal.claims c JOIN journal.runs r ON r.tenant_id = $1 AND r.id = c.run_id
             WHERE c.tenant_id = $1 AND c.token_digest = ANY ($2) AND journal.is_live(r, c.id)",
            tenant,
            &digests,
        );
        live.extend(found.fetch_all(&mut **tx).await?);
    }
    Ok(delegates.iter().map(|one| one.is_none_or(|delegate| live.contains(&delegate.digest[..]))).collect())
}
