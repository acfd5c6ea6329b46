//! A member's calls that write, read and watch entries.

use custody_proto::journal::v1::{self as pb, Entry, WatchEntriesRequest, WatchEntriesResponse, entry::Content};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::{sleep, timeout};
use tonic::{Status, Streaming};

use crate::{
    Items, Member, Result,
    call::{Backoff, call, list, request_id_or_new, timed_out},
};

/// Entries.
impl Member {
    /// Adds entries to the end of a conversation, all or none.
    pub async fn append_entries(&self, mut request: pb::AppendEntriesRequest) -> Result<pb::AppendEntriesResponse> {
        request.request_id = request_id_or_new(request.request_id);
        call!(self.entries().append_entries(request)).await
    }

    /// Appends one message in the user's role.
    pub async fn say(&self, conversation_id: &str, text: &str) -> Result<pb::AppendEntriesResponse> {
        let message = pb::Message { role: pb::MessageRole::User.into(), text: text.to_owned(), ..Default::default() };
        self.append_entries(pb::AppendEntriesRequest {
            conversation_id: conversation_id.to_owned(),
            entries: vec![Entry { content: Some(Content::Message(message)), ..Default::default() }],
            ..Default::default()
        })
        .await
    }

    /// The entries in the request's range, forwards or backwards.
    pub fn list_entries(&self, request: pb::ListEntriesRequest) -> Items<Entry> {
        list!(self.entries().list_entries(request).entries)
    }

    /// The members who have written in a conversation, including those who have left it.
    pub fn list_authors(&self, conversation_id: &str) -> Items<pb::Author> {
        let request = pb::ListAuthorsRequest { conversation_id: conversation_id.to_owned(), ..Default::default() };
        list!(self.entries().list_authors(request).authors)
    }

    /// Shows an answer's pieces to the conversation's watchers as they come. Nothing is stored, so append the answer
    /// afterwards, with the same `external_id`. It has no deadline, and is not retried.
    pub async fn stream_answer(
        &self,
        conversation_id: &str,
        external_id: &str,
        pieces: impl Stream<Item = String> + Send + 'static,
    ) -> Result<()> {
        let first = pb::StreamAnswerRequest {
            conversation_id: conversation_id.to_owned(),
            external_id: external_id.to_owned(),
            text: String::new(),
        };
        let rest = pieces.map(|text| pb::StreamAnswerRequest { text, ..Default::default() });
        self.entries().stream_answer(stream::iter([first]).chain(rest).boxed()).await?;
        Ok(())
    }

    /// The end of a conversation as a model's context window.
    pub async fn read_context(&self, request: pb::ReadContextRequest) -> Result<pb::ReadContextResponse> {
        call!(self.entries().read_context(request)).await
    }

    /// The entries after `after_sequence` and then each new one, in order and once each. With `None`, the stream
    /// holds at least all that is appended after this returns.
    ///
    /// A broken stream is resumed where it stopped. It ends with an error when the caller loses access, or when the
    /// retries in a row are spent.
    pub async fn watch_entries(&self, conversation_id: &str, after_sequence: Option<i64>) -> Result<Items<Entry>> {
        let request =
            WatchEntriesRequest { conversation_id: conversation_id.to_owned(), after_sequence, ..Default::default() };
        Ok(self
            .watch_room(request)
            .await?
            .map_ok(|response| stream::iter(response.entries).map(Ok))
            .try_flatten()
            .boxed())
    }

    /// Watches as [`Member::watch_entries`] does, and gives whole responses, with the partial answers and the presence
    /// that the request asks for.
    pub async fn watch_room(&self, request: WatchEntriesRequest) -> Result<Items<WatchEntriesResponse>> {
        let mut watch = Watch { member: self.clone(), request, responses: None };
        let first = watch.next().await?;
        let rest = stream::try_unfold(watch, |mut watch| async { Result::<_>::Ok(Some((watch.next().await?, watch))) });
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }
}

struct Watch {
    member: Member,
    /// Its `after_sequence` is updated with each response, so that it always says where to resume.
    request: WatchEntriesRequest,
    responses: Option<Streaming<WatchEntriesResponse>>,
}

impl Watch {
    async fn next(&mut self) -> Result<WatchEntriesResponse> {
        let mut backoff = Backoff::default();
        loop {
            match self.receive().await {
                Ok(response) => {
                    self.request.after_sequence = Some(response.after_sequence);
                    return Ok(response);
                }
                Err(error) => sleep(backoff.pause_after(&error).ok_or(error)?).await,
            }
        }
    }

    /// Receives one response, opening the stream if needed. A failure drops the stream, so that the next call reopens
    /// it.
    async fn receive(&mut self) -> Result<WatchEntriesResponse> {
        let mut responses = match self.responses.take() {
            Some(responses) => responses,
            None => {
                // A deadline sent to the service would end the whole stream, so this one stays local.
                let limit = self.member.client.timeout;
                let mut stub = self.member.entries();
                let opened = timeout(limit, stub.watch_entries(self.request.clone())).await;
                opened.map_err(|_| timed_out(limit))??.into_inner()
            }
        };
        let response = responses.message().await?.ok_or_else(|| Status::unavailable("the service ended the watch"))?;
        self.responses = Some(responses);
        Ok(response)
    }
}
