//! Sends every request that leaves the fleet. No request follows a redirect, goes through a proxy, or is repeated.
//!
//! A library's error can quote a URL, and a URL can hold a key, so no such error leaves this module.

pub mod address;
mod policy;

use std::{
    collections::HashMap,
    error::Error as StdError,
    io,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use custody_runtime::{Error, Files, Reason, Result};
use ipnet::IpNet;
use reqwest::{Client, ClientBuilder, Request, Response, redirect, retry};
use rustls::{
    ClientConfig, RootCertStore,
    client::Resumption,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde::Deserialize;
use url::{Host, Url};

use self::policy::{Policy, Refused};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Origins that may use plain HTTP, and whose addresses need not be public.
    origins: Vec<String>,
    /// Networks that are not public, but that any HTTPS origin may resolve to.
    networks: Vec<IpNet>,
    /// Fixed addresses for some host names, which are then not looked up.
    hosts: HashMap<String, Vec<IpAddr>>,
    /// A file of certificate authorities to trust, besides the system's.
    ca: Option<PathBuf>,
}

pub struct Egress {
    origins: Vec<address::Origin>,
    tls: ClientConfig,
    named: Clients,
    others: Clients,
}

/// The HTTP clients for one policy. Each policy has its own, so a connection is reused only under the policy that
/// checked it.
struct Clients {
    policy: Policy,
    repeatable: Client,
    /// The client for requests that must not be repeated. A server may close an idle connection just as a request goes
    /// out, which would leave a write's outcome unknown. So this client closes idle connections sooner than servers do.
    once: Client,
}

/// A client that may call one URL.
pub struct Way(Client);

impl Egress {
    pub fn new(files: &mut Files, settings: &Settings) -> anyhow::Result<Self> {
        let origins = settings.origins.iter().map(|text| address::origin("each of service.egress.origins", text));
        let tls = tls_config(files, "service.egress.ca", settings.ca.as_deref())?;
        let clients = |named| {
            let policy =
                Policy { named, networks: settings.networks.clone().into(), hosts: Arc::new(settings.hosts.clone()) };
            let client = |idle| {
                builder(tls.clone()).dns_resolver(policy.clone()).pool_idle_timeout(Duration::from_secs(idle)).build()
            };
            anyhow::Ok(Clients { repeatable: client(30)?, once: client(1)?, policy })
        };
        Ok(Self { origins: origins.collect::<Result<_>>()?, named: clients(true)?, others: clients(false)?, tls })
    }

    /// Returns the client for a URL. It refuses here whatever can be refused without looking the host up.
    pub fn way(&self, url: &Url, repeatable: bool) -> Result<Way> {
        let clients = self.clients_for(url)?;
        Ok(Way(if repeatable { &clients.repeatable } else { &clients.once }.clone()))
    }

    /// Returns a client that presents a certificate. It shares no connection and no TLS session with any other client.
    pub fn way_as(&self, url: &Url, identity: CertifiedKey) -> Result<Way> {
        let client = builder(with_identity(self.tls.clone(), identity.into()))
            .dns_resolver(self.clients_for(url)?.policy.clone());
        client.pool_max_idle_per_host(0).build().map(Way).map_err(|_| Error::internal("an HTTP client cannot be made"))
    }

    fn clients_for(&self, url: &Url) -> Result<&Clients> {
        let origin = address::origin_of(url);
        let clients =
            if self.origins.iter().any(|named| named.as_str() == origin) { &self.named } else { &self.others };
        if url.scheme() != "https" && !clients.policy.named {
            let remedy = "the destination is not HTTPS; an operator can list it in service.egress.origins";
            return Err(Error::new(Reason::EgressRefused, remedy));
        }
        let allowed = match url.host() {
            Some(Host::Domain(_)) => true,
            Some(Host::Ipv4(address)) => clients.policy.allows(address.into()),
            Some(Host::Ipv6(address)) => clients.policy.allows(address.into()),
            None => false,
        };
        if allowed { Ok(clients) } else { Err(not_public()) }
    }
}

impl Way {
    /// Sends a request, and waits for the head of the reply. If this fails with `ReplyBroken`, the server may have
    /// received the request. After any other error it has not.
    pub async fn send(&self, request: Request, patience: Duration) -> Result<Response> {
        let no_answer = |cause| Error::new(Reason::ReplyBroken, format!("the destination {cause}"));
        let sent = tokio::time::timeout(patience, self.0.execute(request)).await;
        sent.map_err(|_| no_answer("did not answer in time"))?.map_err(|error| {
            if !error.is_connect() {
                return no_answer("closed the connection, or did not speak HTTP/1.1");
            }
            let cause = if has::<Refused>(&error) {
                return not_public();
            } else if error.is_dns() {
                "its name was not found"
            } else if has::<rustls::Error>(&error) {
                "TLS failed; if its authority is a private one, an operator can set service.egress.ca"
            } else {
                "it refused the connection or did not answer"
            };
            Error::new(Reason::DestinationUnreachable, format!("nothing was sent to the destination, since {cause}"))
        })
    }
}

/// Whether a `T` is among an error's causes. It also looks inside I/O errors, which do not report what they wrap as a
/// cause.
fn has<T: StdError + 'static>(error: &(dyn StdError + 'static)) -> bool {
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map(|inner| inner as &dyn StdError);
    error.is::<T>() || wrapped.or_else(|| error.source()).is_some_and(has::<T>)
}

fn not_public() -> Error {
    let remedy =
        "the destination's address is not public; an operator can allow it in service.egress.origins or .networks";
    Error::new(Reason::EgressRefused, remedy)
}

/// Starts an HTTP/1.1 client. HTTP/2 is left out, since its header tables would keep a secret for the life of a
/// connection.
pub fn builder(tls: ClientConfig) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls)
        .http1_only()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(Duration::from_secs(10))
        .pool_max_idle_per_host(32)
        .user_agent(concat!("custody/", env!("CARGO_PKG_VERSION")))
}

/// Makes TLS settings that trust the system's authorities, and those in the file `ca`. `setting` names that file in
/// errors.
pub fn tls_config(files: &mut Files, setting: &str, ca: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = ca {
        let pem = files.read(setting, path)?;
        let (added, _) = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
        anyhow::ensure!(added > 0, "{setting} holds no PEM certificate");
    }
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

/// Parses a client certificate. Returns `None` unless both arguments are PEM, and the key is that of the chain's first
/// certificate.
pub fn identity(chain: &[u8], key: &[u8]) -> Option<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().ok()?;
    CertifiedKey::from_der(
        chain,
        PrivateKeyDer::from_pem_slice(key).ok()?,
        &rustls::crypto::aws_lc_rs::default_provider(),
    )
    .ok()
}

pub fn with_identity(mut tls: ClientConfig, identity: Arc<CertifiedKey>) -> ClientConfig {
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    tls.resumption = Resumption::disabled();
    tls
}

/// Reads a whole body into memory. Returns `None` if it is over `most` bytes.
pub async fn whole(mut response: Response, most: usize) -> Result<Option<Vec<u8>>> {
    let declared = response.content_length().unwrap_or(0);
    if declared > most as u64 {
        return Ok(None);
    }
    let mut body = Vec::with_capacity(declared as usize);
    while let Some(chunk) =
        response.chunk().await.map_err(|_| Error::new(Reason::ReplyBroken, "the reply broke off"))?
    {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
