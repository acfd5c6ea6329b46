//! Shorthands for what members do with the Library in most tests.

use anyhow::Result;
use custody_client::Member;
use custody_proto::retrieval::v1::{self as retrieval, DocumentSource, SearchMode, SearchRequest, hit::Source};
use futures::TryStreamExt;

pub use crate::pb::{ItemSelector, add_pointer_request::Target as Pointee, grantee::Who, list_items_request::Within};
use crate::{Chats, entry, pb, run::Kind};

pub fn header(kind: Kind, title: &str) -> pb::UploadHeader {
    pb::UploadHeader { kind: kind.into(), title: title.into(), ..Default::default() }
}

pub fn member(subject: &str) -> Who {
    Who::Subject(subject.into())
}

pub fn version(item: &pb::Item) -> pb::Version {
    item.version.clone().unwrap_or_default()
}

pub fn choice(item: &pb::Item) -> pb::MountChoice {
    pb::MountChoice { item_id: item.id.clone(), digest: version(item).digest }
}

/// Returns a keyword search that asks for as many hits as are allowed.
pub fn query(words: &str) -> SearchRequest {
    SearchRequest { query: words.into(), limit: 100, mode: SearchMode::Keyword.into(), ..Default::default() }
}

pub fn citation(hit: &retrieval::Hit) -> DocumentSource {
    let Some(Source::Document(source)) = hit.source.clone() else { panic!("not from a document: {hit:?}") };
    source
}

#[expect(async_fn_in_trait, reason = "tests await these where they stand")]
pub trait Shelves {
    /// Uploads a document, and waits until it is indexed or its indexing has failed.
    async fn document(&self, title: &str, bytes: impl AsRef<[u8]>) -> Result<pb::Item>;
    async fn artifact(&self, title: &str, bytes: impl AsRef<[u8]>) -> custody_client::Result<pb::Item>;
    /// Uploads a new version of the item.
    async fn replace(&self, item: &pb::Item, bytes: impl AsRef<[u8]>) -> custody_client::Result<pb::Item>;
    async fn settled(&self, document: &pb::Item) -> Result<pb::Item>;
    async fn content(&self, item: impl Into<ItemSelector>) -> custody_client::Result<String>;
    /// Attaches the version that `item` holds to a message with no text, and returns that message's sequence.
    async fn attach(&self, chat: &str, item: &pb::Item) -> custody_client::Result<i64>;
    /// Returns the titles of the member's items, sorted.
    async fn titles(&self, within: Option<Within>) -> custody_client::Result<Vec<String>>;
    /// Searches, and returns the hits' texts, sorted.
    async fn found(&self, request: SearchRequest) -> custody_client::Result<Vec<String>>;
}

impl Shelves for Member {
    async fn document(&self, title: &str, bytes: impl AsRef<[u8]>) -> Result<pb::Item> {
        self.settled(&self.upload_item(header(Kind::Document, title), bytes.as_ref()).await?).await
    }

    async fn artifact(&self, title: &str, bytes: impl AsRef<[u8]>) -> custody_client::Result<pb::Item> {
        self.upload_item(header(Kind::Artifact, title), bytes.as_ref()).await
    }

    async fn replace(&self, item: &pb::Item, bytes: impl AsRef<[u8]>) -> custody_client::Result<pb::Item> {
        self.upload_item(pb::UploadHeader { item_id: item.id.clone(), ..header(item.kind(), "") }, bytes.as_ref()).await
    }

    async fn settled(&self, document: &pb::Item) -> Result<pb::Item> {
        let request = retrieval::WaitUntilSearchableRequest { document_id: document.id.clone(), ..Default::default() };
        crate::eventually("the document is searchable", async || {
            match self.wait_until_searchable(request.clone()).await {
                Err(error) if error.code() == tonic::Code::DeadlineExceeded => Ok(None),
                waited => Ok(Some(waited?)),
            }
        })
        .await?;
        Ok(self.get_item(&document.id).await?.item.unwrap_or_default())
    }

    async fn content(&self, item: impl Into<ItemSelector>) -> custody_client::Result<String> {
        Ok(String::from_utf8_lossy(&self.download_item(item).await?.data.try_concat().await?).into())
    }

    async fn attach(&self, chat: &str, item: &pb::Item) -> custody_client::Result<i64> {
        let resource = pb::Resource { revision: version(item).number, ..crate::run::resource(item.kind(), &item.id) };
        Ok(self.append(chat, [entry::attaching(resource)]).await?.head)
    }

    async fn titles(&self, within: Option<Within>) -> custody_client::Result<Vec<String>> {
        let mut titles: Vec<_> = self.list_items(None, within).map_ok(|item| item.title).try_collect().await?;
        titles.sort();
        Ok(titles)
    }

    async fn found(&self, request: SearchRequest) -> custody_client::Result<Vec<String>> {
        let mut texts = Vec::from_iter(self.search(request).await?.hits.into_iter().map(|hit| hit.text));
        texts.sort();
        Ok(texts)
    }
}
