//! Who is calling: the workload that the certificate proves, and the member or the claim that it names.

use std::sync::Arc;

use custody_proto::{
    CLAIM_METADATA, MEMBER_METADATA, TENANT_METADATA,
    fleet::v1::{self as fleet, principal::Identity},
    journal::v1 as pb,
};
use percent_encoding::percent_decode;
use prost::Message;
use tonic::{Request, metadata::MetadataMap};
use uuid::Uuid;

use crate::{
    Error, Reason, Result, Role,
    call::token::Token,
    input::{
        ids,
        names::{Subject, TenantName},
    },
    store::requests::Attempt,
};

/// A workload that the settings list.
#[derive(Debug)]
pub struct Workload {
    /// An id derived from its SPIFFE URI, for the places that may hold only ids.
    pub id: Uuid,
    pub role: Role,
    /// `None` if it may act for every tenant.
    pub tenants: Option<Vec<TenantName>>,
}

impl Workload {
    pub fn of<T>(request: &Request<T>) -> Result<Arc<Self>> {
        request.extensions().get().cloned().ok_or_else(|| Error::internal("a call bypassed the gate"))
    }

    /// Parses a tenant's name, if the workload may act for that tenant.
    pub fn tenant(&self, field: &str, name: &str) -> Result<TenantName> {
        let name = TenantName::parse(field, name)?;
        if self.tenants.as_ref().is_none_or(|tenants| tenants.contains(&name)) {
            return Ok(name);
        }
        let remedy = "this workload may not act for that tenant; list the tenant under `workloads` in the settings";
        Err(Error::new(Reason::TenantNotAllowed, remedy))
    }
}

/// A member, named by a gateway that may act for their tenant. The member's own permissions are not yet checked.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: TenantName,
    pub subject: Subject,
}

impl Caller {
    pub fn of<T>(request: &Request<T>) -> Result<Self> {
        match Principal::of(request)? {
            Principal::Member(caller) => Ok(caller),
            Principal::Claim(_) => Err(not_named("this RPC takes no claim; name a member in `custody-member`")),
        }
    }
}

/// The caller of an RPC that governs a tenant: an operator who may act for the tenant, or a member, who must still be
/// checked to be an administrator.
pub enum Authority {
    Member(Caller),
    Operator(Arc<Workload>, TenantName),
}

impl Authority {
    pub fn of<T>(request: &Request<T>) -> Result<Self> {
        let workload = Workload::of(request)?;
        if workload.role != Role::Operator {
            return Caller::of(request).map(Self::Member);
        }
        let named =
            sole(request.metadata(), TENANT_METADATA).map_err(|error| not_named(format!("the metadata {error}")))?;
        Ok(Self::Operator(workload.clone(), workload.tenant(TENANT_METADATA, &named)?))
    }
}

/// A workload that presents a claim token, for a tenant that it may act for. The token is not yet verified.
#[derive(Clone, Debug)]
pub struct Claimant {
    pub tenant: TenantName,
    pub workload: Uuid,
    pub token: Token,
}

impl Claimant {
    pub fn of<T>(request: &Request<T>) -> Result<Self> {
        Principal::of(request)?.into_claim()
    }

    /// Returns the `Attempt` for a write whose request does not name its run. The request id is scoped to this token.
    pub fn attempt(&self, rpc: &str, request_id: &str, redacted: &impl Message) -> Result<Attempt> {
        Attempt::new(&format!("{rpc} {}", ids::hashed(&[&self.token.digest()])), request_id, redacted)
    }
}

/// On whose behalf a call is made: a member, or the holder of a claim.
#[derive(Clone, Debug)]
pub enum Principal {
    Member(Caller),
    Claim(Claimant),
}

impl Principal {
    pub fn of<T>(request: &Request<T>) -> Result<Self> {
        request.extensions().get().cloned().ok_or_else(|| not_named(SHOW_A_CLAIM))
    }

    /// Returns the calling member, and refuses a claim. Use it in an RPC that takes no claim.
    pub fn member<T>(request: &Request<T>) -> Result<Self> {
        Caller::of(request).map(Self::Member)
    }

