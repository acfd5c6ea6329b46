//! The processes that make up a fleet.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Service {
    Journal,
    Retrieval,
    SandboxSnapshot,
    Audit,
    CredentialBroker,
}

impl Service {
    pub const ALL: [Service; 5] =
        [Self::Journal, Self::Retrieval, Self::SandboxSnapshot, Self::Audit, Self::CredentialBroker];

    /// The service's name, which is also that of its identity and of its workload role.
    pub fn name(self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Retrieval => "retrieval",
            Self::SandboxSnapshot => "sandbox-snapshot",
            Self::Audit => "audit",
            Self::CredentialBroker => "credential-broker",
        }
    }

    /// The name of its schema in PostgreSQL.
    pub fn schema(self) -> &'static str {
        match self {
            Self::SandboxSnapshot => "sandbox_snapshot",
            Self::CredentialBroker => "credential_broker",
            Self::Journal | Self::Retrieval | Self::Audit => self.name(),
        }
    }

    /// The database role that serves.
    pub fn role(self) -> String {
        format!("custody_{}", self.schema())
    }

    /// The database role that migrates.
    pub(crate) fn owner_role(self) -> String {
        format!("custody_{}_owner", self.schema())
    }
}

impl fmt::Display for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Process {
    Postgres,
    Valkey,
    /// It runs only in a fleet with S3.
    Minio,
    /// It runs only in a fleet with Vault.
    Vault,
    /// A replica of a service. Replica 0 is the one that `up` starts and other services call.
    Service(Service, usize),
}

impl Process {
    /// The processes that `up` can start, stores first.
    pub(crate) fn standard() -> Vec<Process> {
        [Self::Postgres, Self::Valkey, Self::Minio, Self::Vault]
            .into_iter()
            .chain(Service::ALL.map(|service| Self::Service(service, 0)))
            .collect()
    }

    pub(crate) fn is_service(self) -> bool {
        matches!(self, Self::Service(..))
    }

    pub(crate) fn is_further_replica(self) -> bool {
        matches!(self, Self::Service(_, 1..))
    }

    /// Parses a name that `Display` wrote.
    pub(crate) fn named(name: &str) -> Option<Process> {
        let find = |name: &str| Self::standard().into_iter().find(|process| process.to_string() == name);
        find(name).or_else(|| {
            let (first, replica) = name.rsplit_once('-')?;
            match find(first)? {
                Self::Service(service, _) => Some(Self::Service(service, replica.parse().ok()?)),
                Self::Postgres | Self::Valkey | Self::Minio | Self::Vault => None,
            }
        })
    }
}

/// Writes the name that messages and the process's files use, such as `postgres`, `valkey`, `journal` or `journal-1`.
impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Postgres => formatter.pad("postgres"),
            Self::Valkey => formatter.pad("valkey"),
            Self::Minio => formatter.pad("minio"),
            Self::Vault => formatter.pad("vault"),
            Self::Service(service, 0) => service.fmt(formatter),
            Self::Service(service, replica) => formatter.pad(&format!("{service}-{replica}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_process_is_found_by_its_name() {
        for process in Process::standard().into_iter().chain(Service::ALL.map(|service| Process::Service(service, 12)))
        {
            assert_eq!(Process::named(&process.to_string()), Some(process));
        }
        for name in ["postgres-1", "sandbox", "sandbox-1", "sandbox-snapshot-"] {
            assert_eq!(Process::named(name), None);
        }
    }
}
