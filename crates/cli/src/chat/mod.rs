//! `custody chat`.

pub mod entry;
mod fork;
mod import;
mod list;
mod read;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use custody_client::{
    Member,
    proto::journal::v1::{
        AppendEntriesRequest, AppendEntriesResponse, AssistantProfile, Conversation, CreateConversationRequest, Entry,
        Message, MessageRole, Participant, ParticipantRole, Resource, Retraction, Verdict, entry::Content,
    },
};
use serde_json::{Value, json};

use crate::{
    output::{Output, counted, id_or_null, one_line, time},
    target::{Target, has_claim},
    words::{one_of, pairs},
};

const CHAT_COLUMNS: &[&str] = &["id", "role", "profile", "head", "update_time", "title"];
const PARTICIPANT_COLUMNS: &[&str] = &["subject", "role", "member_id", "display_name"];

#[derive(Subcommand)]
pub enum Command {
    /// Create a chat that only you can see, and print its id
    Create {
        /// One line
        #[arg(long)]
        title: Option<String>,
        /// For good. A General room's assistant may search the public web, and sees nothing private.
        #[arg(long, default_value = "standard", value_parser = one_of(AssistantProfile::word))]
        profile: AssistantProfile,
        /// Your own id for it. If you already have a chat with this id, that one is printed.
        #[arg(long, value_name = "ID")]
        external_id: Option<String>,
        /// A label of your own. Repeat it for each
        #[arg(long, value_name = "KEY=VALUE")]
        meta: Vec<String>,
    },
    /// List your chats
    List(list::List),
    /// Copy a chat into a new one that you own, and print its id
    Fork(fork::Fork),
    /// Print a chat's entries
    Read(read::Read),
    /// Print each new entry, until interrupted
    Watch(read::Watch),
    /// Print the end of a chat as a model's context window
    Context(read::Context),
    /// Append one message: the user's, or with CUSTODY_CLAIM the assistant's
    Say {
        id: String,
        text: String,
        /// A document or an artifact, whose latest version every participant may then read. Repeat it for each
        #[arg(long, value_name = "ID")]
        attach: Vec<String>,
        /// Start a branch after this entry, or with 0 before the first
        #[arg(long, value_name = "SEQUENCE")]
        parent: Option<i64>,
    },
    /// Append a transcript; repeating it adds nothing
    Import(import::Import),
    /// Make a chat of each conversation in an account's export; repeating it adds only what is new
    ImportAccount(import::Account),
    /// Hide an entry from everyone, for good
    Retract { id: String, sequence: i64 },
    /// Change a chat's title
    Rename { id: String, title: String },
    /// Archive or pin a chat, for yourself alone
    #[command(group = clap::ArgGroup::new("marks").required(true).multiple(true))]
    Mark {
        id: String,
        #[arg(long, value_name = "true|false", hide_possible_values = true, group = "marks")]
        archived: Option<bool>,
        #[arg(long, value_name = "true|false", hide_possible_values = true, group = "marks")]
        pinned: Option<bool>,
    },
    /// Rate an assistant's message. Nobody else sees the rating.
    Rate {
        id: String,
        sequence: i64,
        #[arg(value_parser = one_of(Verdict::word))]
        verdict: Verdict,
        #[arg(long)]
        comment: Option<String>,
    },
    /// Give a member the whole history and all that follows, or change their role
    Share {
        id: String,
        member: String,
        /// Without it, a new participant is a viewer and an existing one keeps their role
        #[arg(long)]
        role: Option<Role>,
    },
    /// End a member's access at once
    Unshare { id: String, member: String },
    /// List who takes part
    Participants { id: String },
    /// End your own access
    Leave { id: String },
    /// End everyone's access at once
    Delete { id: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Reads, watches and searches
    Viewer,
    /// Also appends
    Contributor,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        // A dry run needs no fleet, so this one finds its own caller.
        if let Self::ImportAccount(account) = self {
            return account.run(target, output).await;
        }
        let caller = target.member()?;
        match self {
            Self::Create { title, profile, external_id, meta } => {
                let request = CreateConversationRequest {
                    title: title.unwrap_or_default(),
                    profile: profile.into(),
                    external_id: external_id.unwrap_or_default(),
                    metadata: pairs(&meta)?,
                    ..Default::default()
                };
                let chat = caller.get_or_create_conversation(request).await?;
                output.result(&chat_record(&chat), &chat.id)
            }
            Self::List(list) => list.run(&caller, output).await,
            Self::Fork(fork) => fork.run(&caller, output).await,
            Self::Read(read) => read.run(&caller, output).await,
            Self::Watch(watch) => watch.run(&caller, output).await,
            Self::Context(context) => context.run(&caller, output).await,
            Self::Say { id, text, attach, parent } => {
                let mut attachments = Vec::new();
                for id in attach {
                    let kind = caller.get_item(&id).await?.item.unwrap_or_default().kind;
                    attachments.push(Resource { kind, id, ..Default::default() });
                }
                let role = if has_claim() { MessageRole::Assistant } else { MessageRole::User };
                let message = Message { role: role.into(), text, attachments, ..Default::default() };
                print_appended(&append(&caller, id, Content::Message(message), parent).await?, output)
            }
            Self::Import(import) => import.run(&caller, output).await,
            Self::ImportAccount(_) => unreachable!("it has been run"),
            Self::Retract { id, sequence } => {
                let appended = append(&caller, id, Content::Retraction(Retraction { sequence }), None).await?;
                output.result(&appended_record(&appended), &format!("Retracted entry {sequence}."))
            }
            Self::Rename { id, title } => {
                output.table(CHAT_COLUMNS, &[chat_record(&caller.rename_conversation(&id, &title).await?)])
            }
            Self::Mark { id, archived, pinned } => {
                let fields =
                    Vec::from_iter([archived.map(|_| "archived"), pinned.map(|_| "pinned")].into_iter().flatten());
                let changed = Conversation {
                    id,
                    archived: archived == Some(true),
                    pinned: pinned == Some(true),
                    ..Default::default()
                };
                output.table(
                    &["id", "archived", "pinned", "title"],
                    &[chat_record(&caller.update_conversation(changed, &fields).await?)],
                )
            }
            Self::Rate { id, sequence, verdict, comment } => {
                caller.rate_answer(&id, sequence, verdict, &comment.unwrap_or_default()).await?;
                let record = json!({ "id": id, "sequence": sequence, "verdict": verdict.word() });
                output.result(&record, &format!("Rated entry {sequence} as {}.", verdict.word()))
            }
            Self::Share { id, member, role } => {
                let role = match role {
                    None => ParticipantRole::Unspecified,
                    Some(Role::Viewer) => ParticipantRole::Viewer,
                    Some(Role::Contributor) => ParticipantRole::Contributor,
                };
                let participant = caller.share_conversation(&id, &member, role).await?;
                let text = format!("{} is now a {}.", one_line(&member), participant.role().word());
                output.result(&participant_record(&participant), &text)
            }
            Self::Unshare { id, member } => {
                let grant = caller.unshare_conversation(&id, &member).await?;
                let outcome =
                    if grant.is_some() { "no longer has access" } else { "had no access, so nothing changed" };
                let record = json!({ "id": grant, "subject": member, "unshared": grant.is_some() });
                output.result(&record, &format!("{} {outcome}.", one_line(&member)))
            }
            Self::Participants { id } => {
                output.list(PARTICIPANT_COLUMNS, caller.list_participants(&id), participant_record).await
            }
            Self::Leave { id } => {
                caller.leave_conversation(&id).await?;
                output.result(&json!({ "id": id, "left": true }), "You have left the chat.")
            }
            Self::Delete { id } => {
                caller.delete_conversation(&id).await?;
                output.result(&json!({ "id": id, "deleted": true }), "Deleted. Nobody can read the chat now.")
            }
        }
    }
}

