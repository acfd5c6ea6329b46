//! A third party's OAuth issuer, with discovery, registration, PKCE, rotation and revocation.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use custody_client::Member;
use custody_proto::credential_broker::v1 as bpb;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Api, IntoResponse, Response, Seen, StatusCode};
use crate::Fleet;

pub const REDIRECT: &str = "https://gateway.test/callback";

pub struct Grants {
    /// The tokens that work. They are named `access-1`, `refresh-1`, `access-2` and so on.
    pub live: HashSet<String>,
    /// Each client's secret, which is empty for a public one.
    pub clients: HashMap<String, String>,
    pub metadata: Value,
    /// Fields that replace those of each answer with tokens.
    pub overrides: Value,
    pub is_down: bool,
    issued: usize,
}

pub struct Issuer {
    pub api: Api,
    pub grants: Arc<Mutex<Grants>>,
}

impl Issuer {
    pub async fn start(fleet: &Fleet) -> Result<Self> {
        let api = Api::start(fleet).await?;
        let url = &api.url;
        let metadata = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "revocation_endpoint": format!("{url}/revoke"),
            "registration_endpoint": format!("{url}/register"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        let clients = HashMap::from([("app".into(), "client-secret".into())]);
        let grants =
            Grants { live: HashSet::new(), clients, metadata, overrides: json!({}), is_down: false, issued: 0 };
        let grants = Arc::new(Mutex::new(grants));
        let shared = grants.clone();
        api.answer(move |seen| shared.lock().unwrap().answer(seen));
        Ok(Self { api, grants })
    }

    pub fn grants(&self) -> MutexGuard<'_, Grants> {
        self.grants.lock().unwrap()
    }

    /// The forms that were posted to a path.
    pub fn forms(&self, path: &str) -> Vec<HashMap<String, String>> {
        self.api.seen().iter().filter(|seen| seen.target == path).map(Seen::form).collect()
    }

    /// Registers the issuer's client `app`, for tokens that go to `destination`.
    pub async fn register(&self, admin: &Member, destination: &str) -> custody_client::Result<bpb::Application> {
        admin.applications().register(self.application(destination), Some("client-secret".into())).await
    }

    pub fn application(&self, destination: &str) -> bpb::Application {
        let issuer = self.api.url.clone();
        bpb::Application {
            destinations: vec![destination.into()],
            client_id: "app".into(),
            issuer,
            ..Default::default()
        }
    }

    /// Plays the member's browser, and returns what it brings back from the consent page.
    pub fn agree(&self, started: &bpb::StartConnectionResponse) -> bpb::FinishConnectionRequest {
        let asked = query(started);
        bpb::FinishConnectionRequest {
            state: asked["state"].clone(),
            code: Some(format!("code-{}", asked["code_challenge"]).into()),
            issuer: self.api.url.clone(),
            ..Default::default()
        }
    }

    pub async fn connect(&self, member: &Member, source_id: &str) -> custody_client::Result<bpb::Credential> {
        member.finish_connection(self.agree(&member.start_connection(start(source_id)).await?)).await
    }
}

pub fn start(source_id: &str) -> bpb::StartConnectionRequest {
    bpb::StartConnectionRequest { source_id: source_id.into(), redirect_uri: REDIRECT.into(), ..Default::default() }
}

/// The parameters of a consent page.
pub fn query(started: &bpb::StartConnectionResponse) -> HashMap<String, String> {
    url::Url::parse(&started.authorization_url).unwrap().query_pairs().into_owned().collect()
}

impl Grants {
    fn answer(&mut self, seen: &Seen) -> Response {
        let refuse = |error: &str| (StatusCode::BAD_REQUEST, json!({ "error": error }).to_string()).into_response();
        let mut form = seen.form();
        let mut field = |name: &str| form.remove(name).unwrap_or_default();
        let basic =
            seen.header("authorization").strip_prefix("Basic ").map(|pair| BASE64_STANDARD.decode(pair).unwrap());
        let pair = basic.map_or_else(
            || format!("{}:{}", field("client_id"), field("client_secret")),
            |pair| String::from_utf8(pair).unwrap(),
        );
        let is_client = self.clients.iter().any(|(id, secret)| pair == format!("{id}:{secret}"));
        match seen.target.as_str() {
            _ if self.is_down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            "/.well-known/oauth-authorization-server" => self.metadata.to_string().into_response(),
            "/register" => {
                let id = uuid::Uuid::new_v4().to_string();
                let is_public = seen.body.parse::<Value>().unwrap()["token_endpoint_auth_method"] == "none";
                let secret = if is_public { "" } else { "issued-secret" };
                self.clients.insert(id.clone(), secret.into());
                json!({ "client_id": id, "client_secret": secret }).to_string().into_response()
            }
            "/token" | "/revoke" if !is_client => refuse("unauthorized_client"),
            "/revoke" => {
                self.live.remove(&field("token"));
                StatusCode::OK.into_response()
            }
            "/token" => {
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
                if field("code") != format!("code-{challenge}") && !self.live.remove(&field("refresh_token")) {
                    return refuse("invalid_grant");
                }
                self.issued += 1;
                let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", self.issued));
                let mut tokens = json!({ "access_token": access, "refresh_token": refresh, "expires_in": 3600 });
                tokens.as_object_mut().unwrap().extend(self.overrides.as_object().unwrap().clone());
                self.live.extend(
                    ["access_token", "refresh_token"].iter().flat_map(|it| tokens[it].as_str()).map(String::from),
                );
                tokens.to_string().into_response()
            }
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    pub fn accepts(&self, seen: &Seen) -> bool {
        seen.header("authorization").strip_prefix("Bearer ").is_some_and(|token| self.live.contains(token))
    }
}
