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
    /// The kinds that a scope's owner may take out of `derived`.
    keepable: Vec<Kind>,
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
        let kinds = |boundary, chosen: &Option<PersonalKinds>, usual: &[Kind]| {
            let Some(chosen) = chosen else { return Ok(usual.to_vec()) };
            let personal = |name: &String| Kind::PERSONAL.into_iter().find(|kind| kind.name() == name);
            chosen.kinds.iter().map(personal).collect::<Option<_>>().ok_or(RedactorError::Kind { boundary })
        };
        let at =
            |boundary, chosen, usual| kinds(boundary, chosen, usual).map(|kinds| common.clone().with_personal(kinds));
        Ok(Self {
            authored: Boundary::new(at("authored", &policy.authored, &[])?),
            derived: Boundary::new(at("derived", &policy.derived, &Kind::PERSONAL)?),
            provider: Boundary::new(at("provider", &policy.provider, &Kind::PERSONAL)?.with_secrets_waived(false)),
            keepable: kinds("keepable", &policy.keepable, &[])?,
        })
    }

    /// Returns the policies for text that is stored in a project. A path under one of its roots becomes relative.
    pub fn with_roots(&self, roots: &[String]) -> Result<Self, PolicyError> {
        Ok(Self {
            authored: self.authored.with_roots(roots)?,
            derived: self.derived.with_roots(roots)?,
            ..self.clone()
        })
    }

    /// Returns the policies for a scope whose owner has `chosen` kinds to keep. One that is not keepable is ignored.
    pub fn keeping(&self, chosen: &[String]) -> Self {
        let policy = self.derived.policy();
        let is_kept = |kind: &Kind| self.keepable.contains(kind) && chosen.iter().any(|name| name == kind.name());
        let redacted = Kind::PERSONAL.into_iter().filter(|kind| policy.finds(*kind) && !is_kept(kind));
        Self { derived: Boundary::new(policy.clone().with_personal(redacted)), ..self.clone() }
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
        let spelled = |has: &dyn Fn(Kind) -> bool| {
            let kinds = Kind::PERSONAL.into_iter().filter(|kind| has(*kind));
            Some(PersonalKinds { kinds: kinds.map(|kind| kind.name().to_owned()).collect() })
        };
        let [authored, derived, provider] = [self.authored.policy(), self.derived.policy(), self.provider.policy()]
            .map(|policy| spelled(&|kind| policy.finds(kind)));
        let keepable = spelled(&|kind| self.keepable.contains(&kind));
        RedactionPolicy { authored, derived, provider, keepable, ..policy }
    }
}
