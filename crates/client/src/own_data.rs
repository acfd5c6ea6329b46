//! What a member keeps for themselves, and what a usage viewer sees of everyone.

use custody_proto::journal::v1::{
    self as pb, own_data_service_client::OwnDataServiceClient, usage_service_client::UsageServiceClient,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// Preferences, compression statistics and usage.
impl Member {
    /// The journal's generated `OwnDataService`.
    pub fn own_data(&self) -> OwnDataServiceClient<MemberChannel> {
        OwnDataServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's generated `UsageService`.
    pub fn usage(&self) -> UsageServiceClient<MemberChannel> {
        UsageServiceClient::new(self.on(&self.client.journal))
    }

    /// Sets a preference, or with `None` removes it.
    pub async fn set_preference(&self, key: &str, value: Option<&str>) -> Result<()> {
        let request =
            pb::SetPreferenceRequest { request_id: request_id(), key: key.to_owned(), value: value.map(str::to_owned) };
        call!(self.own_data().set_preference(request)).await.map(drop)
    }

    /// The caller's preferences, by key.
    pub fn list_preferences(&self) -> Items<pb::Preference> {
        let request = pb::ListPreferencesRequest { page_size: PAGE_SIZE, ..Default::default() };
        list!(self.own_data().list_preferences(request).preferences)
    }

    /// Adds one compression of a context window to the caller's statistics.
    pub async fn report_compression(&self, tokens_before: i32, tokens_after: i32) -> Result<()> {
        let request = pb::ReportCompressionRequest { request_id: request_id(), tokens_before, tokens_after };
        call!(self.own_data().report_compression(request)).await.map(drop)
    }

    /// The caller's statistics for each day, latest first.
    pub fn list_compression_days(&self) -> Items<pb::CompressionDay> {
        let request = pb::ListCompressionDaysRequest { page_size: PAGE_SIZE, ..Default::default() };
        list!(self.own_data().list_compression_days(request).days)
    }

    /// Every member's usage between two days such as `2025-03-04`, both included. For usage viewers.
    pub fn list_usage(&self, first_day: &str, last_day: &str) -> Items<pb::Usage> {
        let request = pb::ListUsageRequest {
            first_day: first_day.to_owned(),
            last_day: last_day.to_owned(),
            page_size: PAGE_SIZE,
            ..Default::default()
        };
        list!(self.usage().list_usage(request).usages)
    }
}