    /// Reads the principal from a gateway's or a worker's metadata. Returns `None` for a worker that has no claim yet.
    pub(crate) fn named(workload: &Workload, metadata: &MetadataMap) -> Result<Option<Self>> {
        let parse = || {
            let tenant = || workload.tenant(TENANT_METADATA, &sole(metadata, TENANT_METADATA)?);
            let is_gateway = workload.role == Role::Gateway;
            let has_claim = metadata.contains_key(CLAIM_METADATA);
            if is_gateway && !has_claim {
                let tenant = tenant()?;
                let subject = Subject::parse(MEMBER_METADATA, &sole(metadata, MEMBER_METADATA)?)?;
                return Ok(Some(Self::Member(Caller { tenant, subject })));
            }
            if metadata.contains_key(MEMBER_METADATA) {
                return Err(Error::invalid(MEMBER_METADATA, "must not be sent by a worker, or with a claim"));
            }
            if !has_claim {
                return Ok(None);
            }
            let token = Token::shown(sole(metadata, CLAIM_METADATA)?);
            Ok(Some(Self::Claim(Claimant { tenant: tenant()?, workload: workload.id, token })))
        };
        parse().map_err(|error: Error| match error.reason() {
            Reason::FieldInvalid => not_named(format!("the metadata {error}")),
            _ => error,
        })
    }

    /// Parses a principal that another of the fleet's services verified and forwarded.
    pub fn forwarded(service: &Workload, principal: Option<fleet::Principal>) -> Result<Self> {
        let Some(fleet::Principal { tenant, identity: Some(identity) }) = principal else {
            return Err(Error::invalid("principal", "must name a tenant, and a subject or a claim"));
        };
        let tenant = service.tenant("principal.tenant", &tenant)?;
        Ok(match identity {
            Identity::Subject(subject) => {
                Self::Member(Caller { tenant, subject: Subject::parse("principal.subject", &subject)? })
            }
            Identity::Claim(fleet::ShownClaim { token, workload_id }) => Self::Claim(Claimant {
                tenant,
                workload: ids::parse("principal.claim.workload_id", &workload_id)?,
                token: Token::shown(token.unwrap_or_default().value),
            }),
        })
    }

    pub fn into_claim(self) -> Result<Claimant> {
        match self {
            Self::Claim(claimant) => Ok(claimant),
            Self::Member(_) => Err(not_named(SHOW_A_CLAIM)),
        }
    }

    pub fn tenant(&self) -> &TenantName {
        let (Self::Member(Caller { tenant, .. }) | Self::Claim(Claimant { tenant, .. })) = self;
        tenant
    }

    /// Encodes the principal, to be forwarded to the journal.
    pub fn forward(&self) -> fleet::Principal {
        let identity = match self {
            Self::Member(caller) => Identity::Subject(caller.subject.as_str().to_owned()),
            Self::Claim(Claimant { workload, token, .. }) => Identity::Claim(fleet::ShownClaim {
                token: Some(pb::ClaimToken { value: token.reveal() }),
                workload_id: workload.to_string(),
            }),
        };
        fleet::Principal { tenant: self.tenant().as_str().to_owned(), identity: Some(identity) }
    }
}

const SHOW_A_CLAIM: &str = "this call needs a claim; send its token in `custody-claim`, with `custody-tenant`";

fn not_named(message: impl Into<String>) -> Error {
    Error::new(Reason::CallerNotNamed, message)
}

/// Returns the percent-decoded value of a metadata key, which must be sent exactly once. With two values, a proxy in
/// front of us could have checked one while we act on the other.
fn sole(metadata: &MetadataMap, key: &str) -> Result<String> {
    let mut values = metadata.get_all(key).iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return Err(Error::invalid(key, "must be sent exactly once"));
    };
    let text = percent_decode(value.as_bytes()).decode_utf8();
    Ok(text.map_err(|_| Error::invalid(key, "must be percent-encoded UTF-8"))?.into_owned())
}
