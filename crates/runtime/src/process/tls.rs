//! The service's own certificate, and how it logs in to a store.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow, ensure};
use custody_tls::{Files, Identity, Named, authorities, may_serve, sole_uri};
use serde::Deserialize;
use zeroize::Zeroizing;

/// PEM files. There is no setting that turns TLS or client certificates off.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    ca: PathBuf,
    #[serde(skip)]
    first_uri: Option<Arc<OnceLock<String>>>,
}

impl Tls {
    /// Reads the certificate and key. It fails for a certificate that the fleet would refuse, such as a renewal whose
    /// authority is not yet in `tls.ca`.
    pub fn read(&self, files: &mut Files) -> Result<Identity> {
        let certificate = ("tls.certificate", &*self.certificate);
        let key = ("tls.key", &*self.key);
        let identity = Identity::read(files, certificate, key, ("tls.ca", &self.ca))?;
        identity.admits(&identity.pair.cert).map_err(|error| {
            anyhow!("tls.certificate must be in date, allow client authentication, and come from tls.ca: {error}")
        })?;
        if let Some(first) = &self.first_uri {
            let certificate = identity.pair.end_entity_cert()?;
            ensure!(may_serve(certificate), "tls.certificate must allow server authentication");
            let uri = sole_uri(certificate).context("tls.certificate must hold exactly one SPIFFE URI")?;
            let first = first.get_or_init(|| uri.to_owned());
            ensure!(uri == first, "tls.certificate must still name {first}; another URI needs a restart");
        }
        Ok(identity)
    }

    /// Makes `read` also refuse a certificate that a server may not use, and a renewed certificate whose SPIFFE URI
    /// differs from the first one's.
    pub(crate) fn for_serving(self) -> Self {
        Self { first_uri: Some(Arc::default()), ..self }
    }
}

/// How the service and a store authenticate each other.
pub struct Login {
    /// The authorities to verify the store against, as PEM.
    pub ca: Vec<u8>,
    pub proof: Proof,
}

pub enum Proof {
    Certificate(Box<Identity>),
    /// A password. No client certificate is sent with it, since a store that does not know the fleet's CA would refuse
    /// one.
    Password(Zeroizing<String>),
}

impl Login {
    /// Reads the login's files. `ca` and `password_file` are the values in the settings' `section`.
    pub fn read(
        files: &mut Files,
        tls: Option<&Tls>,
        section: &str,
        ca: Option<&Path>,
        password_file: Option<&Path>,
    ) -> Result<Self> {
        let ca_setting = format!("{section}.ca");
        let password_setting = format!("{section}.password_file");
        let tls =
            || tls.with_context(|| format!("tls is required, unless {ca_setting} and {password_setting} are set"));
        let ca: Named<'_> = match ca {
            Some(path) => (&ca_setting, path),
            None => ("tls.ca", &tls()?.ca),
        };
        let proof = match password_file {
            Some(path) => Proof::Password(files.password(&password_setting, path)?),
            None => Proof::Certificate(Box::new(tls()?.read(files)?)),
        };
        Ok(Self { ca: authorities(files, ca)?, proof })
    }
}
