//! Presence. Each state (here, typing, run) is its own key in Valkey, which expires and holds no timestamp.
//!
//! A list starts from the participants in PostgreSQL, so a member who has lost access is gone from it at once.

use custody_proto::journal::v1::{self as pb, presence_service_server::PresenceService};
use custody_runtime::{
    Error, Reply, Result,
    call::{
        caller::Caller,
        paging::{Cursor, Pager},
    },
    input::ids::{ConversationId, TenantId},
    record::audit::Action,
    store::sql,
};
use redis::Pipeline;
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::{
        self, Permit, Read,
        conversation::{Contributor, Seat, Viewer},
    },
    model::wake::Topic,
};

const REFERENCE_BYTES: usize = 128;

fn keys(tenant: TenantId, conversation: ConversationId, member: Uuid) -> [String; 3] {
    ["here", "typing", "run"].map(|fact| format!("custody:presence:{tenant}:{conversation}:{member}:{fact}"))
}

#[tonic::async_trait]
impl PresenceService for Journal {
    async fn set_presence(&self, request: Request<pb::SetPresenceRequest>) -> Reply<pb::SetPresenceResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let pb::Presence { member_id: _, here, typing, run_reference } = request.presence.unwrap_or_default();
        check_reference(&run_reference)?;
        let (tenant, member) = if typing || !run_reference.is_empty() {
            access::conversation::read::<Contributor>(&self.tenants, &caller, id, Action::ConversationAppend)
                .await
                .map(|permit| (permit.tenant(), permit.member))?
        } else {
            access::conversation::read::<Viewer>(&self.tenants, &caller, id, Action::ConversationRead)
                .await
                .map(|permit| (permit.tenant(), permit.member))?
        };
        let flag = |set| if set { "1" } else { "" };
        let facts = [
            (flag(here || typing), self.presence.here),
            (flag(typing), self.presence.typing),
            (&run_reference, self.presence.run),
        ];
        let mut commands = Pipeline::new();
        for (key, (value, lifetime)) in keys(tenant, id, member.0).into_iter().zip(facts) {
            if value.is_empty() {
                commands.del(key)
            } else {
                commands.pset_ex(key, value, lifetime.as_millis() as u64)
            }
            .ignore();
        }
        let available = self.wake.ask::<()>(&commands).await.is_some();
        self.wake.announce([Topic::presence(id)]);
        Ok(Response::new(pb::SetPresenceResponse { available }))
    }

    async fn list_presence(&self, request: Request<pb::ListPresenceRequest>) -> Reply<pb::ListPresenceResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let pager = Pager::new(&self.limits, &request, &format!("presence {id}"))?;
        let permit = access::conversation::read::<Viewer>(&self.tenants, &caller, id, Action::ConversationRead).await?;
        let tenant = permit.tenant();
        let mut members = participants(permit, pager.after_id(), pager.fetch()).await?;
        let more = members.split_off(members.len().min(pager.size()));
        let next_page_token =
            more.first().and(members.last()).map(|last| pager.token(&Cursor::at_key(last))).unwrap_or_default();

        let Some(presences) = look_up(self, tenant, id, &members).await else {
            return Ok(Response::new(Default::default()));
        };
        Ok(Response::new(pb::ListPresenceResponse { presences, next_page_token, available: true }))
    }
}

/// Returns the presence of a conversation's participants, for a watch.
pub async fn of_room(journal: &Journal, permit: Permit<Seat<Viewer>, Read>) -> Result<pb::RoomPresence> {
    let tenant = permit.tenant();
    let id = permit.conversation;
    let members = participants(permit, Uuid::nil(), journal.limits.page_items as i64).await?;
    let presences = look_up(journal, tenant, id, &members).await;
    Ok(pb::RoomPresence { available: presences.is_some(), presences: presences.unwrap_or_default() })
}

/// Returns the presence of those `members` who have any, or `None` if Valkey does not answer.
async fn look_up(
    journal: &Journal,
    tenant: TenantId,
    id: ConversationId,
    members: &[Uuid],
) -> Option<Vec<pb::Presence>> {
    let mut commands = Pipeline::new();
    members.iter().flat_map(|member| keys(tenant, id, *member)).for_each(|key| _ = commands.get(key));
    let values =
        if members.is_empty() { Vec::new() } else { journal.wake.ask::<Vec<Option<String>>>(&commands).await? };
    let present = members.iter().zip(values.as_chunks().0).filter(|(_, facts)| facts.iter().any(Option::is_some));
    let presences = present.map(|(member, [here, typing, run])| pb::Presence {
        member_id: member.to_string(),
        here: here.is_some(),
        typing: typing.is_some(),
        run_reference: run.clone().unwrap_or_default(),
    });
    Some(presences.collect())
}

/// Removes the presence of these members, conversations or tenants. Without Valkey it is left to expire.
pub async fn forget(journal: &Journal, tenant: TenantId, ids: &[Uuid]) -> usize {
    let ids = custody_runtime::input::ids::texts(ids);
    let mut cursor = 0;
    let mut count = 0;
    loop {
        let mut scan = Pipeline::new();
        let mut removal = Pipeline::new();
        scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(format!("custody:presence:{tenant}:*")).arg("COUNT").arg(5000);
        let Some(((next, mut keys),)) = journal.wake.ask::<((u64, Vec<String>),)>(&scan).await else { return count };
        keys.retain(|key| key.split(':').any(|part| ids.iter().any(|id| id == part)));
        if !keys.is_empty() {
            count += journal.wake.ask::<(usize,)>(removal.del(keys)).await.unwrap_or_default().0;
        }
        if next == 0 {
            return count;
        }
        cursor = next;
    }
}

/// Checks that a run reference is a short opaque id, so that it cannot carry the text of a draft message. A reference
/// that holds a secret is refused rather than redacted, since a redaction marker would be useless as a reference.
fn check_reference(reference: &str) -> Result<()> {
    let is_opaque = reference.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    if reference.len() <= REFERENCE_BYTES && is_opaque && custody_redact::redact(reference).findings().is_empty() {
        return Ok(());
    }
    Err(Error::invalid(
        "presence.run_reference",
        "must be an id of at most 128 letters, digits, -, _, . and :, and no secret",
    ))
}

async fn participants(mut permit: Permit<Seat<Viewer>, Read>, after: Uuid, most: i64) -> Result<Vec<Uuid>> {
    let (tx, seat) = permit.parts();
    let members = sql::query_scalar!(
        "SELECT g.member_id FROM journal.grants g JOIN journal.members m ON m.tenant_id = $1 AND m.id = g.member_id
         WHERE g.tenant_id = $1 AND g.conversation_id = $2 AND g.member_id > $3 AND NOT m.suspended
         ORDER BY g.member_id LIMIT $4",
        tx.tenant(),
        seat.conversation,
        after,
        most,
    );
    Ok(members.fetch_all(&mut **tx).await?)
}
