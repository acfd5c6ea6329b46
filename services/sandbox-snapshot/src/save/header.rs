//! The header with which a save starts, checked and authorized.

use custody_proto::sandbox_snapshot::v1 as pb;
use custody_runtime::{
    Error, Result, call::caller::Principal, input::ids, peers::journal::Write, store::requests::Attempt,
};
use prost::Message;
use uuid::Uuid;

use crate::{
    Permit, Snapshots,
    snapshot::{self, Choice, Snapshot},
    workspace::Workspace,
};

#[derive(Clone)]
pub struct Header {
    pub permit: Permit<Write>,
    pub workspace: Workspace,
    pub attempt: Attempt,
    pub parent: Option<Uuid>,
    pub journal_sequence: Option<i64>,
}

impl Header {
    /// Checks a header, and asks the journal. `opening` is the first message without its data, which a repeated request
    /// must match.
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
        let permit = service.journal.to_save_workspace(&caller, &header.conversation_id).await?;
        if header.journal_sequence.is_some_and(|sequence| !(0..=permit.resource().head).contains(&sequence)) {
            let problem = format!("must be from 0 to the conversation's head, which is {}", permit.resource().head);
            return Err(Error::invalid("header.journal_sequence", problem));
        }
        let workspace = Workspace::find_or_create(&permit).await?;
        Ok(Self { permit, workspace, attempt, parent, journal_sequence: header.journal_sequence })
    }

    /// Returns the snapshot that an earlier sending of this request published, if there is one.
    pub async fn earlier(&self, service: &Snapshots) -> Result<Option<Snapshot>> {
        let mut tx = self.workspace.begin(&service.db).await?;
        let Some(made) = self.attempt.earlier(&mut tx, self.permit.member).await? else { return Ok(None) };
        let found = snapshot::find(&mut tx, self.workspace, Choice::Id(made.first_id()?)).await?;
        found.ok_or_else(snapshot::not_found).map(Some)
    }
}
