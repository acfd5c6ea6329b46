//! A source's document, with an id and a server for each operation.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use custody_openapi::{Document, Effect, Operation};
use custody_proto::{credential_broker::v1 as pb, journal::v1 as journal};
use custody_runtime::input::ids::{self, text_or_empty};
use url::Url;
use uuid::Uuid;

use super::{Source, approval::Approval, documents::Key};
use crate::egress::address;

pub struct Catalog {
    pub document: Document,
    pub key: Key,
    pub is_mcp: bool,
    /// The operations that can be called, by id. Each has its position in the document, and its server.
    offered: BTreeMap<Uuid, (usize, Arc<Url>)>,
}

/// An operation that can be called, once it is approved.
#[derive(Clone)]
pub struct Offered {
    pub catalog: Arc<Catalog>,
    pub id: Uuid,
    pub server: Arc<Url>,
    /// The effect that its approval gives it, or else its default.
    pub effect: Effect,
    position: usize,
}

impl Catalog {
    pub fn new(source: &Source, document: Document) -> Self {
        let base = Url::parse(&source.document_url).ok();
        let mut servers = BTreeMap::new();
        let operations = document.operations().iter().enumerate().filter_map(|(position, operation)| {
            let own = if source.is_mcp { Some(&*source.document_url) } else { operation.server.as_deref() };
            let stated = source.server_url.as_deref().or(own).unwrap_or("/");
            let server = servers
                .entry(stated)
                .or_insert_with(|| base.as_ref()?.join(stated).ok().filter(address::is_web).map(Arc::new));
            Some((operation_id(source.id, &operation.name), (position, server.clone()?)))
        });
        Self { offered: operations.collect(), document, key: source.key(), is_mcp: source.is_mcp }
    }

    pub fn offered(self: &Arc<Self>, id: Uuid) -> Option<Offered> {
        let (position, server) = self.offered.get(&id)?.clone();
        let effect = self.document.operations()[position].effect;
        Some(Offered { catalog: self.clone(), id, server, effect, position })
    }

    pub fn named(self: &Arc<Self>, name: &str) -> Option<Offered> {
        self.offered(operation_id(self.key.0, name))
    }

    /// Returns every operation's name and, if it cannot be offered, the reason.
    pub fn names(self: &Arc<Self>) -> impl Iterator<Item = (&str, Option<&str>)> {
        const NO_SERVER: &str = "its server is not a web URL with no user; register the source with a server_url";
        let offered = self
            .document
            .operations()
            .iter()
            .map(|one| (&*one.name, self.named(&one.name).is_none().then_some(NO_SERVER)));
        offered.chain(self.document.omitted().iter().map(|one| (&*one.operation, Some(&*one.reason))))
    }

    pub fn omitted(&self, name: &str, reason: &str) -> pb::Operation {
        pb::Operation {
            id: operation_id(self.key.0, name).to_string(),
            source_id: self.key.0.to_string(),
            name: name.to_owned(),
            state: pb::OperationState::Omitted.into(),
            omit_reason: reason.to_owned(),
            ..Default::default()
        }
    }
}

/// Derives an operation's id. Approvals and grants store the id, so this function must never change.
fn operation_id(source: Uuid, name: &str) -> Uuid {
    ids::hashed(&[source.as_bytes(), name.as_bytes()])
}

impl Deref for Offered {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.catalog.document.operations()[self.position]
    }
}

impl Offered {
    /// Returns the operation with its approved effect, or `None` if it has changed since the approval.
    pub(super) fn under(self, approval: &Approval) -> Option<Self> {
        let effect = match approval.effect.map(journal::Effect::try_from) {
            None => self.effect,
            Some(Ok(journal::Effect::Read)) => Effect::Read,
            Some(_) => Effect::Write,
        };
        (approval.digest == self.digest).then_some(Self { effect, ..self })
    }

    pub fn source(&self) -> Uuid {
        self.catalog.key.0
    }

    pub fn effect(&self) -> journal::Effect {
        to_journal(self.effect)
    }

    pub fn destination(&self) -> String {
        address::origin_of(&self.server)
    }

    /// Describes a call to this operation, for the journal to allow or refuse.
    pub fn to_use(&self, credential: Option<Uuid>, room: Option<Uuid>) -> journal::Use {
        to_use(self.id, &self.digest, self.effect().into(), credential, room)
    }

    /// Describes the operation for an administrator.
    pub(super) fn for_review(self, approval: Option<&Approval>) -> pb::Operation {
        let (state, offered) = match approval.map(|approval| self.clone().under(approval)) {
            None => (pb::OperationState::NotApproved, self),
            Some(None) => (pb::OperationState::Changed, self),
            Some(Some(approved)) => (pb::OperationState::Approved, approved),
        };
        let hinted_effect = offered.hinted_effect.map(to_journal).unwrap_or_default().into();
        pb::Operation { state: state.into(), hinted_effect, ..offered.to_proto() }
    }

    /// Describes an operation that is approved.
    pub fn to_proto(&self) -> pb::Operation {
        pb::Operation {
            id: self.id.to_string(),
            source_id: self.source().to_string(),
            name: self.name.clone(),
            state: pb::OperationState::Approved.into(),
            hinted_effect: journal::Effect::Unspecified.into(),
            omit_reason: String::new(),
            method: self.method.clone(),
            path: self.path.clone(),
            summary: self.summary.clone(),
            effect: self.effect().into(),
            schema_digest: self.digest.into(),
            destination: self.destination(),
        }
    }
}

pub fn to_use(
    operation: Uuid,
    digest: &[u8],
    effect: i32,
    credential: Option<Uuid>,
    room: Option<Uuid>,
) -> journal::Use {
    let kind = journal::ResourceKind::Operation.into();
    journal::Use {
        resource: Some(journal::Resource { kind, id: operation.to_string(), revision: 0, digest: digest.into() }),
        effect,
        credential_id: text_or_empty(credential),
        conversation_id: text_or_empty(room),
    }
}

fn to_journal(effect: Effect) -> journal::Effect {
    match effect {
        Effect::Read => journal::Effect::Read,
        Effect::Write => journal::Effect::Write,
    }
}
