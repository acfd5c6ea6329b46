//! The fleet's own CA, and the identities that it signs.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};

use crate::{Service, Workload, files, layout::Layout};

pub(crate) const GATEWAY: &str = "gateway";
pub(crate) const WORKER: &str = "worker";
pub(crate) const OPERATOR: &str = "operator";
/// The name of the superuser's identity, and of its database role.
pub(crate) const SUPERUSER: &str = "postgres";
pub(crate) const POSTGRES_SERVER: &str = "postgres-server";
pub(crate) const VALKEY_SERVER: &str = "valkey-server";
pub(crate) const MINIO_SERVER: &str = "minio-server";
pub(crate) const VAULT_SERVER: &str = "vault-server";
const CA: &str = "ca";

/// The files with which one identity speaks TLS.
pub(crate) struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
}

impl Identity {
    pub fn named(layout: &Layout, name: &str) -> Self {
        Self::in_folder(layout, &layout.tls(), name)
    }

    /// Returns the identity that logs in to a store as `role`.
    pub fn of_role(layout: &Layout, role: &str) -> Self {
        Self::named(layout, &name_of_role(role))
    }

    fn in_folder(layout: &Layout, folder: &Path, name: &str) -> Self {
        let certificate = folder.join(format!("{name}.crt"));
        let key = folder.join(format!("{name}.key"));
        Self { certificate, key, ca: layout.tls().join(format!("{CA}.crt")) }
    }

    /// Writes the key before the certificate, so that a certificate on disk always has its key.
    fn write(&self, key: &KeyPair, certificate: &rcgen::Certificate) -> Result<()> {
        files::write(&self.key, &key.serialize_pem())?;
        files::write(&self.certificate, &certificate.pem())
    }
}

/// What a certificate says about its holder.
struct Subject {
    name: String,
    /// The user name under which the certificate logs in to the stores.
    login: Option<String>,
    serves: bool,
    /// When the certificate expires. If this is `None`, it lasts longer than anyone could need.
    until: Option<SystemTime>,
}

impl Subject {
    fn caller(name: &str) -> Self {
        Self { name: name.into(), login: None, serves: false, until: None }
    }

    fn server(name: &str) -> Self {
        Self { serves: true, ..Self::caller(name) }
    }

    fn role(role: String, serves: bool) -> Self {
        Self { name: name_of_role(&role), login: Some(role), serves, until: None }
    }

    fn standard() -> impl Iterator<Item = Subject> {
        let roles = |service: Service| [Self::role(service.role(), true), Self::role(service.owner_role(), false)];
        let servers = [POSTGRES_SERVER, VALKEY_SERVER, MINIO_SERVER, VAULT_SERVER].map(Self::server);
        let stores = servers.into_iter().chain([Self::role(SUPERUSER.into(), false)]);
        Service::ALL.into_iter().flat_map(roles).chain(stores).chain([GATEWAY, WORKER, OPERATOR].map(Self::caller))
    }
}

/// Returns the name of a database role's identity: `journal-owner` for `custody_journal_owner`.
fn name_of_role(role: &str) -> String {
    role.trim_start_matches("custody_").replace('_', "-")
}

pub(crate) fn standard_names() -> impl Iterator<Item = String> {
    Subject::standard().map(|subject| subject.name).chain([CA.into()])
}

/// Returns an HTTPS client that trusts only the fleet's CA.
pub(crate) fn https_client(layout: &Layout) -> Result<reqwest::Client> {
    let ca = reqwest::Certificate::from_pem(files::read(&Identity::named(layout, CA).certificate)?.as_bytes())?;
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build()?)
}

pub(crate) fn uri(name: &str) -> String {
    format!("spiffe://custody.local/{name}")
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
    ensure!(
        (1..=50).contains(&name.len()) && name.bytes().all(allowed),
        "an identity's name must be 1 to 50 lower-case letters, digits, `-` and `_`, and {name:?} is not"
    );
    Ok(())
}

/// Makes the CA and the identities that are missing, and leaves the others as they are.
pub(crate) fn prepare(layout: &Layout, workloads: &[Workload]) -> Result<()> {
    let ca = Identity::named(layout, CA);
    let new_ca = !ca.certificate.exists();
    if new_ca {
        let key = new_key()?;
        ca.write(&key, &ca_parameters().self_signed(&key)?)?;
    }
    if !layout.checkpoint_keys().exists() {
        files::write(&layout.checkpoint_keys(), &KeyPair::generate_for(&rcgen::PKCS_ED25519)?.serialize_pem())?;
    }
    for subject in Subject::standard().chain(workloads.iter().map(|workload| Subject::caller(&workload.name))) {
        let identity = Identity::named(layout, &subject.name);
        if new_ca || !identity.certificate.exists() {
            sign(layout, &subject, &[&uri(&subject.name)], &identity)?;
        }
    }
    Ok(())
}

/// Signs a new certificate. Each gets a folder of its own, so it cannot replace another identity of the same name.
pub(crate) fn issue(layout: &Layout, name: &str, uris: &[&str], until: Option<SystemTime>) -> Result<Identity> {
    check_name(name)?;
    let folder = tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(layout.tls().join("issued"))?;
    sign(layout, &Subject { until, ..Subject::server(name) }, uris, &Identity::in_folder(layout, folder.path(), name))?;
    Ok(Identity::in_folder(layout, &folder.keep(), name))
}

fn sign(layout: &Layout, subject: &Subject, uris: &[&str], identity: &Identity) -> Result<()> {
    let hosts = if subject.serves { vec!["localhost".into(), "127.0.0.1".into()] } else { Vec::new() };
    let mut parameters = CertificateParams::new(hosts)?;
    for &uri in uris {
        let uri = uri.try_into().with_context(|| format!("a certificate's URI must be ASCII, and {uri:?} is not"))?;
        parameters.subject_alt_names.push(SanType::URI(uri));
    }
    // The stores take the common name for a user name. None has a user with a space in its name, so a certificate that
    // is not meant to log in cannot, whatever it is called.
    let name = subject.login.clone().unwrap_or_else(|| format!("Custody {}", subject.name));
    parameters.distinguished_name = common_name(&name);
    if let Some(until) = subject.until {
        parameters.not_after = until.into();
    }
    parameters.use_authority_key_identifier_extension = true;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    if subject.serves {
        parameters.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    }

    let path = Identity::named(layout, CA).key;
    let ca_key = KeyPair::from_pem(&files::read(&path)?).with_context(|| format!("{} holds no key", path.display()))?;
    let key = new_key()?;
    identity.write(&key, &parameters.signed_by(&key, &Issuer::new(ca_parameters(), ca_key))?)
}

/// Generates a key. It avoids rcgen's default curve, with which a handshake takes many times longer in OpenSSL, which
/// PostgreSQL and Valkey use.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

/// Returns the CA's parameters. Signing uses these and the CA's key, and does not read its certificate, so a change
/// here would break existing fleets.
fn ca_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = common_name("Custody local fleet CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters
}

fn common_name(name: &str) -> DistinguishedName {
    let mut distinguished = DistinguishedName::new();
    distinguished.push(DnType::CommonName, name);
    distinguished
}
