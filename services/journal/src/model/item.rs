//! An item of the Library, as one reader sees it.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, ResourceKind},
    timestamp,
};
use custody_runtime::{Result, input::ids::MemberId, store::Tx};
use uuid::Uuid;

/// One version of an item, as one reader sees it.
#[derive(Clone)]
pub struct Seen {
    pub id: Uuid,
    pub kind: i32,
    pub title: String,
    pub owner_id: Uuid,
    pub in_corpus: bool,
    /// Whether the reader may read the whole item, and not only the versions that are attached in their conversations.
    pub whole: bool,
    /// Whether the item is deleted. A deleted artifact stays readable where it is attached in a shared conversation.
    pub deleted: bool,
    pub item_time: DateTime<Utc>,
    pub number: i64,
    pub version_id: Uuid,
    pub media_type: String,
    pub size: i64,
    pub digest: Vec<u8>,
    pub index_state: i32,
    pub index_failure: i32,
    pub create_time: DateTime<Utc>,
    pub unread: Vec<i32>,
}

impl Seen {
    /// Loads a version without an access check, for a link or for the index. Returns `None` if the item is deleted.
    ///
    /// `title` is then the file's name, which must not be shown to a reader.
    pub async fn for_no_member(tx: &mut Tx, item: Uuid, number: i64) -> Result<Option<Self>> {
        let found = sqlx::query_as_unchecked!(
            Self,
            "SELECT i.id, i.kind, v.file_name AS title, i.owner_id, false AS in_corpus, false AS whole, false AS deleted,
                    i.create_time AS item_time, v.number, v.id AS version_id, v.media_type, v.size, v.digest, v.index_state,
                    v.index_failure, v.create_time, v.unread
             FROM journal.items i JOIN journal.versions v ON v.tenant_id = $1 AND v.item_id = i.id
             WHERE i.tenant_id = $1 AND i.id = $2 AND v.number = $3 AND i.delete_time IS NULL",
            tx.tenant(),
            item,
            number,
        );
        Ok(found.fetch_optional(&mut **tx).await?)
    }

    pub fn kind(&self) -> ResourceKind {
        self.kind.try_into().unwrap_or_default()
    }

    pub fn is_owned_by(&self, member: MemberId) -> bool {
        self.whole && self.owner_id == member.0
    }

    pub fn resource(&self) -> pb::Resource {
        pb::Resource { kind: self.kind, id: self.id.to_string(), revision: self.number, digest: self.digest.clone() }
    }

    pub fn into_proto(self) -> pb::Item {
        let counts = self.unread.first_chunk().filter(|_| self.index_state == pb::IndexState::Indexed as i32);
        let unread = counts.map(|&[picture_pages, characters, parts, formulas]| pb::Unread {
            picture_pages,
            characters,
            parts,
            formulas,
        });
        pb::Item {
            id: self.id.to_string(),
            kind: self.kind,
            title: self.title,
            owner_id: self.owner_id.to_string(),
            in_corpus: self.in_corpus,
            version: Some(pb::Version {
                number: self.number,
                media_type: self.media_type,
                size_bytes: self.size,
                digest: self.digest,
                create_time: Some(timestamp(self.create_time)),
                index_state: self.index_state,
                index_failure: self.index_failure,
                unread,
            }),
        }
    }
}

/// Whether items of this kind keep their content in the object store.
pub fn is_file(kind: ResourceKind) -> bool {
    matches!(kind, ResourceKind::Document | ResourceKind::Artifact)
}
