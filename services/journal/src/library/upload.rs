//! Uploading a file. Access is checked before the first byte is stored, and again in the transaction that creates the
//! version.

use custody_proto::journal::v1::{self as pb, ResourceKind};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::{
        ids::{self, ItemId, TenantId},
        limits::{Limits, not_negative, within},
        redaction::{Authored, Boundary, Redacted},
        text,
    },
    store::requests::{Attempt, check_id},
};
use sha2::{Digest, Sha256};
use tonic::Streaming;
use uuid::Uuid;

use super::{
    files::{self, LONGEST_UPLOAD, PART_BYTES},
    write::{self, Content},
};
use crate::{
    Journal, access,
    model::{item::is_file, resource},
};

type Requests = Streaming<pb::UploadItemRequest>;

struct Header {
    request_id: String,
    kind: ResourceKind,
    item: Option<ItemId>,
    title: Option<Redacted<Authored>>,
    file_name: Option<Redacted<Authored>>,
    media_type: Redacted<Authored>,
    digest: Option<Vec<u8>>,
}

impl Header {
    fn parse(limits: &Limits, policy: &Boundary<Authored>, header: pb::UploadHeader) -> Result<Self> {
        if !is_file(header.kind()) {
            return Err(Error::invalid("header.kind", "must be document or artifact"));
        }
        check_id(&header.request_id)?;
        within(
            "header.size_bytes",
            not_negative("header.size_bytes", header.size_bytes)? as usize,
            "item_bytes",
            limits.item_bytes,
        )?;
        let item = ItemId::parse_optional("header.item_id", &header.item_id)?;
        let needs_title = item.is_none() || !header.title.is_empty();
        Ok(Self {
            kind: header.kind(),
            item,
            title: needs_title.then(|| text::name(limits, policy, "header.title", &header.title)).transpose()?,
            file_name: Some(text::line(limits, policy, "header.file_name", &header.file_name)?)
                .filter(|_| !header.file_name.is_empty()),
            media_type: text::line(limits, policy, "header.media_type", &header.media_type)?,
            digest: resource::digest("header.digest", &header.digest)?,
            request_id: header.request_id,
        })
    }

    fn attempt(&self, content: &Content) -> Result<Attempt> {
        let stored = pb::UploadHeader {
            kind: self.kind.into(),
            item_id: ids::text_or_empty(self.item.map(|id| id.0)),
            title: self.title.as_ref().map_or("", |text| text.as_str()).to_owned(),
            file_name: self.file_name.as_ref().map_or("", |text| text.as_str()).to_owned(),
            media_type: self.media_type.as_str().to_owned(),
            digest: content.digest.clone(),
            ..Default::default()
        };
        Attempt::new("UploadItem", &self.request_id, &stored)
    }
}

pub async fn upload(journal: &Journal, principal: &Principal, mut requests: Requests) -> Result<pb::Item> {
    let mut first = journal.patience.open(&mut requests).await?;
    let header = first.header.take().ok_or_else(|| Error::invalid("header", "is required, in the first message"))?;
    let header =
        Header::parse(&journal.limits, &journal.redactors.current(principal.tenant()).await?.authored, header)?;
    let permit = access::item::write_version(&journal.tenants, principal, header.kind, header.item).await?;
    let tenant = permit.tenant();
    let member = permit.member;
    let version = Uuid::new_v4();
    drop(permit);
    let _slot = journal.files.transfers.take(tenant, member)?;
    files::schedule_removal(&journal.db, tenant, version).await?;

    let ready = async {
        let stored = tokio::time::timeout(LONGEST_UPLOAD, store(journal, tenant, version, first, requests)).await;
        let slow = |_| Error::new(Reason::StreamStalled, "the upload took over an hour; send it faster");
        let (size, digest) = stored.map_err(slow)??;
        if header.digest.as_ref().is_some_and(|stated| *stated != digest) {
            return Err(Error::invalid(
                "header.digest",
                "is not the SHA-256 of the bytes that came; send the file again",
            ));
        }
        let content = Content {
            id: version,
            file_name: header.file_name.clone(),
            media_type: Some(header.media_type.clone()),
            text: None,
            size,
            digest,
        };
        Ok((
            header.attempt(&content)?,
            content,
            access::item::write_version(&journal.tenants, principal, header.kind, header.item).await?,
        ))
    };
    let unwanted = async || drop(journal.files.remove(tenant, version).await);
    let (attempt, content, permit) = match ready.await {
        Ok(ready) => ready,
        Err(error) => {
            unwanted().await;
            return Err(error);
        }
    };
    let item = write::put(permit, &journal.wake, attempt, header.kind, header.title.as_ref(), Some(content)).await;
    // Remove the objects now only if no version can name them. A commit that reports a failure may still have happened,
    // so after any other error they are left for the sweep.
    let is_repeat = match &item {
        Ok(item) => item.version_id != version,
        Err(error) => matches!(error.reason(), Reason::RequestIdReused | Reason::ItemNotFound),
    };
    if is_repeat {
        unwanted().await;
    }
    Ok(item?.into_proto())
}

/// Writes the uploaded bytes to the object store, and returns their size and digest.
async fn store(
    journal: &Journal,
    tenant: TenantId,
    version: Uuid,
    mut message: pb::UploadItemRequest,
    mut requests: Requests,
) -> Result<(usize, Vec<u8>)> {
    let mut whole = Sha256::new();
    let mut size = 0;
    let mut part = Vec::new();
    let mut number = 0;
    loop {
        size += message.data.len();
        within("data", size, "item_bytes", journal.limits.item_bytes)?;
        whole.update(&message.data);
        part.extend(message.data);
        while part.len() >= PART_BYTES || message.last && !part.is_empty() {
            let rest = part.split_off(part.len().min(PART_BYTES));
            journal.files.put(tenant, version, number, std::mem::replace(&mut part, rest)).await?;
            number += 1;
        }
        if message.last {
            return Ok((size, whole.finalize().to_vec()));
        }
        let next = journal.patience.receive(&mut requests).await?;
        message = next.ok_or_else(|| Error::invalid("last", "must be true in the last message; nothing was stored"))?;
        if message.header.is_some() {
            return Err(Error::invalid("header", "must be in the first message only"));
        }
    }
}
