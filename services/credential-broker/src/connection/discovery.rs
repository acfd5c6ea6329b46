//! Finds an OAuth issuer's endpoints, as the MCP specification says. rmcp does the work, and sends each request
//! through the egress guard. Its errors quote servers, so none leaves this module.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use custody_runtime::{Error, Reason, Result};
use http::{Method, StatusCode};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::Value;
use url::Url;

use crate::{
    Broker, application,
    egress::{self, address},
    mcp,
};

pub(super) const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const ANSWER_BYTES: usize = 256 << 10;

/// What an issuer publishes about itself.
#[derive(Clone)]
pub struct Issuer {
    pub id: String,
    pub sends_issuer: bool,
    pub authorization_url: String,
    pub token_url: String,
    pub revocation_url: Option<String>,
    /// The ways in which a client can prove itself at the token endpoint. It is empty if the issuer does not say.
    pub(super) methods: Vec<String>,
    pub(super) registration_url: Option<String>,
    pub(super) takes_metadata_documents: bool,
}

/// An MCP server, and the issuer that it trusts.
pub struct Protected {
    pub issuer: Issuer,
    /// The server's identifier, which its tokens are asked for (RFC 8707).
    pub resource: String,
    pub scopes: Vec<String>,
}

impl Issuer {
    pub async fn discover(broker: &Broker, id: &str) -> Result<Self> {
        let mut discovery = Discovery::new(broker, &*address::url("application.issuer", id)?).await?;
        discovery.manager.set_expected_issuer(id).map_err(|error| discovery.guard.explain(&error))?;
        Self::new(broker, &discovery.resolve(None).await?)
    }

    pub fn wants_secret_in_body(&self) -> bool {
        self.accepts("client_secret_post") && !self.accepts("client_secret_basic")
    }

    pub(super) fn accepts(&self, method: &str) -> bool {
        self.methods.iter().any(|one| one == method)
    }

    fn new(broker: &Broker, metadata: &AuthorizationMetadata) -> Result<Self> {
        let field = |name| metadata.additional_fields.get(name).unwrap_or(&Value::Null);
        let methods = field("token_endpoint_auth_methods_supported").as_array();
        // A browser is sent to the consent page, so that too must be a URL that the broker would call.
        let checked = |name: &str, text: &str| {
            broker.egress.current().way(&*address::url(name, text).map_err(unusable)?, false)?;
            Ok::<_, Error>(text.to_owned())
        };
        let revocation_url = field("revocation_endpoint").as_str().filter(|url| !url.is_empty());
        Ok(Self {
            id: checked("its identifier", metadata.issuer.as_deref().unwrap_or_default())?,
            sends_issuer: field("authorization_response_iss_parameter_supported") == true,
            authorization_url: checked("its authorization endpoint", &metadata.authorization_endpoint)?,
            token_url: checked("its token endpoint", &metadata.token_endpoint)?,
            revocation_url: revocation_url.map(|url| checked("its revocation endpoint", url)).transpose()?,
            methods: methods.into_iter().flatten().filter_map(Value::as_str).map(String::from).collect(),
            registration_url: metadata.registration_endpoint.clone(),
            takes_metadata_documents: field("client_id_metadata_document_supported") == true,
        })
    }
}

impl Protected {
    pub async fn discover(broker: &Broker, server: Arc<Url>) -> Result<Self> {
        let challenge = mcp::challenge(broker, server.clone()).await?;
        let mut discovery = Discovery::new(broker, &server).await?;
        let metadata = discovery.resolve(challenge.as_deref()).await?;
        let issuer = Issuer::new(broker, &metadata)?;
        let Discovery { manager, guard } = &mut discovery;
        let scopes = application::scopes("its scopes", &manager.select_initial_scopes(&[]).await).map_err(unusable)?;

        // rmcp tells the server's identifier only as part of a consent page's URL. Making one also checks that the
        // issuer offers the code grant with PKCE.
        manager.configure_client_id("custody").map_err(|error| guard.explain(&error))?;
        let sample = manager.get_authorization_url(&[]).await.map_err(|error| guard.explain(&error))?;
        let sample = Url::parse(&sample).map_err(unusable)?;
        let resource = sample.query_pairs().filter(|(name, _)| name == "resource").last().unwrap_or_default().1;
        address::url("the server's identifier", &resource).map_err(unusable)?;
        Ok(Self { issuer, resource: resource.into_owned(), scopes })
    }
}

