//! `custody doc`, `artifact`, `prompt`, `agent` and `collection`: each kind's own commands.

mod common;
mod files;
mod show;

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1::{ItemSelector, Link, ResourceKind, grantee::Who, list_items_request::Within};
use futures::TryStreamExt;
use serde_json::{Value, json};

pub use self::show::record;
use self::{
    common::Common,
    files::{Save, Upload},
};
use crate::{
    input::Input,
    output::{Output, time},
    project,
    target::Target,
};

#[derive(Subcommand)]
pub enum Doc {
    /// Upload files that only you can see, and print their ids
    Add {
        #[command(flatten)]
        add: Upload,
        /// Return when each can be searched, and fail if one cannot be indexed
        #[arg(long)]
        wait: bool,
    },
    /// Let a project's members read it
    Grant {
        id: String,
        #[arg(long)]
        project: String,
        #[command(flatten)]
        versions: common::Versions,
    },
    /// Take it back from a project
    Ungrant {
        id: String,
        #[arg(long)]
        project: String,
    },
    /// Put its current version and later ones in the tenant's shared corpus, as its owner and an administrator
    Publish {
        id: String,
        #[command(flatten)]
        versions: common::Versions,
    },
    /// Take it out of the corpus, as its owner or any administrator
    Withdraw { id: String },
    #[command(flatten)]
    Common(Common),
}

impl Doc {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let to_project = async |named: &str| Result::<_>::Ok(Who::ProjectId(project::id(&caller, named).await?));
        match self {
            Self::Add { add, wait } => add.run(&caller, ResourceKind::Document, wait, output).await,
            Self::Grant { id, project, versions } => {
                common::share(&caller, &id, to_project(&project).await?, versions, output).await
            }
            Self::Ungrant { id, project } => common::unshare(&caller, &id, to_project(&project).await?, output).await,
            Self::Publish { id, versions } => common::share(&caller, &id, Who::Corpus(true), versions, output).await,
            Self::Withdraw { id } => common::unshare(&caller, &id, Who::Corpus(true), output).await,
            Self::Common(common) => common.run(&caller, ResourceKind::Document, output).await,
        }
    }
}

#[derive(Subcommand)]
pub enum Artifact {
    /// Upload files that only you can see, and print their ids
    Add(Upload),
    /// Make a link that any member of the tenant can open, and print its key
    Publish {
        id: String,
        /// The link stays with this version [default: the latest]
        #[arg(long, value_name = "N")]
        version: Option<i64>,
    },
    /// List an artifact's links
    Links { id: String },
    /// End a link for good
    Revoke {
        id: String,
        /// The link's key or its id
        link: String,
    },
    /// Describe or download what a link's key leads to
    Open {
        key: String,
        #[command(flatten)]
        save: Save,
    },
    #[command(flatten)]
    Common(Common),
}

impl Artifact {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        match self {
            Self::Add(add) => add.run(&caller, ResourceKind::Artifact, false, output).await,
            Self::Publish { id, version } => {
                let link = caller.publish_link(&id, version.unwrap_or_default()).await?;
                output.result(&link_record(&link), &link.key)
            }
            Self::Links { id } => {
                output.list(&["id", "key", "version", "create_time"], caller.list_links(&id), link_record).await
            }
            Self::Revoke { id, link } => {
                let links: Vec<_> = caller.list_links(&id).try_collect().await?;
                let link = links.into_iter().find(|one| one.key == link).map_or(link, |one| one.id);
                anyhow::ensure!(
                    caller.revoke_link(&id, &link).await?,
                    "the artifact has no such link; `custody artifact links` shows them"
                );
                output.result(&json!({ "id": link, "revoked": true }), "Revoked.")
            }
            Self::Open { key, save } => save.get(&caller, ItemSelector::link(&key), output).await,
            Self::Common(common) => common.run(&caller, ResourceKind::Artifact, output).await,
        }
    }
}

fn link_record(link: &Link) -> Value {
    json!({ "id": link.id, "key": link.key, "version": link.version, "create_time": time(link.create_time) })
}

/// The subcommands that `custody prompt` and `custody agent` share.
#[derive(Subcommand)]
pub enum Text {
    /// Save one that only you can see, and print its id
    Create {
        title: String,
        /// Its text; - is standard input
        file: Input,
    },
    /// Give it a new version
    Update {
        id: String,
        /// Its text; - is standard input
        file: Input,
    },
    #[command(flatten)]
    Common(Common),
}

impl Text {
    pub async fn run(self, kind: ResourceKind, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let read = |file: Input| Result::<_>::Ok(file.read()?.trim_start_matches('\u{feff}').to_owned());
        let item = match self {
            Self::Create { title, file } => caller.create_item(kind, &title, &read(file)?).await?,
            Self::Update { id, file } => {
                common::require(&caller, &id, kind).await?;
                caller.update_item(&id, None, Some(&read(file)?)).await?
            }
            Self::Common(common) => return common.run(&caller, kind, output).await,
        };
        output.result(&record(&item), &item.id)
    }
}

#[derive(Subcommand)]
pub enum Collection {
    /// Make one that only you can see, and print its id
    Create { title: String },
    /// Put items in it, which gives nobody access to them
    Add {
        id: String,
        #[arg(required = true)]
        items: Vec<String>,
    },
    /// Take items out of it
    Remove {
        id: String,
        #[arg(required = true)]
        items: Vec<String>,
    },
    /// List those of its items that you may read
    Items { id: String },
    #[command(flatten)]
    Common(Common),
}

impl Collection {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let (id, added, removed) = match self {
            Self::Add { id, items } => (id, items, Vec::new()),
            Self::Remove { id, items } => (id, Vec::new(), items),
            Self::Create { title } => {
                let item = caller.create_item(ResourceKind::Collection, &title, "").await?;
                return output.result(&record(&item), &item.id);
            }
            Self::Items { id } => {
                let items = caller.list_items(None, Some(Within::CollectionId(id)));
                return output.list(&["id", "kind", "version", "title"], items, record).await;
            }
            Self::Common(common) => return common.run(&caller, ResourceKind::Collection, output).await,
        };
        caller.update_collection(&id, added, removed).await?;
        output.result(&json!({ "id": id, "updated": true }), "Done.")
    }
}
