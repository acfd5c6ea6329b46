//! Floods of calls, at the journal and at the services that must ask it about their caller.

use custody_proto::{
    credential_broker::v1::ListCredentialsRequest, retrieval::v1::SearchRequest,
    sandbox_snapshot::v1::GetWorkspaceRequest,
};
use futures::{Stream, StreamExt};
use tonic::Status;

use crate::{Member, Service, pb};

pub const BEHIND_THE_JOURNAL: [Service; 4] =
    [Service::Retrieval, Service::SandboxSnapshot, Service::Audit, Service::CredentialBroker];

/// Makes one read as an administrator. It uses a generated stub, because the client library would retry.
pub async fn read(service: Service, admin: &Member, chat: &str) -> Result<(), Status> {
    let conversation_id = chat.to_owned();
    match service {
        Service::Journal => admin
            .entries()
            .list_entries(pb::ListEntriesRequest { conversation_id, ..Default::default() })
            .await
            .map(drop),
        Service::Retrieval => {
            let request = SearchRequest { query: "when is the launch?".into(), ..Default::default() };
            admin.searches().search(request).await.map(drop)
        }
        Service::SandboxSnapshot => {
            admin.snapshots().get_workspace(GetWorkspaceRequest { conversation_id }).await.map(drop)
        }
        Service::Audit => {
            admin.trail().list_events(custody_proto::audit::v1::ListEventsRequest::default()).await.map(drop)
        }
        Service::CredentialBroker => {
            admin.credentials().list_credentials(ListCredentialsRequest::default()).await.map(drop)
        }
    }
}

/// Waits for all the calls, and returns how many succeeded.
pub async fn successes<T>(calls: impl Stream<Item = Result<T, Status>>) -> usize {
    calls.filter(|outcome| std::future::ready(outcome.is_ok())).count().await
}
