//! A workload's certificate and key, and the authorities that it trusts.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use custody_proto::common::v1::{Check, CheckStatus};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use zeroize::Zeroizing;

use crate::{Files, Validity};

/// The name of the setting that gives a file, for error messages, and the file's path.
pub type Named<'a> = (&'a str, &'a Path);

/// A workload's certificate, key and trusted authorities, with the TLS configurations that use them. Session resumption
/// is off on both sides, since it would skip the check of the client's certificate.
pub struct Identity {
    pub certificate_pem: Vec<u8>,
    pub key_pem: Zeroizing<Vec<u8>>,
    pub ca_pem: Vec<u8>,
    pub pair: Arc<CertifiedKey>,
    pub server: Arc<ServerConfig>,
    pub client: Arc<ClientConfig>,
    authorities: Vec<CertificateDer<'static>>,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl Identity {
    /// Reads the three files. It fails if the key does not match the certificate, as happens halfway through a renewal.
    pub fn read(files: &mut Files, certificate: Named<'_>, key: Named<'_>, ca: Named<'_>) -> Result<Self> {
        let ca_pem = files.read(ca.0, ca.1)?.to_vec();
        let certificate_pem = files.read(certificate.0, certificate.1)?.to_vec();
        let key_pem = files.read(key.0, key.1)?;
        let authorities = certificates(ca, &ca_pem)?;
        let chain = certificates(certificate, &certificate_pem)?;
        let private = PrivateKeyDer::from_pem_slice(&key_pem).ok();
        let private = private.with_context(|| format!("{}: {} holds no PEM private key", key.0, key.1.display()))?;

        let provider = Arc::new(aws_lc_rs::default_provider());
        let pair = CertifiedKey::from_der(chain, private, &provider)
            .ok()
            .map(Arc::new)
            .with_context(|| format!("{}: {} is not the key of {}", key.0, key.1.display(), certificate.1.display()))?;
        let shown = Arc::new(SingleCertAndKey::from(pair.clone()));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.clone());
        let roots = Arc::new(roots);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone())
            .build()
            .with_context(|| format!("{}: {} holds no usable authority", ca.0, ca.1.display()))?;

        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(shown.clone());
        server.alpn_protocols = vec![b"h2".to_vec()];
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_cert_resolver(shown);
        client.alpn_protocols = vec![b"h2".to_vec()];
        client.resumption = Resumption::disabled();
        let server = Arc::new(server);
        let client = Arc::new(client);
        Ok(Self { certificate_pem, key_pem, ca_pem, pair, server, client, authorities, verifier })
    }

    /// Whether a client that shows `chain` would be let in now.
    pub fn admits(&self, chain: &[CertificateDer<'_>]) -> Result<(), rustls::Error> {
        let (leaf, intermediates) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
        self.verifier.verify_client_cert(leaf, intermediates, UnixTime::now()).map(drop)
    }

    /// Returns the validity of the certificate, labelled `own`, and of the authority that issued it, labelled `ca`.
    pub fn validities(&self) -> impl Iterator<Item = (&'static str, Validity)> + use<> {
        let own = Validity::of_chain(&self.pair.cert).map(|validity| ("own", validity));
        own.into_iter().chain(Validity::of_issuer(&self.pair.cert, &self.authorities).map(|validity| ("ca", validity)))
    }

    /// Returns a check of how near each of [`Identity::validities`] is to expiry.
    pub fn checks(&self) -> impl Iterator<Item = Check> + use<> {
        self.validities().map(|(which, validity)| {
            let until = humantime::format_rfc3339_seconds(validity.until);
            let (name, remedy) = match which {
                "own" => ("certificate", "renew it, and see why its issuer has not"),
                _ => ("authority", "trust a new authority beside it everywhere, and then reissue every certificate"),
            };
            if validity.remaining().is_zero() {
                Check::new(name, CheckStatus::Failed, format!("expired at {until}"), remedy)
            } else if validity.is_due() {
                Check::new(name, CheckStatus::Warning, format!("expires soon, at {until}"), remedy)
            } else {
                Check::new(name, CheckStatus::Ok, format!("good until {until}"), "")
            }
        })
    }
}

/// Reads a PEM file, and fails unless it holds at least one certificate.
pub fn authorities(files: &mut Files, file: Named<'_>) -> Result<Vec<u8>> {
    let pem = files.read(file.0, file.1)?.to_vec();
    certificates(file, &pem)?;
    Ok(pem)
}

fn certificates((setting, path): Named<'_>, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let parsed = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    parsed
        .filter(|all| !all.is_empty())
        .with_context(|| format!("{setting}: {} holds no PEM certificate", path.display()))
}
