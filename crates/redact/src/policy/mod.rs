//! The redaction policy: what to detect, compiled once and shared.

mod allowed;
mod error;
pub mod limits;
mod pattern;
mod roots;

use std::{fmt, sync::Arc};

pub use self::error::PolicyError;
pub(crate) use self::roots::Roots;
use self::{allowed::Allowed, pattern::Patterns};
use crate::{Finding, Kind, Redaction, finding::merge, kind::Kinds, personal, secret};

/// What to redact. The default is secrets and URL credentials, and each `with_` method replaces one part.
///
/// A clone shares everything that was compiled, so a tenant's policy is built once, and then cloned and given the
/// kinds of a boundary or the roots of a project.
#[derive(Clone, Default)]
pub struct Policy {
    revision: i32,
    secrets_waived: bool,
    personal: Kinds,
    patterns: Arc<Patterns>,
    allowed: Arc<Allowed>,
    roots: Arc<Roots>,
}

impl Policy {
    /// Secrets, URL credentials and every personal kind.
    pub fn all_kinds() -> Self {
        Self::default().with_personal(Kind::PERSONAL)
    }

    /// Sets which revision of a tenant's policy this is. It must be below 1,000,000.
    pub fn with_revision(self, revision: i32) -> Self {
        Self { revision, ..self }
    }

    pub fn revision(&self) -> i32 {
        self.revision
    }

    /// Returns the version that is stored beside redacted text. It packs two numbers: 2,000,003 is version 2 of the
    /// built-in detection rules, with revision 3 of the tenant's policy.
    pub fn version(&self) -> i32 {
        (crate::BUILT_IN_VERSION * 1_000_000).saturating_add(self.revision)
    }

    /// Sets which of [`Kind::PERSONAL`] to redact, which may be none. Any other kind in the list has no effect.
    pub fn with_personal(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self { personal: kinds.into_iter().filter(|kind| Kind::PERSONAL.contains(kind)).collect(), ..self }
    }

    /// Sets whether to leave secrets and URL credentials in the text.
    pub fn with_secrets_waived(self, secrets_waived: bool) -> Self {
        Self { secrets_waived, ..self }
    }

    /// Sets the custom patterns, as pairs of a name and a regular expression. Each match becomes `[REDACTED:<name>]`.
    pub fn with_patterns(
        self,
        patterns: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, PolicyError> {
        Ok(Self { patterns: Arc::new(Patterns::new(patterns)?), ..self })
    }

    /// Sets the allow list: a finding that is exactly one of these values is not redacted. A value that is recognizable
    /// as a credential on its own is ignored.
    pub fn with_allowed(self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, PolicyError> {
        Ok(Self { allowed: Arc::new(Allowed::new(values)?), ..self })
    }

    /// Sets a project's root folders. If [`Kind::Path`] is chosen, a path under one of them is made relative to it.
    pub fn with_roots(self, roots: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, PolicyError> {
        Ok(Self { roots: Arc::new(Roots::new(roots)?), ..self })
    }

    /// Whether this policy looks for `kind`.
    pub fn finds(&self, kind: Kind) -> bool {
        match kind {
            Kind::Secret | Kind::UrlCredential => !self.secrets_waived,
            Kind::Custom => !self.patterns.is_empty(),
            _ => self.personal.has(kind),
        }
    }

    /// Replaces each finding in `text` with a marker.
    pub fn redact(&self, text: &str) -> Redaction {
        Redaction::new(text, self)
    }

    /// Scans text that is not a JSON document. If the text is a JSON value, `field` is its key.
    pub(crate) fn scan_plain(&self, text: &str, field: Option<&str>) -> Vec<Finding> {
        let mut found = Vec::new();
        if !self.secrets_waived {
            secret::scan(text, &mut found);
        }
        self.patterns.scan(text, &mut found);
        personal::scan(text, field, self.personal, &self.roots, &mut found);
        self.allowed.spare(text, &mut found);
        merge(found)
    }

    pub(crate) fn takes_secret(&self, value: &str) -> bool {
        !self.secrets_waived && !self.allowed.contains(value)
    }
}

/// Shows only the kinds, since patterns, allowed values and roots are a tenant's own text.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = Vec::from_iter(Kind::built_in().chain([Kind::Custom]).filter(|&kind| self.finds(kind)));
        f.debug_struct("Policy").field("kinds", &kinds).finish_non_exhaustive()
    }
}
