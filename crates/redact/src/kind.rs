//! The kinds of finding, and their names.

use std::fmt;

/// What a finding was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// A key, token, password, private key or cookie.
    Secret,
    /// A credential inside a URL or a connection string.
    UrlCredential,
    Email,
    Phone,
    /// An IPv4 or IPv6 address.
    Ip,
    /// A payment card's number.
    Card,
    Iban,
    /// A United States Social Security number.
    Ssn,
    /// An absolute POSIX, Windows or UNC path.
    Path,
    /// A match of one of a policy's own patterns. Its marker carries the pattern's name.
    Custom,
}

impl Kind {
    /// The kinds that a policy can choose among.
    pub const PERSONAL: [Self; 7] = [Self::Email, Self::Phone, Self::Ip, Self::Card, Self::Iban, Self::Ssn, Self::Path];

    /// Every kind that has built-in detection.
    pub fn built_in() -> impl Iterator<Item = Self> {
        [Self::Secret, Self::UrlCredential].into_iter().chain(Self::PERSONAL)
    }

    /// The kind as a marker spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::UrlCredential => "url_credential",
            Self::Email => "email",
            Self::Phone => "phone",
            Self::Ip => "ip",
            Self::Card => "card",
            Self::Iban => "iban",
            Self::Ssn => "ssn",
            Self::Path => "path",
            Self::Custom => "custom",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Kinds(u16);

impl Kinds {
    pub fn has(self, kind: Kind) -> bool {
        self.0 & (1 << kind as u16) != 0
    }
}

impl FromIterator<Kind> for Kinds {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        Self(kinds.into_iter().fold(0, |set, kind| set | (1 << kind as u16)))
    }
}
