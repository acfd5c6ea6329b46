//! The scopes that agent rules belong to.

use custody_runtime::{
    Result,
    input::ids::{ConversationId, ProjectId},
    store::{Tx, sql},
};
use uuid::Uuid;

#[derive(Clone, Copy)]
pub enum Scope {
    Tenant,
    Project(ProjectId),
    Conversation(ConversationId),
}

/// The values of the column `level`, from the widest scope to the narrowest.
pub mod level {
    pub const TENANT: i32 = 1;
    pub const PROJECT: i32 = 2;
    pub const CONVERSATION: i32 = 3;
}

impl Scope {
    pub fn level(self) -> i32 {
        match self {
            Self::Tenant => level::TENANT,
            Self::Project(_) => level::PROJECT,
            Self::Conversation(_) => level::CONVERSATION,
        }
    }

    pub fn id(self, tx: &Tx) -> Uuid {
        match self {
            Self::Tenant => tx.tenant().into(),
            Self::Project(id) => id.into(),
            Self::Conversation(id) => id.into(),
        }
    }

    /// Whether the scope has a rule of this name that narrower scopes cannot override.
    pub async fn has_fixed(self, tx: &mut Tx, name: &str) -> Result<bool> {
        let fixed = sql::query_scalar!(
            "SELECT fixed FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $2 AND name = $3",
            tx.tenant(),
            self.id(tx),
            name,
        );
        Ok(fixed.fetch_optional(&mut **tx).await?.unwrap_or_default())
    }
}
