//! The writer's side of a partial answer.

use std::{pin::pin, time::Duration};

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    call::{caller::Principal, holder::Holder, load::Share},
    input::{
        ids::{self, ConversationId},
        limits::{require, within},
        text,
    },
};
use futures::{TryStreamExt, stream};
use tokio::time::{Instant, sleep_until};
use tonic::Streaming;
use uuid::Uuid;

use super::HEARTBEAT;
use crate::{
    Journal, access,
    model::{redaction::redacting, wake::answers},
};

/// The least time between two sendings. Each repeats the text so far, so a long answer waits a further millisecond for
/// each `BYTES_A_MILLISECOND`.
const PAUSE: Duration = Duration::from_millis(50);
const BYTES_A_MILLISECOND: usize = 512;
/// An answer counts as one watch against `limits.watches` for each of these that it holds.
const BYTES_A_WATCH: usize = 16 * 1024;

struct Writer<'a> {
    journal: &'a Journal,
    principal: Principal,
    conversation: ConversationId,
    channel: String,
    /// The text so far, before redaction.
    text: String,
    /// What the watches were last sent.
    sent: pb::PartialAnswer,
    shares: Vec<Share>,
}

pub async fn write(
    journal: &Journal,
    principal: Principal,
    mut requests: Streaming<pb::StreamAnswerRequest>,
) -> Result<()> {
    let pb::StreamAnswerRequest { conversation_id, external_id, text } = journal.patience.open(&mut requests).await?;
    let conversation = ConversationId::parse("conversation_id", &conversation_id)?;
    text::own_id("external_id", &external_id)?;
    let speaker = access::resource::speak(&journal.tenants, &principal, conversation).await?;
    let sent = pb::PartialAnswer {
        id: Uuid::new_v4().to_string(),
        author_id: speaker.member.to_string(),
        run_id: ids::text_or_empty(speaker.delegate.as_ref().map(|delegate| delegate.run)),
        external_id,
        ..Default::default()
    };
    let channel = answers::channel(speaker.tenant(), conversation);
    drop(speaker);

    let mut writer =
        Writer { journal, principal, conversation, channel, text: String::new(), sent, shares: Vec::new() };
    writer.add(&text)?;
    let outcome = writer.relay(requests).await;
    if outcome.is_err() {
        // The writer may have lost access, so this ends the answer and repeats none of it.
        journal
            .wake
            .publish(&writer.channel, pb::PartialAnswer { text: String::new(), ended: true, ..writer.sent })
            .await;
    }
    outcome
}

impl Writer<'_> {
    async fn relay(&mut self, requests: Streaming<pb::StreamAnswerRequest>) -> Result<()> {
        let patience = &self.journal.patience;
        // As a stream, the wait for a request goes on across the sendings, and so can time out.
        let mut requests = pin!(stream::try_unfold(requests, |mut requests| async move {
            Result::<_>::Ok(patience.receive(&mut requests).await?.map(|request| (request, requests)))
        }));
        loop {
            self.send(false).await?;
            let sent_at = Instant::now();
            let pause = PAUSE + Duration::from_millis((self.text.len() / BYTES_A_MILLISECOND) as u64);
            let mut due = sent_at + HEARTBEAT;
            loop {
                tokio::select! {
                    biased;
                    () = sleep_until(due) => break,
                    request = requests.try_next() => {
                        let Some(request) = request? else { return self.send(true).await };
                        let is_bare = request.conversation_id.is_empty() && request.external_id.is_empty();
                        require(is_bare, "conversation_id", "and external_id may be set only in the first message")?;
                        self.add(&request.text)?;
                        due = due.min(sent_at + pause);
                    }
                }
            }
        }
    }

    fn add(&mut self, piece: &str) -> Result<()> {
        within("text", self.text.len() + piece.len(), "answer_bytes", self.journal.limits.answer_bytes)?;
        while self.shares.len() * BYTES_A_WATCH <= self.text.len() + piece.len() {
            self.shares.push(self.journal.watches.take(&Holder::current(), 1)?);
        }
        self.text.push_str(piece);
        Ok(())
    }

    /// Checks the writer's access, and sends the watches as much of the text as is safe to show.
    async fn send(&mut self, ended: bool) -> Result<()> {
        let journal = self.journal;
        let redactor = journal.redactors.current(self.principal.tenant()).await?;
        let text = self.text.clone();
        let shown = redacting(text.len(), move || {
            let redacted = redactor.authored.redact(&text);
            let end = redacted.offset_of(if ended { text.len() } else { redactor.authored.policy().settled(&text) });
            Ok(redacted.as_str()[..end].to_owned())
        });
        let shown = shown.await?;
        access::resource::speak(&journal.tenants, &self.principal, self.conversation).await?;
        // Less can be settled than before, as when a line turns out to go on. What was shown then stays.
        if !self.sent.text.starts_with(&shown) {
            self.sent.text = shown;
        }
        journal.wake.publish(&self.channel, pb::PartialAnswer { ended, ..self.sent.clone() }).await;
        Ok(())
    }
}
