//! A member's credentials.

use custody_proto::{
    Timestamp,
    credential_broker::v1::{self as pb, Credential, Secret, credential_service_client::CredentialServiceClient},
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{call, list, request_id},
};

/// Credentials. No secret can be read back.
impl Member {
    /// The generated stub of the broker's `CredentialService`.
    pub fn credentials(&self) -> CredentialServiceClient<MemberChannel> {
        CredentialServiceClient::new(self.on(&self.client.credential_broker))
    }

    /// Gives a secret for one call that was reserved with `use_once`, and returns when it expires. `destination` is
    /// the origin that the member was told it would go to.
    pub async fn submit_credential(&self, receipt_id: &str, destination: &str, secret: Secret) -> Result<Timestamp> {
        let request = pb::SubmitCredentialRequest {
            receipt_id: receipt_id.to_owned(),
            destination: destination.to_owned(),
            secret: Some(secret),
        };
        Ok(call!(self.credentials().submit_credential(request)).await?.expire_time.unwrap_or_default())
    }

    /// Stores a secret in Vault. Call it only when the member has asked for that.
    pub async fn remember_credential(&self, credential: Credential, secret: Secret) -> Result<Credential> {
        let request = pb::RememberCredentialRequest {
            request_id: request_id(),
            credential: Some(credential),
            secret: Some(secret),
        };
        Ok(call!(self.credentials().remember_credential(request)).await?.credential.unwrap_or_default())
    }

    /// The caller's remembered credentials, latest first.
    pub fn list_credentials(&self) -> Items<Credential> {
        list!(self.credentials().list_credentials(pb::ListCredentialsRequest::default()).credentials)
    }

    /// Gives a credential a new secret, and destroys the old one.
    pub async fn replace_credential(&self, id: &str, secret: Secret) -> Result<Credential> {
        let request = pb::ReplaceCredentialRequest {
            request_id: request_id(),
            credential_id: id.to_owned(),
            secret: Some(secret),
        };
        Ok(call!(self.credentials().replace_credential(request)).await?.credential.unwrap_or_default())
    }

    /// Lets a credential be used for every approved operation of a source, now and later.
    pub async fn bind_credential(&self, id: &str, source_id: &str) -> Result<Credential> {
        let request = pb::BindCredentialRequest { credential_id: id.to_owned(), source_id: source_id.to_owned() };
        Ok(call!(self.credentials().bind_credential(request)).await?.credential.unwrap_or_default())
    }

    /// Destroys a credential. Returns false if the caller had no such credential.
    pub async fn forget_credential(&self, id: &str) -> Result<bool> {
        Ok(self.disconnect(id).await?.forgotten)
    }
}
