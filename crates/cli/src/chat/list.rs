//! `custody chat list`.

use anyhow::Result;
use clap::Args;
use custody_client::{
    Member,
    proto::journal::v1::{ConversationOrder, ListConversationsRequest},
};

use super::{CHAT_COLUMNS, chat_record};
use crate::{output::Output, project, words::pairs};

#[derive(Args)]
pub struct List {
    /// Start with the chat that last got an entry, and not the one that you last made or joined
    #[arg(long)]
    recent: bool,
    /// Only chats whose title has all of these words
    #[arg(long, value_name = "WORDS")]
    title: Option<String>,
    /// Only chats that have this label. Repeat it for each
    #[arg(long, value_name = "KEY=VALUE")]
    meta: Vec<String>,
    /// Only this project's chats: its id or its name
    #[arg(long)]
    project: Option<String>,
    /// Only the chats that you have archived, or only the others
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    archived: Option<bool>,
    /// Only the chats that you have pinned, or only the others
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    pinned: Option<bool>,
}

impl List {
    pub async fn run(self, caller: &Member, output: Output) -> Result<()> {
        let order = if self.recent { ConversationOrder::Activity } else { ConversationOrder::Unspecified };
        let request = ListConversationsRequest {
            order: order.into(),
            title_words: self.title.unwrap_or_default(),
            metadata: pairs(&self.meta)?,
            project_id: match &self.project {
                Some(given) => project::id(caller, given).await?,
                None => String::new(),
            },
            archived: self.archived,
            pinned: self.pinned,
            ..Default::default()
        };
        output.list(CHAT_COLUMNS, caller.find_conversations(request), chat_record).await
    }
}
