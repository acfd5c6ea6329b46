//! Puts a secret into a request, and sends it.

mod keys;

use std::time::Duration;

use bytes::Bytes;
use custody_openapi::{Rendered, Scheme};
use custody_proto::credential_broker::v1::secret::Kind;
use custody_runtime::{Error, Result};
use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use reqwest::{Request, Response};
use url::Url;

use self::keys::{add_key, place_by_scheme, place_of};
use crate::{
    Broker,
    connection::Connect,
    egress::{self, Way},
    reply::Answer,
    secret::{self, InHand, Prover, header_value, text},
};

/// Where a request goes, and how.
pub struct Target<'a> {
    pub method: Method,
    /// The server's URL. The request's path is appended to its path.
    pub server: &'a Url,
    /// The operation's OpenAPI security schemes. They say where in the request an API key goes, if the key's own
    /// settings do not.
    pub security: &'a [Vec<Scheme>],
    /// Whether it may be sent twice.
    pub repeatable: bool,
    /// How the member would connect, if the server wants an account or a scope.
    pub connect: Option<Connect>,
}

/// A request that has passed every check, and is ready to be sent.
pub struct Outbound {
    way: Way,
    request: Request,
    repeatable: bool,
    hand: Option<InHand>,
    prover: Option<Prover>,
    connect: Option<Connect>,
}

impl Outbound {
    /// Builds the request. `render` is given the secret's token, so that it can fill in any parameter of the operation
    /// that asks for the same credential as the security scheme.
    pub fn new(
        broker: &Broker,
        target: Target<'_>,
        hand: Option<InHand>,
        render: impl FnOnce(Option<&str>) -> Result<Rendered>,
    ) -> Result<Self> {
        let bundle = hand.as_ref().map(|hand| hand.secret.open()).transpose()?.unwrap_or_default();
        let mut parts = render(bundle.token())?;
        let mut way = broker.egress.current().way(target.server, target.repeatable)?;
        let mut authorization = None;
        match &bundle.secret.kind {
            None => {}
            Some(Kind::Bearer(_) | Kind::Oauth(_)) => {
                let scheme = if bundle.dpop_key.is_some() { "DPoP " } else { "Bearer " };
                authorization = Some(header_value(&[scheme, bundle.token().unwrap_or_default()].map(str::as_bytes))?);
            }
            Some(Kind::Basic(basic)) => {
                authorization = Some(secret::basic(text(&basic.username), text(&basic.password))?)
            }
            Some(Kind::ApiKey(key)) => {
                let (place, name) = match place_of(key) {
                    Some(stated) => stated,
                    None => place_by_scheme(target.security, &bundle.secret.further_keys)?,
                };
                add_key(&mut parts, place, name, text(&key.key))?;
            }
            Some(Kind::ClientCertificate(pair)) => {
                let identity = egress::identity(pair.chain.as_bytes(), text(&pair.key).as_bytes());
                way = broker.egress.current().way_as(target.server, identity.ok_or_else(secret::damaged)?)?;
            }
        }
        for key in &bundle.secret.further_keys {
            let (place, name) = place_of(key).ok_or_else(secret::damaged)?;
            add_key(&mut parts, place, name, text(&key.key))?;
        }

        let mut url = target.server.clone();
        url.set_path(&format!("{}{}", target.server.path().trim_end_matches('/'), parts.path));
        let prover = Prover::new(&bundle, &url, bundle.token())?;
        url.set_query(Some(parts.query.as_str()).filter(|query| !query.is_empty()));
        if url.as_str().parse::<http::Uri>().is_err() {
            return Err(Error::invalid("the request's URL", "must be under 64 KiB; send less in its path and query"));
        }
        let mut request = Request::new(target.method, url);
        let has_body = !parts.body.is_empty();
        let expects_body = [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
        let headers = request.headers_mut();
        for (name, value) in &parts.headers {
            let name = HeaderName::try_from(name).map_err(|_| Error::invalid("a header's name", "must be one word"))?;
            headers.append(name, header_value(&[value.as_bytes()])?);
        }
        headers.extend(authorization.map(|value| (header::AUTHORIZATION, value)));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if expects_body && !has_body {
            headers.insert(header::CONTENT_LENGTH, HeaderValue::from(0));
        }
        *request.body_mut() = has_body.then(|| Bytes::from_owner(parts.body).into());
        Ok(Self { way, request, repeatable: target.repeatable, hand, prover, connect: target.connect })
    }

    /// Sends the request, and waits for the head of the reply. If this fails with `ReplyBroken`, the server may have
    /// received the request. After any other error it has not.
    pub async fn send(self, broker: &Broker, patience: Duration) -> Result<Answer> {
        let Self { way, request, repeatable, hand, prover, connect } = self;
        let send = async |mut request| {
            let Some(prover) = &prover else { return way.send(request, patience).await };
            prover.prove(&broker.nonces, &mut request).await?;
            let response = way.send(request, patience).await?;
            prover.learn(&broker.nonces, &response).await;
            Ok(response)
        };
        let again = if repeatable && prover.is_some() { request.try_clone() } else { None };
        let mut response = send(request).await?;
        if let Some(again) = again.filter(|_| wants_nonce(&response)) {
            response = send(again).await?;
        }
        Ok(Answer {
            rejects_token: response.status() == StatusCode::UNAUTHORIZED && !wants_nonce(&response),
            response,
            hand,
            connect,
        })
    }
}

fn wants_nonce(response: &Response) -> bool {
    let mut challenges = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
    response.status() == StatusCode::UNAUTHORIZED
        && challenges.any(|value| value.to_str().is_ok_and(|value| value.contains("use_dpop_nonce")))
}
