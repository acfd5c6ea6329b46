//! The commands that every kind of item has.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use custody_client::{
    Member,
    proto::journal::v1::{ItemSelector, ResourceKind, Share, grantee::Who},
};
use serde_json::{Value, json};

use super::{files::Save, record, show};
use crate::output::Output;

#[derive(Subcommand)]
pub enum Common {
    /// List those that you own or have been given
    List,
    /// Describe one, or with --output download it
    Get {
        id: String,
        /// [default: the latest]
        #[arg(long, value_name = "N")]
        version: Option<i64>,
        #[command(flatten)]
        save: Save,
    },
    /// List its versions
    Versions { id: String },
    /// Change its title
    Rename { id: String, title: String },
    /// Let a member read the current version and later ones
    Share {
        id: String,
        member: String,
        #[command(flatten)]
        versions: Versions,
    },
    /// End a member's share at once
    Unshare { id: String, member: String },
    /// List whom it is shared with
    Shares { id: String },
    /// Take it out of the Library and out of search at once
    Delete { id: String },
}

impl Common {
    pub async fn run(self, caller: &Member, kind: ResourceKind, output: Output) -> Result<()> {
        if let Self::Rename { id, .. } | Self::Share { id, .. } | Self::Delete { id } = &self {
            require(caller, id, kind).await?;
        }
        match self {
            Self::List => output.list(show::columns(kind), caller.list_items(Some(kind), None), record).await,
            Self::Get { id, version, save } => {
                save.get(caller, ItemSelector::version(&id, version.unwrap_or_default()), output).await
            }
            Self::Versions { id } => {
                let columns = ["version", "size_bytes", "create_time", "status", "digest"];
                output.list(&columns, caller.list_versions(&id), show::version_record).await
            }
            Self::Rename { id, title } => {
                output.table(show::columns(kind), &[record(&caller.update_item(&id, Some(&title), None).await?)])
            }
            Self::Share { id, member, versions } => share(caller, &id, Who::Subject(member), versions, output).await,
            Self::Unshare { id, member } => unshare(caller, &id, Who::Subject(member), output).await,
            Self::Shares { id } => {
                output
                    .list(
                        &["id", "subject", "project_id", "corpus", "first_version"],
                        caller.list_shares(&id),
                        share_record,
                    )
                    .await
            }
            Self::Delete { id } => {
                caller.delete_item(&id).await?;
                output.result(&json!({ "id": id, "deleted": true }), "Deleted.")
            }
        }
    }
}

/// Fails unless the item is of this kind, so that an id which was pasted into the wrong command changes nothing.
pub async fn require(caller: &Member, id: &str, kind: ResourceKind) -> Result<()> {
    let found = caller.get_item(id).await?.item.unwrap_or_default().kind();
    ensure!(found == kind, "that id is of the kind {}, and this command is for the kind {}", found.word(), kind.word());
    Ok(())
}

#[derive(Args)]
pub struct Versions {
    /// Give the earlier versions too, with whatever has been removed from them since
    #[arg(long)]
    with_earlier_versions: bool,
}

pub async fn share(caller: &Member, id: &str, who: Who, versions: Versions, output: Output) -> Result<()> {
    let share = match versions.with_earlier_versions {
        true => caller.share_item_with_earlier_versions(id, who).await?,
        false => caller.share_item(id, who).await?,
    };
    output
        .result(&share_record(&share), &format!("Shared, for reading: version {} and later ones.", share.first_version))
}

pub async fn unshare(caller: &Member, id: &str, who: Who, output: Output) -> Result<()> {
    let unshared = caller.unshare_item(id, who).await?;
    let text = if unshared { "The share has ended." } else { "There was no such share, so nothing changed." };
    output.result(&json!({ "id": id, "unshared": unshared }), text)
}

fn share_record(share: &Share) -> Value {
    let mut record = json!({ "id": share.id, "subject": null, "project_id": null, "corpus": false, "first_version": share.first_version });
    match share.grantee.clone().and_then(|grantee| grantee.who) {
        Some(Who::Subject(subject)) => record["subject"] = json!(subject),
        Some(Who::ProjectId(id)) => record["project_id"] = json!(id),
        Some(Who::Corpus(corpus)) => record["corpus"] = json!(corpus),
        None => {}
    }
    record
}
