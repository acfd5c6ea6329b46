//! The service's identity, and the identity of whoever connects.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use crate::settings::Tls;

impl Tls {
    pub fn read_certificate(&self) -> Result<Vec<u8>> {
        read("tls.certificate", &self.certificate)
    }

    pub fn read_key(&self) -> Result<Vec<u8>> {
        read("tls.key", &self.key)
    }

    pub fn read_ca(&self) -> Result<Vec<u8>> {
        read("tls.ca", &self.ca)
    }

    pub(crate) fn server(&self) -> Result<Arc<ServerConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates("tls.ca", &self.read_ca()?)?);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .context("tls.ca holds no usable CA")?;
        let key = PrivateKeyDer::from_pem_slice(&self.read_key()?).ok().context("tls.key holds no PEM private key")?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates("tls.certificate", &self.read_certificate()?)?, key)
            .context("tls.key is not the key of tls.certificate")?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        // A resumed session would skip the check of the client's certificate.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }

    pub fn client(&self) -> Result<ClientTlsConfig> {
        let identity = Identity::from_pem(self.read_certificate()?, self.read_key()?);
        Ok(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(self.read_ca()?)).identity(identity))
    }
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("{setting}: cannot read {}", path.display()))
}

fn certificates(setting: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let parsed = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    parsed.filter(|all| !all.is_empty()).with_context(|| format!("{setting} holds no PEM certificate"))
}

/// The certificate's URI, unless it has none or several.
pub(crate) fn sole_uri<'a>(certificate: &'a CertificateDer<'_>) -> Option<&'a str> {
    let (_, certificate) = parse_x509_certificate(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let mut uris = names.value.general_names.iter().filter_map(|name| match name {
        GeneralName::URI(uri) => Some(*uri),
        _ => None,
    });
    uris.next().filter(|_| uris.next().is_none())
}
