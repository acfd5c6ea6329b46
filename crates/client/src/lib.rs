//! A client for a Custody fleet.
//!
//! A gateway acts for one person through a [`Member`], a [`Worker`] through a [`Claim`], and an operator through an
//! [`Operator`]. They give the generated stubs, and methods that wrap them with a request id, a deadline and a
//! bounded number of retries.
//!
//! ```no_run
//! # async fn example() -> custody_client::Result<()> {
//! use custody_client::{Client, Config};
//!
//! let member = Client::connect(&Config::from_env()?)?.member("local", "designer")?;
//! let conversation = member.create_conversation("Launch").await?;
//! let appended = member.say(&conversation.id, "The launch moved to March.").await?;
//! println!("the head is now {}", appended.head);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

pub mod broker;
mod call;
mod config;
mod continuity;
mod conversations;
mod diagnostics;
mod entries;
mod error;
mod export;
mod files;
mod governance;
mod library;
mod member;
mod memories;
mod operator;
mod own_data;
mod presence;
mod projects;
mod redaction;
mod runs;
mod sharing;
pub mod snapshot;
mod state;
mod tasks;
mod worker;

use std::time::Duration;

pub use call::Items;
pub use config::Config;
pub use continuity::ProjectWork;
pub use diagnostics::Diagnostics;
pub use error::{Error, Result};
pub use files::Download;
pub use governance::Governance;
pub use member::{Caller, Member, MemberChannel};
pub use memories::Memories;
pub use operator::Operator;
pub use proto::common::v1::ErrorReason;
use tonic::transport::Channel;
pub use worker::{Claim, Worker};

/// The messages and stubs that are generated from the public protos.
pub mod proto {
    pub use custody_proto::{
        CLAIM_METADATA, Duration, ERROR_DOMAIN, FieldMask, MEMBER_METADATA, PUBLIC_DESCRIPTORS as DESCRIPTORS,
        TENANT_METADATA, Timestamp, audit, common, credential_broker, date_time, journal, plain, retrieval,
        sandbox_snapshot, timestamp, wire,
    };
}

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Connections to a fleet under one workload's certificate. Clones share them.
#[derive(Clone, Debug)]
pub struct Client {
    journal: Channel,
    /// A second channel to the journal, so that a large file delays no other call.
    files: Channel,
    retrieval: Channel,
    sandbox_snapshot: Channel,
    audit: Channel,
    credential_broker: Channel,
    timeout: Duration,
}

impl Client {
    /// Checks the certificates now, and connects to each service when it is first called. Each new connection takes
    /// the certificates as they are then, so renewing them needs no new client.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn connect(config: &Config) -> Result<Self> {
        Ok(Self {
            journal: config.channel(&config.journal_url)?,
            files: config.bulk_channel(&config.journal_url)?,
            retrieval: config.channel(&config.retrieval_url)?,
            sandbox_snapshot: config.bulk_channel(&config.sandbox_snapshot_url)?,
            audit: config.channel(&config.audit_url)?,
            credential_broker: config.channel(&config.credential_broker_url)?,
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// Sets how long one call may take, retries included: 30 seconds by default, and a day at most.
    /// It does not apply to the generated stubs.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(24 * 3600)), ..self }
    }

    /// Acts for the person whom the platform knows as `subject`. The certificate must be a gateway's.
    pub fn member(&self, tenant: &str, subject: &str) -> Result<Member> {
        Ok(Member { client: self.clone(), caller: Caller::new(tenant, subject)? })
    }

    fn channels(&self) -> [(&'static str, &Channel); 5] {
        [
            ("journal", &self.journal),
            ("retrieval", &self.retrieval),
            ("sandbox-snapshot", &self.sandbox_snapshot),
            ("audit", &self.audit),
            ("credential-broker", &self.credential_broker),
        ]
    }

    /// Returns a worker, which claims runs. The certificate must be a worker's.
    pub fn worker(&self) -> Worker {
        Worker { client: self.clone() }
    }

    /// Resumes a claim that another process made with the same identity.
    pub fn claim(&self, tenant: &str, token: &str) -> Result<Claim> {
        let token = Some(proto::journal::v1::ClaimToken { value: token.to_owned() });
        Claim::new(self, proto::journal::v1::Claim { tenant: tenant.to_owned(), token, ..Default::default() })
    }

    /// Acts for the installation. The certificate must be an operator's.
    pub fn operator(&self) -> Operator {
        Operator { client: self.clone() }
    }
}
