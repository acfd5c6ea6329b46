//! The commands about retention, holds, erasure and export.

pub mod erasure;
pub mod export;
pub mod hold;
pub mod order;
pub mod retention;
pub mod show;

use anyhow::Result;
use clap::Args;
use custody_client::{Governance, proto::journal::v1::target::Target as Named};

use crate::target::Target;

#[derive(Args, Clone, Copy)]
pub struct Who {
    /// Act as the operator, and not as an administrator
    #[arg(long, global = true)]
    pub operator: bool,
}

impl Who {
    pub fn governance(self, target: &Target) -> Result<Governance> {
        Ok(if self.operator { target.operator()?.governance(&target.tenant())? } else { target.member()?.governance() })
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct What {
    /// A member
    #[arg(long)]
    member: Option<String>,
    /// A chat, deleted or not
    #[arg(long, value_name = "ID")]
    chat: Option<String>,
    /// A document, or another item of the Library
    #[arg(long, value_name = "ID")]
    item: Option<String>,
    /// All of the tenant
    #[arg(long)]
    whole_tenant: bool,
}

impl From<What> for Named {
    fn from(What { member, chat, item, .. }: What) -> Self {
        let named = member.map(Self::MemberSubject).or(chat.map(Self::ConversationId)).or(item.map(Self::ItemId));
        named.unwrap_or(Self::Tenant(true))
    }
}
