//! The `[service]` section of the settings.

use std::{num::NonZeroU16, time::Duration};

use anyhow::ensure;
use serde::Deserialize;
use url::Url;

use crate::{egress, secret::VaultSettings};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub vault: Option<VaultSettings>,
    pub egress: egress::Settings,
    pub quota: Quota,
    /// Where the other replicas reach this one.
    pub replica_url: Option<String>,
    /// The name in the replicas' certificates, if that is not the host of their URLs.
    pub replica_name: Option<String>,
    /// The most outside calls that one replica makes at once.
    pub calls: NonZeroU16,
    pub reply_bytes: usize,
    pub document_cache_bytes: u32,
    #[serde(with = "humantime_serde")]
    pub document_lifetime: Duration,
    /// How long a member's calls go by the tools that an MCP server last listed to them.
    #[serde(with = "humantime_serde")]
    pub tools_lifetime: Duration,
    /// How long a member has to come back from a consent page.
    #[serde(with = "humantime_serde")]
    pub consent_lifetime: Duration,
    /// What consent pages call an application that the broker registers itself.
    pub client_name: String,
    /// The platform's client metadata document, which is the client's id at issuers that accept one.
    pub client_metadata_url: Option<Url>,
    #[serde(with = "humantime_serde")]
    pub reservation_lifetime: Duration,
    /// How long an entered secret waits for its one call.
    #[serde(with = "humantime_serde")]
    pub secret_lifetime: Duration,
    /// How long to wait for the head of an operation's reply.
    #[serde(with = "humantime_serde")]
    pub answer_timeout: Duration,
    /// How long to wait for the head of a binding's reply, and then for any reply's body.
    #[serde(with = "humantime_serde")]
    pub reply_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            vault: None,
            egress: egress::Settings::default(),
            quota: Quota::default(),
            replica_url: None,
            replica_name: None,
            calls: const { NonZeroU16::new(256).unwrap() },
            reply_bytes: 32 << 20,
            document_cache_bytes: 128 << 20,
            document_lifetime: 60 * MINUTE,
            tools_lifetime: MINUTE,
            consent_lifetime: 15 * MINUTE,
            client_name: "Custody".into(),
            client_metadata_url: None,
            reservation_lifetime: 10 * MINUTE,
            secret_lifetime: 5 * MINUTE,
            answer_timeout: 2 * MINUTE,
            reply_timeout: 15 * MINUTE,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    pub tenant_sources: u64,
    pub tenant_approvals: u64,
    pub tenant_applications: u64,
    pub tenant_bindings: u64,
    pub member_credentials: u64,
    /// This is counted on each replica separately.
    pub member_waiting_secrets: u64,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            tenant_sources: 100,
            tenant_approvals: 10_000,
            tenant_applications: 200,
            tenant_bindings: 100,
            member_credentials: 100,
            member_waiting_secrets: 16,
        }
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<()> {
        let times = [
            ("document_lifetime", self.document_lifetime),
            ("tools_lifetime", self.tools_lifetime),
            ("consent_lifetime", self.consent_lifetime),
            ("reservation_lifetime", self.reservation_lifetime),
            ("secret_lifetime", self.secret_lifetime),
            ("answer_timeout", self.answer_timeout),
            ("reply_timeout", self.reply_timeout),
        ];
        for (name, time) in times {
            ensure!(
                (Duration::from_secs(1)..=12 * 60 * MINUTE).contains(&time),
                "service.{name} must be from 1s to 12h"
            );
        }
        ensure!(!self.client_name.trim().is_empty(), "service.client_name must not be empty");
        ensure!(
            self.client_metadata_url.as_ref().is_none_or(|url| url.scheme() == "https" && url.path() != "/"),
            "service.client_metadata_url must be an https:// URL with a path"
        );
        ensure!(self.reply_bytes > 0, "service.reply_bytes must be at least 1");
        ensure!(self.document_cache_bytes >= 4 << 20, "service.document_cache_bytes must be at least 4194304");
        let Quota {
            tenant_sources,
            tenant_approvals,
            tenant_applications,
            tenant_bindings,
            member_credentials,
            member_waiting_secrets,
        } = self.quota;
        let quotas = [
            ("tenant_sources", tenant_sources),
            ("tenant_approvals", tenant_approvals),
            ("tenant_applications", tenant_applications),
            ("tenant_bindings", tenant_bindings),
            ("member_credentials", member_credentials),
            ("member_waiting_secrets", member_waiting_secrets),
        ];
        for (name, most) in quotas {
            ensure!((1..=10_000).contains(&most), "service.quota.{name} must be from 1 to 10000");
        }
        Ok(())
    }
}
