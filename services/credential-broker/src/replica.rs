//! The broker's other replicas. A call goes to the one that holds its secret.

use std::time::Duration;

use anyhow::ensure;
use custody_proto::fleet::v1::{
    self as fleet, replica_service_client::ReplicaServiceClient, replica_service_server::ReplicaService,
};
use custody_runtime::{
    Context, Error, Identity, Reason, Reloading, Reply, Result,
    call::{
        caller::{Principal, Workload},
        stream::Responses,
    },
    input::ids,
    peers::peer::{self, Peer},
};
use futures::{StreamExt, TryStreamExt};
use moka::future::Cache;
use tonic::{Request, Response, Streaming};
use uuid::Uuid;

use crate::{Broker, binding, call, settings::Settings};

/// One process of the broker. A replica gets a new id each time it starts.
#[derive(Clone, PartialEq)]
pub struct Replica {
    pub id: Uuid,
    pub url: String,
}

impl Replica {
    pub fn stored(id: Option<Uuid>, url: Option<String>) -> Option<Self> {
        Some(Self { id: id?, url: url? })
    }
}

/// How a call reached this replica. One that was forwarded is never forwarded again.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    Forwarded,
}

pub struct Replicas {
    pub own: Replica,
    /// The name in the replicas' certificates, if it is not their URL's host.
    name: Option<String>,
    identity: Reloading<Identity>,
    peers: Cache<String, Peer>,
}

impl Replicas {
    pub fn new(context: &Context, settings: &Settings) -> anyhow::Result<Self> {
        ensure!(
            settings.replica_url.is_some() || !context.listen.ip().is_unspecified(),
            "service.replica_url is required, since `listen` names no one address"
        );
        let url = settings.replica_url.clone().unwrap_or_else(|| format!("https://{}", context.listen));
        let name = settings.replica_name.clone();
        let identity = context.identity.clone();
        peer::connect("service.replica_url, with service.replica_name", &url, name.as_deref(), &identity)?;
        let peers = Cache::builder().max_capacity(1000).time_to_idle(Duration::from_secs(3600)).build();
        Ok(Self { own: Replica { id: Uuid::new_v4(), url }, name, identity, peers })
    }

    async fn client(&self, replica: &Replica) -> Option<ReplicaServiceClient<Peer>> {
        let connect =
            async { peer::connect("a replica's URL", &replica.url, self.name.as_deref(), &self.identity).ok() };
        self.peers.optionally_get_with_by_ref(&replica.url, connect).await.map(ReplicaServiceClient::new)
    }

    /// Whether the process that `replica` identifies is still running. A replica that cannot be reached counts as gone.
    pub async fn is_alive(&self, replica: &Replica) -> bool {
        if replica.url == self.own.url {
            return *replica == self.own;
        }
        let Some(mut client) = self.client(replica).await else { return false };
        match client.identify_replica(fleet::IdentifyReplicaRequest {}).await {
            Ok(response) => response.get_ref().replica_id == replica.id.to_string(),
            Err(status) => Error::decode(&status).is_some(),
        }
    }

    /// Forwards a call to another replica, and returns its responses. Returns `None` if that replica is gone, and its
    /// secrets with it.
    pub async fn forward<T: Send + 'static, U: Default + 'static, F: Future<Output = Reply<Streaming<T>>>>(
        &self,
        route: Route,
        replica: &Replica,
        send: impl FnOnce(ReplicaServiceClient<Peer>) -> F,
        unwrap: fn(T) -> Option<U>,
    ) -> Result<Option<Responses<U>>> {
        if route == Route::Forwarded || replica.url == self.own.url {
            return Ok(None);
        }
        let Some(client) = self.client(replica).await else { return Ok(None) };
        let responses = match send(client).await {
            Ok(responses) => responses.into_inner(),
            Err(status) => {
                return Error::decode(&status).map_or_else(
                    || {
                        tracing::warn!(code = ?status.code(), "no answer from the replica that holds a secret");
                        Ok(None)
                    },
                    Err,
                );
            }
        };
        let lost = || {
            Error::new(
                Reason::PeerUnavailable,
                "the replica that made the call stopped answering; a write may have been sent, so repeat it only with the same token or request_id",
            )
        };
        let responses = responses.map_ok(move |response| unwrap(response).unwrap_or_default());
        Ok(Some(responses.map_err(move |status| Error::decode(&status).unwrap_or_else(lost).into()).boxed()))
    }
}

#[tonic::async_trait]
impl ReplicaService for Broker {
    type ForwardInvokeStream = Responses<fleet::ForwardInvokeResponse>;
    type ForwardBindingCallStream = Responses<fleet::ForwardBindingCallResponse>;

    async fn identify_replica(
        &self,
        _: Request<fleet::IdentifyReplicaRequest>,
    ) -> Reply<fleet::IdentifyReplicaResponse> {
        Ok(Response::new(fleet::IdentifyReplicaResponse { replica_id: self.replicas.own.id.to_string() }))
    }

    async fn forward_invoke(&self, request: Request<fleet::ForwardInvokeRequest>) -> Reply<Self::ForwardInvokeStream> {
        let replica = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = Principal::forwarded(&replica, request.principal)?;
        let caller = call::Caller { principal, workload: ids::parse("workload_id", &request.workload_id)? };
        let responses = call::invoke(self, Route::Forwarded, &caller, request.request.unwrap_or_default()).await?;
        Ok(Response::new(
            responses.map_ok(|response| fleet::ForwardInvokeResponse { response: Some(response) }).boxed(),
        ))
    }

    async fn forward_binding_call(
        &self,
        request: Request<fleet::ForwardBindingCallRequest>,
    ) -> Reply<Self::ForwardBindingCallStream> {
        let replica = Workload::of(&request)?;
        let request = request.into_inner();
        let principal = request.principal.map(|named| Principal::forwarded(&replica, Some(named))).transpose()?;
        let responses = binding::call(self, Route::Forwarded, principal, request.request.unwrap_or_default()).await?;
        Ok(Response::new(
            responses.map_ok(|response| fleet::ForwardBindingCallResponse { response: Some(response) }).boxed(),
        ))
    }
}
