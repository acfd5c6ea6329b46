//! Tracks a claim's sources: everything that it has been able to read. They become the origins of what it writes.

use custody_proto::journal::v1::ResourceKind::{
    self, Agent, Artifact, Collection, Conversation, Document, Memories, Prompt,
};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::MemberId,
    record::origins::{self, Origin, Origins},
    store::{Tx, sql},
};
use uuid::Uuid;

/// The value of `claim_sources.kind` for the run's member, who is a source of every claim. A member is not a resource,
/// so no other `ResourceKind` fits.
const RUNS_MEMBER: i32 = ResourceKind::Unspecified as i32;

/// Which of a claim's sources count as the origins of a write.
#[derive(Clone, Copy)]
pub enum Drawn {
    /// Only conversations and files. Prompts and agents are left out, or else erasing whoever wrote a team's agent
    /// would also erase all that the team has learnt.
    Content,
    /// Every kind of source. This is for a notification, which one member reads and from which nothing is derived.
    Everything,
}

impl Drawn {
    /// Returns the values of `claim_sources.kind` to include.
    fn kinds(self) -> Vec<i32> {
        let more = if let Self::Everything = self { &[Agent, Prompt, Collection, Memories][..] } else { &[] };
        [Conversation, Document, Artifact].iter().chain(more).map(|kind| *kind as i32).chain([RUNS_MEMBER]).collect()
    }
}

/// Records the sources that a new claim starts with.
pub async fn begin(tx: &mut Tx, run: Uuid) -> Result<()> {
    sql::query!(
        "INSERT INTO journal.claim_sources (claim_id, source_id, kind, last_sequence)
         SELECT r.claim_id, s.source_id, s.kind,
                (SELECT revision FROM journal.allowances WHERE tenant_id = $1 AND grant_id = r.grant_id AND resource_id = s.source_id
                   AND kind = RESOURCE_KIND_CONVERSATION() AND effect = EFFECT_READ())
         FROM journal.runs r, journal.named_by(r) s
         WHERE r.tenant_id = $1 AND r.id = $2
           AND (s.kind = RESOURCE_KIND_UNSPECIFIED() OR EXISTS (SELECT FROM journal.readable_sources(r.member_id) WHERE id = s.source_id OFFSET 0))
         ON CONFLICT DO NOTHING",
        tx.tenant(),
        run,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Adds versions that the claim is about to read to its sources. Returns whether any of them is new.
pub async fn note(tx: &mut Tx, claim: Uuid, versions: &[Uuid]) -> Result<bool> {
    let noted = sql::query!(
        "INSERT INTO journal.claim_sources (claim_id, source_id, kind)
         SELECT DISTINCT $2::uuid, unnest(ARRAY[i.id, v.id]), i.kind
         FROM journal.versions v JOIN journal.items i ON i.tenant_id = $1 AND i.id = v.item_id
         WHERE v.tenant_id = $1 AND v.id = ANY ($3) ORDER BY 2 ON CONFLICT DO NOTHING",
        tx.tenant(),
        claim,
        versions,
    );
    Ok(noted.execute(&mut **tx).await?.rows_affected() > 0)
}

/// Adds the origins of a space that the claim is about to read to its sources. Returns whether any of them is new.
pub async fn inherit(tx: &mut Tx, claim: Uuid, member: MemberId, room: Uuid, space: &str) -> Result<bool> {
    // A source that is no longer a conversation counts as a document, which is known by its id alone.
    let inherited = sql::query!(
        r#"WITH sources AS (
               SELECT o.source_id, max(o.last_sequence) AS last_sequence, c.id IS NOT NULL AS is_conversation, c.blank_time
               FROM journal.state_spaces s JOIN journal.origins o ON (o.tenant_id, o.derived_id) = ($1, s.id)
               LEFT JOIN journal.conversations c ON (c.tenant_id, c.id) = ($1, o.source_id)
               WHERE s.tenant_id = $1 AND s.member_id = $3 AND s.conversation_id = $4 AND s.name = $5
                 AND (SELECT NOT journal.is_forfeit(s))
               GROUP BY o.source_id, c.id, c.blank_time),
           noted AS (
               INSERT INTO journal.claim_sources AS known (claim_id, source_id, kind, last_sequence)
               SELECT $2, source_id, CASE WHEN is_conversation THEN RESOURCE_KIND_CONVERSATION() ELSE RESOURCE_KIND_DOCUMENT() END,
                      last_sequence
               FROM sources ORDER BY source_id
               ON CONFLICT (tenant_id, claim_id, source_id) DO UPDATE SET last_sequence = excluded.last_sequence
               WHERE known.last_sequence < excluded.last_sequence RETURNING 1)
           SELECT EXISTS (TABLE noted) AS "is_new!",
                  EXISTS (SELECT FROM sources s JOIN journal.orders o ON o.create_time <= s.blank_time
                          WHERE o.tenant_id = $1 AND o.kind = ORDER_KIND_ERASURE() AND o.state = ORDER_STATE_RUNNING()) AS "is_being_erased!""#,
        tx.tenant(),
        claim,
        member,
        room,
        space.as_bytes(),
    );
    let inherited = inherited.fetch_one(&mut **tx).await?;
    // An erasure removes the space a moment after it has blanked a source. A claim that began in between is not stale.
    if inherited.is_being_erased { Err(withdrawn()) } else { Ok(inherited.is_new) }
}

/// Returns the origins of the claim's sources. Returns `None` if a source has been erased or retracted since the claim
/// began, because the worker may still hold its text.
pub async fn origins(tx: &mut Tx, claim: Uuid, drawn: Drawn) -> Result<Option<Origins>> {
    origins::lock_for_deriving(tx).await?;
    let kinds = drawn.kinds();
    let found = sqlx::query_as_unchecked!(Origin, "SELECT * FROM journal.origins_of_claim($1, $2)", claim, &kinds);
    let found = found.fetch_all(&mut **tx).await?;
    // Check for erased or retracted sources after reading the origins, so that the check also sees any change that
    // affected what was read.
    let is_stale = sql::query_scalar!(r#"SELECT journal.is_stale($1, $2) AS "stale!""#, claim, &kinds);
    Ok((!is_stale.fetch_one(&mut **tx).await?).then(|| found.into_iter().collect()))
}

/// Returns the origins for a write that may contain any of the conversation's entries up to `last`.
pub async fn of_conversation(tx: &mut Tx, id: Uuid, last: i64) -> Result<Vec<Origin>> {
    let origins = sqlx::query_as_unchecked!(
        Origin,
        "SELECT o.* FROM journal.conversations c, journal.origins_of_conversation(c, $3) o WHERE c.tenant_id = $1 AND c.id = $2",
        tx.tenant(),
        id,
        last,
    );
    Ok(origins.fetch_all(&mut **tx).await?)
}

/// Returns the error for a claim whose source has been erased or retracted.
pub fn withdrawn() -> Error {
    let remedy = "something that this claim could read has been erased or retracted since it began; fail the run with \
                  `retry`, and read again under a new claim";
    Error::new(Reason::SourceWithdrawn, remedy)
}
