//! Gets a client at an MCP server's issuer: by the platform's metadata document, or by registering one (RFC 7591).
//!
//! rmcp's registration is not used, since it always asks for a public client, which some issuers refuse.

use custody_proto::credential_broker::v1::SecretText;
use custody_runtime::{Error, Reason, Result};
use http::{HeaderValue, Method, header};
use serde::Deserialize;
use serde_json::json;
use zeroize::Zeroizing;

use super::{
    Issuer,
    discovery::{ANSWER_BYTES, PATIENCE, unusable},
};
use crate::{
    Broker,
    egress::{self, address},
    secret,
};

const IN_BODY: &str = "client_secret_post";

pub struct Registered {
    pub client_id: String,
    pub client_secret: Option<SecretText>,
    pub secret_in_body: bool,
}

impl Issuer {
    pub async fn register(&self, broker: &Broker, redirect_uri: &str, scopes: &[String]) -> Result<Registered> {
        #[derive(Deserialize)]
        struct Answer {
            client_id: String,
            client_secret: Option<Zeroizing<String>>,
            token_endpoint_auth_method: Option<String>,
        }
        if let Some(url) = broker.settings.client_metadata_url.as_ref().filter(|_| self.takes_metadata_documents) {
            return Ok(Registered { client_id: url.to_string(), client_secret: None, secret_in_body: false });
        }
        let url = self.registration_url.as_deref().ok_or_else(|| self.needs_application("registers no clients"))?;
        let url = address::url("its registration endpoint", url).map_err(unusable)?;
        let method = [IN_BODY, "client_secret_basic"].into_iter().find(|it| self.accepts(it)).unwrap_or("none");
        let mut client = json!({
            "client_name": broker.settings.client_name,
            "application_type": if redirect_uri.starts_with("https:") { "web" } else { "native" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            client["scope"] = scopes.join(" ").into();
        }
        let mut request = reqwest::Request::new(Method::POST, (*url).clone());
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        *request.body_mut() = Some(client.to_string().into());

        let way = broker.egress.current().way(&url, false)?;
        let exchange = async {
            let response = way.send(request, PATIENCE).await?;
            Ok((response.status(), Zeroizing::new(egress::whole(response, ANSWER_BYTES).await?.unwrap_or_default())))
        };
        let exchanged =
            tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| unusable("it did not answer in time"))?;
        let (status, body) = exchanged
            .map_err(|error: Error| if error.reason() == Reason::EgressRefused { error } else { unusable(error) })?;
        if matches!(status.as_u16(), 400..=403) {
            return Err(self.needs_application("refuses to register a client with this redirect URI and these scopes"));
        }
        let answer = serde_json::from_slice::<Answer>(&body).ok().filter(|_| status.is_success());
        let answer =
            answer.ok_or_else(|| unusable(format!("it answered a registration with {status} and no client")))?;
        let method = answer.token_endpoint_auth_method.as_deref();
        let client_secret = answer.client_secret.filter(|secret| !secret.is_empty() && method != Some("none"));
        client_secret
            .iter()
            .try_for_each(|secret| secret::check_token("its client's secret", secret))
            .map_err(unusable)?;
        Ok(Registered {
            client_id: answer.client_id,
            client_secret: client_secret.map(|secret| secret.as_str().into()),
            secret_in_body: method.map_or(self.accepts(IN_BODY), |method| method == IN_BODY),
        })
    }

    fn needs_application(&self, cause: &str) -> Error {
        let remedy =
            "have an administrator create an application there, and register it with `custody application add`";
        Error::new(Reason::ApplicationNeeded, format!("the issuer {} {cause}; {remedy}", self.id))
            .with("issuer", &self.id)
    }
}
