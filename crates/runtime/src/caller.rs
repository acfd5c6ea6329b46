//! Who is calling: the workload that the certificate proves, and the member that a gateway names.

use std::sync::Arc;

use custody_proto::{
    MEMBER_METADATA, TENANT_METADATA,
    journal::v1::{Principal, principal::Identity},
};
use percent_encoding::percent_decode;
use tonic::{Request, metadata::MetadataMap};
use uuid::Uuid;

use crate::{
    Error, Reason, Result, Role,
    names::{Subject, TenantName},
};

/// A workload that the settings list.
#[derive(Debug)]
pub struct Workload {
    /// Stands for its SPIFFE URI wherever only ids may go.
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

/// A member, named by a gateway that may act for their tenant. What they may do is not yet known.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: TenantName,
    pub subject: Subject,
}

impl Caller {
    pub fn of<T>(request: &Request<T>) -> Result<Self> {
        request.extensions().get().cloned().ok_or_else(|| Error::internal("a member's RPC admits no gateway"))
    }

    pub(crate) fn named(gateway: &Workload, metadata: &MetadataMap) -> Result<Self> {
        let parse = || {
            let tenant = gateway.tenant(TENANT_METADATA, &sole(metadata, TENANT_METADATA)?)?;
            Ok(Self { tenant, subject: Subject::parse(MEMBER_METADATA, &sole(metadata, MEMBER_METADATA)?)? })
        };
        parse().map_err(|error: Error| match error.reason() {
            Reason::FieldInvalid => Error::new(Reason::CallerNotNamed, format!("the metadata {error}")),
            _ => error,
        })
    }

    /// The caller that another of the fleet's services verified.
    pub fn forwarded(service: &Workload, principal: Option<&Principal>) -> Result<Self> {
        let Some(Principal { tenant, identity: Some(Identity::Subject(subject)) }) = principal else {
            return Err(Error::invalid("principal", "must name a tenant and a subject"));
        };
        let tenant = service.tenant("principal.tenant", tenant)?;
        Ok(Self { tenant, subject: Subject::parse("principal.subject", subject)? })
    }

    pub fn principal(&self) -> Principal {
        let identity = Some(Identity::Subject(self.subject.as_str().to_owned()));
        Principal { tenant: self.tenant.as_str().to_owned(), identity }
    }
}

/// With two values, a proxy in front of us could have checked one while we act on the other.
fn sole(metadata: &MetadataMap, key: &str) -> Result<String> {
    let mut values = metadata.get_all(key).iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return Err(Error::invalid(key, "must be sent exactly once"));
    };
    let text = percent_decode(value.as_bytes()).decode_utf8();
    Ok(text.map_err(|_| Error::invalid(key, "must be percent-encoded UTF-8"))?.into_owned())
}
