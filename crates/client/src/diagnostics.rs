//! What each service tells an operator about itself.

use custody_proto::common::v1::{
    CountRecordsRequest, RecordCount, RunChecksRequest, RunChecksResponse,
    diagnostics_service_client::DiagnosticsServiceClient,
};
use tonic::transport::Channel;

use crate::{Client, Operator, Result, call::call};

/// One service, as an operator may examine it.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    client: Client,
    service: &'static str,
    channel: Channel,
}

impl Operator {
    /// Returns a handle for the diagnostics of each service.
    pub fn diagnostics(&self) -> Vec<Diagnostics> {
        let client = &self.client;
        client
            .channels()
            .map(|(service, channel)| Diagnostics { client: client.clone(), service, channel: channel.clone() })
            .into()
    }
}

impl Diagnostics {
    /// The service's name, such as `sandbox-snapshot`.
    pub fn service(&self) -> &str {
        self.service
    }

    /// The generated stub of its `DiagnosticsService`.
    pub fn stub(&self) -> DiagnosticsServiceClient<Channel> {
        DiagnosticsServiceClient::new(self.channel.clone())
    }

    /// Has one of its replicas examine its certificates, stores and peers.
    pub async fn run_checks(&self) -> Result<RunChecksResponse> {
        call!(self.stub().run_checks(RunChecksRequest {})).await
    }

    /// Counts what it holds for a tenant.
    pub async fn count_records(&self, tenant: &str) -> Result<Vec<RecordCount>> {
        Ok(call!(self.stub().count_records(CountRecordsRequest { tenant: tenant.to_owned() })).await?.counts)
    }
}
