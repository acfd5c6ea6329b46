//! A conversation, as one of its participants sees it.

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::{
    Error, Result,
    input::{ids, metadata, text},
};
use uuid::Uuid;

/// The SQL type `seen_conversation`.
pub struct Row {
    pub id: Uuid,
    pub title: String,
    pub owner_id: Uuid,
    pub profile: i32,
    pub head: i64,
    pub create_time: DateTime<Utc>,
    pub update_time: DateTime<Utc>,
    pub metadata: String,
    pub bound_id: Option<Uuid>,
    pub project_id: Option<Uuid>,
    pub role: i32,
    pub external_id: Vec<u8>,
    pub archived: bool,
    pub pinned: bool,
    pub join_time: DateTime<Utc>,
    pub activity_time: DateTime<Utc>,
}

impl TryFrom<Row> for pb::Conversation {
    type Error = Error;

    fn try_from(row: Row) -> Result<Self> {
        Ok(Self {
            id: row.id.to_string(),
            title: row.title,
            owner_id: row.owner_id.to_string(),
            caller_role: row.role,
            project_id: ids::text_or_empty(row.project_id),
            profile: row.profile,
            head: row.head,
            create_time: Some(timestamp(row.create_time)),
            update_time: Some(timestamp(row.update_time)),
            metadata: metadata::from_json(&row.metadata)?,
            external_id: text::stored(row.external_id)?,
            archived: row.archived,
            pinned: row.pinned,
            bound_conversation_id: ids::text_or_empty(row.bound_id),
        })
    }
}