struct Discovery {
    manager: AuthorizationManager,
    guard: Arc<Guard>,
}

impl Discovery {
    async fn new(broker: &Broker, base: &Url) -> Result<Self> {
        let guard = Arc::new(Guard { broker: broker.clone(), base: base.clone(), failure: Mutex::default() });
        let manager = AuthorizationManager::new_with_oauth_http_client(base.clone(), guard.clone()).await;
        Ok(Self { manager: manager.map_err(|error| guard.explain(&error))?, guard })
    }

    async fn resolve(&mut self, challenge: Option<&str>) -> Result<AuthorizationMetadata> {
        let found = self.manager.resolve_metadata_from_challenge(challenge).await;
        let found = found.map_err(|error| self.guard.explain(&error))?;
        if !found.source.is_discovered() {
            return Err(self.guard.explain(&AuthError::NoAuthorizationSupport));
        }
        self.manager.set_metadata(found.metadata.clone());
        Ok(found.metadata)
    }
}

/// rmcp's HTTP client. It follows no redirect.
struct Guard {
    broker: Broker,
    base: Url,
    /// Why the last request that got no answer failed.
    failure: Mutex<Option<Error>>,
}

impl Guard {
    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<http::Response<Vec<u8>>> {
        let request = reqwest::Request::try_from(request).ok().filter(|request| address::is_web(request.url()));
        let request = request.ok_or_else(|| unusable("it names what is not a plain web URL"))?;
        let mut answer = http::Response::new(Vec::new());
        // A GET of an MCP endpoint opens a stream that never ends, and one of an issuer gives a page for people.
        if request.method() == Method::GET && *request.url() == self.base {
            *answer.status_mut() = StatusCode::NOT_FOUND;
            return Ok(answer);
        }
        let way = self.broker.egress.current().way(request.url(), false)?;
        let response = way.send(request, PATIENCE).await?;
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        let body = tokio::time::timeout(PATIENCE, egress::whole(response, ANSWER_BYTES)).await;
        *answer.body_mut() = body.map_err(|_| unusable("it did not answer in time"))??.unwrap_or_default();
        Ok(answer)
    }

    fn explain(&self, error: &AuthError) -> Error {
        if let Some(failure) = self.failure.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let is_final = matches!(failure.reason(), Reason::EgressRefused | Reason::IssuerUnusable);
            return if is_final {
                failure.adding("this was a request for OAuth's metadata")
            } else {
                unusable(failure)
            };
        }
        unusable(match error {
            AuthError::AuthorizationServerMismatch { .. } | AuthError::AuthorizationServerMissingIssuer { .. } => {
                "its metadata names another issuer; check the identifier and its last slash, or register an application with \
                 its endpoints"
            }
            AuthError::ProtectedResourceMetadataInvalid { .. } => "the server's metadata is not about this server",
            AuthError::PkceUnsupported => "it does not offer PKCE with S256",
            AuthError::InvalidScope(_) => "it does not offer the authorization code grant",
            AuthError::DiscoveryRequestFailed { .. } => "it answered a request for its metadata with an error",
            _ => {
                "no metadata was found for exactly this URL; check its last slash, register an application with its \
                  endpoints, or enter a secret"
            }
        })
    }
}

impl OAuthHttpClient for Guard {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            self.send(request.request).await.map_err(|error| {
                *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
                "the request failed".into()
            })
        })
    }
}

pub(super) fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::new(Reason::IssuerUnusable, format!("the OAuth issuer cannot be used: {cause}"))
}
