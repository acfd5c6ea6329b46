//! What a caller's search may cover, and which of its hits they may see. The journal decides both, on every request.

use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Result,
    call::caller::Principal,
    input::ids::{self, TenantId},
    peers::{
        journal::{Journal, NAME, Read},
        peer::{answer, relayed},
    },
};
use uuid::Uuid;

use crate::memory::ScopePermit;

/// The scopes that one caller could read a moment ago. A `Readable` can be made only from the journal's answer.
pub struct Readable {
    pub tenant: TenantId,
    pub redaction_revision: i32,
    pub index_rebuilding: bool,
    pub memories: Option<Uuid>,
    /// Conversations, and versions of documents.
    others: Vec<Uuid>,
}

impl Readable {
    pub async fn ask(journal: &Journal, caller: &Principal, narrowing: &fleet::Narrowing) -> Result<Self> {
        let mut others = Vec::new();
        let mut page_token = String::new();
        loop {
            let request = fleet::ListReadableScopesRequest {
                principal: Some(caller.forward()),
                narrowing: Some(narrowing.clone()),
                page_token,
            };
            let page = relayed(NAME, journal.access().list_readable_scopes(request).await)?;
            others.extend(page.scope_ids.as_chunks().0.iter().copied().map(Uuid::from_bytes));
            if page.next_page_token.is_empty() {
                let memories = ids::parse_optional("project_id", &narrowing.project_id)?.filter(|_| page.with_memories);
                let tenant = TenantId::parse("tenant_id", &page.tenant_id)?;
                let fleet::ListReadableScopesResponse { redaction_revision, index_rebuilding, .. } = page;
                return Ok(Self { tenant, redaction_revision, index_rebuilding, memories, others });
            }
            page_token = page.next_page_token;
        }
    }

    /// Makes a `Readable` for the permit's scope of memories. It covers nothing if the answer would be shown to someone
    /// who may not read those memories.
    pub fn of_memories(permit: &ScopePermit<Read>) -> Self {
        let answer = permit.answer();
        Self {
            tenant: permit.tenant,
            redaction_revision: answer.redaction_revision,
            index_rebuilding: answer.index_rebuilding,
            memories: (!answer.closed_to_room).then(|| permit.scope()),
            others: Vec::new(),
        }
    }

    pub fn all_scopes(&self) -> Vec<Uuid> {
        self.others.iter().copied().chain(self.memories).collect()
    }

    pub fn is_only_memories(&self) -> bool {
        self.others.is_empty()
    }
}

/// Asks the journal which of the things in `asked` the caller may read. If `room_id` names a conversation, an entry or
/// a version of a document is returned only if all that conversation's participants may read it too. The ids in
/// `source_ids` are checked only against the member's own access.
pub async fn filter(
    journal: &Journal,
    caller: &Principal,
    room_id: &str,
    asked: fleet::FilterReadableRequest,
) -> Result<fleet::FilterReadableResponse> {
    let request =
        fleet::FilterReadableRequest { principal: Some(caller.forward()), room_id: room_id.to_owned(), ..asked };
    answer(NAME, journal.access().filter_readable(request).await)
}

/// Tells the journal which versions of documents a claim's search has returned.
pub async fn record_hits(journal: &Journal, claim: &Principal, version_ids: Vec<String>) -> Result<()> {
    let request = fleet::RecordHitsRequest { principal: Some(claim.forward()), version_ids };
    answer(NAME, journal.access().record_hits(request).await).map(drop)
}
