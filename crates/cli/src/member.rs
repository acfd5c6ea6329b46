//! `custody member`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1::{Member, UpdateMemberRequest};
use serde_json::{Value, json};

use crate::{
    output::{Output, time},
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
        let request = UpdateMemberRequest { subject, suspended, administrator, ..Default::default() };
        output.table(COLUMNS, &[record(&caller.update_member(request).await?)])
    }
}

fn record(member: &Member) -> Value {
    json!({
        "id": member.id,
        "subject": member.subject,
        "display_name": member.display_name,
        "administrator": member.administrator,
        "suspended": member.suspended,
        "create_time": time(member.create_time),
    })
}
