//! A tenant's redaction policy, compiled for each boundary. Internal.

mod boundary;

use custody_proto::journal::v1::{PersonalKinds, RedactionPolicy};
use custody_redact::{Kind, Policy, PolicyError};

pub use crate::boundary::{Authored, Boundary, Derived, Provider, Redacted};

/// `RedactionPolicy` says which text each boundary covers.
#[derive(Clone, Debug)]
pub struct Redactor {
    pub authored: Boundary<Authored>,
    pub derived: Boundary<Derived>,
    pub provider: Boundary<Provider>,
}

/// Safe to log, as a [`PolicyError`] is.
#[derive(Debug, thiserror::Error)]
pub enum RedactorError {
    #[error("each of {boundary}.kinds must be one of {}", Kind::PERSONAL.map(Kind::name).join(", "))]
    Kind { boundary: &'static str },
    #[error(transparent)]
    Policy(#[from] PolicyError),
}

impl Redactor {
    pub fn compile(policy: &RedactionPolicy) -> Result<Self, RedactorError> {
        let common = Policy::default()
            .with_revision(policy.revision)
            .with_secrets_waived(policy.secrets_waived)
            .with_patterns(policy.patterns.iter().map(|pattern| (&pattern.name, &pattern.expression)))?
            .with_allowed(&policy.allowed_values)?;
        let at = |boundary, chosen: &Option<PersonalKinds>, usual: &[Kind]| {
            let Some(chosen) = chosen else { return Ok(common.clone().with_personal(usual.iter().copied())) };
            let personal = |name: &String| Kind::PERSONAL.into_iter().find(|kind| kind.name() == name);
            let kinds: Option<Vec<_>> = chosen.kinds.iter().map(personal).collect();
            kinds.map(|kinds| common.clone().with_personal(kinds)).ok_or(RedactorError::Kind { boundary })
        };
        Ok(Self {
            authored: Boundary::new(at("authored", &policy.authored, &[])?),
            derived: Boundary::new(at("derived", &policy.derived, &Kind::PERSONAL)?),
            provider: Boundary::new(at("provider", &policy.provider, &Kind::PERSONAL)?.with_secrets_waived(false)),
        })
    }

    /// Returns the policies for text that is stored in a project. A path under one of its roots becomes relative.
    pub fn with_roots(&self, roots: &[String]) -> Result<Self, PolicyError> {
        Ok(Self {
            authored: self.authored.with_roots(roots)?,
            derived: self.derived.with_roots(roots)?,
            provider: self.provider.clone(),
        })
    }

    pub fn revision(&self) -> i32 {
        self.authored.policy().revision()
    }

    /// As [`Policy::version`].
    pub fn version(&self) -> i32 {
        self.authored.policy().version()
    }

    /// `policy`, which these were compiled from, with every boundary's kinds written out in their usual order.
    pub fn spell_out(&self, policy: RedactionPolicy) -> RedactionPolicy {
        let [authored, derived, provider] = [self.authored.policy(), self.derived.policy(), self.provider.policy()]
            .map(|policy| {
                let kinds = Kind::PERSONAL.into_iter().filter(|kind| policy.finds(*kind));
                Some(PersonalKinds { kinds: kinds.map(|kind| kind.name().to_owned()).collect() })
            });
        RedactionPolicy { authored, derived, provider, ..policy }
    }
}
