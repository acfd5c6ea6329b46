//! Puts a secret into a request, and sends it.

use std::time::Duration;

use bytes::Bytes;
use custody_openapi::{Place, Rendered, Scheme, encode_component};
use custody_proto::credential_broker::v1::{self as pb, KeyPlace, secret::Kind};
use custody_runtime::{Error, Reason, Result};
use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use reqwest::{Request, Response};
use url::Url;
use zeroize::Zeroizing;

use crate::{
    Broker,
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
}

/// A request that has passed every check, and is ready to be sent.
pub struct Outbound {
    way: Way,
    request: Request,
    repeatable: bool,
    hand: Option<InHand>,
    prover: Option<Prover>,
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
            Some(Kind::ApiKey(key)) => add_key(&mut parts, key, target.security)?,
            Some(Kind::ClientCertificate(pair)) => {
                let identity = egress::identity(pair.chain.as_bytes(), text(&pair.key).as_bytes());
                way = broker.egress.current().way_as(target.server, identity.ok_or_else(secret::damaged)?)?;
            }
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
        Ok(Self { way, request, repeatable: target.repeatable, hand, prover })
    }

    /// Sends the request, and waits for the head of the reply. If this fails with `ReplyBroken`, the server may have
    /// received the request. After any other error it has not.
    pub async fn send(self, broker: &Broker, patience: Duration) -> Result<Answer> {
        let Self { way, request, repeatable, hand, prover } = self;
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
        })
    }
}

fn wants_nonce(response: &Response) -> bool {
    let mut challenges = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
    response.status() == StatusCode::UNAUTHORIZED
        && challenges.any(|value| value.to_str().is_ok_and(|value| value.contains("use_dpop_nonce")))
}

/// Adds an API key to a request. The key replaces anything that the caller sent under the same name.
fn add_key(parts: &mut Rendered, key: &pb::ApiKey, security: &[Vec<Scheme>]) -> Result<()> {
    let by_scheme = security.iter().flatten().find_map(|scheme| match scheme {
        Scheme::ApiKey { place, name } => Some((*place, name)),
        _ => None,
    });
    let (place, name) = match key.place() {
        KeyPlace::Header => (Place::Header, &key.name),
        KeyPlace::Query => (Place::Query, &key.name),
        KeyPlace::Cookie => (Place::Cookie, &key.name),
        KeyPlace::Unspecified => by_scheme.ok_or_else(|| {
            let remedy = "the operation's security scheme has no place for an API key; give the key a place and a name";
            Error::new(Reason::CredentialNotBound, remedy)
        })?,
    };
    let mut take_header = |name: &str| {
        let taken = parts.headers.extract_if(.., |(other, _)| other.eq_ignore_ascii_case(name));
        taken.last().unwrap_or_default().1
    };
    let value = text(&key.key);
    match place {
        Place::Header => {
            take_header(name);
            parts.headers.push((name.clone(), value.to_owned().into()));
        }
        Place::Cookie if value.contains(';') => {
            return Err(Error::invalid("a key that goes in a cookie", "must have no semicolon"));
        }
        Place::Cookie => {
            let cookies = with_pair(&take_header("cookie"), "; ", name, value);
            parts.headers.push(("cookie".into(), cookies));
        }
        Place::Query => {
            parts.query =
                with_pair(&parts.query, "&", &encode_component(name), &Zeroizing::new(encode_component(value)))
        }
    }
    Ok(())
}

fn with_pair(pairs: &str, separator: &str, name: &str, value: &str) -> Zeroizing<String> {
    let kept = pairs.split(separator).filter(|pair| !pair.is_empty() && pair.split('=').next() != Some(name));
    Zeroizing::new(Vec::from_iter(kept.flat_map(|pair| [pair, separator]).chain([name, "=", value])).concat())
}
