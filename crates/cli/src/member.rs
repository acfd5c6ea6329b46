//! `custody member`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::{
    ErrorReason,
    proto::journal::v1::{Member, UpdateMemberRequest},
};
use serde_json::{Value, json};

use crate::{
    output::{self, Output},
    target::Target,
};

const COLUMNS: &[&str] = &["subject", "administrator", "suspended", "id", "display_name"];

#[derive(Subcommand)]
pub enum Command {
    /// List the tenant's members
    List,
    /// End all of a member's access
    Suspend { member: String },
    /// Give a suspended member their access back
    Reinstate { member: String },
    /// Make a member an administrator
    Promote { member: String },
    /// Take the administrator's role from a member
    Demote { member: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let (subject, suspended, administrator) = match self {
            Self::List => return output.list(COLUMNS, caller.list_members(), record).await,
            Self::Suspend { member } => (member, Some(true), None),
            Self::Reinstate { member } => (member, Some(false), None),
            Self::Promote { member } => (member, None, Some(true)),
            Self::Demote { member } => (member, None, Some(false)),
        };
        let is_new =
            caller.get_member(&subject).await.is_err_and(|error| error.reason() == Some(ErrorReason::MemberNotFound));
        let request = UpdateMemberRequest { subject, suspended, administrator, ..Default::default() };
        let updated = caller.update_member(request).await?;
        if is_new {
            output::note(
                "note: there was no member of this name, so one was made; check the spelling against `custody member list`",
            );
        }
        output.table(COLUMNS, &[record(&updated)])
    }
}

fn record(member: &Member) -> Value {
    json!({
        "id": member.id,
        "subject": member.subject,
        "display_name": member.display_name,
        "administrator": member.administrator,
        "suspended": member.suspended,
    })
}
