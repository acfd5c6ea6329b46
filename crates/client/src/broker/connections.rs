//! Connecting a member's accounts.

use custody_proto::credential_broker::v1::{
    self as pb, Credential, connection_service_client::ConnectionServiceClient,
};

use crate::{
    Member, MemberChannel, Result,
    call::{call, request_id_or_new},
};

/// Connections. Only the broker sees their tokens.
impl Member {
    /// The generated stub of the broker's `ConnectionService`.
    pub fn connections(&self) -> ConnectionServiceClient<MemberChannel> {
        ConnectionServiceClient::new(self.on(&self.client.credential_broker))
    }

    /// Returns the URL of the consent page that the member's browser is to be sent to.
    pub async fn start_connection(&self, request: pb::StartConnectionRequest) -> Result<pb::StartConnectionResponse> {
        call!(self.connections().start_connection(request)).await
    }

    /// Takes what the browser brought back, and returns the connection.
    pub async fn finish_connection(&self, mut request: pb::FinishConnectionRequest) -> Result<Credential> {
        request.request_id = request_id_or_new(request.request_id);
        Ok(call!(self.connections().finish_connection(request)).await?.credential.unwrap_or_default())
    }

    /// Destroys a credential as [`Member::forget_credential`] does, and also says whether its issuer revoked it.
    pub async fn disconnect(&self, id: &str) -> Result<pb::ForgetCredentialResponse> {
        call!(self.credentials().forget_credential(pb::ForgetCredentialRequest { credential_id: id.to_owned() })).await
    }
}
