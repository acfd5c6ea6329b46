//! What a save says of itself, checked and authorized.

use custody_proto::{fleet::v1::Permission, sandbox_snapshot::v1 as pb};
use custody_runtime::{Error, Result, caller::Principal, ids, store::requests::Attempt};
use prost::Message;
use uuid::Uuid;

use crate::{
    Snapshots,
    access::Permit,
    snapshot::{self, Choice, Snapshot},
    workspace::Workspace,
};

#[derive(Clone)]
pub struct Header {
    pub permit: Permit,
    pub workspace: Workspace,
    pub attempt: Attempt,
    pub parent: Option<Uuid>,
    pub journal_sequence: Option<i64>,
}

impl Header {
    /// A repeat is known by `opening`: all that the first message says, without any data.
    pub async fn authorize(
        service: &Snapshots,
        caller: Principal,
        rpc: &str,
        header: Option<&pb::SaveHeader>,
        opening: &impl Message,
    ) -> Result<Self> {
        let header = header.ok_or_else(|| Error::invalid("header", "is required in the first message"))?;
        let attempt = Attempt::new(rpc, &header.request_id, opening)?;
        let parent = ids::parse_optional("header.parent_id", &header.parent_id)?;
        let permit = service.journal.permit_to(Permission::SaveWorkspace, caller, &header.conversation_id).await?;
        if header.journal_sequence.is_some_and(|sequence| !(0..=permit.head).contains(&sequence)) {
            let problem = format!("must be from 0 to the conversation's head, which is {}", permit.head);
            return Err(Error::invalid("header.journal_sequence", problem));
        }
        let workspace = Workspace::find_or_create(&service.db, &permit).await?;
        Ok(Self { permit, workspace, attempt, parent, journal_sequence: header.journal_sequence })
    }

    /// What an earlier sending of this save published.
    pub async fn earlier(&self, service: &Snapshots) -> Result<Option<Snapshot>> {
        let mut tx = self.workspace.begin(&service.db).await?;
        let Some(made) = self.attempt.earlier(&mut tx, self.permit.member.0).await? else { return Ok(None) };
        let found = snapshot::find(&mut tx, self.workspace, Choice::Id(made.first_id()?)).await?;
        found.ok_or_else(snapshot::not_found).map(Some)
    }
}
