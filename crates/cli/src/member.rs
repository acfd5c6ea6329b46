//! `custody member`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::{
    ErrorReason,
    proto::journal::v1::{Member, Passing, UpdateMemberRequest, change::Change},
};
use serde_json::{Value, json};

use crate::{
    lifecycle::{Who, order},
    output::{self, Output},
    target::Target,
};

const COLUMNS: &[&str] = &["subject", "administrator", "usage_viewer", "suspended", "id", "display_name"];

#[derive(Subcommand)]
pub enum Command {
    /// List the tenant's members
    List,
    /// Set your own display name, as any member
    Name { name: String },
    /// End all of a member's access
    Suspend { member: String },
    /// Give a suspended member their access back
    Reinstate { member: String },
    /// Make a member an administrator
    Promote { member: String },
    /// Make a member an administrator in their own right, as the operator. They can then be the second person for the others
    Appoint { member: String },
    /// Take the administrator's role from a member
    Demote { member: String },
    /// Let an administrator see usage
    AllowUsage { member: String },
    /// Take that role from them
    DisallowUsage { member: String },
    /// Pass a suspended or leaving member's rooms, projects and items to someone who can already read them, as the operator
    PassOn {
        member: String,
        /// The new owner
        #[arg(long, value_name = "MEMBER")]
        to: String,
        /// Only these [default: all that the new owner can read]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// Ask a second person to approve it, as an administrator must, and print the order's id
        #[arg(long)]
        propose: bool,
        #[command(flatten)]
        who: Who,
    },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let of = |subject| UpdateMemberRequest { subject, ..Default::default() };
        let request = match self {
            Self::List => return output.list(COLUMNS, target.member()?.list_members(), record).await,
            Self::Name { name } => {
                return output.table(COLUMNS, &[record(&target.member()?.set_display_name(&name).await?)]);
            }
            Self::Appoint { member } => {
                let appointed = target.operator()?.appoint_administrator(&target.tenant(), &member).await?;
                return output.table(COLUMNS, &[record(&appointed)]);
            }
            Self::PassOn { member, to, ids, who, propose: true } => {
                let change = Change::Passing(Passing { from_subject: member, to_subject: to, ids });
                return order::propose(&who.governance(target)?, change, output).await;
            }
            Self::PassOn { member, to, ids, who, .. } => {
                let passed = who.governance(target)?.pass_ownership(&member, &to, &ids).await?;
                let text = format!(
                    "Passed on {}.",
                    output::counted(passed.len(), "room, project or item", "rooms, projects and items")
                );
                return output.result(&json!({ "passed": passed }), &text);
            }
            Self::Suspend { member } => UpdateMemberRequest { suspended: Some(true), ..of(member) },
            Self::Reinstate { member } => UpdateMemberRequest { suspended: Some(false), ..of(member) },
            Self::Promote { member } => UpdateMemberRequest { administrator: Some(true), ..of(member) },
            Self::Demote { member } => UpdateMemberRequest { administrator: Some(false), ..of(member) },
            Self::AllowUsage { member } => UpdateMemberRequest { usage_viewer: Some(true), ..of(member) },
            Self::DisallowUsage { member } => UpdateMemberRequest { usage_viewer: Some(false), ..of(member) },
        };
        let caller = target.member()?;
        let is_new = caller
            .get_member(&request.subject)
            .await
            .is_err_and(|error| error.reason() == Some(ErrorReason::MemberNotFound));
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
        "usage_viewer": member.usage_viewer,
        "suspended": member.suspended,
    })
}
