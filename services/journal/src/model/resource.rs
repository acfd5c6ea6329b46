//! Validated references to resources. They hold only ids, numbers and digests, never text.

use custody_proto::journal::v1::{self as pb, Effect, ResourceKind};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{self, ConversationId, ItemId, ProjectId},
        limits::not_negative,
    },
};
use uuid::Uuid;

/// A resource, perhaps at a stated revision or digest.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub kind: ResourceKind,
    pub id: Uuid,
    pub revision: Option<i64>,
    pub digest: Option<Vec<u8>>,
}

impl Target {
    pub fn parse(field: &str, resource: Option<&pb::Resource>) -> Result<Self> {
        let resource = resource.ok_or_else(|| Error::invalid(field, "is required"))?;
        let target = Self {
            kind: resource.kind(),
            id: match resource.kind() {
                ResourceKind::Library => Uuid::nil(),
                ResourceKind::Memories if resource.id.is_empty() => Uuid::nil(),
                _ => ids::parse(&format!("{field}.id"), &resource.id)?,
            },
            revision: Some(not_negative(format!("{field}.revision"), resource.revision)?).filter(|stated| *stated > 0),
            digest: digest(&format!("{field}.digest"), &resource.digest)?,
        };
        let (part, problem) = match target.kind {
            ResourceKind::Unspecified => ("kind", "must be one that is known"),
            ResourceKind::Library if *resource != (pb::Resource { kind: resource.kind, ..Default::default() }) => {
                ("id", "must be empty for the library, as must the revision and the digest")
            }
            ResourceKind::Workspace | ResourceKind::Memories if target.revision.is_some() => {
                ("revision", "must be 0 for a workspace or memories")
            }
            ResourceKind::Conversation | ResourceKind::Workspace | ResourceKind::Memories
                if target.digest.is_some() =>
            {
                ("digest", "must be empty for a conversation, a workspace or memories")
            }
            _ => return Ok(target),
        };
        Err(Error::invalid(format!("{field}.{part}"), problem))
    }

    pub fn into_proto(self) -> pb::Resource {
        let revision = self.revision.unwrap_or_default();
        let digest = self.digest.unwrap_or_default();
        let has_none = matches!(self.kind, ResourceKind::Library | ResourceKind::Memories) && self.id.is_nil();
        let id = ids::text_or_empty((!has_none).then_some(self.id));
        pb::Resource { kind: self.kind.into(), id, revision, digest }
    }

    /// Returns whether the target is a single item of the Library.
    pub fn is_item(&self) -> bool {
        use ResourceKind::*;
        matches!(self.kind, Document | Artifact | Agent | Prompt | Collection)
    }

    /// Makes a target for an item of any kind. With no `revision`, it means the latest version.
    pub fn item(ItemId(id): ItemId, revision: Option<i64>) -> Self {
        Self { kind: ResourceKind::Unspecified, id, revision, digest: None }
    }
}

pub fn digest(field: &str, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    match bytes.len() {
        0 => Ok(None),
        32 => Ok(Some(bytes.to_vec())),
        _ => Err(Error::invalid(field, "must be 32 bytes, or empty")),
    }
}

/// What a caller asks to do: read, write or invoke (the `effect`) one resource (the `target`).
#[derive(Clone)]
pub struct Use {
    pub target: Target,
    pub effect: Effect,
    pub credential: Option<Uuid>,
    /// Whether the member enters a credential for this call alone. Entering it is the member's consent, so a grant need
    /// not name that credential.
    pub entered: bool,
    /// Whether a claim that names no credential gets the one that its grant names.
    pub chooses_credential: bool,
}

impl Use {
    /// Makes a use that states no revision, digest or credential. The id of a workspace is that of its conversation.
    pub fn of(kind: ResourceKind, id: impl Into<Uuid>, effect: Effect) -> Self {
        let target = Target { kind, id: id.into(), revision: None, digest: None };
        Self { target, effect, credential: None, entered: false, chooses_credential: false }
    }

    pub fn of_library(effect: Effect) -> Self {
        Self::of(ResourceKind::Library, Uuid::nil(), effect)
    }

    /// Makes a use of a project's memories or, with no project, of the member's own.
    pub fn of_memories(project: Option<ProjectId>, effect: Effect) -> Self {
        Self::of(ResourceKind::Memories, project.map_or(Uuid::nil(), Uuid::from), effect)
    }

    /// Parses a use, and returns it with the conversation in which it takes place.
    pub fn parse(asked: Option<pb::Use>) -> Result<(Self, Option<ConversationId>)> {
        let asked = asked.unwrap_or_default();
        let room = ConversationId::parse_optional("use.conversation_id", &asked.conversation_id)?;
        let target = Target::parse("use.resource", asked.resource.as_ref())?;
        Ok((Self::new(["use", "effect"], target, asked.effect, &asked.credential_id)?, room))
    }

    /// Makes a use, after checking that the effect and the credential suit the target. An error about the effect names
    /// the field `<field>.<effect_field>`.
    pub fn new([field, effect_field]: [&str; 2], target: Target, effect: i32, credential_id: &str) -> Result<Self> {
        let effect = Effect::try_from(effect).unwrap_or_default();
        let (fits, problem) = match target.kind {
            ResourceKind::ModelBinding | ResourceKind::Agent => {
                (effect == Effect::Invoke, "must be invoke, for a model binding or an agent")
            }
            _ => (matches!(effect, Effect::Read | Effect::Write), "must be read or write, for this kind of resource"),
        };
        if !fits {
            return Err(Error::invalid(format!("{field}.{effect_field}"), problem));
        }
        let credential_field = format!("{field}.credential_id");
        let credential = ids::parse_optional(&credential_field, credential_id)?;
        if credential.is_some() && target.kind != ResourceKind::Operation {
            return Err(Error::invalid(credential_field, "is only for an operation"));
        }
        Ok(Self { target, effect, credential, entered: false, chooses_credential: false })
    }
}
