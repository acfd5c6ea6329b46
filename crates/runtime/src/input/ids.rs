//! Ids, as types that cannot be mistaken for one another.

use std::fmt;

use uuid::Uuid;

use crate::{Error, Result};

/// Marks the types below, so that `sql::query!` accepts them wherever PostgreSQL expects a `uuid`.
pub trait Id: Copy + Into<Uuid> {}

macro_rules! id {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
        #[sqlx(transparent)]
        pub struct $name(pub Uuid);

        impl Id for $name {}

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl $name {
            pub fn parse(field: &str, text: &str) -> Result<Self> {
                parse(field, text).map(Self)
            }

            /// Returns `None` for the empty string, which is how a proto leaves an id out.
            pub fn parse_optional(field: &str, text: &str) -> Result<Option<Self>> {
                Ok(parse_optional(field, text)?.map(Self))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

id!(TenantId);
id!(MemberId);
id!(ConversationId);
id!(RunId);
id!(TaskId);
id!(ItemId);
id!(ProjectId);

impl TenantId {
    /// The id under which records that belong to no tenant are kept, such as the request that creates one.
    pub const INSTALLATION: Self = Self(Uuid::nil());
}

pub fn parse(field: &str, text: &str) -> Result<Uuid> {
    Uuid::try_parse(text).map_err(|_| Error::invalid(field, "must be an id: a UUID, as Custody returned it"))
}

pub fn parse_all(field: &str, texts: &[String]) -> Result<Vec<Uuid>> {
    texts.iter().map(|text| parse(field, text)).collect()
}

pub fn texts(ids: &[Uuid]) -> Vec<String> {
    ids.iter().map(Uuid::to_string).collect()
}

/// Returns `None` for the empty string, which is how a proto leaves an id out.
pub fn parse_optional(field: &str, text: &str) -> Result<Option<Uuid>> {
    (!text.is_empty()).then(|| parse(field, text)).transpose()
}

pub fn text_or_empty(id: Option<impl Into<Uuid>>) -> String {
    id.map(|id| id.into().to_string()).unwrap_or_default()
}

/// Hashes text that a caller chose into a fixed-size key, so that the text itself need not be stored. Keys are stored,
/// so this function must never change.
pub fn hashed(parts: &[&[u8]]) -> Uuid {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    Uuid::from_bytes(bytes)
}
