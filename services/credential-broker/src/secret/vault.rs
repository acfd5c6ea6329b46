//! Vault or OpenBao: a KV version 2 mount, with one path for each secret.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::ensure;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use custody_runtime::{
    Context, Error, Reason, Reloading, Result,
    background::{compute, waiting},
    input::ids::TenantId,
};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::sync::Mutex;
use uuid::Uuid;
use zeroize::Zeroizing;

use super::{Locked, Secret, Stored, header_value};
use crate::egress;

const ANSWER_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    url: String,
    /// A file of certificate authorities to trust, besides the system's.
    ca: Option<PathBuf>,
    namespace: Option<String>,
    mount: String,
    prefix: String,
    login: Login,
    login_mount: Option<String>,
    role: String,
    /// The file with the token of the pod's service account. It is read at each login.
    token_file: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Login {
    Cert,
    Kubernetes,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            ca: None,
            namespace: None,
            mount: "secret".into(),
            prefix: "custody".into(),
            login: Login::Cert,
            login_mount: None,
            role: "custody".into(),
            token_file: "/var/run/secrets/kubernetes.io/serviceaccount/token".into(),
        }
    }
}

pub struct Vault {
    settings: Settings,
    client: Reloading<Client>,
    /// Our token, and when to log in again.
    session: Mutex<Option<(Arc<Locked>, Instant)>>,
    has_wrong_mount: AtomicBool,
}

type Answer = (StatusCode, Zeroizing<Vec<u8>>);

impl Vault {
    pub fn new(settings: &Settings, context: &Context) -> anyhow::Result<Self> {
        ensure!(
            url::Url::parse(&settings.url).is_ok_and(|url| url.scheme() == "https"),
            "service.vault.url must be an https:// URL"
        );
        let ca = settings.ca.clone();
        let own = (settings.login == Login::Cert).then(|| context.tls.clone());
        let client = context.reloading("service.vault", move |files| {
            let mut tls = egress::tls_config(files, "service.vault.ca", ca.as_deref())?;
            if let Some(own) = &own {
                tls = egress::with_identity(tls, own.read(files)?.pair);
            }
            Ok(egress::builder(tls).timeout(PATIENCE).build()?)
        })?;
        Ok(Self { settings: settings.clone(), client, session: Mutex::default(), has_wrong_mount: false.into() })
    }

    /// Tests the connection to Vault, by logging in afresh and reading a path that belongs to no tenant.
    pub async fn try_out(&self) -> Result<()> {
        self.session.lock().await.take();
        let nothing = Uuid::nil();
        self.read(&Stored { tenant: TenantId(nothing), row: nothing, id: nothing, replica: None }).await.map(drop)
    }

