//! Encrypts backups with the operator's keys. Each file of an encrypted backup is a separate age file.

use std::{collections::BTreeSet, str::FromStr, sync::Arc};

use age::{Decryptor, Encryptor, IdentityFile, pq, x25519};
use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite};
use tokio_util::compat::{
    FuturesAsyncReadCompatExt, FuturesAsyncWriteCompatExt, TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt,
};

pub type Reader = Box<dyn AsyncRead + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Unpin>;

/// A public key, of either of the kinds that `age-keygen` makes.
#[derive(Clone)]
pub struct Recipient {
    key: Arc<dyn age::Recipient + Send + Sync>,
    name: String,
}

impl FromStr for Recipient {
    type Err = &'static str;

    #[expect(deprecated, reason = "most operators have X25519 keys")]
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_ascii_lowercase();
        let key: Arc<dyn age::Recipient + Send + Sync> =
            match (name.parse::<x25519::Recipient>(), name.parse::<pq::Recipient>()) {
                (Ok(key), _) => Arc::new(key),
                (_, Ok(key)) => Arc::new(key),
                _ => return Err("it must be a public key that `age-keygen` printed, which starts with age1"),
            };
        Ok(Self { key, name })
    }
}

/// Returns the recipients' public keys as text, sorted and without duplicates.
pub fn names(recipients: &[Recipient]) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(recipients.iter().map(|one| one.name.clone())))
}

/// Wraps `out` so that it encrypts to `recipients`. With no recipients, nothing is encrypted.
pub async fn seal(recipients: &[Recipient], out: impl AsyncWrite + Unpin + 'static) -> Result<Writer> {
    if recipients.is_empty() {
        return Ok(Box::new(out));
    }
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|one| &*one.key as _))?;
    Ok(Box::new(encryptor.wrap_async_output(out.compat_write()).await?.compat_write()))
}

/// Private keys.
#[derive(Clone, Default)]
pub struct Identities(Vec<Arc<dyn age::Identity + Send + Sync>>);

impl Identities {
    /// Adds the private keys in `text`, which is a file that `age-keygen` wrote.
    pub fn add(&mut self, text: &str) -> Result<()> {
        let lines = Vec::from_iter(text.split(['\r', '\n']).map(|line| line.trim_start_matches('\u{feff}').trim()));
        let found = IdentityFile::from_buffer(lines.join("\n").as_bytes())?.into_identities()?;
        ensure!(!found.is_empty(), "it has no private key");
        self.0.extend(found.into_iter().map(Arc::from));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) async fn open(&self, sealed: impl AsyncBufRead + Unpin + 'static) -> Result<Reader> {
        ensure!(!self.is_empty(), "the backup is encrypted; give --identity a file with one of its private keys");
        let decryptor = Decryptor::new_async_buffered(sealed.compat()).await?;
        let opened = decryptor.decrypt_async(self.0.iter().map(|one| &**one as _));
        Ok(Box::new(opened.context("no key of --identity opens the backup")?.compat()))
    }
}
