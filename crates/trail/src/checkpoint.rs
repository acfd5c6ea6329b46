//! C2SP checkpoints, as signed notes with Ed25519.

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use signed_note::{Note, Signature, StandardVerifier, Verifier, VerifierList, key_id};
use tlog_tiles::Hash;

const NAME: &str = "custody";
const ED25519: u8 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub tenant_id: String,
    pub epoch: u64,
    pub size: u64,
    pub root: Hash,
}

impl Checkpoint {
    /// Parses a checkpoint without verifying its signatures.
    pub fn parse(note: &str) -> Option<Self> {
        let text = note.find("\n\n").map_or(note, |end| &note[..=end]);
        let read = tlog_tiles::Checkpoint::from_bytes(text.as_bytes()).ok()?;
        let (tenant_id, epoch) = read.origin().strip_prefix(NAME)?.strip_prefix('/')?.split_once('/')?;
        Some(Self {
            tenant_id: tenant_id.to_owned(),
            epoch: epoch.parse().ok()?,
            size: read.size(),
            root: *read.hash(),
        })
    }

    fn text(&self) -> String {
        let Self { tenant_id, epoch, size, root } = self;
        format!("{NAME}/{tenant_id}/{epoch}\n{size}\n{}\n", BASE64_STANDARD.encode(root.0))
    }
}

/// The keys that sign checkpoints. Every key signs each one, so that verifiers can switch to a new key at their own
/// pace.
#[derive(Default)]
pub struct Signers(Vec<Ed25519KeyPair>);

fn public(key: &Ed25519KeyPair) -> Vec<u8> {
    [&[ED25519], key.public_key().as_ref()].concat()
}

impl Signers {
    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        let key = |der: Result<PrivatePkcs8KeyDer, _>| Ed25519KeyPair::from_pkcs8(der.ok()?.secret_pkcs8_der()).ok();
        let keys: Option<Vec<_>> = PrivatePkcs8KeyDer::pem_slice_iter(pem).map(key).collect();
        let remedy = "it must hold Ed25519 private keys in PEM, as `openssl genpkey -algorithm ed25519` makes them";
        keys.filter(|keys| !keys.is_empty()).map(Self).context(remedy)
    }

    pub fn verifier_keys(&self) -> Vec<String> {
        let spell = |key: Vec<u8>| format!("{NAME}+{:08x}+{}", key_id(NAME, &key), BASE64_STANDARD.encode(&key));
        self.0.iter().map(public).map(spell).collect()
    }

    /// Returns the checkpoint as a signed note, or as unsigned text if there is no key.
    pub fn sign(&self, checkpoint: &Checkpoint) -> Result<String> {
        let text = checkpoint.text();
        if self.0.is_empty() {
            return Ok(text);
        }
        let sign =
            |key| Signature::new(NAME.into(), key_id(NAME, &public(key)), key.sign(text.as_bytes()).as_ref().to_vec());
        let signatures = self.0.iter().map(sign).collect::<Result<Vec<_>, _>>()?;
        Ok(String::from_utf8(Note::new(text.as_bytes(), &signatures)?.to_bytes())?)
    }
}

/// The keys that a verifier trusts.
pub struct Keys(VerifierList);

impl Keys {
    pub fn new(keys: &[String]) -> Result<Self> {
        let read = |key: &String| Ok(Box::new(StandardVerifier::new(key.trim())?) as Box<dyn Verifier>);
        let keys = keys.iter().map(read).collect::<Result<Vec<_>>>();
        let keys = keys.map_err(|_| anyhow!("a key must be written as `custody audit key` prints it"))?;
        ensure!(
            !keys.is_empty(),
            "there is no key to verify by; the operator must set audit's service.checkpoint_keys"
        );
        Ok(Self(VerifierList::new(keys)))
    }

    /// Verifies and parses a signed checkpoint. It first normalizes the line ends, which the signature covers and an
    /// editor may have changed.
    pub fn open(&self, note: &str) -> Result<Checkpoint> {
        let note = String::from_iter(
            note.trim_start_matches('\u{feff}').trim().lines().flat_map(|line| [line.trim_end(), "\n"]),
        );
        let checkpoint = Checkpoint::parse(&note).context("it is not one of Custody's checkpoints")?;
        let is_signed = Note::from_bytes(note.as_bytes()).is_ok_and(|note| note.verify(&self.0).is_ok());
        ensure!(is_signed, "no pinned key has signed it");
        Ok(checkpoint)
    }
}
