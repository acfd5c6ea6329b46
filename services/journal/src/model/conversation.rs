//! A conversation's row.

use chrono::{DateTime, Utc};
use custody_proto::{journal::v1 as pb, timestamp};
use custody_runtime::input::ids;
use uuid::Uuid;

pub struct Row {
    pub id: Uuid,
    pub title: String,
    pub owner_id: Uuid,
    pub profile: i32,
    pub head: i64,
    pub create_time: DateTime<Utc>,
    pub update_time: DateTime<Utc>,
    pub project_id: Option<Uuid>,
}

impl Row {
    pub fn seen_as(self, caller_role: i32) -> pb::Conversation {
        pb::Conversation {
            id: self.id.to_string(),
            title: self.title,
            owner_id: self.owner_id.to_string(),
            caller_role,
            project_id: ids::text_or_empty(self.project_id),
            profile: self.profile,
            head: self.head,
            create_time: Some(timestamp(self.create_time)),
            update_time: Some(timestamp(self.update_time)),
        }
    }
}
