//! The names by which a platform refers to tenants and people.

use std::fmt;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TenantName(String);

impl TenantName {
    pub fn parse(field: &str, text: &str) -> Result<Self> {
        let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
        if text.len() <= 63 && text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '_') {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::invalid(field, "must be 1 to 63 lower-case letters, digits, - and _, with a letter or digit first"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The platform's name for a person. It may identify them, so it prints as a placeholder.
#[derive(Clone, PartialEq, Eq)]
pub struct Subject(String);

impl Subject {
    pub fn parse(field: &str, text: &str) -> Result<Self> {
        // Spaces at the ends are refused because HTTP may trim them, which would make two subjects the same.
        if (1..=255).contains(&text.len()) && !text.contains(char::is_control) && text.trim() == text {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::invalid(field, "must be 1 to 255 bytes, with no control character and no space at either end"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Subject(..)")
    }
}