    /// Returns a secret and its version, or `None` if nothing is at its path.
    pub async fn read(&self, stored: &Stored) -> Result<Option<(Secret, u64)>> {
        #[derive(Deserialize)]
        struct Data<T> {
            data: T,
        }
        #[derive(Deserialize)]
        struct Entry {
            data: Fields,
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Fields {
            bundle: Zeroizing<String>,
        }
        #[derive(Deserialize)]
        struct Metadata {
            version: u64,
        }
        let answer = self.call(Method::GET, "data", stored, Bytes::new()).await?;
        // A missing mount also gives 404, but with an error message.
        if answer.0 == StatusCode::NOT_FOUND && !says(&answer, "no handler") {
            return Ok(None);
        }
        let Data { data: Entry { data, metadata } } = parse("a read", &answer)?;
        let encoded = BASE64_STANDARD.decode(&*data.bundle).map(Zeroizing::new).ok().filter(|bytes| !bytes.is_empty());
        let encoded = encoded.ok_or_else(super::damaged)?;
        Ok(Some((Secret(Arc::new(Locked::copy(&encoded)?)), metadata.version)))
    }

    /// Stores a new secret, at a path where Vault will keep only the latest version.
    pub async fn create(&self, stored: &Stored, secret: &Secret) -> Result<()> {
        succeeded("a write", &self.call(Method::POST, "metadata", stored, r#"{"max_versions":1}"#.into()).await?)?;
        if self.write(stored, secret, 0).await? {
            Ok(())
        } else {
            Err(Error::internal("a new path in Vault was taken"))
        }
    }

    /// Writes a secret's next version. Returns false if the path is no longer at `version`, as when it has been
    /// removed.
    pub async fn write(&self, stored: &Stored, secret: &Secret, version: u64) -> Result<bool> {
        let encoded = Zeroizing::new(BASE64_STANDARD.encode(&**secret.0));
        let body =
            [r#"{"options":{"cas":"#, &version.to_string(), r#"},"data":{"bundle":""#, &encoded, r#""}}"#].concat();
        let answer = self.call(Method::POST, "data", stored, Bytes::from_owner(Zeroizing::new(body))).await?;
        if answer.0 == StatusCode::BAD_REQUEST && says(&answer, "check-and-set") {
            return Ok(false);
        }
        succeeded("a write", &answer).map(|()| true)
    }

    /// Removes every version of a secret, permanently.
    pub async fn remove(&self, stored: &Stored) -> Result<()> {
        succeeded("a removal", &self.call(Method::DELETE, "metadata", stored, Bytes::new()).await?)
    }

    async fn call(&self, method: Method, part: &str, stored: &Stored, body: Bytes) -> Result<Answer> {
        let Settings { mount, prefix, .. } = &self.settings;
        let path = format!("{mount}/{part}/{prefix}/{}/{}", stored.tenant, stored.id);
        let mut refused = None;
        loop {
            let token = self.token(refused.as_ref()).await?;
            let request = self.request(method.clone(), &path).header("x-vault-token", header_value(&[&token])?);
            let answer = self.send(request.body(body.clone())).await?;
            // The token may have been revoked, or lost in a restore.
            if answer.0 != StatusCode::FORBIDDEN || refused.replace(token).is_some() {
                return Ok(answer);
            }
        }
    }

    async fn token(&self, refused: Option<&Arc<Locked>>) -> Result<Arc<Locked>> {
        #[derive(Deserialize)]
        struct LoggedIn {
            auth: Auth,
        }
        #[derive(Deserialize)]
        struct Auth {
            client_token: Zeroizing<String>,
            lease_duration: u32,
        }
        let mut session = self.session.lock().await;
        if let Some((token, until)) = &*session
            && Instant::now() < *until
            && refused.is_none_or(|refused| !Arc::ptr_eq(refused, token))
        {
            return Ok(token.clone());
        }
        let Settings { login, login_mount, role, token_file, .. } = &self.settings;
        let (mount, body) = match login {
            Login::Cert => ("cert", json!({ "name": role })),
            Login::Kubernetes => {
                let jwt = tokio::fs::read_to_string(token_file)
                    .await
                    .map_err(|_| unavailable("service.vault.token_file cannot be read"))?;
                ("kubernetes", json!({ "role": role, "jwt": jwt.trim() }))
            }
        };
        let request = self.request(Method::POST, &format!("auth/{}/login", login_mount.as_deref().unwrap_or(mount)));
        let LoggedIn { auth } = parse("the login", &self.send(request.body(body.to_string())).await?)?;
        let lifetime = Duration::from_secs(if auth.lease_duration == 0 { 3600 } else { auth.lease_duration.into() });
        let token = Arc::new(Locked::copy(auth.client_token.as_bytes())?);
        self.check_mount(&token).await?;
        *session = Some((token.clone(), Instant::now() + lifetime * 2 / 3));
        Ok(token)
    }

    /// Checks that the mount is KV version 2. Version 1 would treat each of our paths as a plain key, and so would
    /// report a removal while the secret stays. Any token that may use a mount may ask this, as Vault's own command
    /// does.
    async fn check_mount(&self, token: &Locked) -> Result<()> {
        let request = self.request(Method::GET, &format!("sys/internal/ui/mounts/{}", self.settings.mount));
        let answer = self.send(request.header("x-vault-token", header_value(&[token])?)).await?;
        let mount: serde_json::Value = parse("the question about its mount", &answer)?;
        let is_fit = mount["data"]["options"]["version"] == "2";
        self.has_wrong_mount.store(!is_fit, Relaxed);
        if is_fit { Ok(()) } else { Err(unavailable("service.vault.mount is not KV version 2")) }
    }

    /// Whether the last login found that the mount is not KV version 2.
    pub fn has_wrong_mount(&self) -> bool {
        self.has_wrong_mount.load(Relaxed)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Answer> {
        let _wait = waiting(PATIENCE);
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                // If one connection has gone silent, the client's others probably have too.
                if error.is_timeout() {
                    let client = self.client.clone();
                    _ = compute(move || Ok(client.renew())).await;
                }
                return Err(unavailable("it cannot be reached"));
            }
        };
        let status = response.status();
        let body = egress::whole(response, ANSWER_BYTES).await.ok().flatten();
        Ok((status, Zeroizing::new(body.ok_or_else(|| unavailable("its answer broke off"))?)))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request =
            self.client.current().request(method, format!("{}/v1/{path}", self.settings.url.trim_end_matches('/')));
        self.settings.namespace.iter().fold(request, |request, name| request.header("x-vault-namespace", name))
    }
}

fn says((_, body): &Answer, words: &str) -> bool {
    memchr::memmem::find(body, words.as_bytes()).is_some()
}

fn succeeded(what: &str, (status, _): &Answer) -> Result<()> {
    if status.is_success() {
        return Ok(());
    }
    // A standby that lags gives 412, and a busy Vault 429.
    let is_refusal = status.is_client_error() && ![412, 429].contains(&status.as_u16());
    Err(unavailable(&format!("it answered {what} with {status}")).refused(is_refusal))
}

fn parse<T: DeserializeOwned>(what: &str, answer: &Answer) -> Result<T> {
    succeeded(what, answer)?;
    serde_json::from_slice(&answer.1)
        .map_err(|_| unavailable(&format!("its answer to {what} is not as KV version 2 gives it")))
}

fn unavailable(cause: &str) -> Error {
    tracing::warn!(cause, "Vault is unavailable");
    Error::new(Reason::StoreUnavailable, format!("Vault is unavailable, since {cause}; send the same request again"))
}
