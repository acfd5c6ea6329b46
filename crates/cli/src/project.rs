//! `custody project`.

use anyhow::{Result, bail};
use clap::{ArgGroup, Subcommand};
use custody_client::{
    Member,
    proto::journal::v1::{
        Pointer, Project, ProjectMember, add_pointer_request::Target as Pointee, list_items_request::Within,
    },
};
use futures::TryStreamExt;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    library,
    output::{Output, one_line, time},
    target::Target,
};

const COLUMNS: &[&str] = &["id", "create_time", "name"];
const MEMBER_COLUMNS: &[&str] = &["subject", "member_id", "display_name"];

/// A PROJECT is an id, or a name that only one of your projects has.
#[derive(Subcommand)]
pub enum Command {
    /// Make a project whose only member is you, and print its id
    Create { name: String },
    /// List your projects
    List,
    /// Change its name
    Rename { project: String, name: String },
    /// Show or replace the folders under which a redacted path becomes relative instead
    Roots {
        project: String,
        /// Absolute paths, as they are where the agent runs
        #[arg(value_name = "DIR")]
        roots: Vec<String>,
        /// Remove them all
        #[arg(long, conflicts_with = "roots")]
        clear: bool,
    },
    /// Remove it with its pointers, grants, memories, log and rules. Its chats and documents stay
    Delete { project: String },
    /// Add a member
    Add { project: String, member: String },
    /// Remove a member, with their pointers and their documents' grants
    Remove { project: String, member: String },
    /// Remove yourself
    Leave { project: String },
    /// List who is in it
    Members { project: String },
    /// Point to a chat of yours, or to an item of the Library. That gives nobody access
    #[command(group = ArgGroup::new("target").required(true))]
    Point {
        project: String,
        #[arg(long, value_name = "ID", group = "target")]
        chat: Option<String>,
        #[arg(long, value_name = "ID", group = "target")]
        item: Option<String>,
    },
    /// Remove a pointer that you made, or as the owner any
    Unpoint { project: String, id: String },
    /// List the pointers to what you may read
    Pointers { project: String },
    /// List the documents that are granted to it
    Docs { project: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let id = async |named: String| id(&caller, &named).await;
        let remove = async |project: String, subject: &str| {
            let removed = caller.remove_project_member(&id(project).await?, subject).await?;
            let text = if removed { "Removed." } else { "They were not in it, so nothing changed." };
            output.result(&json!({ "subject": subject, "removed": removed }), text)
        };
        match self {
            Self::Create { name } => {
                let project = caller.create_project(&name).await?;
                output.result(&record(&project), &project.id)
            }
            Self::List => output.list(COLUMNS, caller.list_projects(), record).await,
            Self::Rename { project, name } => {
                output.table(COLUMNS, &[record(&caller.rename_project(&id(project).await?, &name).await?)])
            }
            Self::Roots { project, roots, clear } => {
                let id = id(project).await?;
                let changes = clear || !roots.is_empty();
                let project =
                    if changes { caller.set_project_roots(&id, roots).await? } else { caller.get_project(&id).await? };
                output.table(&["root"], &Vec::from_iter(project.roots.iter().map(|root| json!({ "root": root }))))
            }
            Self::Delete { project } => {
                let id = id(project).await?;
                caller.delete_project(&id).await?;
                output.result(&json!({ "id": id, "deleted": true }), "Deleted. Its chats and documents are untouched.")
            }
            Self::Add { project, member } => output.table(
                MEMBER_COLUMNS,
                &[member_record(&caller.add_project_member(&id(project).await?, &member).await?)],
            ),
            Self::Remove { project, member } => remove(project, &member).await,
            Self::Leave { project } => remove(project, &target.subject).await,
            Self::Members { project } => {
                output.list(MEMBER_COLUMNS, caller.list_project_members(&id(project).await?), member_record).await
            }
            Self::Point { project, chat, item } => {
                let pointee = chat
                    .clone()
                    .map_or_else(|| Pointee::ItemId(item.clone().unwrap_or_default()), Pointee::ConversationId);
                caller.add_pointer(&id(project).await?, pointee).await?;
                output.result(&json!({ "id": chat.or(item) }), "The project points to it. That gives nobody access.")
            }
            Self::Unpoint { project, id: pointee } => {
                caller.remove_pointer(&id(project).await?, &pointee).await?;
                output.result(&json!({ "id": pointee }), "If that pointer was yours to remove, it is gone.")
            }
            Self::Pointers { project } => {
                output.list(&["kind", "id", "title"], caller.list_pointers(&id(project).await?), pointer_record).await
            }
            Self::Docs { project } => {
                let documents = caller.list_items(None, Some(Within::ProjectId(id(project).await?)));
                output.list(&["id", "version", "status", "title"], documents, library::record).await
            }
        }
    }
}

/// Returns the id of a project, given its id or its name.
pub async fn id(caller: &Member, named: &str) -> Result<String> {
    if Uuid::try_parse(named).is_ok() {
        return Ok(named.to_owned());
    }
    let mut found: Vec<_> = caller.list_projects().try_collect().await?;
    found.retain(|project| project.name == named);
    match &found[..] {
        [project] => Ok(project.id.clone()),
        [] => bail!("you are in no project named {}; `custody project list` shows yours", one_line(named)),
        _ => bail!("several of your projects have that name; give the id that `custody project list` shows"),
    }
}

fn record(project: &Project) -> Value {
    json!({ "id": project.id, "name": project.name, "owner_id": project.owner_id, "create_time": time(project.create_time) })
}

fn member_record(member: &ProjectMember) -> Value {
    json!({ "id": member.grant_id, "member_id": member.member_id, "subject": member.subject, "display_name": member.display_name })
}

fn pointer_record(pointer: &Pointer) -> Value {
    let resource = pointer.resource.clone().unwrap_or_default();
    json!({ "id": resource.id, "kind": resource.kind().word(), "title": pointer.title })
}
