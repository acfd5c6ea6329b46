//! Rust types generated from Custody's protos. Internal: programs use them through `custody-client`.

mod log;
mod secret;
pub mod wire;

use chrono::{DateTime, Utc};
pub use prost_types::{Duration, FieldMask, Timestamp};

macro_rules! package {
    ($name:ident, $package:literal) => {
        #[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, clippy::doc_overindented_list_items)]
        pub mod $name {
            pub mod v1 {
                tonic::include_proto!($package);
            }
        }
    };
}

package!(audit, "custody.audit.v1");
package!(common, "custody.common.v1");
package!(credential_broker, "custody.credential_broker.v1");
package!(fleet, "custody.fleet.v1");
package!(journal, "custody.journal.v1");
package!(retrieval, "custody.retrieval.v1");
package!(sandbox_snapshot, "custody.sandbox_snapshot.v1");

/// Every proto, with its comments and options, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
/// The protos of the public API, with their comments and options, as an encoded `FileDescriptorSet`.
pub const PUBLIC_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.bin"));

/// The package of the RPCs that only the fleet's own services call. It is no part of the public API.
pub const FLEET_PACKAGE: &str = "custody.fleet.v1";

/// The metadata in which a gateway names the tenant.
pub const TENANT_METADATA: &str = "custody-tenant";
/// The metadata in which a gateway names the member, percent-encoded.
pub const MEMBER_METADATA: &str = "custody-member";
/// The metadata in which a worker shows its claim's token.
pub const CLAIM_METADATA: &str = "custody-claim";
/// The domain of every `google.rpc.ErrorInfo` that a service sends.
pub const ERROR_DOMAIN: &str = "custody";

include!(concat!(env!("OUT_DIR"), "/words.rs"));
include!(concat!(env!("OUT_DIR"), "/requests.rs"));

/// The request of a write, which its `request_id` makes safe to send again.
pub trait Repeatable: prost::Message {
    /// The name of its RPC, such as `CreateProject`.
    const RPC: &str;

    fn request_id(&self) -> &str;
}

/// The request for one page of a list.
pub trait Paged {
    fn page_size(&self) -> i32;

    fn page_token(&self) -> &str;
}

impl common::v1::WorkloadRole {
    /// Returns the role as settings and commands spell it, such as `sandbox-snapshot`.
    pub fn name(self) -> String {
        self.word().replace('_', "-")
    }
}

impl common::v1::ErrorReason {
    const PREFIX: &str = "ERROR_REASON_";

    /// The reason as `ErrorInfo` spells it.
    pub fn wire_name(self) -> &'static str {
        self.as_str_name().trim_start_matches(Self::PREFIX)
    }

    pub fn from_wire_name(name: &str) -> Option<Self> {
        Self::from_str_name(&format!("{}{name}", Self::PREFIX))
    }
}

impl common::v1::Check {
    pub fn new(
        name: &str,
        status: common::v1::CheckStatus,
        finding: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { name: name.to_owned(), status: status.into(), finding: finding.into(), remedy: remedy.into() }
    }
}

/// Converts an item's id to a selector for its latest version.
impl<T: AsRef<str> + ?Sized> From<&T> for journal::v1::ItemSelector {
    fn from(id: &T) -> Self {
        Self::version(id.as_ref(), 0)
    }
}

impl journal::v1::ItemSelector {
    pub fn version(item_id: &str, version: i64) -> Self {
        Self { by: Some(journal::v1::item_selector::By::ItemId(item_id.to_owned())), version }
    }

    pub fn link(key: &str) -> Self {
        Self { by: Some(journal::v1::item_selector::By::LinkKey(key.to_owned())), version: 0 }
    }
}

/// Normalizes a name for comparison, such as an agent rule's: in lower case, with single spaces.
pub fn plain(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase()
}

pub fn timestamp(time: DateTime<Utc>) -> Timestamp {
    // chrono counts a leap second as extra nanoseconds, which a Timestamp cannot hold.
    Timestamp { seconds: time.timestamp(), nanos: time.timestamp_subsec_nanos().min(999_999_999) as i32 }
}

/// Converts a `Timestamp`, or returns `None` unless it is valid and lies in the years 1 to 9999.
pub fn date_time(time: Timestamp) -> Option<DateTime<Utc>> {
    let valid = (-62_135_596_800..=253_402_300_799).contains(&time.seconds) && (0..1_000_000_000).contains(&time.nanos);
    DateTime::from_timestamp(time.seconds, time.nanos as u32).filter(|_| valid)
}
