//! Text that is known, by its type, to have been redacted for the place where it is going.

use std::{marker::PhantomData, ops::Deref};

use custody_redact::{Policy, PolicyError, Redaction};

/// The boundary of what people write, and of what agents write for them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Authored {}

/// The boundary of what is made from other text and outlasts it, such as summaries and memories.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Derived {}

/// The boundary of text that is sent to an outside provider.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provider {}

/// A tenant's policy at the boundary `B`. Only this crate can make one, and only from a tenant's whole policy.
#[derive(Clone, Debug)]
pub struct Boundary<B>(Policy, PhantomData<B>);

/// Text that has passed a tenant's policy at the boundary `B`. Code that stores text takes this, and not a string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redacted<B>(Redaction, PhantomData<B>);

impl<B> Boundary<B> {
    pub(crate) fn new(policy: Policy) -> Self {
        Self(policy, PhantomData)
    }

    pub(crate) fn with_roots(&self, roots: &[String]) -> Result<Self, PolicyError> {
        self.0.clone().with_roots(roots).map(Self::new)
    }

    pub fn redact(&self, text: &str) -> Redacted<B> {
        Redacted(self.0.redact(text), PhantomData)
    }

    /// The policy without its boundary. What it redacts is not a [`Redacted`].
    pub fn policy(&self) -> &Policy {
        &self.0
    }
}

impl Boundary<Authored> {
    /// Returns a stricter boundary, which redacts secrets even if the tenant has waived that.
    pub fn without_waiver(&self) -> Self {
        Self::new(self.0.clone().with_secrets_waived(false))
    }
}

impl<B> Redacted<B> {
    pub fn into_string(self) -> String {
        self.0.into_string()
    }
}

impl<B> Deref for Redacted<B> {
    type Target = Redaction;

    fn deref(&self) -> &Redaction {
        &self.0
    }
}
