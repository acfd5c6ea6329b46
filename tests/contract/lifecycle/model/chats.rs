//! The steps that label and fork chats, and the message that has a canary in every field.

use std::collections::BTreeMap;

use anyhow::ensure;
use custody_tests::*;
use pb::part::Content;
use rand::RngExt;

use super::{
    Trial,
    canary::{self, Field},
    world::{Group, Kind, Standing, State, Text},
    writes::{Taken, need},
};

impl Trial<'_> {
    fn metadata(&mut self) -> BTreeMap<String, String> {
        [("label".into(), self.add_field(Field::Metadata))].into()
    }

    /// Adds a chat's title and metadata to the model, and returns them.
    fn title(&mut self, chat: usize, owner: usize) -> (String, BTreeMap<String, String>) {
        (self.write(Kind::Title { chat }, owner, []), self.metadata())
    }

    /// Adds the next chat to the model, and returns the request that would create it.
    pub fn new_chat(&mut self, owner: usize) -> pb::CreateConversationRequest {
        let chat = self.world.chats.len();
        self.world.chats.push(Group::of(owner));
        let (title, metadata) = self.title(chat, owner);
        let external_id = self.write(Kind::ExternalId { chat }, owner, []);
        pb::CreateConversationRequest { title, metadata, external_id, ..Default::default() }
    }

    /// Makes the latest text an assistant's message with parts, metadata and an external id.
    pub fn answer(&mut self, words: String) -> pb::Entry {
        let data = pb::DataPart { r#type: "chart".into(), json: format!("[{:?}]", self.add_field(Field::DataPart)) };
        let aside = self.add_field(Field::AuthorOnlyPart);
        let parts = [(false, Content::Text(words)), (true, Content::Text(aside)), (false, Content::Data(data))]
            .map(|(author_only, content)| pb::Part { author_only, content: Some(content) });
        let message =
            pb::Message { role: pb::MessageRole::Assistant.into(), parts: parts.into(), ..Default::default() };
        pb::Entry {
            metadata: self.metadata(),
            external_id: self.add_field(Field::ExternalId),
            ..entry::of(pb::entry::Content::Message(message))
        }
    }

    /// Adds a field to the latest text, and returns its canary.
    pub fn add_field(&mut self, field: Field) -> String {
        let text = self.world.texts.len() - 1;
        self.world.texts[text].fields.push(field);
        canary::phrase((text, field))
    }

    /// Replaces the title and the metadata of one of the member's chats.
    pub async fn relabel(&mut self, member: usize) -> Taken {
        let chat = need!(self.choose(self.chats.len(), |world, one| {
            world.chats[one].owner == Some(member) && world.chats[one].admits(member)
        }));
        self.world.withdraw(|_, text| text.kind == Kind::Title { chat });
        let (title, metadata) = self.title(chat, member);
        let changed = pb::Conversation { id: self.chats[chat].clone(), title, metadata, ..Default::default() };
        self.member(member).update_conversation(changed, &["title", "metadata"]).await?;
        Ok(Some(()))
    }

    /// Forks a chat, whole or up to one message, and offers the fork to another member. Half of the time the chat is
    /// itself a fork, if the member has one.
    pub async fn fork(&mut self, member: usize) -> Taken {
        let prefers_fork = self.random.random();
        let copy = self.message_for(member, |world, text, _| prefers_fork && !world.texts[text].originals.is_empty());
        let (_, source, sequence) = need!(copy.or_else(|| self.message_for(member, |_, _, _| true)));
        let branch_sequence = if self.random.random_bool(0.3) { sequence } else { 0 };
        let chat = self.chats.len();
        let pb::CreateConversationRequest { title, metadata, external_id, .. } = self.new_chat(member);
        self.world.chats[chat].is_fork = true;
        let Group { owner, bound, .. } = self.world.chats[source];
        self.world.chats[chat].bound = if owner == Some(member) { bound } else { Some(source) };
        for (entry, sequence) in self.world.entries(source) {
            let original = self.world.texts[entry].clone();
            let is_in_branch = branch_sequence == 0 || sequence <= branch_sequence;
            // A hold can keep an erased member's posts in the source, but no new copy is made of them.
            let is_readable = original.state == State::Live && self.world.members[original.writer] != Standing::Gone;
            if is_in_branch && is_readable && matches!(original.kind, Kind::Message { .. }) {
                let kind = Kind::Message { chat, sequence: self.post(chat, original.writer) };
                let originals = &original.originals | &[entry].into();
                self.world.texts.push(Text { kind, originals, ..original });
            }
        }
        let conversation_id = self.chats[source].clone();
        let request = pb::ForkConversationRequest {
            conversation_id,
            branch_sequence,
            title,
            metadata,
            external_id,
            ..Default::default()
        };
        let fork = self.member(member).fork_conversation(request).await?;
        ensure!(fork.head == self.world.chats[chat].head, "the fork's head is not the model's");
        self.chats.push(fork.id);
        if let Some(guest) = self.other_than(member) {
            self.toggle_chat(chat, guest).await?;
        }
        Ok(Some(()))
    }
}