async fn append(
    caller: &Member,
    conversation_id: String,
    content: Content,
    parent_sequence: Option<i64>,
) -> Result<AppendEntriesResponse> {
    let entries = vec![Entry { content: Some(content), parent_sequence, ..Default::default() }];
    Ok(caller.append_entries(AppendEntriesRequest { conversation_id, entries, ..Default::default() }).await?)
}

fn print_appended(appended: &AppendEntriesResponse, output: Output) -> Result<()> {
    let redacted = match appended.redaction_count {
        0 => String::new(),
        count => format!(", with {} redacted", counted(count, "secret", "secrets")),
    };
    output.result(&appended_record(appended), &format!("Added entry {}{redacted}.", appended.head))
}

/// Describes the result of appending one entry.
fn appended_record(appended: &AppendEntriesResponse) -> Value {
    let id = appended.entries.first().map(|entry| &entry.id);
    json!({ "id": id, "sequence": appended.head, "redactions": appended.redaction_count })
}

fn chat_record(chat: &Conversation) -> Value {
    json!({
        "id": chat.id,
        "title": chat.title,
        "owner_id": chat.owner_id,
        "role": chat.caller_role().word(),
        "profile": chat.profile().word(),
        "project_id": id_or_null(&chat.project_id),
        "head": chat.head,
        "create_time": time(chat.create_time),
        "update_time": time(chat.update_time),
        "external_id": id_or_null(&chat.external_id),
        "metadata": chat.metadata,
        "archived": chat.archived,
        "pinned": chat.pinned,
        "bound_conversation_id": id_or_null(&chat.bound_conversation_id),
    })
}

/// Describes a participant. `id` is their grant's id, since a share creates a grant and the trail names it.
fn participant_record(participant: &Participant) -> Value {
    json!({
        "id": participant.grant_id,
        "member_id": participant.member_id,
        "subject": participant.subject,
        "display_name": participant.display_name,
        "role": participant.role().word(),
    })
}
